"""Mapping a topic's fields onto a table that is already there."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from relake.model import types
from relake.model.errors import Refused, UsageError
from relake.model.job import Job
from relake.model.records import KAFKA
from relake.sinks.binding import unfilled_partitions
from relake.starter.infer import fits
from relake.starter.survey import Survey, expression_for, squashed
from relake.systems.tables.table import Snapshot


@dataclass(frozen=True)
class Existing:
    location: str
    columns: Mapping[str, str]
    """Each column that a field fills, and the field's expression."""
    others: tuple[str, ...]
    positioned: bool


def snapshot_of(job: Job, table: str) -> Snapshot:
    """Through the engine that a run would use, which knows catalogs and every table feature."""
    from relake.flow.engines import on_an_engine

    snapshot = on_an_engine(job, None, None, lambda engine, _: engine.table(table).snapshot())
    if snapshot is None:
        raise UsageError(
            f"There is no Delta table at {table}. Check --table, or leave it out to have one made."
        )
    return snapshot


def mapped(
    survey: Survey, added: Mapping[str, types.Type], location: str, snapshot: Snapshot
) -> tuple[Survey, Existing]:
    """Matches by name, and decodes each field as its column's type where the sample allows."""
    table = snapshot.columns
    paths = sorted(_paths({**survey.fields, **added}), key=len, reverse=True)
    by_name = {squashed("".join(path)): path for path in paths}
    by_name |= {path[0]: path for path in paths if len(path) == 1}
    fields, notes, columns = dict(survey.fields), dict(survey.notes), {}
    for column, stored in table.fields.items():
        path = by_name.get(column) or by_name.get(squashed(column))
        if path is None or column == KAFKA:
            continue
        columns[column] = expression_for(*path)
        name = path[-1]
        if len(path) == 1 and name in fields:
            stored = _as_far_as(fields[name], stored)
        is_other_type = len(path) == 1 and name in fields and str(fields[name]) != str(stored)
        if (
            is_other_type
            and _is_declarable(stored)
            and fits([row.get(name) for row in survey.rows], stored)
        ):
            fields[name] = stored
            notes.pop(path, None)
    if not columns:
        raise UsageError(
            f"No column of {location} is named like a field of the topic. Check --table and"
            " --topic, or leave --table out and write the sink's `columns` yourself."
        )
    if unfilled := unfilled_partitions(snapshot, columns):
        raise Refused(
            f"{location} is partitioned by {unfilled[0]!r}, and no field of the topic is named like"
            " it, so new rows would get a null partition. Leave --table out; then set the sink's"
            f" `table`, and list its `columns` with an expression for {unfilled[0]!r}."
        )
    others = tuple(column for column in table.fields if column not in (*columns, KAFKA))
    return replace(survey, fields=fields, notes=notes), Existing(
        location, columns, others, KAFKA in table.fields
    )


def _as_far_as(sampled: types.Type, stored: types.Type) -> types.Type:
    """`stored` without the struct fields that no record has, which would be decoded as nulls."""
    if isinstance(sampled, types.Array) and isinstance(stored, types.Array):
        return types.Array(_as_far_as(sampled.element, stored.element))
    if not (isinstance(sampled, types.Struct) and isinstance(stored, types.Struct)):
        return stored
    shared = {
        own: _as_far_as(sampled.fields[own], kind)
        for name, kind in stored.fields.items()
        if (own := sampled.spelling_of(name))
    }
    return types.Struct(shared) if shared else sampled


def _paths(fields: Mapping[str, types.Type]) -> Iterator[tuple[str, ...]]:
    for name, kind in fields.items():
        yield (name,)
        if isinstance(kind, types.Struct):
            yield from ((name, *inner) for inner in _paths(kind.fields))


def _is_declarable(kind: types.Type) -> bool:
    try:
        return bool(types.parse(str(kind)))
    except ValueError:
        return False
