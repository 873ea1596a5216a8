"""Deciding again for a sink that is built from an events sink, which may lack events.

A group's events are those of the log, and those that only the events sink still has. Three things
can keep them from being the whole truth: the live consumer may not have applied the newest, the
log may have dropped the oldest, and a quarantined record may lie between.
"""

from dataclasses import replace

from pyspark.sql import DataFrame

from relake.changes import hashing, names, order
from relake.changes.diff import Comparison, amended
from relake.changes.names import AT, DELETE
from relake.changes.outcomes import UNSURE
from relake.checks.records import rows_of
from relake.evidence import consumer, holes, shields, sums, vetoes
from relake.evidence.doubts import group_of, order_of
from relake.evidence.groups import (
    EXPLAINED,
    HAS_ROWS,
    IN_TABLE,
    LOGGED,
    SHIELDED,
    UNBROKEN,
    Case,
    Trust,
    flagged,
)
from relake.evidence.question import Question, StoredEvents
from relake.evidence.related import (
    ASKED,
    EVENT,
    PENDING,
    Evidence,
    identified,
    standing_copies,
    with_stored_ids,
)
from relake.evidence.vetoes import veto
from relake.model.records import RECORD
from relake.model.sink import TotalsSink
from relake.sinks import kinds, state
from relake.sinks.binding import Binding
from relake.sinks.kept_fields import with_kept_fields
from relake.sinks.rebuilt import Upstream, blind_ties
from relake.systems import frames
from relake.systems.shelf import Shelf


def decided_again(
    comparison: Comparison, question: Question, evidence: Evidence, trust: Trust
) -> Comparison:
    binding, groups, shelf = question.binding, question.groups, question.shelf
    records, in_table, group = evidence.records, question.stored_events, group_of(binding)
    assert records is not None
    assert in_table is not None
    stored = shelf.save("stored", frames.having(binding.target.rows(), groups))
    every = _known_events(records, question, in_table, shelf.within("every"))
    explained = _explained(in_table.before, stored.rows, binding, shelf)
    shielding = None
    if evidence.quarantined:
        found = shields.of_groups(
            question, evidence, stored.rows, bool(comparison.wanted.replacing)
        )
        if not isinstance(binding.sink, TotalsSink):
            # The events sink may hold a quarantined event, and not say which way its ties go.
            guessed = frames.only(blind_ties(every, [*group, *order_of(binding)]), group).distinct()
            explained = frames.lacking(explained, frames.having(frames.only(found, group), guessed))
        shielding = shelf.save("shields", frames.lacking(found, explained)).rows

    # A redriven record shows that its key has a past which this log does not hold.
    from_elsewhere = every.where(f"{LOGGED} and not {evidence.horizon.reaches(AT)}")
    flags = {HAS_ROWS: stored.rows, EXPLAINED: explained, SHIELDED: shielding}
    facts = flagged(groups, flags | {"_rl_from_elsewhere": from_elsewhere})
    is_whole = "not _rl_from_elsewhere" if evidence.horizon.is_whole else "false"
    facts = frames.extend(facts, {UNBROKEN: "true" if trust.has_what_was_dropped else is_whole})
    facts = shelf.save("facts", facts).rows
    upstream = in_table.upstream
    assert upstream.in_range is not None
    in_range = upstream.rows_for(binding, upstream.in_range)
    case = Case(
        binding, evidence.horizon, stored.rows, in_table.before, every, in_range, facts, shelf
    )

    if records.where(PENDING).isEmpty():
        (right, events), unclear = _set_aside_right_groups(case, None), None
    else:
        earlier = records.where(f"not {PENDING}")
        applied = _known_events(earlier, question, in_table, shelf.within("applied"))
        right, events = _set_aside_right_groups(case, applied)
        applied = frames.having(applied, frames.only(events, group).distinct())
        events, unclear = consumer.as_applied(events, applied, case, evidence.knows_consumer)

    if isinstance(binding.sink, TotalsSink):
        rows, unsure = sums.wanted(case, right, events, unclear, upstream, trust)
    else:
        rows, unsure = holes.wanted(case, right, events, shielding, trust)
        unsure += [] if unclear is None else [unclear]
    saved = shelf.save("wanted", with_kept_fields(rows, binding))
    superseded = evidence.superseded(question.standing.source)
    wanted = replace(comparison.wanted, rows=saved.rows, count=saved.count, superseded=superseded)
    comparison = amended(comparison, groups, wanted, stored, binding.layout, shelf)

    # Of a group that the run has no rows for, only the rules for strays can say anything.
    given = frames.only(saved.rows, group).distinct()
    stays = [veto(frames.having(each, given), binding, UNSURE) for each in unsure]
    stays += vetoes.for_stored_rows(comparison, binding, evidence, None, shielding)
    return vetoes.applied(stays, comparison, question)


