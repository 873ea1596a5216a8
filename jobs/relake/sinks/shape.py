"""From events to a sink's rows, one for one, before any winner is picked."""

import importlib
from collections.abc import Callable, Iterable, Mapping, Set

from pyspark.sql import DataFrame

from relake.changes.names import AT, DELETE, FLAGGED, stamp
from relake.model import sql, types
from relake.model.errors import UsageError
from relake.model.records import ABSENT, BUCKET, KAFKA, PLACE, RECORD
from relake.model.sink import EventsSink, HistorySink, ShapedSink, Sink, StateSink, TotalsSink
from relake.systems import frames

GIVEN = "_rl_given_"
"""Before a column's name: whether a patch gives that column."""


def fields_of(events: DataFrame) -> list[str]:
    return [name for name in events.columns if name != KAFKA and not name.startswith("_rl_")]


def own_columns(rows: DataFrame) -> types.Struct:
    kinds = frames.columns_of(rows).fields
    return types.Struct({name: kinds[name] for name in fields_of(rows)})


def deletes(sink: Sink) -> str:
    """SQL for the events that delete their key."""
    conditions = []
    if isinstance(sink, StateSink | HistorySink) and sink.delete_when:
        conditions.append(sql.holds(sink.delete_when))
    if isinstance(sink, StateSink) and sink.tombstones == "delete":
        conditions.append(f"{BUCKET} <=> 'tombstones'")
    return sql.any_of(conditions)


def column_expressions(sink: Sink, fields: list[str]) -> dict[str, str]:
    if isinstance(sink, TotalsSink):
        return {sql.plain_name(key) or key: key for key in sink.key} | sink.sums
    if sink.columns:
        return sink.columns
    stamped = {column.lower() for column in (*sink.on_insert, *sink.on_update)}
    if isinstance(sink, StateSink | HistorySink):
        stamped.add(ABSENT)
    return frames.as_they_are(field for field in fields if field.lower() not in stamped)


def revealing(sink: Sink, events: DataFrame, masked: Set[str], columns: Iterable[str]) -> list[str]:
    """The columns that may show a masked field. A transform could put one anywhere."""
    known = {**sink.on_insert, **sink.on_update}
    if isinstance(sink, HistorySink):
        known |= dict.fromkeys([sink.valid_from, sink.valid_to], sink.effective_at)
    if not (isinstance(sink, ShapedSink) and sink.transform):
        known |= column_expressions(sink, fields_of(events))
    return [
        column
        for column in columns
        if (masked & sql.names_in(known[column]) if column in known else masked)
    ]


def shaped(events: DataFrame, sink: Sink) -> DataFrame:
    """The sink's own columns and stamps, with each event's RECORD, AT and DELETE."""
    if sink.where:
        tombstone = f" or {BUCKET} <=> 'tombstones'" if BUCKET in events.columns else ""
        events = events.where(sql.holds(sink.where) + tombstone)
    carried = {RECORD: RECORD, DELETE: deletes(sink)}
    extra: dict[str, str] = {}
    if isinstance(sink, ShapedSink) and sink.transform:
        events = _transformed(events, sink.transform, carried)
        columns = frames.as_they_are(fields_of(events))
        carried = {name: f"{KAFKA}.{name}" for name in carried}
    else:
        columns = dict(column_expressions(sink, fields_of(events)))
        extra |= _given(columns, sink, events)
        if isinstance(sink, EventsSink) and sink.columns:
            columns |= _absent_by_column(columns, events)
    flag = sink.deleted_column if isinstance(sink, StateSink) else None
    if flag:
        columns[flag] = carried[DELETE]
    if isinstance(sink, HistorySink):
        columns[sink.valid_from] = sink.effective_at
    for when, stamps in (("insert", sink.on_insert), ("update", sink.on_update)):
        extra |= {stamp(when, column): value for column, value in stamps.items()}
    at = f"if({KAFKA}.offset is null, null, {PLACE})"
    return frames.select(events, columns | extra | carried | {AT: at, FLAGGED: "false"})


def _given(columns: Mapping[str, str], sink: Sink, events: DataFrame) -> dict[str, str]:
    if not isinstance(sink, StateSink | HistorySink):
        return {}
    if isinstance(sink, StateSink) and sink.partial == "nulls":
        return {GIVEN + c: f"{sql.enclosed(value)} is not null" for c, value in columns.items()}
    if ABSENT not in events.columns:
        return {}
    return {GIVEN + column: _is_given(value, events) for column, value in columns.items()}


def _is_given(expression: str, events: DataFrame) -> str:
    return sql.all_of(
        f"not coalesce(array_contains({ABSENT}, {sql.text(field)}), false)"
        for field in fields_of(events)
        if field.lower() in sql.names_in(expression)
    )


def _absent_by_column(columns: Mapping[str, str], events: DataFrame) -> dict[str, str]:
    """Where an events sink renames fields, its `_absent` has to use the new names."""
    if sql.plain_name(columns.get(ABSENT, "")) != ABSENT:
        return {}
    names = (f"if({_is_given(v, events)}, null, {sql.text(c)})" for c, v in columns.items())
    return {ABSENT: f"array_compact(array({', '.join(names)}))"}


def _transformed(events: DataFrame, named: str, carried: Mapping[str, str]) -> DataFrame:
    """What relake needs afterwards rides in `_kafka`, the one column that a transform must keep."""
    parts = frames.columns_of(events).fields[KAFKA]
    assert isinstance(parts, types.Struct)
    riders = {part: f"{KAFKA}.{sql.name(part)}" for part in parts.fields} | dict(carried)
    kafka = ", ".join(f"{sql.text(name)}, {value}" for name, value in riders.items())
    given = frames.select(
        events, frames.as_they_are(fields_of(events)) | {KAFKA: f"named_struct({kafka})"}
    )
    rows = _function(named)(given)
    if not isinstance(rows, DataFrame) or KAFKA not in rows.columns:
        raise UsageError(
            f"The transform {named} must return a DataFrame that still has the `_kafka` column,"
            " which says which record each row came from."
        )
    return rows


def _function(named: str) -> Callable[[DataFrame], object]:
    module, _, function = named.partition(":")
    try:
        found: Callable[[DataFrame], object] = getattr(importlib.import_module(module), function)
    except (ImportError, AttributeError) as error:
        raise UsageError(
            f"The transform {named} cannot be imported: {error}. Install its package, or put its"
            " folder on PYTHONPATH."
        ) from None
    return found
