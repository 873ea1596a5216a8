"""Which keys are in doubt after the diff, and how far to look for their other events."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from pyspark.sql import DataFrame

from relake.changes import hashing, names, order
from relake.changes.diff import Comparison
from relake.changes.names import AT, OUTCOME, WHOLE
from relake.changes.outcomes import AHEAD, BEHIND, CHANGES, DELETED_AT, HAS_RIVALS, TIED, held
from relake.changes.survivors import FORCED
from relake.checks.exploded import cause_of_many_rows
from relake.model import sql
from relake.model.envelopes import stored, stored_position
from relake.model.horizon import in_spans
from relake.model.range import Span
from relake.model.records import POSITION, RECORD
from relake.model.sink import EventsSink, HistorySink, StateSink, upstream_of
from relake.model.source import Source
from relake.sinks import shape
from relake.sinks.binding import Binding
from relake.systems import frames
from relake.systems.tables.table import COPIES

EARLIER, LATER, AGAIN = "_rl_earlier", "_rl_later", "_rl_again"
HAS_ROW, IS_STALE = f"{COPIES} > 0", f"{OUTCOME} = 'stale'"


class Earlier(IntEnum):
    """How much of the log before the range a doubt needs."""

    NONE = 0
    RECENT = 1
    ALL = 2


class Doubt(NamedTuple):
    when: str
    """SQL over a wanted row beside its stored row."""
    earlier: Earlier = Earlier.NONE
    later: bool = True
    again: bool = False
    """The key is decided again even if the log has nothing more for it."""


@dataclass(frozen=True)
class Standing:
    """What a sink's doubts depend on, besides its rows."""

    vouches: bool
    """Only this workspace's runs have changed the table."""
    source: Source
    spans: Sequence[Span]
    narrowed: bool
    first_copies: Binding | None
    """An events sink of the job's own, which knows where each event came first."""


def group_of(binding: Binding) -> list[str]:
    """The part of the key whose rows are decided together."""
    keys = names.keys(binding.layout)
    return keys[:-1] if isinstance(binding.sink, HistorySink) else keys


def order_of(binding: Binding) -> list[str]:
    """What ranks a group's events before their positions do."""
    layout = binding.layout
    return names.keys(layout)[-1:] if isinstance(binding.sink, HistorySink) else names.marks(layout)


def in_doubt(comparison: Comparison, binding: Binding, standing: Standing) -> list[DataFrame]:
    """A row for each doubt: its group, its winner's RECORD and AT, and how far to look."""
    wanted, group = comparison.wanted, group_of(binding)
    doubts = list(_doubts(comparison, binding, standing))
    reach = {
        EARLIER: sql.first_of(
            ((d.when, str(int(d.earlier))) for d in sorted(doubts, key=lambda d: -d.earlier)), "0"
        ),
        LATER: sql.holds(sql.any_of(doubt.when for doubt in doubts if doubt.later)),
        AGAIN: sql.holds(sql.any_of(doubt.when for doubt in doubts if doubt.again)),
    }
    winner = {RECORD: "cast(null as long)" if upstream_of(binding.sink) else RECORD, AT: AT}
    found = [
        frames.select(
            pairs.where(sql.any_of(doubt.when for doubt in doubts)),
            frames.as_they_are(group) | winner | reach,
        )
        for pairs in (comparison.pairs if doubts else ())
    ]
    if comparison.strays is not None:
        strays = comparison.strays.where(f"not {sql.holds(wanted.doubting or 'false')}")
        earlier = Earlier.ALL if wanted.replacing else Earlier.NONE
        found.append(as_doubts(frames.only(strays, group).distinct(), earlier, again=False))
    return found


def as_doubts(groups: DataFrame, earlier: Earlier, again: bool) -> DataFrame:
    """For groups that are in doubt for another reason than their winner."""
    given = frames.as_they_are(column for column in groups.columns if column != RECORD)
    record = RECORD if RECORD in groups.columns else "cast(null as long)"
    reach = {EARLIER: str(int(earlier)), LATER: "true", AGAIN: str(again).lower()}
    return frames.select(groups, given | {RECORD: record, AT: f"cast(null as {POSITION})"} | reach)


