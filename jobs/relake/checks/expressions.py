"""A job's expressions, checked against the columns that they see before any data is read."""

import difflib
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import DataFrame

from relake.model import sql, types
from relake.model.errors import Untrusted, UsageError
from relake.model.sink import HistorySink, ShapedSink, Sink, StateSink, TotalsSink
from relake.model.source import Source
from relake.systems import frames
from relake.systems.engines.faults import gist


@dataclass(frozen=True)
class Written:
    key: str
    """Where it stands in the job file."""
    sql: str
    is_condition: bool = False
    may_vary: bool = False


def of_source(source: Source, narrowing: str | None) -> Iterator[Written]:
    yield from _conditions({"--where": narrowing, "source.where": source.where})
    yield from _conditions({f"source.rules.{name}": rule for name, rule in source.rules.items()})
    yield from (Written("source.event_id", part) for part in source.identity)
    yield from (
        Written("source.required", sql.column_or_expression(part, source.event_schema.fields))
        for part in source.required
    )


def of_sink(name: str, sink: Sink) -> Iterator[Written]:
    """The expressions that see the event."""
    key = f"sinks.{name}"
    yield from _conditions({f"{key}.where": sink.where})
    if isinstance(sink, StateSink | HistorySink):
        yield from _conditions({f"{key}.delete_when": sink.delete_when})
    if isinstance(sink, ShapedSink) and sink.transform:
        return
    if isinstance(sink, HistorySink):
        yield Written(f"{key}.effective_at", sink.effective_at)
    if isinstance(sink, TotalsSink):
        yield from (Written(f"{key}.key", part) for part in sink.key)
        yield from (Written(f"{key}.sums.{column}", value) for column, value in sink.sums.items())
    else:
        yield from (Written(f"{key}.columns.{c}", value) for c, value in sink.columns.items())
    for section, stamps in (("on_insert", sink.on_insert), ("on_update", sink.on_update)):
        yield from (Written(f"{key}.{section}.{c}", v, may_vary=True) for c, v in stamps.items())


def _conditions(named: Mapping[str, str | None]) -> Iterator[Written]:
    return (Written(key, value, is_condition=True) for key, value in named.items() if value)


def admit(written: Written, over: DataFrame, embedded: bool) -> types.Type:
    """The expression's type, or an error that gives its key."""
    key, expression = written.key, written.sql
    if not written.may_vary and sql.is_volatile(expression):
        raise UsageError(
            f"{key}: `{expression}` gives another value on each run, so replays would never agree."
            " Only on_insert and on_update may use the clock or randomness."
        )
    if not _is_one_expression(expression):
        raise UsageError(f"{key}: `{expression}` is not one SQL expression. Check its brackets.")
    if embedded and not sql.path_of(expression):
        _admit_to_embedded(written, over)
    try:
        kind = frames.columns_of(frames.select(over, {"value": expression})).fields["value"]
    except PySparkException as error:
        _refuse_unknown_columns(written, over)
        if isinstance(error, AnalysisException) or not embedded:
            raise UsageError(f"{key}: `{expression}` cannot be used: {gist(error)}.") from None
        raise Untrusted(f"{key}: the embedded engine cannot analyse `{expression}`") from None
    if written.is_condition and kind != types.BOOLEAN:
        raise UsageError(f"{key}: `{expression}` is {kind}. A condition must be true or false.")
    return kind


def _admit_to_embedded(written: Written, over: DataFrame) -> None:
    from relake.systems.engines import trusted

    try:
        trusted.require(written.sql, over)
    except Untrusted as error:
        _refuse_unknown_columns(written, over)  # a misspelling is no reason to start Spark
        raise Untrusted(f"{written.key}: {error}") from None


def _refuse_unknown_columns(written: Written, over: DataFrame) -> None:
    import sqlglot

    named = []
    with suppress(sqlglot.errors.SqlglotError):
        tree = sqlglot.parse_one(written.sql, dialect="spark")
        if not tree.find(sqlglot.exp.Lambda):
            named = [column.parts[0].name for column in tree.find_all(sqlglot.exp.Column)]
    known = [column for column in over.columns if not column.startswith("_rl_")]
    for name in named:
        if name.lower() not in map(str.lower, known):
            nearest = difflib.get_close_matches(name, known, n=1)
            advice = f"Did you mean `{nearest[0]}`?" if nearest else f"It sees {', '.join(known)}."
            raise UsageError(f"{written.key}: there is no column `{name}` here. {advice}")


def _is_one_expression(expression: str) -> bool:
    """It is put in brackets inside larger SQL, so it must not close them."""
    depth = 0
    for character in re.sub(rf"{sql.QUOTED}|--.*|/\*(?s:.*?)\*/", "", expression):
        depth += {"(": 1, ")": -1}.get(character, 0)
        if (
            depth < 0
            or character in ";'\"`"
            or (character == "," and depth == 0 and "<" not in expression)
        ):
            return False
    return depth == 0
