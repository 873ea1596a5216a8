"""Large values that Postgres did not send, and that a table would get as null."""

from collections.abc import Mapping

from pyspark.sql import DataFrame

from relake.changes import names
from relake.changes.names import AT, DELETE
from relake.checks.records import IS_EVENT, rows_of
from relake.model import sql
from relake.model.envelopes import CDC, LACKS_VALUES
from relake.model.errors import Refused
from relake.model.records import ABSENT
from relake.model.sink import HistorySink, ShapedSink, StateSink, upstream_of
from relake.sinks.binding import Binding
from relake.sinks.shape import GIVEN
from relake.systems import frames

OR_ELSE = "To store null instead, set `source.lost_values: ignore`."


def refuse_lost_values(accepted: DataFrame, bindings: Mapping[str, Binding]) -> None:
    events = accepted.where(IS_EVENT)
    lacking = events.where(f"{LACKS_VALUES} and {CDC}.op != 'd'")
    unsent = {row[0] for row in lacking.selectExpr(f"explode({ABSENT})").distinct().collect()}
    for binding in bindings.values() if unsent else ():
        if isinstance(binding.sink, StateSink | HistorySink):
            _refuse_overwriting(unsent, binding, bindings)
            moved = rows_of(lacking.where(f"{CDC}.op = 'c'"), binding, bindings)
            _refuse_inserting(moved, rows_of(events, binding, bindings), binding)


def _refuse_overwriting(
    unsent: set[str], binding: Binding, bindings: Mapping[str, Binding]
) -> None:
    """A transform, or an events sink with no `_absent`, leaves them looking like any other null."""
    used = {field.lower() for field in unsent}
    cause = None
    for step in filter(None, (bindings.get(upstream_of(binding.sink) or ""), binding)):
        sink, columns = step.sink, {column.lower() for column in step.layout.compared}
        assert isinstance(sink, ShapedSink)
        made = {c.lower() for c, value in sink.columns.items() if sql.names_in(value) & used}
        used = made if sink.columns else used & columns
        if step is not binding and ABSENT not in columns:
            cause = f"Add `_absent: _absent` to the columns of {step.name!r}."
        elif step is binding and sink.transform:
            cause = "Give `columns` in place of `transform`."
    if cause and used:
        raise Refused(
            f"sinks.{binding.name}: Postgres left an unchanged large value out of some changes, and"
            f" null would replace it in {min(used)!r}. Nothing was written. {cause} {OR_ELSE}"
        )


def _refuse_inserting(moved: DataFrame, rows: DataFrame, binding: Binding) -> None:
    """A key change is a delete and an insert, and the new key has no earlier value to keep."""
    keys = names.keys(binding.layout)[: -1 if isinstance(binding.sink, HistorySink) else None]
    given = [column for column in rows.columns if column.startswith(GIVEN)]
    if not given or (new := frames.only(moved, keys).distinct()).isEmpty():
        return
    held = frames.only(frames.having(binding.target.rows(), new), keys)
    facts = {
        "is_whole": sql.all_of(f"max({sql.name(each)} and not {DELETE})" for each in given),
        "is_gone": f"max_by({DELETE}, {AT}.offset)",
    }
    found = frames.grouped(frames.lacking(frames.having(rows, new), held), keys, facts)
    if count := found.where("not is_whole and not is_gone").count():
        raise Refused(
            f"sinks.{binding.name}: {count:,} rows changed their key, and Postgres did not send"
            " their large values with the new one. Nothing was written. Have Debezium take an"
            " incremental snapshot of them, and replay up to its end. REPLICA IDENTITY FULL"
            f" prevents this. {OR_ELSE}"
        )
