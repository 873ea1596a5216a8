"""Deciding again for a sink that takes its rows straight from the range.

The range says what to write, so a record beyond it can only stop a change. A key that takes
patches is the exception: its row is made of many events, and the range has only some.
"""

from collections.abc import Mapping
from dataclasses import replace

from pyspark.sql import DataFrame

from relake.changes import hashing, names
from relake.changes.diff import Comparison, amended, overruled
from relake.changes.names import AT, DELETE, FLAGGED, GAVE, WHOLE
from relake.changes.outcomes import BEHIND, OUTRANKED, UNSURE
from relake.checks.records import rows_of
from relake.evidence import corrections, shields, vetoes
from relake.evidence.doubts import HAS_ROW, Standing, stored_event_id
from relake.evidence.related import ASKED, Evidence, standing_copies
from relake.evidence.vetoes import veto
from relake.model import sql
from relake.model.horizon import in_spans
from relake.model.records import RECORD
from relake.model.source import Source
from relake.sinks import shape, state
from relake.sinks.binding import Binding
from relake.systems import frames
from relake.systems.frames import HASHED
from relake.systems.shelf import Saved, Shelf


def decided_again(
    comparison: Comparison,
    doubts: DataFrame,
    groups: DataFrame,
    evidence: Evidence,
    binding: Binding,
    bindings: Mapping[str, Binding],
    standing: Standing,
    shelf: Shelf,
) -> Comparison:
    found, stored, shielding = list[DataFrame](), None, None
    if (records := evidence.records) is not None:
        stored = shelf.save("stored", frames.having(binding.target.rows(), groups))
        events = shelf.save("events", standing_copies(records, standing.source)).rows
        rows = rows_of(events, binding, bindings)
        winners = _winners(frames.having(rows, groups), binding, shelf)
        if ids := stored_event_id(binding, standing.source):
            contradicted = corrections.contradicted(stored.rows, rows, ids, binding.layout)
            copies = rows_of(records, binding, bindings)
            outdated = corrections.outdated(contradicted, copies, ids, binding.layout)
            winners, eventless = _in_place_of(
                shelf.save("outdated", outdated), winners, stored, binding
            )
            if not evidence.horizon.is_whole:
                found += [veto(each, binding, UNSURE) for each in eventless]
        saved = shelf.save("wanted-again", winners)
        keys = frames.only(saved.rows, names.keys(binding.layout))
        wanted = replace(
            comparison.wanted,
            rows=saved.rows,
            count=saved.count,
            superseded=_superseded(evidence, standing.source),
        )
        comparison = amended(comparison, keys, wanted, stored, binding.layout, shelf)
        found.append(veto(_from_outside(saved.rows, records, standing.source), binding, OUTRANKED))
        # A correction has taken the range's only event of the key elsewhere.
        left = frames.lacking(doubts.where(f"{RECORD} is not null"), keys)
        found.append(veto(left, binding, OUTRANKED))
        if evidence.quarantined:
            every = shields.shields(evidence.quarantined.rows, records, groups, binding, bindings)
            mattering = shields.that_matter(every, stored.rows, binding, bool(wanted.replacing))
            shielding = shelf.save("shields", mattering).rows

    for pairs in comparison.pairs:
        pairs = frames.having(pairs, groups)
        if shielding is not None:
            found.append(veto(shields.outranked(pairs, shielding, binding), binding, UNSURE))
        if not standing.vouches and _may_hold_redriven(doubts, evidence):
            found.append(veto(pairs.where(_is_past_retention(binding, evidence)), binding, UNSURE))
    found += vetoes.for_stored_rows(
        comparison, binding, evidence, stored and stored.rows, shielding
    )
    if not found:
        return comparison
    return overruled(comparison, shelf.save("vetoes", vetoes.one_for_each_group(found, binding)))


def _winners(rows: DataFrame, binding: Binding, shelf: Shelf) -> DataFrame:
    if state.is_one_for_each_key(binding):
        return rows
    return state.saved_winners(rows, binding, shelf.within("winners-again")).rows


def _in_place_of(
    outdated: Saved, winners: DataFrame, stored: Saved, binding: Binding
) -> tuple[DataFrame, list[DataFrame]]:
    """An outdated row gives way to its key's winner. Also gives the keys that have none left."""
    if not outdated.count:
        return winners, []
    layout, keys = binding.layout, names.keys(binding.layout)
    rows = state.newest_stored(frames.having(stored.rows, outdated.rows), binding)
    gave = {GAVE: hashing.row_hash(layout.columns, layout.compared)}
    eventless = frames.lacking(rows, frames.only(winners, keys))
    both = frames.stacked(winners, frames.extend(eventless, {DELETE: "true", FLAGGED: "false"}))
    return frames.beside(both, frames.select(rows, frames.as_they_are(keys) | gave), keys), [
        eventless
    ]


def _from_outside(winners: DataFrame, records: DataFrame, source: Source) -> DataFrame:
    """The whole rows whose event the range does not have, in any copy."""
    content = {HASHED: hashing.row_hash(source.event_schema)}
    asked = frames.select(records.where(ASKED), content).distinct()
    ours = frames.having(frames.extend(records, content), asked).select(RECORD)
    conditions = [f"{GAVE} is null"] * (GAVE in winners.columns) + [WHOLE] * (
        WHOLE in winners.columns
    )
    return frames.lacking(winners.where(sql.all_of([f"{RECORD} is not null", *conditions])), ours)


def _superseded(evidence: Evidence, source: Source) -> str:
    """Positions whose record was read and lost, or that another job wrote for its own columns."""
    was_read = in_spans(AT, (span for span in evidence.read if not span.compacted))
    is_ours = sql.any_of(f"{AT}.topic = {sql.text(topic)}" for topic in source.topics)
    return f"{AT}.attempt = 0 and ({was_read} or not {is_ours})"


def _may_hold_redriven(doubts: DataFrame, evidence: Evidence) -> bool:
    return not doubts.where(f"{AT} is not null and not {evidence.horizon.reaches(AT)}").isEmpty()


def _is_past_retention(binding: Binding, evidence: Evidence) -> str:
    """A redriven record from below the log's start may be older than records that are gone."""
    is_at_stake = "true" if shape.deletes(binding.sink) != "false" else HAS_ROW
    return f"not {evidence.horizon.reaches(AT)} and not {BEHIND} and {is_at_stake}"
