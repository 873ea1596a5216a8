"""Planning an undo: a run's change sets backwards, for the keys that are still as it left them."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass

from pyspark.sql import DataFrame

from relake.changes.changeset import ChangeSet
from relake.changes.reverse import Reversal, reversal, reversed_changes
from relake.changes.tally import tally
from relake.changes.target import Target
from relake.checks import table
from relake.flow import assess, commits
from relake.flow.admission import admit
from relake.flow.jobs import refuse_another_jobs_run
from relake.flow.ownership import refuse_unnamed_table, relocated
from relake.flow.run import Run, job_marker
from relake.model.errors import PassingTrouble, Refused, RelakeError
from relake.model.receipt import Receipt, SinkReceipt
from relake.model.sink import HistorySink, TotalsSink
from relake.sinks import undoing
from relake.sinks.binding import Binding
from relake.sinks.rebuilt import Upstream
from relake.systems import frames, progress
from relake.systems.shelf import Shelf
from relake.systems.tables.table import Commit

STANDING = ("applied", "interrupted", "unproven")


def runs_to_undo(run: Run, named: str, execute: bool) -> tuple[str, ...]:
    """The newest run that changed something, after the later ones that changed nothing."""
    found: list[str] = []
    follows_an_undo = False
    for entry in run.workspace.history():
        follows_an_undo |= entry.status == "undone"
        if entry.status in STANDING and (receipt := run.workspace.read(entry)).action == "run":
            found.append(entry.run)
            receipt = relocated(run, receipt)
            is_called_off = (entry.run, entry.status) == (named, "interrupted")
            if is_called_off or any(commits.was_written(run, receipt, n) for n in receipt.sinks):
                refuse_another_jobs_run(run.job, receipt)
                break
    else:
        found = []
    if named == "last" and found and execute and follows_an_undo:
        raise Refused(
            "The newest change has been undone already, so this may be a retry. To take back the"
            f" one before it too, name it in place of `last`: {found[-1]}."
        )
    if named != "last" and named not in found[-1:]:
        status = run.workspace.find(named).status
        if status != "undone":
            newest = f"That is {found[-1]}." if found else "There is none."
            raise Refused(
                f"Run {named} is {status}, and is not the newest run that changed something."
                f" {newest} Runs are undone newest first."
            )
        return ()
    return tuple(found)


@dataclass(frozen=True)
class Since:
    """What has become of a table since the run's commit."""

    version: int | None
    """The commit's. None where the run never recorded it, and the log has dropped it."""
    others: list[Commit]
    """The commits by which other writers have changed its data."""
    is_whole: bool
    """The log still has every commit."""

    @property
    def is_quiet(self) -> bool:
        return self.is_whole and not self.others

    @property
    def may_be_rewritten(self) -> bool:
        """An append or a DELETE cannot leave a key of the run as it was. Anything else can."""
        plain = (
            c.operation == "DELETE" or c.parameters.get("mode") == "Append" for c in self.others
        )
        return not (self.is_whole and all(plain))


def plan_undo(run: Run, receipt: Receipt) -> Receipt:
    original = relocated(run, run.workspace.find(receipt.undoes[-1]))
    shelf = run.shelf.within(f"plan-{secrets.token_hex(4)}")
    bindings = admit(run.job, run.engine)
    for binding in bindings.values():
        table.refuse_unsafe_log_store(binding, run.job, run.engine)
    sinks = {name: sink for name, sink in receipt.sinks.items() if sink.after}
    # Where this undo has lost track of a commit of its own, totals that follow could move twice.
    is_lost = any(commits.is_forgotten(run, receipt, name) for name in receipt.sinks)
    for name in original.sinks:
        if name not in sinks and commits.was_written(run, original, name):
            refuse_unnamed_table(run.job, original, name)
            with progress.step(f"Comparing {name}"):
                own = shelf.within(f"sinks/{name}")
                sinks[name] = _reversed(
                    run, original, name, bindings, {} if is_lost else sinks, own
                )
    return receipt.but(sinks=sinks)


