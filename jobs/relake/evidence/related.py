"""The evidence for one sink's doubts, and how it is picked out of many records."""

from collections.abc import Mapping
from dataclasses import dataclass

from pyspark.sql import DataFrame

from relake.changes import dedup, hashing, names, order
from relake.changes.names import AT, HASH
from relake.checks.records import IS_EVENT, rows_of
from relake.model import sql, types
from relake.model.horizon import Horizon, in_spans
from relake.model.range import Span
from relake.model.records import KAFKA, POSITION, RECORD
from relake.model.source import Source
from relake.sinks.binding import Binding
from relake.sinks.rebuilt import Upstream
from relake.systems import frames
from relake.systems.shelf import Saved

EVENT = "_rl_event"
"""A hash of the event's id."""
ASKED = "_rl_asked"
"""The record is one of those that the run was asked to replay."""
PENDING = "_rl_pending"
"""The live consumer may have yet to apply the record."""
FIRST_AT = "_rl_first_at"


@dataclass(frozen=True)
class Evidence:
    horizon: Horizon
    read: tuple[Span, ...]
    """All that the run has read, with the range."""
    records: DataFrame | None
    """Every copy of the events of the groups in doubt. None if they would change nothing."""
    quarantined: Saved | None
    """What is known of the quarantined records that may belong to those groups."""
    filtered: DataFrame | None
    """For `--replace`: the groups for which the range has a record that the job filters out."""
    knows_consumer: bool

    def superseded(self, source: Source) -> str:
        """SQL for a position whose record was read and lost, or that another job wrote."""
        was_read = in_spans(AT, (span for span in self.read if not span.compacted))
        is_ours = sql.any_of(f"{AT}.topic = {sql.text(topic)}" for topic in source.topics)
        return f"{AT}.attempt = 0 and ({was_read} or not {is_ours})"


def with_event_ids(records: DataFrame, source: Source) -> DataFrame:
    """A tombstone has no id, and stands for itself."""
    parts = {f"{dedup.ID}{number}": part for number, part in enumerate(source.identity)}
    if not parts:
        return frames.extend(records, {EVENT: RECORD})
    named = frames.extend(records, parts)
    hashed = hashing.row_hash(frames.columns_of(named), parts)
    return frames.extend(named, {EVENT: f"if({IS_EVENT}, {hashed}, {RECORD})"}).drop(*parts)


def with_stored_ids(events: DataFrame, feeding: Binding) -> DataFrame:
    """For an events sink's rows, whose key is the event's id."""
    hashed = hashing.row_hash(frames.columns_of(events), names.keys(feeding.layout))
    return frames.extend(events, {EVENT: hashed})


def identified(events: DataFrame, binding: Binding, upstream: Upstream) -> DataFrame:
    """A sink's row for each of its events sink's, with EVENT. Only RECORD survives shaping."""
    numbered = frames.extend(with_stored_ids(events, upstream.binding), {RECORD: EVENT})
    return frames.extend(upstream.rows_for(binding, numbered), {EVENT: RECORD})


def of_groups(
    records: DataFrame, groups: DataFrame, binding: Binding, bindings: Mapping[str, Binding]
) -> DataFrame:
    """The RECORD of each that gives a row to one of the groups."""
    return frames.having(rows_of(records, binding, bindings), groups).select(RECORD)


def after_winners(
    records: DataFrame, doubts: DataFrame, binding: Binding, bindings: Mapping[str, Binding]
) -> DataFrame:
    """The RECORD of each that gives a row to a key in doubt, and stands after that key's winner."""
    keys = names.keys(binding.layout)
    winners = frames.select(doubts, frames.as_they_are(keys) | {"_rl_winner": AT})
    both = frames.matched(rows_of(records, binding, bindings), winners, keys)
    return (
        both.where(f"_rl_winner is null or {order.later(AT, '_rl_winner')}")
        .select(RECORD)
        .distinct()
    )


def of_stored_events(
    records: DataFrame, stored_ids: DataFrame, feeding: Binding, bindings: Mapping[str, Binding]
) -> DataFrame:
    """The RECORD of each copy of an event that the events sink has, whatever its key is there."""
    rows = with_stored_ids(rows_of(records, feeding, bindings), feeding)
    return frames.having(rows, stored_ids).select(RECORD)


def resent(records: DataFrame, events: Binding, bindings: Mapping[str, Binding]) -> DataFrame:
    """The RECORD of each that this events sink has from an earlier copy, and that copy's place."""
    layout, keys = events.layout, names.keys(events.layout)
    same = frames.as_they_are(keys) | {HASH: hashing.row_hash(layout.columns, layout.compared)}
    ours = frames.select(rows_of(records, events, bindings), same | {RECORD: RECORD, AT: AT})
    stored = frames.select(events.target.rows(), same | {FIRST_AT: AT})
    both = frames.matched(stored, ours, list(same)).where(order.later(AT, FIRST_AT))
    return frames.grouped(both, [RECORD], {FIRST_AT: f"first({FIRST_AT})"})


def placed_first(records: DataFrame, first: DataFrame) -> DataFrame:
    """With each resent record where its first copy stood."""
    kind = frames.columns_of(records).fields[KAFKA]
    assert isinstance(kind, types.Struct)
    parts = ", ".join(
        f"'{part}', if({FIRST_AT} is null, {KAFKA}.{part}, {FIRST_AT}.{part})"
        if part in POSITION.fields
        else f"'{part}', {KAFKA}.{part}"
        for part in kind.fields
    )
    placed = frames.extend(
        frames.beside(records, first, [RECORD]), {KAFKA: f"named_struct({parts})"}
    )
    return frames.only(placed, records.columns)


def standing_copies(records: DataFrame, source: Source) -> DataFrame:
    """One event for each id, as one pass over all of these records would leave."""
    copies = dedup.copies(records.where(IS_EVENT), source.identity, source.event_schema)
    return frames.lacking(records, dedup.losers(copies).select(RECORD))
