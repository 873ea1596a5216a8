"""Mapping a topic's fields onto a table that is already there."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from relake.model import types
from relake.model.errors import UsageError
from relake.model.job import Job
from relake.model.records import KAFKA
from relake.starter.infer import fits
from relake.starter.survey import Survey, expression_for, squashed


@dataclass(frozen=True)
class Existing:
    location: str
    columns: Mapping[str, str]
    """Each column that a field fills, and the field's expression."""
    others: tuple[str, ...]
    positioned: bool


def columns_of(job: Job, table: str) -> types.Struct:
    """Through the engine that a run would use, which knows catalogs and every table feature."""
    from relake.flow.engines import on_an_engine

    snapshot = on_an_engine(job, None, None, lambda engine, _: engine.table(table).snapshot())
    if snapshot is None:
        raise UsageError(
            f"There is no Delta table at {table}. Check --table, or leave it out to have one made."
        )
    return snapshot.columns


def mapped(
    survey: Survey, added: Mapping[str, types.Type], location: str, table: types.Struct
) -> tuple[Survey, Existing]:
    """Matches by name, and decodes each field as its column's type where the sample allows."""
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
    others = tuple(column for column in table.fields if column not in (*columns, KAFKA))
    return replace(survey, fields=fields, notes=notes), Existing(
        location, columns, others, KAFKA in table.fields
    )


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