def _doubts(comparison: Comparison, binding: Binding, standing: Standing) -> Iterator[Doubt]:
    wanted, is_direct = comparison.wanted, not upstream_of(binding.sink)
    takes_patches = WHOLE in comparison.pairs[0].columns
    is_patch = f"not {WHOLE}" if takes_patches else "false"
    if takes_patches and (is_direct or not standing.vouches):
        # The row may have moved on without this event, by a patch that left columns out.
        yield Doubt(f"{IS_STALE} and {HAS_ROW}", Earlier.ALL, again=True)
    if wanted.replacing:
        yield Doubt(f"{HAS_ROW} and {FORCED} and {CHANGES}", Earlier.ALL)
    if wanted.doubting:
        yield Doubt(f"{IS_STALE} and {AHEAD}")
    if is_direct and (binding.layout.positioned or wanted.remembered is not None):
        # The range holds the record that the row or the delete came from, and it did not win.
        stored_at = f"if({HAS_ROW}, {held(AT)}, {DELETED_AT})"
        beaten = f"{IS_STALE} and ({TIED} or not {HAS_ROW})"
        yield Doubt(f"{beaten} and {in_spans(stored_at, standing.spans)}", Earlier.ALL, again=True)
    if not standing.vouches:
        yield from _beside_other_writers(binding, standing, is_patch)
    elif is_direct and binding.target.snapshot:
        yield from _in_its_own_table(binding, standing, is_patch)


def _beside_other_writers(binding: Binding, standing: Standing, is_patch: str) -> Iterator[Doubt]:
    sink, layout = binding.sink, binding.layout
    # An events table may itself be damaged, so only the range is taken at its word.
    was_read = in_spans(AT, standing.spans) if upstream_of(sink) else "true"
    moves_on = f"{BEHIND} and not ({is_patch}) and {was_read}"
    is_tied_and_open = f"{TIED} and ({HAS_RIVALS} or {IS_STALE})"
    doubted = f"(({CHANGES} and not ({moves_on})) or ({is_tied_and_open}))"
    yield Doubt(doubted)
    yield Doubt(f"{IS_STALE} and {TIED}", again=True)
    if isinstance(sink, EventsSink):
        return
    needs_earlier = [is_patch, f"not {was_read}", "false" if layout.watermark else "true"]
    if shape.deletes(sink) != "false":
        needs_earlier.append(f"not {HAS_ROW}")
    # A tie between two events: the winner may be a resent copy of the older one.
    needs_earlier += (
        f"{HAS_ROW} and {hashing.differs(sql.name(c), sql.name(held(c)), layout.columns.fields[c])}"
        for c in {path[0] for path in stored_event_id(binding, standing.source)}
    )
    yield Doubt(f"{doubted} and {sql.any_of(needs_earlier)}", Earlier.ALL)


def _in_its_own_table(binding: Binding, standing: Standing, is_patch: str) -> Iterator[Doubt]:
    sink, layout = binding.sink, binding.layout
    if not layout.positioned:
        yield Doubt(f"{TIED} and {CHANGES}")
    if not isinstance(sink, StateSink):
        return
    if is_patch != "false" and (layout.watermark or standing.narrowed):
        # The row does not say which of its columns are newer than a patch.
        yield Doubt(f"{HAS_ROW} and {is_patch} and {CHANGES}", Earlier.ALL, again=True)
    if not standing.source.identity:
        return
    # Only its offset puts this event ahead, and a resent event has a new one.
    stored_at = f"if({HAS_ROW}, {held(AT)}, {DELETED_AT})"
    is_ahead = order.later(AT, stored_at) if layout.positioned else CHANGES
    by_offset = f"({TIED} or ({DELETED_AT} is not null and not {HAS_ROW})) and {is_ahead}"
    is_a_change = standing.source.envelope == "debezium"
    position, time, op = stored_position(sink), stored("time", sink), stored("op", sink)
    look_back = Earlier.NONE if standing.first_copies else Earlier.RECENT
    if not (is_a_change and position):
        yield Doubt(by_offset, look_back, later=False)
        return
    yield Doubt(f"{by_offset} and {position} <= {_as_held(position)}", Earlier.ALL, later=False)
    # An older change can have the higher position, but then it has no later time, or is a snapshot.
    signs = [f"{position} > {_as_held(position)}"]
    signs += [f"{time} > {_as_held(time)}", f"{op} != 'r'"] if time and op else ["false"]
    yield Doubt(f"{by_offset} and not {sql.holds(sql.all_of(signs))}", look_back, later=False)


def _as_held(path: str) -> str:
    column, *fields = sql.path_of(path) or [path]
    return ".".join(map(sql.name, [held(column), *fields]))


def stored_event_id(binding: Binding, source: Source) -> list[list[str]]:
    """The paths at which a state sink's table keeps the event id, if that names one row."""
    sink, columns = binding.sink, binding.layout.columns
    if not isinstance(sink, StateSink) or sink.of or cause_of_many_rows(binding.name, sink):
        return []
    copies = {_lower(sql.path_of(value)): [column] for column, value in sink.columns.items()}
    paths = []
    for part in source.identity:
        path = copies.get(_lower(sql.path_of(part))) if sink.columns else sql.path_of(part)
        column = columns.spelling_of(path[0]) if path and sql.path_of(part) else None
        if path is None or column is None or column not in binding.layout.compared:
            return []
        paths.append([column, *path[1:]])
    return paths


def _lower(path: list[str] | None) -> tuple[str, ...]:
    return tuple(step.lower() for step in path or ())
