"""Events beyond the live consumer. It has still to apply them, so a run must not."""

from pyspark.sql import DataFrame

from relake.changes import names, order
from relake.changes.names import AT, DELETE
from relake.changes.outcomes import held
from relake.evidence.doubts import group_of, order_of
from relake.evidence.groups import EXPLAINED, HAS_ROWS, IN_TABLE, LOGGED, Case
from relake.evidence.related import EVENT, PENDING
from relake.model import sql
from relake.model.sink import HistorySink
from relake.sinks import history
from relake.systems import frames


def as_applied(
    every: DataFrame, applied: DataFrame, case: Case, knows_position: bool
) -> tuple[DataFrame, DataFrame]:
    """Each group's events as far as the consumer has come, and the groups where that is unclear.

    `applied` is `every` as it would be without the pending records.
    """
    binding, group, marks = case.binding, group_of(case.binding), order_of(case.binding)
    pending = frames.beside(every.where(PENDING), case.facts, group)
    shows = "false"
    if marks:
        renamed = frames.as_they_are(group) | {held(mark): mark for mark in marks}
        pending = frames.beside(pending, frames.select(_furthest(case), renamed), group)
        shows = f"{HAS_ROWS} and not {order.greater(marks, list(map(held, marks)))}"
    has_watermark = bool(names.marks(binding.layout))
    # A row below an event's watermark cannot have taken it, and a missing row only a delete.
    rules_out = f"({HAS_ROWS} or not {DELETE})" if has_watermark else f"not {IN_TABLE}"
    if not (has_watermark or knows_position):
        rules_out += f" and {EXPLAINED}"
    summary = {
        "taken": f"min({sql.holds(f'({shows}) or ({IN_TABLE} and {EXPLAINED})')})",
        "awaited": f"min({sql.holds(f'not ({shows}) and {rules_out}')})",
    }
    found = case.shelf.save("pending", frames.grouped(pending, group, summary)).rows
    taken = frames.only(found.where("taken"), group)
    # Without the pending records, the events sink would still give their events.
    awaited = frames.lacking(frames.lacking(applied, taken), _only_pending(every, applied))
    events = frames.stacked(frames.having(every, taken), awaited)
    return case.shelf.save("as-applied", events).rows, found.where("not (taken or awaited)")


def _only_pending(every: DataFrame, applied: DataFrame) -> DataFrame:
    return frames.lacking(every.where(PENDING).select(EVENT), applied.where(LOGGED).select(EVENT))


def _furthest(case: Case) -> DataFrame:
    """For each group with rows: the highest watermark, or the last instant, that they show."""
    binding, group, marks = case.binding, group_of(case.binding), order_of(case.binding)
    if isinstance(binding.sink, HistorySink):
        instants = history.instants(case.stored, binding)
        return frames.grouped(instants, group, {mark: f"max({mark})" for mark in marks})
    return order.newest(case.stored, group, AT, marks)
