"""Planning an undo: a run's change sets backwards, for the keys that are still as it left them."""

import secrets

from relake.changes.changeset import ChangeSet
from relake.changes.diff import diff
from relake.changes.reverse import reversed_changes
from relake.changes.tally import tally
from relake.changes.target import Target
from relake.checks import table
from relake.flow import assess, wanting
from relake.flow.admission import admit
from relake.flow.commits import was_written
from relake.flow.run import Run
from relake.model.errors import Refused
from relake.model.receipt import Receipt, SinkReceipt
from relake.model.sink import TotalsSink
from relake.sinks.rebuilt import Upstream
from relake.systems import progress
from relake.systems.shelf import Shelf

STANDING = ("applied", "interrupted", "unproven")


def runs_to_undo(run: Run, named: str) -> tuple[str, ...]:
    """The newest run that changed something, after the later ones that changed nothing."""
    found: list[str] = []
    for entry in run.workspace.history():
        if entry.status in STANDING and (receipt := run.workspace.read(entry)).action == "run":
            found.append(entry.run)
            if any(was_written(run, receipt, name) for name in receipt.sinks):
                break
    else:
        found = []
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


def plan_undo(run: Run, receipt: Receipt) -> Receipt:
    original = run.workspace.find(receipt.undoes[-1])
    shelf = run.shelf.within(f"plan-{secrets.token_hex(4)}")
    bindings = admit(run.job, run.engine)
    for binding in bindings.values() if run.engine.name == "spark" else ():
        table.refuse_unsafe_log_store(binding)
    sinks = {name: sink for name, sink in receipt.sinks.items() if sink.after}
    for name, done in original.sinks.items():
        written = was_written(run, original, name)
        own = shelf.within(f"sinks/{name}")
        if name in sinks or not (written or (done.kind == "totals" and done.after)):
            continue
        with progress.step(f"Comparing {name}"):
            if done.kind != "totals":
                sinks[name] = _reversed(run, name, done, own)
                continue
            spec = run.job.sinks.get(name)
            if not isinstance(spec, TotalsSink) or spec.table != done.table:
                raise Refused(f"The job no longer has the totals sink {name!r}. Put it back first.")
            if events := sinks.get(spec.of):
                upstream = Upstream(bindings[spec.of], run.changes(events), events.committed)
                wanted = wanting.from_an_events_sink(bindings[name], upstream, None, own)
                target = bindings[name].target
                changes = diff(wanted, target, own)
                counted = tally(changes, wanted.count)
                sinks[name] = assess.described("totals", changes, counted, target)
                assess.refuse_unsafe_write(name, sinks[name], changes, target, run.engine.name)
    return receipt.but(sinks=sinks)


def _reversed(run: Run, name: str, done: SinkReceipt, shelf: Shelf) -> SinkReceipt:
    stored = run.engine.table(done.table)
    snapshot = stored.snapshot()
    if snapshot is None or done.table_id not in (None, snapshot.id):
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
    target = Target(run.engine.spark, stored, snapshot, layout)
    saved = ChangeSet.open(run.stored.at(done.effect.folder), done.layout)
    changes, kept = reversed_changes(saved, done.layout.proven, target, shelf)
    sink = assess.described(done.kind, changes, tally(changes, 0), target).but(kept=kept)
    assess.refuse_unsafe_write(name, sink, changes, target, run.engine.name)
    return sink
