"""The trusted list's table layouts: those that delta-rs writes as Spark would."""

import re
from collections.abc import Iterator

from pyspark.sql import DataFrame

from relake.checks import expressions
from relake.checks.expressions import Written
from relake.model import sql, types
from relake.model.errors import Untrusted
from relake.sinks import conform, shape
from relake.sinks.binding import GENERATED, Binding
from relake.systems import frames
from relake.systems.tables.table import needs_column_mapping

PLAIN_PARTITION_TYPES = ("string", "date", "boolean", *types.INTEGER_BITS)
SHARED_FUNCTIONS = {"cast", "coalesce", "in", "and", "or", "not"}
"""What a constraint or a generated column may call, and mean the same to delta-rs."""


def require_trusted_table(binding: Binding, events: DataFrame, timezone: str | None) -> None:
    key, layout, snapshot = f"sinks.{binding.name}", binding.layout, binding.target.snapshot
    if layout.cluster_by:
        raise Untrusted(f"{key} is clustered")
    if not all(map(sql.path_of, layout.key)):
        raise Untrusted(f"{key}.key is computed")
    for column in layout.partition_by:
        if (
            not re.fullmatch(r"\w+", column, re.ASCII)
            or str(layout.columns.fields[column]) not in PLAIN_PARTITION_TYPES
        ):
            raise Untrusted(f"{key} is partitioned by {column!r}, which is not plain")
    if "variant" in map(str, types.within(layout.columns)):
        raise Untrusted(f"{key} has a variant column")
    shaped = shape.shaped(events, binding.sink)
    for cast in _casts(binding, frames.columns_of(shaped)):
        if not sql.path_of(cast):
            expressions.admit(
                Written(f"{key}, to fit the table's types", cast), shaped, embedded=True
            )
    if snapshot is None:
        if needs_column_mapping(layout.columns):
            raise Untrusted(f"{key} has a column name that needs column mapping")
        return
    if snapshot.has_required_nested_fields:
        raise Untrusted(f"{key} has NOT NULL inside a nested column")
    if snapshot.has_required_columns and snapshot.annotated("delta.columnMapping.id"):
        raise Untrusted(f"{key} has both NOT NULL columns and column mapping")
    generation = snapshot.annotated(GENERATED)
    if generation and (
        timezone not in (None, "UTC") or generation.keys() != binding.generated.keys()
    ):
        raise Untrusted(f"{key} has generated columns that only Spark can compute")
    # delta-rs evaluates these itself, as another dialect.
    stored = frames.empty(events.sparkSession, layout.columns)
    for expression in (*generation.values(), *snapshot.constraints.values()):
        expressions.admit(
            Written(f"{key}, in the table's definition", expression), stored, embedded=True
        )
        if called := set(re.findall(r"(\w+)\s*\(", expression.lower())) - SHARED_FUNCTIONS:
            raise Untrusted(f"{key}: the table's definition calls `{min(called)}`")


def _casts(binding: Binding, shaped: types.Struct) -> Iterator[str]:
    """Of a struct that the job fills in part, only each field's own cast is in question."""
    stored = binding.layout.columns.fields
    for column, cast in binding.casts.items():
        produced, own = binding.produced.fields.get(column), shaped.spelling_of(column)
        if own and produced and produced != stored[column]:
            for field in conform.fields_of(sql.name(own), shaped.fields[own], produced):
                yield conform.conformed(*field)
        else:
            yield cast
