"""From events to rows, for each kind of sink that is built from an events sink."""

from pyspark.sql import DataFrame

from relake.model.sink import HistorySink, TotalsSink
from relake.sinks import history, state, totals
from relake.sinks.binding import Binding
from relake.sinks.rebuilt import completed, superseding
from relake.systems.shelf import Shelf


def rows_from(events: DataFrame, binding: Binding, shelf: Shelf) -> DataFrame:
    """`events` has the sink's row for each."""
    if isinstance(binding.sink, HistorySink):
        return history.intervals(None, events, None, binding, shelf)
    if isinstance(binding.sink, TotalsSink):
        return totals.summed(binding, events)
    return state.saved_winners(events, binding, shelf).rows


def rows_in_place_of(
    before: DataFrame, after: DataFrame, moved: DataFrame, binding: Binding, shelf: Shelf
) -> DataFrame:
    """The same, with what each key gave until now. `before` has the events of the `moved` keys."""
    if isinstance(binding.sink, HistorySink):
        return history.intervals(before, after, moved, binding, shelf)
    before, after = (
        rows_from(events, binding, shelf.within(f"rows-{side}"))
        for side, events in (("before", before), ("after", after))
    )
    return superseding(completed(before, after, moved), after, binding.layout)
