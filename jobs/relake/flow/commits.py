"""What a table's history says about a run's commit."""

import itertools
from collections.abc import Iterator

from relake.changes import merge
from relake.changes.changeset import ChangeSet
from relake.changes.target import Target
from relake.flow.ownership import relocated
from relake.flow.run import Run, marker
from relake.model.errors import Refused, Unfinished
from relake.model.receipt import Receipt, SinkReceipt
from relake.model.sink import TotalsSink
from relake.systems.tables.table import Commit, Table


def own_commit(table: Table, receipt: Receipt, name: str) -> Commit | None:
    newer = since(receipt.sinks[name].before.version, table)
    marked = (commit for commit in newer if commit.marker == marker(receipt, name))
    # Spark's auto-compaction follows in the same session, and so carries the same marker.
    return next((commit for commit in marked if commit.operation != "OPTIMIZE"), None)


def was_written(run: Run, receipt: Receipt, name: str) -> bool:
    """Also true where that can no longer be ruled out."""
    sink = receipt.sinks[name]
    if sink.after is not None:
        return sink.committed
    found = own_commit(run.engine.table(sink.table), receipt, name)
    return found is not None or is_forgotten(run, receipt, name)


def is_forgotten(run: Run, receipt: Receipt, name: str) -> bool:
    """Whether the run may have made a commit that it never recorded, and the log has dropped."""
    # Each commit is recorded before the next is made, so only the first that is due can be.
    due = next((n for n, sink in receipt.sinks.items() if sink.writes and not sink.after), None)
    if name != due or not receipt.sequence:
        return False
    sink = receipt.sinks[name]
    table = run.engine.table(sink.table)
    if reaches(sink.before.version, table) or own_commit(table, receipt, name):
        return False
    target = Target(run.engine.spark, table, table.snapshot(), sink.layout)
    saved = ChangeSet.open(run.stored.at(sink.effect.folder), sink.layout)
    return not merge.still_fits(saved, target)


def refuse_forgotten_commit(run: Run, receipt: Receipt) -> None:
    """Any other sink is simply diffed again. Totals would move twice, or not at all."""
    totals = {name: spec for name, spec in run.job.sinks.items() if isinstance(spec, TotalsSink)}
    for name in {*totals, *(spec.of for spec in totals.values())}:
        if is_forgotten(run, receipt, name):
            raise Unfinished(
                f"Run {receipt.run} was interrupted so long ago that the log of"
                f" {receipt.sinks[name].table} no longer shows whether it wrote there, so finishing"
                " it could move totals twice. Take it back with `relake undo`; then run again.",
                receipt,
            )


def is_rolled_back(commit: Commit, table: Table) -> bool:
    """Whether the newest RESTORE is known to have gone back to before the commit."""
    restores = (each for each in since(commit.version, table) if each.operation == "RESTORE")
    version = next((str(each.parameters.get("version")) for each in restores), "")
    return version.isdigit() and int(version) < commit.version


def refuse_while_unproven(run: Run) -> None:
    """A scheduler's blind retry would otherwise succeed, and hide a damaged table."""
    newest = next(iter(run.workspace.history()), None)
    if newest is None or newest.status != "unproven":
        return
    receipt = relocated(run, run.workspace.read(newest))
    failed = {check.sink for check in receipt.failed_checks}
    doubted = (n for n, sink in receipt.sinks.items() if n in failed or sink.after is None)
    if any(stands(run, receipt, name) for name in doubted):
        advice = " To keep the table's other commits, use `relake undo` instead." if failed else ""
        raise Refused(f"Run {receipt.run} is still unproven. {receipt.problem}{advice}")


def stands(run: Run, receipt: Receipt, name: str) -> bool:
    """Whether the run's commit is in the table's history, with no RESTORE since."""
    table = run.engine.table(receipt.sinks[name].table)
    commit = own_commit(table, receipt, name)
    return commit is not None and not followed_by("RESTORE", commit, table)


def since(version: int | None, table: Table) -> Iterator[Commit]:
    """The later commits that the log still has, newest first."""
    return itertools.takewhile(lambda c: version is None or c.version > version, table.commits())


def reaches(version: int | None, table: Table) -> bool:
    """Whether the log still has every commit after this version."""
    first = 0 if version is None else version + 1
    return min((commit.version for commit in since(version, table)), default=first) == first


def followed_by(operation: str, commit: Commit, table: Table) -> bool:
    return any(each.operation.startswith(operation) for each in since(commit.version, table))


def how_to_recover(
    name: str, sink: SinkReceipt, failed: list[str], commit: Commit, table: Table
) -> str:
    later = [str(each.version) for each in since(commit.version, table)]
    loses = (
        f"also loses the later commits {', '.join(reversed(later))}"
        if later
        else "loses no other commit so far"
    )
    back = f"RESTORE it to version {commit.version - 1}" if commit.version else "remove the table"
    return (
        f"Version {commit.version} of {sink.table} is not what was predicted for {name}"
        f" ({', '.join(failed)}). To recover, {back}, which {loses}; then run again."
    )
