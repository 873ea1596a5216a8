"""The step that keeps a run from putting back rows that were deleted on purpose."""

from collections.abc import Mapping
from functools import cache

from pyspark.sql import DataFrame

from relake.changes.changeset import ChangeSet
from relake.checks.deleted_rows import deleted_on_purpose
from relake.checks.records import rows_of
from relake.flow import intake
from relake.flow.run import Run
from relake.model.errors import Refused
from relake.model.range import Range, Span, Window
from relake.model.receipt import Receipt, SinkReceipt
from relake.read.log import log_of
from relake.sinks.binding import Binding
from relake.systems import progress
from relake.systems.shelf import Shelf


def checked_for_erasures(
    run: Run,
    receipt: Receipt,
    bindings: Mapping[str, Binding],
    name: str,
    sink: SinkReceipt,
    changes: ChangeSet,
    shelf: Shelf,
) -> SinkReceipt:
    """Refuses a plan that writes. For one that only looks, notes the commit in the receipt."""
    if receipt.restore_deleted:
        return sink

    @cache
    def every_event() -> DataFrame:
        return rows_of(_whole_log(run, receipt, bindings, shelf), bindings[name], bindings)

    removal = deleted_on_purpose(
        bindings[name], sink, changes, receipt.timeline, every_event, shelf
    )
    if removal and receipt.action == "run":
        raise Refused(f"sinks.{name}: {removal}")
    return sink.but(deleted_by=removal)


def _whole_log(
    run: Run, receipt: Receipt, bindings: Mapping[str, Binding], shelf: Shelf
) -> DataFrame:
    job = run.job.but(source=run.job.source.but(truncates="ignore"))
    log = log_of(job)  # the run's own may be its quarantine
    spans = tuple(
        Span(
            topic=source.topic,
            partition=source.number,
            topic_id=kept.topic_id,
            start=kept.start,
            end=kept.end,
            arrived=kept.end,
        )
        for source, kept in log.retained(job.source.topics).items()
    )
    fixed = Range(spans=spans, window=Window())
    rate = receipt.request.rate if receipt.request else None
    with progress.step(f"Looking for delete events in {fixed.offsets:,} offsets"):
        own = shelf.within("whole-log")
        records = intake.read(job, fixed, log, bindings, own, rate)
        return intake.passing(records.rows, intake.reject(records, job, bindings, None, own))
