"""Whether a saved plan still holds: for its job, its saved rows and its tables."""

from relake.changes import merge
from relake.changes.target import Target
from relake.flow import digests
from relake.flow.run import Run
from relake.flow.surroundings import Surroundings
from relake.model import types
from relake.model.errors import Refused, Unfinished
from relake.model.job import Job
from relake.model.receipt import Receipt, SinkReceipt
from relake.systems.tables.table import Snapshot
from relake.systems.workspace import Workspace


def is_outdated(run: Run, receipt: Receipt) -> bool:
    """Whether anything has moved since the plan, so that every check must be made again."""
    _refuse_an_edited_job(run.job, receipt)
    if not digests.writes_the_same(run.job, receipt) or receipt.follows != settled(run.workspace):
        return True
    unwritten = [sink for sink in receipt.sinks.values() if sink.after is None]
    if not all(_is_as_planned(s, run.engine.table(s.table).snapshot()) for s in unwritten):
        return True
    ends = {sink.log_end for sink in unwritten} - {None}
    return bool(ends) and ends != {Surroundings(run, receipt, {}).horizon.end}


def settled(workspace: Workspace) -> int:
    """The sequence number that a plan follows. An interrupted run has yet to move the memory."""
    return next((e.sequence for e in workspace.history() if e.status != "interrupted"), 0)


def is_edited(job: Job, receipt: Receipt) -> bool:
    return _is_another(job, receipt) or not digests.writes_the_same(job, receipt)


def fits(run: Run, sink: SinkReceipt, target: Target) -> bool:
    """Just before a commit it is enough that the changed keys are as the plan saw them."""
    snapshot, layout = target.snapshot, sink.layout
    if not sink.writes or _is_as_planned(sink, snapshot):
        return True
    if snapshot is None or snapshot.id != sink.table_id:
        return False
    planned = {c: kind for c, kind in layout.columns.fields.items() if c not in layout.added}
    same_columns = snapshot.columns in (types.Struct(planned), layout.columns)
    return same_columns and merge.still_fits(run.changes(sink), target)


def refuse_damaged_rows(run: Run, receipt: Receipt) -> None:
    """Found only when they are needed, they would strand a run that has written other sinks."""
    for sink in receipt.sinks.values():
        run.changes(sink)
    remembered = (table.deletes for table in receipt.memory.tables if table.deletes)
    deletes = (folder for each in remembered for folder in each.folders)
    for folder in (*deletes, *receipt.memory.quarantine):
        run.stored.open(folder)


def _is_as_planned(sink: SinkReceipt, snapshot: Snapshot | None) -> bool:
    now = (snapshot.version, snapshot.id) if snapshot else (None, None)
    return now == (sink.before.version, sink.table_id)


def _is_another(job: Job, receipt: Receipt) -> bool:
    planned, now = ({n: s.table for n, s in each.sinks.items()} for each in (receipt, job))
    return planned != now or not digests.reads_the_same(job, receipt)


def _refuse_an_edited_job(job: Job, receipt: Receipt) -> None:
    """A run that has begun to write must be finished, so it bears with edits to its sinks."""
    if receipt.sequence and _is_another(job, receipt):
        raise Unfinished(
            f"Run {receipt.run} was interrupted, and the job's source or sinks have been edited"
            " since. Put them back to finish it, or take it back with `relake undo`."
        )
    if not receipt.sequence and is_edited(job, receipt):
        raise Refused(
            f"The job file, or a schema, suite or transform that it names, was edited after run"
            f" {receipt.run} was planned. Plan again."
        )
