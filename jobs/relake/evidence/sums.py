"""A total is set only where all of its group's events are known."""

from pyspark.sql import DataFrame

from relake.changes import hashing, names
from relake.evidence.groups import (
    EXPLAINED,
    HAS_ROWS,
    SHIELDED,
    UNBROKEN,
    Case,
    Trust,
    flagged,
)
from relake.evidence.related import EVENT, identified
from relake.model import sql
from relake.model.sink import TotalsSink
from relake.sinks import totals
from relake.sinks.rebuilt import Upstream, superseding
from relake.systems import frames

COMPLETE = "_rl_complete"
"""All of the group's events are known."""
ADDS_UP = "_rl_adds_up"
"""The stored total is the sum of the known events, as they were before this run."""
UNCLEAR = "_rl_unclear"
"""It cannot be told which of the newest events the live consumer has counted."""


def wanted(
    case: Case,
    right: DataFrame,
    events: DataFrame,
    unclear: DataFrame | None,
    upstream: Upstream,
    trust: Trust,
) -> tuple[DataFrame, list[DataFrame]]:
    """The rows that the groups should have, and the groups for which those cannot be trusted."""
    binding, sink, layout = case.binding, case.binding.sink, case.binding.layout
    assert isinstance(sink, TotalsSink)
    keys = names.keys(layout)
    facts = case.shelf.save("sums", _judged(case, right, events, unclear, upstream, trust)).rows
    drifted = facts.where(f"{HAS_ROWS} and not ({EXPLAINED} or ({COMPLETE} and {ADDS_UP}))")
    if sink.drift is None:
        # Only where saying `drift` would settle it.
        settles = "true" if not drifted.isEmpty() and trust.is_anothers() else COMPLETE
        totals.refuse_drift(
            binding, drifted.where(f"{settles} and not ({UNCLEAR} or {SHIELDED})").count()
        )

    before = frames.having(case.before, frames.only(facts, keys))
    after = totals.summed(binding, frames.stacked(right, events))
    rows = superseding(totals.summed(binding, before), after, layout)
    unsure = facts.where(f"not {COMPLETE} or {UNCLEAR}")
    if sink.drift != "keep":
        return rows, [unsure]
    balances = frames.only(drifted, keys)
    moved = frames.having(totals.moved(binding, upstream), balances)
    # Moving a total takes it to have counted just the events that the events sink had.
    by_word = f"not {SHIELDED}" if trust.by_drift() else "false"
    has_counted_them = "true" if trust.is_followed else by_word
    rows = frames.stacked(frames.lacking(rows, balances), moved)
    return rows, [frames.lacking(unsure, balances), drifted.where(f"not ({has_counted_them})")]


def _judged(
    case: Case,
    right: DataFrame,
    events: DataFrame,
    unclear: DataFrame | None,
    upstream: Upstream,
    trust: Trust,
) -> DataFrame:
    """The facts of each group that is not right already, and that has or had an event."""
    binding, layout, keys = case.binding, case.binding.layout, names.keys(case.binding.layout)
    known = frames.stacked(*(frames.only(rows, keys) for rows in (case.events, case.before)))
    facts = frames.having(frames.lacking(case.facts, frames.only(right, keys)), known.distinct())

    changes = upstream.changes
    removed, added = (
        identified(rows, binding, upstream) for rows in (changes.before, changes.after)
    )
    unchanged = frames.lacking(events, added.select(EVENT))
    was = totals.summed(binding, frames.stacked(unchanged, removed))
    differing = hashing.differing(was, case.stored, keys, layout.columns, layout.compared)
    facts = flagged(facts, {ADDS_UP: differing, UNCLEAR: unclear, "_rl_had": case.before}, keys)

    is_recent = sql.any_of(case.within_retention(key, key) for key in keys)
    complete = [EXPLAINED, f"({UNBROKEN} or {is_recent}) and not {SHIELDED}"]
    if trust.by_drift():
        complete.append(f"not {SHIELDED}")
    elif not case.horizon.is_whole and trust.is_anothers():
        complete.append(f"not {HAS_ROWS} and not _rl_had")  # both tables say that the key is new
    return frames.extend(facts, {ADDS_UP: f"not {ADDS_UP}", COMPLETE: sql.any_of(complete)})