def _known_events(
    copies: DataFrame, question: Question, in_table: StoredEvents, shelf: Shelf
) -> DataFrame:
    """A row for each event of the groups in doubt, by these records and the events sink."""
    logged = shelf.save("logged", _logged(copies, in_table.upstream.binding, question)).rows
    rows = _merged(logged, in_table.after, question.binding, in_table.upstream)
    return shelf.save("events", frames.having(rows, question.groups)).rows


def _logged(copies: DataFrame, feeding: Binding, question: Question) -> DataFrame:
    """The events sink's rows as the log gives them, with EVENT, ASKED and PENDING."""
    rows = rows_of(standing_copies(copies, question.standing.source), feeding, question.bindings)
    if not state.is_one_for_each_key(feeding):
        rows = state.winners(rows, feeding)
    rows = frames.beside(rows, frames.only(copies, [RECORD, PENDING]), [RECORD])
    asked = with_stored_ids(rows_of(copies.where(ASKED), feeding, question.bindings), feeding)
    return flagged(with_stored_ids(rows, feeding), {ASKED: asked}, [EVENT])


def _merged(
    logged: DataFrame, stored: DataFrame, binding: Binding, upstream: Upstream
) -> DataFrame:
    """The log is believed over the table, which may still know where an event came first."""
    layout = binding.layout
    own = [column for column in layout.compared if column in stored.columns]
    content = hashing.row_hash(frames.columns_of(stored), own)
    same = [EVENT, *names.keys(layout)]  # an event may give several rows
    stored = order.newest(stored, same, AT, (), [content])  # the table may hold it twice
    first = frames.select(
        stored, frames.as_they_are(same) | {"_rl_content": content, "_rl_first": AT}
    )

    flags = frames.only(logged, [EVENT, ASKED, PENDING])
    rows = identified(logged, binding, upstream)
    rows = frames.beside(frames.beside(rows, flags, [EVENT]), first, same)
    is_stored = f"_rl_content <=> {content}"
    at = f"if({is_stored} and {order.later(AT, '_rl_first')}, _rl_first, {AT})"
    rows = frames.extend(rows, {IN_TABLE: is_stored, LOGGED: "true", AT: at})
    only_stored = frames.lacking(stored, logged.select(EVENT))
    never = dict.fromkeys([LOGGED, ASKED, PENDING], "false") | {IN_TABLE: "true"}
    return frames.stacked(frames.extend(only_stored, never), rows)


def _explained(before: DataFrame, stored: DataFrame, binding: Binding, shelf: Shelf) -> DataFrame:
    """The groups whose rows are just what the events sink gave, with no help from the table."""
    group, layout = group_of(binding), binding.layout
    alone = replace(binding, target=replace(binding.target, snapshot=None))
    gave = kinds.rows_from(before, alone, shelf.within("gave")).where(f"not {DELETE}")
    differing = hashing.differing(gave, stored, group, layout.columns, layout.compared)
    return shelf.save(
        "explained", frames.lacking(frames.only(before, group).distinct(), differing)
    ).rows


def _set_aside_right_groups(case: Case, applied: DataFrame | None) -> tuple[DataFrame, DataFrame]:
    """The events of the groups that are right on some reading of the evidence, and the others'."""
    binding, rest = case.binding, case.events
    readings = [] if applied is None else [rest, applied]
    if isinstance(binding.sink, TotalsSink) and not readings:
        readings = [rest]
    if case.horizon.is_whole and not rest.where(f"not {LOGGED}").isEmpty():
        # The events sink has rows that the whole log does not, so they may be damage.
        readings += [each.where(LOGGED) for each in readings or [rest]]

    right = [frames.empty(rest.sparkSession, frames.columns_of(rest))]
    for number, events in enumerate(readings):
        shelf, group = case.shelf.within(f"reading-{number}"), group_of(binding)
        events = frames.having(events, frames.only(rest, group).distinct())
        changing = _would_change(kinds.rows_from(events, binding, shelf), case)
        fitting = frames.lacking(frames.only(events, group).distinct(), changing)
        saved = shelf.save("fitting", fitting)
        if saved.count:
            right.append(shelf.save("events", frames.having(events, saved.rows)).rows)
            rest = shelf.save("rest", frames.lacking(rest, saved.rows)).rows
    return frames.stacked(*reversed(right)), rest


def _would_change(rows: DataFrame, case: Case) -> DataFrame:
    layout = case.binding.layout
    keys, content = (
        names.keys(layout),
        {"_rl_content": hashing.row_hash(layout.columns, layout.compared)},
    )
    held = frames.select(case.stored, frames.as_they_are(keys) | content)
    lacking = frames.lacking(frames.extend(rows.where(f"not {DELETE}"), content), held)
    going = frames.having(rows.where(DELETE), frames.only(held, keys).distinct())
    group = group_of(case.binding)
    return frames.stacked(frames.only(lacking, group), frames.only(going, group))
