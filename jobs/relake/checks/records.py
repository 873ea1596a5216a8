"""Which decoded records are filtered out, and which go to quarantine."""

from collections.abc import Iterator, Mapping

from pyspark.sql import DataFrame

from relake.changes import names
from relake.changes.dedup import POSITION_AS_ID
from relake.model import sql, types
from relake.model.job import Job
from relake.model.records import BUCKET, CLASS, KAFKA, POSITION, RAW, REASON, RECORD
from relake.model.sink import EventsSink, Sink, StateSink, upstream_of
from relake.model.source import Source
from relake.sinks import shape
from relake.sinks.binding import Binding
from relake.systems import frames

IS_EVENT, IS_TOMBSTONE = f"{BUCKET} is null", f"{BUCKET} <=> 'tombstones'"
VERDICT = types.Struct({RECORD: types.LONG} | dict.fromkeys((BUCKET, CLASS, REASON), types.STRING))


def for_expressions(records: DataFrame) -> DataFrame:
    """Expressions see a record's key and headers in `_kafka`, too."""
    parts = {part: f"{KAFKA}.{part}" for part in POSITION.fields}
    parts |= {part: f"{RAW}.{part}" for part in ("key", "headers")}
    listed = ", ".join(f"'{part}', {value}" for part, value in parts.items())
    return frames.extend(records, {KAFKA: f"named_struct({listed})"})


def takes_tombstones(sink: Sink) -> bool:
    return isinstance(sink, StateSink) and sink.tombstones == "delete"


def rejected(
    records: DataFrame, job: Job, bindings: Mapping[str, Binding], narrowing: str | None
) -> DataFrame:
    """One verdict for each record that decoded and still is no event."""
    records = for_expressions(records) if narrowing else records
    verdicts = list(_verdicts(job, narrowing))
    number = sql.first_of(((when, str(n)) for n, (when, _) in enumerate(verdicts)), "null")
    judged = frames.extend(
        records.where(f"{IS_EVENT} or {IS_TOMBSTONE}"),
        {"verdict": f"if({IS_EVENT}, {number}, null)"},
    )
    found = [frames.only(judged.where("verdict is not null"), [RECORD, "verdict"])]
    passed = frames.only(judged.where("verdict is null"), records.columns)
    labels = [label for _, label in verdicts]
    for binding in bindings.values():
        parts = names.keyed(binding.layout) | names.marked(binding.layout)
        if tuple(map(_shown, binding.layout.key)) == POSITION_AS_ID:  # a dump has no topic id
            continue
        nulls = [(f"{alias} is null", str(len(labels) + n)) for n, alias in enumerate(parts)]
        labels += [
            ("quarantined", "key", f"sink {binding.name}: {_shown(p)} is null")
            for p in parts.values()
        ]
        rows = rows_of(passed, binding, bindings).where(sql.any_of(null for null, _ in nulls))
        found.append(frames.select(rows, {RECORD: RECORD, "verdict": sql.first_of(nulls, "null")}))
    first = frames.grouped(frames.stacked(*found), [RECORD], {"verdict": "min(verdict)"})
    described = {
        column: sql.first_of(
            ((f"verdict = {n}", sql.text(label[at])) for n, label in enumerate(labels)), "''"
        )
        for at, column in enumerate((BUCKET, CLASS, REASON))
    }
    return frames.select(first, {RECORD: RECORD} | described)


def rows_of(records: DataFrame, binding: Binding, bindings: Mapping[str, Binding]) -> DataFrame:
    """The rows that these records give a sink, through its events sink if it has one."""
    if upstream := upstream_of(binding.sink):
        feeding = bindings[upstream]
        return binding.rows(feeding.as_events(rows_of(records, feeding, bindings)))
    return binding.rows(records if takes_tombstones(binding.sink) else records.where(IS_EVENT))


def _verdicts(job: Job, narrowing: str | None) -> Iterator[tuple[str, tuple[str, str, str]]]:
    source = job.source
    for condition in filter(None, (source.where, narrowing)):
        yield f"not {sql.holds(condition)}", ("filtered", "", "")
    for part in source.identity:
        yield (
            f"{sql.enclosed(part)} is null",
            ("quarantined", "event_id", f"{_shown(part)} is null"),
        )
    # A delete needs no more than its id, key and watermark.
    is_delete = sql.any_of(_deletes(job))
    for field in source.required:
        value = sql.enclosed(sql.column_or_expression(field, source.event_schema.fields))
        yield (
            f"{value} is null and not {is_delete}",
            ("quarantined", "required", f"{field} is null"),
        )
    for name, rule in source.rules.items():
        is_exempt = sql.all_of([is_delete, _cannot_judge(rule, is_delete, source)])
        yield f"if({is_exempt}, false, not {sql.holds(rule)})", ("quarantined", "rule", name)


def _cannot_judge(rule: str, is_delete: str, source: Source) -> str:
    """SQL: whether the rule reads a field that marks a delete, or one that this delete lacks."""
    read, marking = sql.names_in(rule), sql.names_in(is_delete)
    fields = [field for field in source.event_schema.fields if field.lower() in read]
    # Debezium puts zeros in place of the values that a delete lacks.
    if source.envelope == "debezium" or any(field.lower() in marking for field in fields):
        return "true"
    return sql.any_of(f"{sql.name(field)} is null" for field in fields)


def _deletes(job: Job) -> Iterator[str]:
    for sink in job.sinks.values():
        conditions = [sql.holds(sink.where or "true"), shape.deletes(sink)]
        upstream = job.sinks.get(upstream_of(sink) or "")
        if isinstance(upstream, EventsSink):
            # The conditions are over that sink's columns, which here must mean the event's fields.
            words = set().union(*map(sql.names_in, conditions))
            renamed = {c.lower() for c, v in upstream.columns.items() if sql.plain_name(v) != c}
            if upstream.transform or words & renamed:
                continue
        if conditions[1] != "false":
            yield sql.all_of(conditions)


def _shown(expression: str) -> str:
    return ".".join(sql.path_of(expression) or [expression])
