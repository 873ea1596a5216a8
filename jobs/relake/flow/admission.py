"""Everything about a job that can be checked before a record is read."""

from collections.abc import Iterable, Mapping

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame

from relake.checks import expressions, metrics, suites
from relake.checks.expressions import Written
from relake.checks.records import for_expressions
from relake.checks.trusted_tables import require_trusted_table
from relake.model import sql, types
from relake.model.errors import Untrusted, UsageError
from relake.model.job import Job
from relake.model.records import ABSENT, record_schema
from relake.model.sink import HistorySink, ShapedSink, Sink, TotalsSink, upstream_of
from relake.sinks.binding import Binding, bind
from relake.systems import frames
from relake.systems.engines.engine import Engine
from relake.systems.engines.faults import gist


def admit(
    job: Job, engine: Engine, narrowing: str | None = None, replace: Mapping[str, str] | None = None
) -> dict[str, Binding]:
    """Binds each sink to its table. On the embedded engine, raises Untrusted off the list."""
    if not job.sinks:
        raise UsageError("The job has no `sinks`, so there is nothing to replay into. Add one.")
    embedded = engine.name == "embedded"
    records = for_expressions(frames.empty(engine.spark, record_schema(job.source.event_schema)))
    _admit_all(expressions.of_source(job.source, narrowing), records, embedded)
    _admit_suites([job.source.expectations], job.source.event_schema, embedded)

    bindings: dict[str, Binding] = {}
    for name, sink in job.sinks_in_order.items():
        events, masked = records, masked_fields(job)
        if upstream := bindings.get(upstream_of(sink) or ""):
            events = upstream.as_events(upstream.rows(records))
            masked = {column.lower() for column in upstream.layout.masked}
            if getattr(sink, "partial", None) == "absent" and ABSENT not in events.columns:
                raise UsageError(
                    f"sinks.{name}: `partial: absent` needs to know which fields an event left"
                    f" out. Add `_absent: _absent` to the columns of {upstream.name!r}."
                )
        if embedded and isinstance(sink, ShapedSink) and sink.transform:
            raise Untrusted(f"sinks.{name} has a Python transform")
        _admit_all(expressions.of_sink(name, sink), events, embedded)
        try:
            binding = bind(name, sink, events, engine.table(sink.table), job.source, masked)
        except AnalysisException as error:
            raise UsageError(f"sinks.{name}: {gist(error)}.") from None
        _admit_stored(binding, events, (replace or {}).get(name), embedded)
        if embedded:
            require_trusted_table(binding, events, job.timezone)
        bindings[name] = binding
    return bindings


def masked_fields(job: Job) -> set[str]:
    """A masked struct field hides its whole struct. A Kafka key may be any field."""
    fields = {
        part.lower() for field in job.source.mask for part in (field, field.partition(".")[0])
    }
    return fields | ({"_kafka", "_key"} if fields else set())


def _admit_all(written: Iterable[Written], over: DataFrame, embedded: bool) -> None:
    columns = set(over.columns)
    for each in written:
        if sql.plain_name(each.sql) not in columns or each.is_condition:
            expressions.admit(each, over, embedded)


def _admit_suites(locations: Iterable[str | None], columns: types.Struct, embedded: bool) -> None:
    for location in filter(None, locations):
        suites.read_suite(location)
        if embedded:
            suites.require_trusted(location, columns)


def _admit_stored(
    binding: Binding, events: DataFrame, replacing: str | None, embedded: bool
) -> None:
    """The expressions that see the table's columns."""
    key, sink, layout = f"sinks.{binding.name}", binding.sink, binding.layout
    stored = frames.empty(events.sparkSession, layout.columns)
    produced = frames.only(
        stored, [*layout.compared, *binding.generated, *["_kafka"] * layout.positioned]
    )
    for section, parts in (("key", layout.key), ("watermark", layout.watermark)):
        for part in parts:
            kind = expressions.admit(Written(f"{key}.{section}", part), produced, embedded)
            if any(isinstance(inner, types.Map) for inner in types.within(kind)):
                raise UsageError(f"{key}.{section}: `{part}` holds a map, and maps have no order.")
            if embedded and (
                str(kind) in types.FLOATS or not isinstance(kind, types.Scalar | types.Decimal)
            ):
                raise Untrusted(f"{key}.{section} is {kind}")
    for name, metric in sink.metrics.items():
        written = Written(f"{key}.metrics.{name}", metrics.exactly(metric, stored))
        expressions.admit(written, stored, embedded)
    if replacing:
        expressions.admit(Written("--replace", replacing, is_condition=True), stored, embedded)
    _admit_suites([sink.expectations.before, sink.expectations.after], layout.columns, embedded)
    _require_plain_names(key, sink, layout.columns)


def _require_plain_names(key: str, sink: Sink, columns: types.Struct) -> None:
    for column in sink.track if isinstance(sink, HistorySink) else ():
        if not columns.spelling_of(column):
            raise UsageError(f"{key}.track: {column!r} is not one of the sink's columns.")
    if isinstance(sink, TotalsSink) and not all(map(sql.plain_name, sink.key)):
        raise UsageError(f"{key}.key: name columns of {sink.of!r}. Compute a new one there.")
