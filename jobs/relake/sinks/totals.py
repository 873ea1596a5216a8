"""Sums for each key. The events sink is the record of what was counted, so nothing counts twice."""

from pyspark.sql import DataFrame

from relake.changes import hashing, names
from relake.changes.names import AT, DELETE, FLAGGED, GAVE
from relake.model import sql, types
from relake.model.errors import Refused
from relake.model.records import POSITION
from relake.model.sink import TotalsSink
from relake.sinks.binding import Binding
from relake.sinks.rebuilt import Upstream, superseding
from relake.sinks.state import newest_stored
from relake.systems import frames


def recomputed(
    binding: Binding, upstream: Upstream, touched: DataFrame, is_final: bool
) -> DataFrame:
    """Unless `is_final`, the log has yet to show whether a total that disagrees has drifted."""
    sink = binding.sink
    assert isinstance(sink, TotalsSink)
    before, after = (
        frames.having(upstream.rows_for(binding, events), touched)
        for events in (upstream.before, upstream.after)
    )
    if is_final and binding.target.inventory.rows and sink.drift is None:
        stored = frames.having(binding.target.rows(), touched)
        difference = summed(binding, before, minus=stored)
        refuse_drift(binding, difference.where(f"not {_all_zero(binding)}").count())
    return superseding(summed(binding, before), summed(binding, after), binding.layout)


def moved(binding: Binding, upstream: Upstream) -> DataFrame:
    """The stored totals, moved by what this run changes in the events sink."""
    layout, keys = binding.layout, names.keys(binding.layout)
    removed = upstream.rows_for(binding, upstream.changes.before)
    added = upstream.rows_for(binding, upstream.changes.after)
    touched = frames.only(frames.stacked(added, removed), keys).distinct()
    stored = newest_stored(frames.having(binding.target.rows(), touched), binding)
    totals = summed(binding, frames.stacked(added, stored), minus=removed)

    remaining = frames.only(
        frames.having(upstream.rows_for(binding, upstream.after), touched), keys
    )
    has_events = frames.extend(remaining.distinct(), {"_rl_has_events": "true"})
    gave = {GAVE: hashing.row_hash(layout.columns, layout.compared)}
    for extra in (has_events, frames.select(stored, frames.as_they_are(keys) | gave)):
        totals = frames.beside(totals, extra, keys)
    # A key with no event left keeps its row while that holds an opening balance.
    return frames.extend(totals, {DELETE: f"_rl_has_events is null and {_all_zero(binding)}"})


def _sums(binding: Binding) -> dict[str, types.Type]:
    assert isinstance(binding.sink, TotalsSink)
    columns = binding.layout.columns
    spelled = (columns.spelling_of(column) or column for column in binding.sink.sums)
    return {column: columns.fields[column] for column in spelled}


def _all_zero(binding: Binding) -> str:
    return sql.all_of(f"{sql.name(column)} = 0" for column in _sums(binding))


def summed(binding: Binding, rows: DataFrame, minus: DataFrame | None = None) -> DataFrame:
    sums = _sums(binding)
    signed = frames.extend(rows, {"_rl_adds": "true"})
    if minus is not None:
        signed = frames.stacked(signed, frames.extend(minus, {"_rl_adds": "false"}))
    aggregates = {}
    for column, kind in sums.items():
        # Summed as decimals, because the embedded engine lets a long wrap around.
        scale = kind.scale if isinstance(kind, types.Decimal) else 0
        value = f"cast({sql.name(column)} as decimal(38,{scale}))"
        aggregates[column] = f"cast(coalesce(sum(if(_rl_adds, {value}, -{value})), 0) as {kind})"
    stamps = [
        c
        for c in rows.columns
        if c.startswith((names.stamp("insert", ""), names.stamp("update", "")))
    ]
    aggregates |= {stamp: f"max({sql.name(stamp)})" for stamp in stamps}
    by = [column for column in binding.layout.compared if column not in sums]
    constants = {AT: f"cast(null as {POSITION})", DELETE: "false", FLAGGED: "false"}
    return binding.keyed(frames.extend(frames.grouped(signed, by, aggregates), constants))


def refuse_drift(binding: Binding, drifted: int) -> None:
    if drifted:
        raise Refused(
            f"sinks.{binding.name}: for {drifted:,} of the keys touched, the stored totals already"
            " disagree with the events that the job accepts. If they were miscounted, say"
            " `drift: fix`, and check each difference with `relake plan` first. If they hold"
            " something else too, such as opening balances or events that the job filters out, say"
            " `drift: keep`, which leaves the difference as it is."
        )
