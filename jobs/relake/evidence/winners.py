"""Deciding again for a sink that takes its rows straight from the range.

The range says what to write, so a record beyond it can only stop a change. A key that takes
patches is the exception: its row is made of many events, and the range has only some.
"""

from dataclasses import replace

from pyspark.sql import DataFrame

from relake.changes import hashing, names
from relake.changes.diff import Comparison, amended
from relake.changes.names import AT, DELETE, FLAGGED, GAVE, UNBACKED, WHOLE
from relake.changes.outcomes import BEHIND, OUTRANKED, UNSURE
from relake.checks.records import rows_of
from relake.evidence import corrections, shields, vetoes
from relake.evidence.doubts import HAS_ROW, stored_event_id
from relake.evidence.question import Question
from relake.evidence.related import ASKED, Evidence, standing_copies
from relake.evidence.vetoes import veto
from relake.model import sql
from relake.model.records import RECORD
from relake.model.source import Source
from relake.model.values import FEW
from relake.sinks import shape, state
from relake.sinks.binding import Binding
from relake.sinks.kept_fields import with_kept_fields
from relake.systems import frames
from relake.systems.frames import HASHED
from relake.systems.shelf import Saved


def decided_again(comparison: Comparison, question: Question, evidence: Evidence) -> Comparison:
    binding, groups, shelf = question.binding, question.groups, question.shelf
    stays, stored, shielding = list[DataFrame](), None, None
    if evidence.records is not None:
        held = shelf.save("stored", frames.having(binding.target.rows(), groups))
        comparison, stays = _with_true_winners(comparison, question, evidence, held)
        stored, forced = held.rows, bool(comparison.wanted.replacing)
        if evidence.quarantined:
            found = shields.of_groups(question, evidence, stored, forced)
            shielding = shelf.save("shields", found).rows

    horizon = evidence.horizon
    redriven = question.doubts.where(f"{AT} is not null and not {horizon.reaches(AT)}")
    has_redriven = not (question.standing.vouches or redriven.isEmpty())
    for pairs in (frames.having(part, groups) for part in comparison.pairs):
        if shielding is not None:
            stays.append(veto(shields.outranked(pairs, shielding, binding), binding, UNSURE))
        if has_redriven:
            stays.append(veto(pairs.where(_is_past_retention(binding, evidence)), binding, UNSURE))
    stays += vetoes.for_stored_rows(comparison, binding, evidence, stored, shielding)
    return vetoes.applied(stays, comparison, question)


def _with_true_winners(
    comparison: Comparison, question: Question, evidence: Evidence, stored: Saved
) -> tuple[Comparison, list[DataFrame]]:
    """Compared with each key's winner among all of its records, and the vetoes that follow."""
    binding, shelf, source = question.binding, question.shelf, question.standing.source
    records, layout, stays = evidence.records, binding.layout, list[DataFrame]()
    assert records is not None
    events = shelf.save("events", standing_copies(records, source)).rows
    rows = rows_of(events, binding, question.bindings)
    winners = frames.having(rows, question.groups)
    if not state.is_one_for_each_key(binding):
        winners = state.saved_winners(winners, binding, shelf.within("winners")).rows
    if ids := stored_event_id(binding, source):
        contradicted = corrections.contradicted(stored.rows, rows, ids, layout)
        copies = rows_of(records, binding, question.bindings)
        is_whole = evidence.horizon.is_whole
        found = corrections.outdated(contradicted, copies, ids, layout, is_whole)
        outdated = shelf.save("outdated", found)
        if outdated.count:
            winners, eventless = _in_place_of(outdated, winners, stored.rows, binding)
            stays += [] if is_whole else [veto(eventless, binding, UNSURE)]

    saved = shelf.save("wanted", with_kept_fields(winners, binding))
    keys, superseded = frames.only(saved.rows, names.keys(layout)), evidence.superseded(source)
    wanted = replace(comparison.wanted, rows=saved.rows, count=saved.count, superseded=superseded)
    # A correction may have taken the range's only event of a key elsewhere.
    compared = frames.stacked(*(frames.only(pairs, keys.columns) for pairs in comparison.pairs))
    left = frames.lacking(frames.having(compared, question.groups), keys)
    stays += [
        veto(each, binding, OUTRANKED)
        for each in (_from_outside(saved.rows, records, source), left)
    ]
    return amended(comparison, keys, wanted, stored, layout, shelf), stays


def _in_place_of(
    outdated: Saved, winners: DataFrame, stored: DataFrame, binding: Binding
) -> tuple[DataFrame, DataFrame]:
    """An outdated row gives way to its key's winner. Also gives the rows whose key has none."""
    layout, keys = binding.layout, names.keys(binding.layout)
    rows = state.newest_stored(frames.having(stored, outdated.rows), binding)
    gave = frames.as_they_are(keys) | {GAVE: hashing.row_hash(layout.columns, layout.compared)}
    eventless = frames.lacking(rows, frames.only(winners, keys))
    both = frames.stacked(winners, frames.extend(eventless, {DELETE: "true", FLAGGED: "false"}))
    # Corrections come a few at a time. Many suggest an id that different events share.
    is_many = f"{RECORD} is null" if outdated.count > FEW else "false"
    both = frames.extend(both, {UNBACKED: is_many})
    return frames.beside(both, frames.select(rows, gave), keys), eventless


def _from_outside(winners: DataFrame, records: DataFrame, source: Source) -> DataFrame:
    """The whole rows whose event the range does not have, in any copy."""
    content = {HASHED: hashing.row_hash(source.event_schema)}
    asked = frames.select(records.where(ASKED), content).distinct()
    ours = frames.having(frames.extend(records, content), asked).select(RECORD)
    conditions = {RECORD: f"{RECORD} is not null", GAVE: f"{GAVE} is null", WHOLE: WHOLE}
    given = (condition for column, condition in conditions.items() if column in winners.columns)
    return frames.lacking(winners.where(sql.all_of(given)), ours)


def _is_past_retention(binding: Binding, evidence: Evidence) -> str:
    """A redriven record from below the log's start may be older than records that are gone."""
    is_at_stake = "true" if shape.deletes(binding.sink) != "false" else HAS_ROW
    return f"not {evidence.horizon.reaches(AT)} and not {BEHIND} and {is_at_stake}"
