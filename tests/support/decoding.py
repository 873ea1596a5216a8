"""Decoding records as a run does, with no broker and no engine."""

import pickle
from dataclasses import dataclass
from zoneinfo import ZoneInfo

import pyarrow as pa

from relake.decode.decoder import Decoder
from relake.decode.formats import format_of
from relake.flow.jobs import with_schema
from relake.model.batch import Batch
from relake.model.job import Job
from relake.model.range import Partition, Span, Window
from relake.model.records import BUCKET, CLASS, COUNT, RAW, REASON, RECORD, UNKNOWN_FIELD
from support.kafka import encoded

PARTITION = Partition("t", 0)


@dataclass
class Record:
    value: object
    key: object = None
    headers: list | None = None


@dataclass
class Held:
    batch: Batch

    @property
    def offsets(self):
        return len(self.batch)

    def batches(self):
        yield self.batch


def job_with(schema=None, timezone=None, sinks=None, **source):
    source = {"topics": "t", "dump": "t.jsonl", **source, **({"schema": schema} if schema else {})}
    written = {"name": "j", "workspace": "w", "timezone": timezone, "retry_for": "1s"}
    return with_schema(Job.model_validate({**written, "source": source, "sinks": sinks or {}}))


def held(records):
    records = [each if isinstance(each, Record) else Record(each) for each in records]
    keys, values = ([encoded(getattr(r, part)) for r in records] for part in ("key", "value"))
    offsets = list(range(len(records)))
    return Held(Batch(PARTITION, offsets, offsets, keys, values, [r.headers for r in records]))


def decoder_of(job, size, key_fields=()):
    decoder = Decoder(
        format=format_of(job),
        events=job.source.event_schema,
        zone=ZoneInfo(job.timezone) if job.timezone else None,
        window=Window(),
        spans={PARTITION: Span(topic="t", partition=0, start=0, end=size, arrived=size)},
        first_record={PARTITION: 0},
        key_fields=key_fields,
        fragile_fields=(),
    )
    return pickle.loads(pickle.dumps(decoder))


class Decoded:
    def __init__(self, job, *records, key_fields=()):
        table = pa.Table.from_batches(decoder_of(job, len(records), key_fields)(held(records)))
        table.validate(full=True)
        rows = table.to_pylist()
        assert sum(row[COUNT] for row in rows) == len(records)
        self.rows = [row for row in rows if row[RECORD] is not None]
        self.buckets = [row[BUCKET] for row in self.rows]
        fields = job.source.event_schema.fields
        self.events = [{f: row[f] for f in fields} for row in self.rows if row[BUCKET] is None]
        quarantined = [row for row in self.rows if row[BUCKET] == "quarantined"]
        self.classes = [row[CLASS] for row in quarantined]
        self.reasons = [row[REASON] for row in quarantined]
        self.kept_bytes = [row[RAW]["value"] for row in quarantined]
        self.unknown = [row[REASON] for row in rows if row[BUCKET] == UNKNOWN_FIELD]

    @property
    def event(self):
        assert len(self.events) == len(self.rows) == 1, self.reasons
        return self.events[0]

    @property
    def reason(self):
        assert len(self.reasons) == len(self.rows) == 1, self.events
        return self.reasons[0]

    def column(self, field):
        return [event[field] for event in self.events]


def job_reading(writer, format, schema=None, **source):
    """A job on the topic and the registry that `writer` writes to."""
    source = {"topics": writer.topic, "format": format, "registry": writer.url, **source}
    return job_with(schema, **source)


def avro_record(name="Order", /, **fields):
    listed = [{"name": field, "type": kind} for field, kind in fields.items()]
    return {"type": "record", "name": name, "namespace": "shop", "fields": listed}
