"""The few DataFrame moves that every step uses, written to be quick and right on both engines.

Sail builds its hash table from a join's left side, so the smaller side always goes there. Spark
chooses by size, and only after a semi or anti join does it know that a small frame is still small.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from typing import Any
from weakref import WeakSet

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import DataType, LongType, StringType, StructField, StructType

from relake.model import sql, types
from relake.model.records import RECORD

HASHED = "_rl_hashed"
"""A hash that stands in for other columns in one join."""
NEVER_NULL = (HASHED, RECORD)
SAIL_SESSIONS: WeakSet[object] = WeakSet()
BROADCAST_BYTES = 16 << 20
CONSTANTS: Mapping[str, tuple[object, DataType | None]] = {
    "true": (True, None),
    "false": (False, None),
    "0L": (0, LongType()),
    "1L": (1, LongType()),
    "cast(null as long)": (None, LongType()),
    "cast(null as string)": (None, StringType()),
}


def columns_of(rows: DataFrame) -> types.Struct:
    described = types.from_json(rows.schema.jsonValue())
    assert isinstance(described, types.Struct)
    return described


def select(rows: DataFrame, expressions: Mapping[str, str]) -> DataFrame:
    kept = as_they_are(expressions)
    return rows.select(
        *(v if v == kept[name] else _column(v).alias(name) for name, v in expressions.items())
    )


def _column(expression: str) -> Column:
    """Sail leaks some 20 KB each time that it parses SQL, so names and constants are not SQL."""
    if expression in CONSTANTS:
        value, kind = CONSTANTS[expression]
        return F.lit(value) if kind is None else F.lit(value).cast(kind)
    is_a_name = re.fullmatch(r"_rl_\w+|`(?:[^`]|``)+`", expression, re.ASCII)
    return F.col(expression) if is_a_name else F.expr(sql.enclosed(expression))


def as_they_are(columns: Iterable[str]) -> dict[str, str]:
    return {column: sql.name(column) for column in columns}


def only(rows: DataFrame, columns: Iterable[str]) -> DataFrame:
    return rows.select(*map(sql.name, columns))


def extend(rows: DataFrame, expressions: Mapping[str, str]) -> DataFrame:
    columns = {name: _column(value) for name, value in expressions.items()}
    return rows.withColumns(columns) if columns else rows


def empty(spark: SparkSession, columns: types.Struct) -> DataFrame:
    """Sail's optimiser loses columns if it can tell that a frame is empty, or is made of nulls."""
    rows = spark.createDataFrame([], spark_schema(columns))
    # Without the limit, a JVM session would start Python workers to find no rows.
    return rows if is_connect(spark) else rows.limit(0)


def is_connect(spark: SparkSession) -> bool:
    return type(spark).__module__.startswith("pyspark.sql.connect")


def spark_schema(columns: types.Struct) -> StructType:
    return StructType.fromJson(types.to_json(columns))


def _null(like: StructField) -> Column:
    return F.lit(None).cast(like.dataType).alias(like.name)


def stacked(first: DataFrame, *others: DataFrame) -> DataFrame:
    """A union by name, in the first frame's columns. Those that another lacks are null."""
    return reduce(lambda stack, other: stack.union(like(first, other)), others, first)


def like(model: DataFrame, rows: DataFrame) -> DataFrame:
    """The rows in the model's columns. Those that they lack are null."""
    held = set(rows.columns)
    return rows.select(*(sql.name(c.name) if c.name in held else _null(c) for c in model.schema))


def grouped(rows: DataFrame, by: Sequence[str], aggregates: Mapping[str, str]) -> DataFrame:
    named = [F.expr(value).alias(name) for name, value in aggregates.items()]
    return rows.groupBy(*map(sql.name, by)).agg(*named)


def repeated(rows: DataFrame, by: Sequence[str]) -> DataFrame:
    """The values of `by` that more than one row has."""
    return only(grouped(rows, by, {"_rl_rows": "count(*)"}).where("_rl_rows > 1"), by)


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
    found = {
        name: values
        for name, *values in reduce(lambda one, other: one.union(other), labelled).collect()
    }
    return {name: dict(zip(aggregates, found[name], strict=True)) for name in parts}


def having(rows: DataFrame, keys: DataFrame) -> DataFrame:
    """The rows that match a row of `keys` on all of its columns. `keys` has no repeats."""
    if not _is_on_sail(rows):
        return _looked_up(rows, keys, keys.columns, "left_semi")
    return _built_on(keys, rows, keys.columns, "inner")


def lacking(rows: DataFrame, keys: DataFrame) -> DataFrame:
    """The rows that match no row of `keys`."""
    if not _is_on_sail(rows):
        return _looked_up(rows, keys, keys.columns, "left_anti")
    # Only SQL has the anti join that keeps its right side.
    same = sql.all_of(
        f"k.{sql.name(column)} {'=' if column in NEVER_NULL else '<=>'} r.{sql.name(column)}"
        for column in keys.columns
    )
    query = "select r.* from {k} k right anti join {r} r on " + same
    return rows.sparkSession.sql(query, k=keys, r=rows)


def beside(rows: DataFrame, extra: DataFrame, on: Sequence[str]) -> DataFrame:
    """Each row with the other columns of its match in `extra`, or with nulls."""
    return _built_on(extra, rows, on, "right")


def matched(rows: DataFrame, extra: DataFrame, on: Sequence[str]) -> DataFrame:
    """As `beside`, without the rows that have no match."""
    return _built_on(extra, rows, on, "inner")


def sized(rows: DataFrame, size: int) -> DataFrame:
    """Tells Spark if a join's side is small. It would go by the files that the rows came from."""
    return rows.hint("broadcast") if size <= BROADCAST_BYTES and not _is_on_sail(rows) else rows


def _is_on_sail(rows: DataFrame) -> bool:
    return rows.sparkSession in SAIL_SESSIONS


def _built_on(small: DataFrame, large: DataFrame, on: Sequence[str], how: str) -> DataFrame:
    aliases, same = _matching(on)
    return small.withColumnsRenamed(aliases).join(large, same, how).drop(*aliases.values())


def _looked_up(large: DataFrame, small: DataFrame, on: Sequence[str], how: str) -> DataFrame:
    aliases, same = _matching(on)
    return large.join(small.withColumnsRenamed(aliases), same, how)


def _matching(on: Sequence[str]) -> tuple[dict[str, str], list[Column]]:
    aliases = {column: f"_rl_other{number}" for number, column in enumerate(on)}
    # Spark has a quicker table for one number, which it cannot use if null is to equal null.
    same = [
        F.col(alias) == F.col(column)
        if column in NEVER_NULL
        else F.col(alias).eqNullSafe(F.col(column))
        for column, alias in aliases.items()
    ]
    return aliases, same
