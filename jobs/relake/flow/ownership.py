"""A run's tables, as the job file names them now.

A receipt has the absolute path of each table. In a copy of the workspace, those are the original's.
"""

from relake.flow.run import Run, marker
from relake.model.errors import Refused
from relake.model.job import Job
from relake.model.receipt import Receipt, SinkReceipt


def relocated(run: Run, receipt: Receipt) -> Receipt:
    """The receipt with the job's own location for each table that was moved or copied there."""
    sinks = {}
    for name, sink in receipt.sinks.items():
        spec = None if _is_named(run.job, sink) else run.job.sinks.get(name)
        has_moved = spec is not None and _is_at(spec.table, run, receipt, name)
        sinks[name] = sink.but(table=spec.table) if spec and has_moved else sink
    return receipt.but(sinks=sinks)


def refuse_unnamed_table(job: Job, receipt: Receipt, name: str) -> None:
    if not _is_named(job, receipt.sinks[name]):
        raise Refused(
            f"Run {receipt.run} has the table {receipt.sinks[name].table}, which this job file does"
            f" not name, and an undo writes to no other. If you mean that table, point sinks.{name}"
            " at it again."
        )


def _is_named(job: Job, sink: SinkReceipt) -> bool:
    return any(spec.table == sink.table for spec in job.sinks.values())


def _is_at(location: str, run: Run, receipt: Receipt, name: str) -> bool:
    """A copy has the table's id. One from before the run's commit lacks its marker."""
    sink, table = receipt.sinks[name], run.engine.table(location)
    if sink.committed:
        return any(commit.marker == marker(receipt, name) for commit in table.commits())
    snapshot = table.snapshot()
    return sink.before.version is None or (snapshot is not None and snapshot.id == sink.table_id)
