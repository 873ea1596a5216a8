"""The rows that each sink wants from a run."""

from pyspark.sql import DataFrame

from relake.changes import names
from relake.changes.diff import Wanted
from relake.checks.records import IS_EVENT, takes_tombstones
from relake.checks.table import refuse_lossy_casts
from relake.evidence.doubts import group_of
from relake.model.sink import StateSink, TotalsSink
from relake.sinks import kinds, rebuilt, shape, state, totals
from relake.sinks.binding import Binding
from relake.sinks.rebuilt import Upstream
from relake.systems import frames
from relake.systems.shelf import Shelf


def from_the_range(binding: Binding, accepted: DataFrame, count: int, shelf: Shelf) -> Wanted:
    """What an events or state sink wants. `count` is of the accepted records that are events."""
    events = accepted if takes_tombstones(binding.sink) else accepted.where(IS_EVENT)
    refuse_lossy_casts(binding, shape.shaped(events, binding.sink))
    rows = binding.rows(events)
    if state.is_one_for_each_key(binding):
        return Wanted(rows, rows.count() if binding.sink.where else count)
    saved = state.saved_winners(rows, binding, shelf)
    return Wanted(saved.rows, saved.count, moves_forward=isinstance(binding.sink, StateSink))


def from_an_events_sink(
    binding: Binding, upstream: Upstream, is_final: bool, shelf: Shelf
) -> tuple[Wanted, DataFrame | None]:
    """Also gives the groups whose events tie, in an order that the events sink does not keep.

    With `is_final`, no evidence will follow.
    """
    sink, layout, group = binding.sink, binding.layout, group_of(binding)
    changed = upstream.binding.as_events(upstream.changes.after)
    refuse_lossy_casts(binding, shape.shaped(changed, sink))
    unordered = None
    if isinstance(sink, TotalsSink) and sink.drift == "keep" and binding.target.inventory.rows:
        rows = totals.moved(binding, upstream)
    elif isinstance(sink, TotalsSink):
        touched = shelf.save("touched", upstream.touched(binding, group)).rows
        rows = totals.recomputed(binding, upstream, touched, is_final)
    else:
        touched = shelf.save("touched", upstream.touched(binding, group)).rows
        moved = shelf.save("moved", frames.having(upstream.moved(binding, group), touched)).rows
        before, after = (
            shelf.save(name, frames.having(upstream.placed_rows(binding, events), keys)).rows
            for name, events, keys in (
                ("events-before", upstream.before, moved),
                ("events-after", upstream.after, touched),
            )
        )
        rows = kinds.rows_in_place_of(before, after, moved, binding, shelf)
        unordered = rebuilt.blind_ties(after, [*names.keys(layout), *names.marks(layout)])
        unordered = frames.only(unordered, group).distinct()
    saved = shelf.save("wanted", rows)
    is_state = isinstance(sink, StateSink)
    wanted = Wanted(saved.rows, saved.count, moves_forward=is_state, never_stale=not is_state)
    return wanted, unordered
