"""A record may give a sink several rows, so long as the sink's key tells them apart."""

from collections.abc import Mapping

from pyspark.sql import DataFrame

from relake.changes import hashing, names
from relake.checks.records import rows_of
from relake.model import sql
from relake.model.errors import Refused
from relake.model.records import RECORD
from relake.model.sink import EventsSink, ShapedSink, Sink, upstream_of
from relake.sinks.binding import Binding
from relake.systems import frames

GENERATORS = {
    "stack",
    *(f"{name}{outer}" for name in ("explode", "posexplode", "inline") for outer in ("", "_outer")),
}


def refuse_rows_that_collide(accepted: DataFrame, bindings: Mapping[str, Binding]) -> None:
    """Only one of them could be kept, and nothing says which."""
    for binding in bindings.values():
        sink, feeding = binding.sink, bindings.get(upstream_of(binding.sink) or "")
        cause = cause_of_many_rows(binding.name, sink)
        cause = cause or (cause_of_many_rows(feeding.name, feeding.sink) if feeding else None)
        if not (cause and isinstance(sink, ShapedSink)):
            continue
        if most := _most_for_one_key(rows_of(accepted, binding, bindings), binding):
            raise Refused(
                f"sinks.{binding.name}: {cause} gives {most:,} rows with the same key"
                f" ({', '.join(binding.layout.key)}) for one event, and only one could be kept."
                " Add the column that tells them apart to the sink's `key`, or give one row for"
                " each event."
            )


def cause_of_many_rows(name: str, sink: Sink) -> str | None:
    """What may give several rows for one event."""
    if not isinstance(sink, ShapedSink):
        return None
    if sink.transform:
        return f"the transform {sink.transform}"
    for section in ("columns", "on_insert", "on_update"):
        for column, value in getattr(sink, section).items():
            if used := GENERATORS & sql.names_in(value):
                return f"`{min(used)}` in sinks.{name}.{section}.{column}"
    return None


def _most_for_one_key(rows: DataFrame, binding: Binding) -> int | None:
    """Equal rows say the same of a key's state, but in an events sink each one counts."""
    layout = binding.layout
    ordering = [RECORD, *names.keys(layout), *names.marks(layout)]
    content = hashing.row_hash(layout.columns, [c for c in layout.compared if c in rows.columns])
    counted = "*" if isinstance(binding.sink, EventsSink) else f"distinct {content}"
    groups = frames.grouped(rows, ordering, {"_rl_rows": f"count({counted})"})
    most: int | None = frames.measured(groups.where("_rl_rows > 1"), {"n": "max(_rl_rows)"})["n"]
    return most
