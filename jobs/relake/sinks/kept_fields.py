"""Struct fields that the job does not produce are neither compared nor overwritten."""

from pyspark.sql import DataFrame

from relake.changes import names, order
from relake.changes.names import AT
from relake.model import sql, types
from relake.sinks.binding import Binding
from relake.systems import frames


def with_kept_fields(wanted: DataFrame, binding: Binding) -> DataFrame:
    """The wanted rows, with the table's values in the struct fields that the job leaves out."""
    layout, produced = binding.layout, binding.produced.fields
    stored = layout.columns.fields
    shared = [column for column, kind in produced.items() if kind != stored[column]]
    if not shared or not binding.target.inventory.rows:
        return wanted
    keys = names.keys(layout)
    held = frames.having(binding.target.rows(), frames.only(wanted, keys))
    held = order.newest(held, keys, AT, names.marks(layout))
    aliases = {column: f"_rl_stored{number}" for number, column in enumerate(shared)}
    theirs = {alias: sql.name(column) for column, alias in aliases.items()}
    pairs = frames.beside(wanted, frames.select(held, frames.as_they_are(keys) | theirs), keys)
    merged = {
        column: _merged(sql.name(column), alias, produced[column], stored[column])
        for column, alias in aliases.items()
    }
    return frames.select(pairs, frames.as_they_are(wanted.columns) | merged)


def _merged(ours: str, theirs: str, produced: types.Type, stored: types.Type) -> str:
    """A struct that the job gives as null stays a struct while it holds another's field."""
    if produced == stored:
        return ours
    assert isinstance(produced, types.Struct)
    assert isinstance(stored, types.Struct)
    values = {}
    for name, kind in stored.fields.items():
        own, held = (f"{side}.{sql.name(name)}" for side in (ours, theirs))
        is_ours = name in produced.fields
        values[name] = _merged(own, held, produced.fields[name], kind) if is_ours else held
    is_empty = sql.all_of(f"{value} is null" for value in (ours, *values.values()))
    fields = ", ".join(f"{sql.text(name)}, {value}" for name, value in values.items())
    return f"if({is_empty}, null, named_struct({fields}))"
