"""A record that the job quarantines may be the one that a row came from, so it shields its key."""

from collections.abc import Mapping

from pyspark.sql import DataFrame

from relake.changes import names, order
from relake.changes.names import AT, DELETE
from relake.changes.outcomes import held
from relake.checks.records import rows_of
from relake.evidence.doubts import group_of, order_of
from relake.evidence.question import Question
from relake.evidence.related import Evidence
from relake.model import sql
from relake.model.records import BUCKET, CLASS, KAFKA, KAFKA_KEY, PLACE, RECORD
from relake.model.sink import EventsSink, TotalsSink
from relake.sinks import shape
from relake.sinks.binding import Binding
from relake.systems import frames

MAY_DELETE = "_rl_may_delete"
MISTYPED = "_rl_mistyped"
"""The record is well formed, so a more lenient consumer may have read what this job cannot."""
PLACE_PARTS = ("topic", "partition", "offset")


def described(
    records: DataFrame, binding: Binding, bindings: Mapping[str, Binding], by_fields: bool = True
) -> DataFrame:
    """Each record's group and watermark as far as its fields give them, and its Kafka key."""
    own = {RECORD: RECORD, AT: PLACE, KAFKA_KEY: KAFKA_KEY, "_rl_broken": f"{BUCKET} is not null"}
    own[MISTYPED] = f"{CLASS} <=> 'type'"
    # A constant null would let an engine's optimiser decide that there are no rows.
    as_events = frames.extend(records, {BUCKET: f"if({RECORD} < 0, {BUCKET}, null)"})
    columns = [*group_of(binding), *order_of(binding), DELETE]
    rows = frames.only(rows_of(as_events, binding, bindings), [RECORD, *columns])
    if not by_fields:
        rows = frames.empty(records.sparkSession, frames.columns_of(rows))
    found = frames.beside(frames.select(records, own), rows, [RECORD])
    may_delete = {MAY_DELETE: f"_rl_broken or coalesce({DELETE}, false)"}
    return frames.select(
        found, frames.as_they_are([*columns[:-1], AT, KAFKA_KEY, MISTYPED]) | may_delete
    )


def lacks_group(binding: Binding) -> str:
    return sql.any_of(f"{part} is null" for part in group_of(binding))


def of_groups(question: Question, evidence: Evidence, stored: DataFrame, forced: bool) -> DataFrame:
    """The shields of the groups in doubt, whose rows are `stored`."""
    assert evidence.quarantined is not None
    assert evidence.records is not None
    found = _with_groups(evidence.quarantined.rows, evidence.records, question)
    return _that_matter(found, stored, question.binding, forced)


def _with_groups(quarantined: DataFrame, records: DataFrame, question: Question) -> DataFrame:
    """A record whose fields give no group takes those that share its Kafka key."""
    binding, bindings, groups = question.binding, question.bindings, question.groups
    group = group_of(binding)
    # A record that was mended and redriven speaks for itself.
    mended = frames.select(records, _places(KAFKA))
    quarantined = frames.lacking(frames.extend(quarantined, _places(AT)), mended)
    quarantined = quarantined.drop(*_places(AT))

    ties = []
    if len(group) == 1:
        spelled = f"cast(cast({group[0]} as string) as binary)"
        ties.append(frames.extend(groups, {KAFKA_KEY: spelled}))
    if not isinstance(binding.sink, EventsSink):  # many events share one Kafka key
        rows = frames.only(rows_of(records, binding, bindings), [*group, RECORD])
        keyed = frames.beside(rows, frames.only(records, [RECORD, KAFKA_KEY]), [RECORD])
        ties.append(frames.only(keyed, [*group, KAFKA_KEY]))
    found = quarantined.where(f"not {lacks_group(binding)}")
    if ties:
        unkeyed = quarantined.where(f"{lacks_group(binding)} and {KAFKA_KEY} is not null")
        tied = frames.beside(unkeyed.drop(*group), frames.stacked(*ties).distinct(), [KAFKA_KEY])
        found = frames.stacked(found, tied)
    if isinstance(binding.sink, TotalsSink):
        # A total is shared by many Kafka keys, so such a record may have gone into any.
        mistyped = quarantined.where(f"{lacks_group(binding)} and {MISTYPED}").limit(1)
        found = frames.stacked(found, mistyped.drop(*group).crossJoin(groups))
    return frames.having(found, groups)


def _that_matter(found: DataFrame, stored: DataFrame, binding: Binding, forced: bool) -> DataFrame:
    """The shields that could have given a group its rows, or their absence."""
    group, marks = group_of(binding), names.marks(binding.layout)
    newest = order.newest(stored, group, AT, marks)
    renamed = {held(mark): mark for mark in marks} | {"_rl_has_row": "true"}
    found = frames.beside(found, frames.select(newest, frames.as_they_are(group) | renamed), group)
    theirs = list(map(held, marks))
    is_unmarked = sql.any_of(f"{mark} is null" for mark in theirs)
    is_beyond = order.greater([f"coalesce({m}, {held(m)})" for m in marks], theirs)
    could_give = "true" if forced else f"({is_unmarked} or not {is_beyond})"
    could_delete = MAY_DELETE if shape.deletes(binding.sink) != "false" else "false"
    return found.where(f"if(_rl_has_row is null, {could_delete}, {could_give})").drop(*renamed)


def outranked(rows: DataFrame, found: DataFrame, binding: Binding) -> DataFrame:
    """The rows that a shield of their group may be newer than, once for each such shield."""
    group, marks = group_of(binding), order_of(binding)
    renamed = {f"_rl_shield{column}": column for column in [*marks, AT]}
    both = frames.beside(rows, frames.select(found, frames.as_they_are(group) | renamed), group)
    theirs = [f"coalesce(_rl_shield{mark}, {mark})" for mark in marks]
    on_a_tie = f"({AT}.offset is null or {order.later(f'_rl_shield{AT}', AT)})"
    is_newer = f"_rl_shield{AT} is not null and {order.greater(theirs, marks, on_a_tie)}"
    return both.where(is_newer).drop(*renamed)


def placed_at(rows: DataFrame, quarantined: DataFrame) -> DataFrame:
    """The stored rows that say that they came from one of these records."""
    places = frames.select(quarantined, _places(AT)).distinct()
    return frames.having(frames.extend(rows, _places(AT)), places).drop(*_places(AT))


def _places(at: str) -> dict[str, str]:
    return {f"_rl_place_{part}": f"{at}.{part}" for part in PLACE_PARTS}
