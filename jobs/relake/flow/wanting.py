"""The rows that each sink wants from a run."""

from pyspark.sql import DataFrame

from relake.changes import names
from relake.changes.diff import Wanted
from relake.checks.records import IS_EVENT, takes_tombstones
from relake.checks.table import refuse_lossy_casts
from relake.flow.outside import Outside
from relake.model.sink import HistorySink, StateSink, TotalsSink
from relake.sinks import history, rebuilt, shape, state, totals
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
    binding: Binding, upstream: Upstream, outside: Outside | None, shelf: Shelf
) -> Wanted:
    """With no `outside` this is an undo, in which totals follow whatever their `drift`."""
    sink, layout = binding.sink, binding.layout
    changed = upstream.binding.as_events(upstream.changes.after)
    refuse_lossy_casts(binding, shape.shaped(changed, sink))
    keys = names.keys(layout)[:-1] if isinstance(sink, HistorySink) else names.keys(layout)
    exists = binding.target.snapshot is not None
    if outside is None or (isinstance(sink, TotalsSink) and sink.drift == "keep" and exists):
        rows = totals.moved(binding, upstream)
    else:
        touched = shelf.save("touched", upstream.touched(binding, keys)).rows
        if isinstance(sink, TotalsSink):
            rows = totals.recomputed(binding, upstream, touched)
        else:
            rows = _rebuilt(touched, binding, upstream, outside, shelf)
    saved = shelf.save("wanted", rows)
    is_state = isinstance(sink, StateSink)
    return Wanted(saved.rows, saved.count, moves_forward=is_state, never_stale=not is_state)


def _rebuilt(
    touched: DataFrame, binding: Binding, upstream: Upstream, outside: Outside, shelf: Shelf
) -> DataFrame:
    """From a row for each event: of the moved keys before this run, and of all keys after it."""
    layout = binding.layout
    moved = frames.having(upstream.moved(binding, touched.columns), touched)
    moved = shelf.save("moved", moved).rows

    def saved(known: DataFrame | None, attempt: str) -> tuple[DataFrame, DataFrame]:
        def side(name: str, events: DataFrame, keys: DataFrame) -> DataFrame:
            placed = events if known is None else upstream.placed(events, known)
            rows = frames.having(upstream.rows_for(binding, placed), keys)
            return shelf.save(f"events-{name}{attempt}", rows).rows

        return side("before", upstream.before, moved), side("after", upstream.after, touched)

    before, after = saved(upstream.in_range, "")
    if rebuilt.has_blind_ties(after, [*names.keys(layout), *names.marks(layout)]):
        feeding = upstream.binding
        before, after = saved(state.winners(outside.whole_log(feeding), feeding), "-placed")
    if isinstance(binding.sink, HistorySink):
        return history.intervals(before, after, moved, binding, shelf)
    before, after = (
        state.saved_winners(events, binding, shelf.within(f"winners-{side}")).rows
        for side, events in (("before", before), ("after", after))
    )
    return rebuilt.superseding(rebuilt.completed(before, after, moved), after, layout)
