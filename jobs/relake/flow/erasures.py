"""The step that keeps a run from putting back rows that were deleted on purpose."""

from functools import cache

from pyspark.sql import DataFrame

from relake.changes.changeset import ChangeSet
from relake.changes.names import DELETE
from relake.checks.deleted_rows import deleted_on_purpose
from relake.checks.records import rows_of
from relake.flow.surroundings import Surroundings
from relake.model.errors import Refused
from relake.model.receipt import SinkReceipt
from relake.sinks.binding import Binding
from relake.systems import frames
from relake.systems.shelf import Shelf


def checked_for_erasures(
    binding: Binding,
    sink: SinkReceipt,
    changes: ChangeSet,
    surroundings: Surroundings,
    shelf: Shelf,
) -> SinkReceipt:
    """Refuses a plan that writes. For one that only looks, notes the commit in the receipt."""
    receipt = surroundings.receipt
    if receipt.restore_deleted:
        return sink

    @cache
    def delete_events() -> DataFrame:
        found = [frames.empty(binding.target.spark, frames.columns_of(changes.decided))]
        for _, read in surroundings.read(surroundings.whole_log(), shelf):
            rows = rows_of(read.passed, binding, surroundings.bindings).where(DELETE)
            found.append(
                shelf.save(f"deletes-{len(found)}", frames.having(rows, changes.keys)).rows
            )
        return frames.stacked(*found)

    removal = deleted_on_purpose(binding, sink, changes, receipt.timeline, delete_events, shelf)
    if removal and receipt.action == "run":
        raise Refused(f"sinks.{binding.name}: {removal}")
    return sink.but(deleted_by=removal)