def _reversed(
    run: Run,
    original: Receipt,
    name: str,
    bindings: Mapping[str, Binding],
    undone: Mapping[str, SinkReceipt],
    shelf: Shelf,
) -> SinkReceipt:
    done = original.sinks[name]
    target, since = _target(run, original, name), _since(run, original, name)
    binding = next(each for each in bindings.values() if each.sink.table == done.table)
    back = reversal(_saved(run, done), target, shelf)
    kept = back.kept
    if done.kind == "history":
        changed = None if since.is_quiet else _changed(run, back, binding, target, since, shelf)
        back = undoing.kept_whole(back, changed, shelf)
        kept = frames.only(back.kept, undoing.things_of(back)).distinct()
    elif done.kind == "totals" and isinstance(binding.sink, TotalsSink):
        events = bindings[binding.sink.of]
        of = next((n for n, sink in undone.items() if sink.table == events.sink.table), None)
        if of and _stands(run, original, name, binding) and _stands(run, original, of, events):
            upstream = Upstream(events, run.changes(undone[of]), undone[of].committed)
            forward = _saved(run, original.sinks[of])
            back = undoing.following(back, binding, forward, upstream, shelf)
            kept = back.kept
    changes = reversed_changes(back, target.layout, shelf)
    sink = assess.described(done.kind, changes, tally(changes, 0), target)
    assess.refuse_unsafe_write(name, sink, changes, target, run.engine.name)
    indistinct = sink.differences if since.may_be_rewritten else 0
    return sink.but(kept=kept.count(), indistinct=indistinct)


def _saved(run: Run, sink: SinkReceipt) -> ChangeSet:
    return ChangeSet.open(run.stored.at(sink.effect.folder), sink.layout)


def _target(run: Run, original: Receipt, name: str) -> Target:
    done = original.sinks[name]
    stored = run.engine.table(done.table)
    snapshot = stored.snapshot()
    # A run that created its table was planned before that had an id.
    is_recreated = (
        done.before.version is None
        and commits.reaches(None, stored)
        and commits.own_commit(stored, original, name) is None
    )
    if snapshot is None or is_recreated or done.table_id not in (None, snapshot.id):
        raise Refused(
            f"{done.table} is not the table that the run wrote, so there is nothing to undo in it."
        )
    columns = snapshot.columns
    if changed := [
        c for c, kind in done.layout.columns.fields.items() if columns.fields.get(c) != kind
    ]:
        raise Refused(
            f"The column {changed[0]!r} of {done.table} has been dropped or retyped, so the"
            " run's saved rows no longer fit. Repair the table with a new run."
        )
    layout = done.layout.but(
        columns=columns, clocked={}, added=(), partition_by=snapshot.partition_by
    )
    return Target(run.engine.spark, stored, snapshot, layout)


def _since(run: Run, original: Receipt, name: str) -> Since:
    done = original.sinks[name]
    stored = run.engine.table(done.table)
    written = done.after or commits.own_commit(stored, original, name)
    version = written.version if written else None
    others = [
        commit
        for commit in commits.since(version, stored)
        # Spark counts an append's files from its metrics, which not every writer gives.
        if (commit.changes_data or commit.operation == "WRITE")
        and not (commit.marker or "").startswith(job_marker(original.job))
    ]
    return Since(version, others, commits.reaches(version, stored))


def _changed(
    run: Run, back: Reversal, binding: Binding, target: Target, since: Since, shelf: Shelf
) -> DataFrame:
    """The things of a history that others have changed, perhaps in rows that the run left alone."""
    later = commits.since(since.version, target.table)
    is_vacuumed = any(commit.operation.startswith("VACUUM") for commit in later)
    if since.version is not None and since.is_whole and not is_vacuumed:
        try:
            with run.engine.explaining():
                changed = undoing.changed_since(back, target.at(since.version), target)
                return shelf.save("changed", changed).rows
        except RelakeError as error:
            # Spark will not read a version that is older than the table's file retention.
            if isinstance(error, PassingTrouble):
                raise
    sink, columns = binding.sink, target.layout.columns
    valid_to = columns.spelling_of(sink.valid_to) if isinstance(sink, HistorySink) else None
    return undoing.overlapped(back, target, valid_to)


def _stands(run: Run, original: Receipt, name: str, binding: Binding) -> bool:
    """Whether the table surely has the run's commit in it, under the key that the job has now."""
    since = _since(run, original, name)
    is_restored = any(commit.operation == "RESTORE" for commit in since.others)
    is_reshaped = binding.layout.added or binding.layout.key != original.sinks[name].layout.key
    return since.version is not None and not (is_restored or is_reshaped)
