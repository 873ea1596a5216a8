"""What a job's sinks need the decoder to keep."""

from collections.abc import Iterable

from relake.changes import names
from relake.model import sql
from relake.model.envelopes import NEVER_NULL
from relake.model.errors import UsageError
from relake.model.job import Job
from relake.model.receipt import Layout
from relake.model.records import KAFKA, KEY
from relake.model.sink import HistorySink, ShapedSink, Sink, StateSink
from relake.sinks import shape

EXPRESSIONS = {"where", "required", "event_id", "rules"}


def reads_keys_or_headers(job: Job, narrowing: str | None = None) -> bool:
    """Whether an expression or a transform might."""
    written = f"{narrowing} {job.model_dump_json(include={'sinks': True, 'source': EXPRESSIONS})}"
    transforms = (sink.transform for sink in job.sinks.values() if isinstance(sink, ShapedSink))
    return KAFKA in written.lower() or any(transforms)


def fragile_fields(
    job: Job, layouts: Iterable[Layout], narrowing: str | None
) -> tuple[str, ...] | None:
    """The fields in which only a null can send a decoded event to quarantine.

    None if any event could go there, or if an expression may read a record's key or headers.
    """
    source, sinks = job.source, job.sinks_in_order.values()
    shaping = [sink for sink in reversed(sinks) if isinstance(sink, ShapedSink)]
    if source.rules or reads_keys_or_headers(job, narrowing) or any(map(_generates_order, layouts)):
        return None
    vital = [*source.identity, *source.required, *(part for s in sinks for part in _ordering(s))]
    vital = [part for part in vital if not (source.envelope and part in NEVER_NULL)]
    for sink in shaping:
        words = set().union(*map(sql.names_in, vital))
        vital += [value for column, value in sink.columns.items() if column.lower() in words]
    fields = [source.event_schema.spelling_of(sql.plain_name(part) or "") for part in vital]
    renamed = {column.lower() for sink in shaping for column in sink.columns}
    for part, field in zip(vital, fields, strict=True):
        if not (field or (sql.plain_name(part) or "").lower() in renamed):
            return None
    return tuple(dict.fromkeys(filter(None, fields)))


def _generates_order(layout: Layout) -> bool:
    """Then the table gives the key or watermark its value, whatever the field of that name says."""
    words = names.in_key_or_watermark(layout)
    return any(column.lower() in words for column in layout.generated)


def _ordering(sink: Sink) -> tuple[str, ...]:
    if isinstance(sink, HistorySink):
        return (*sink.key, sink.effective_at)
    return (*sink.key, *sink.watermark) if isinstance(sink, StateSink) else sink.key


def key_fields(job: Job) -> tuple[str, ...]:
    """The fields that a tombstone's Kafka key has to give."""
    fields: dict[str, None] = {}
    schema = job.source.event_schema
    for name, sink in job.sinks.items():
        if isinstance(sink, StateSink) and sink.tombstones == "delete":
            columns = {
                c.lower(): v for c, v in shape.column_expressions(sink, list(schema.fields)).items()
            }
            for part in sink.key:
                value = columns.get((sql.plain_name(part) or part).lower(), "")
                path = sql.path_of(value) or [""]
                whole = path[0] if len(path) == 1 or path[0] == KEY else ""
                if not (field := schema.spelling_of(whole)):
                    raise UsageError(
                        f"sinks.{name}: with `tombstones: delete` each part of `key` must be a"
                        f" field as it is, and `{part}` is not."
                    )
                fields[field] = None
    return tuple(fields)
