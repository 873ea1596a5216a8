"""The few DataFrame moves that every step uses, written to be quick and right on both engines.

Sail builds its hash table from a join's left side, so the smaller side always goes there.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from relake.model import sql, types


def columns_of(rows: DataFrame) -> types.Struct:
    described = types.from_json(rows.schema.jsonValue())
    assert isinstance(described, types.Struct)
    return described


def select(rows: DataFrame, expressions: Mapping[str, str]) -> DataFrame:
    return rows.selectExpr(
        *(f"{sql.enclosed(value)} as {sql.name(name)}" for name, value in expressions.items())
    )


def as_they_are(columns: Iterable[str]) -> dict[str, str]:
    return {column: sql.name(column) for column in columns}


def only(rows: DataFrame, columns: Iterable[str]) -> DataFrame:
    return rows.selectExpr(*map(sql.name, columns))


def extend(rows: DataFrame, expressions: Mapping[str, str]) -> DataFrame:
    return select(rows, as_they_are(rows.columns) | dict(expressions))


def empty(spark: SparkSession, columns: types.Struct) -> DataFrame:
    nulls = {name: f"cast(null as {kind})" for name, kind in columns.fields.items()}
    return select(spark.range(0), nulls)


def stacked(first: DataFrame, *others: DataFrame) -> DataFrame:
    """A union by name, in the first frame's columns. Those that another lacks are null."""
    columns = columns_of(first).fields if others else {}
    nulls = {name: f"cast(null as {kind})" for name, kind in columns.items()}
    aligned = (select(o, nulls | as_they_are(set(o.columns) & set(nulls))) for o in others)
    return reduce(_union, aligned, first)


def grouped(rows: DataFrame, by: Sequence[str], aggregates: Mapping[str, str]) -> DataFrame:
    named = [F.expr(value).alias(name) for name, value in aggregates.items()]
    return rows.groupBy(*map(sql.name, by)).agg(*named)


def measured(rows: DataFrame, aggregates: Mapping[str, str]) -> dict[str, Any]:
    """One pass over the rows, for any number of aggregates."""
    numbered = {f"m{number}": value for number, value in enumerate(aggregates.values())}
    return dict(zip(aggregates, select(rows, numbered).collect()[0], strict=True))


def measured_apart(
    parts: Mapping[str, DataFrame], aggregates: Mapping[str, str]
) -> dict[str, dict[str, Any]]:
    """The same aggregates over several frames, in one query."""
    numbered = {f"m{number}": value for number, value in enumerate(aggregates.values())}
    labelled = (select(rows, {"part": sql.text(name), **numbered}) for name, rows in parts.items())
    found = {name: values for name, *values in reduce(_union, labelled).collect()}
    return {name: dict(zip(aggregates, found[name], strict=True)) for name in parts}


def having(rows: DataFrame, keys: DataFrame) -> DataFrame:
    """The rows that match a row of `keys` on all of its columns. `keys` has no repeats."""
    return only(_joined(keys, rows, keys.columns, "inner"), rows.columns)


def lacking(rows: DataFrame, keys: DataFrame) -> DataFrame:
    """The rows that match no row of `keys`."""
    joined = _joined(extend(keys, {"_rl_found": "true"}), rows, keys.columns, "right")
    return only(joined.where("_rl_found is null"), rows.columns)


def beside(rows: DataFrame, extra: DataFrame, on: Sequence[str]) -> DataFrame:
    """Each row with the other columns of its match in `extra`, or with nulls."""
    added = [column for column in extra.columns if column not in on]
    return only(_joined(extra, rows, on, "right"), [*rows.columns, *added])


def _joined(small: DataFrame, large: DataFrame, on: Sequence[str], how: str) -> DataFrame:
    twins = {column: f"_rl_twin{number}" for number, column in enumerate(on)}
    renamed = select(
        small, {twins.get(column, column): sql.name(column) for column in small.columns}
    )
    same = sql.all_of(f"{twin} <=> {sql.name(column)}" for column, twin in twins.items())
    return renamed.join(large, F.expr(same), how)


def _union(left: DataFrame, right: DataFrame) -> DataFrame:
    return left.union(right)
