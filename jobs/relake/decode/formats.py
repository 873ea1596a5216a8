"""Putting together the format that a source names."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from relake.decode import framing
from relake.decode.cloudevents import CloudEvents
from relake.decode.codecs import Bare, Codec, Registered
from relake.decode.debezium import Debezium
from relake.decode.documents import Documents, Envelope, NoEnvelope
from relake.decode.json import Json
from relake.decode.json_text import JsonText
from relake.decode.keys import Keyed, LongKey, TextKey, UnnamedKey
from relake.decode.parsed import Format, Parsed
from relake.decode.resolution import Reading
from relake.decode.schema_files import schema_in
from relake.decode.slots import WRAPPER_FIELDS, fit_slots
from relake.model import types
from relake.model.batch import Batch
from relake.model.job import Job
from relake.model.origin import Headers
from relake.model.source import Source

if TYPE_CHECKING:
    from relake.systems.registry import Registry


@dataclass(frozen=True)
class ByTopic:
    """Each topic has its own subject, and so its own reader's schema."""

    topics: Mapping[str, Format]
    others: Format

    def parse(self, batch: Batch) -> Parsed:
        return self.topics.get(batch.source.topic, self.others).parse(batch)

    def parse_key(self, key: bytes, headers: Headers | None = None) -> Any:
        return self.others.parse_key(key, headers)


def format_of(job: Job) -> Format:
    source = job.source
    if not source.registry or len(source.topics) == 1:
        return _format(job)
    alone = {topic: job.but(source=source.but(topics=(topic,))) for topic in source.topics}
    return ByTopic({topic: _format(each) for topic, each in alone.items()}, _format(job))


def _format(job: Job) -> Format:
    source, codec = job.source, value_codec(job)
    documents = Documents(
        envelope_of(job, codec),
        tuple(source.fields.fields),
        source.track_absent,
        tuple(source.enveloped),
        codec.defaults if source.track_absent and isinstance(codec, Registered) else None,
    )
    described = source.registry or source.schema_file
    is_plain = not (described or source.envelope) and fit_slots(source.fields)
    values = Json(source.fields, documents) if is_plain else documents
    return Keyed(values, key_codec(job), adds_column=source.key_format is not None)


def envelope_of(job: Job, codec: Codec | None = None) -> Envelope:
    source, codec = job.source, codec or value_codec(job)
    if source.envelope == "debezium":
        return Debezium(
            codec,
            key_codec(job),
            source.fields,
            ignores_truncates=source.truncates == "ignore",
            base64_decimals=source.decimals == "base64",
            unavailable_value=source.unavailable_value,
            rows_have_keys=any(sink.kind in ("state", "history") for sink in job.sinks.values()),
        )
    return CloudEvents(codec) if source.envelope else NoEnvelope(codec)


def value_codec(job: Job) -> Codec:
    source = job.source
    is_own = not source.envelope and all(name in source.fields.fields for name in WRAPPER_FIELDS)
    text = JsonText(unwraps=not is_own)
    file = source.schema_file and schema_in(source.schema_file, source.format, source.message)
    # A change's id is a digest of what its writer gave, so no default may get into it.
    row_depth = int(source.envelope == "debezium") if source.track_absent else None
    reading = Reading(file or None, _names_in(source.fields), row_depth)
    if registry := registry_of(job, source.format):
        unframed = text if source.format == "json" else None
        subjects = value_subjects(source)
        return Registered(
            registry, source.format, framing.VALUE_HEADER, unframed, subjects, reading
        )
    return Bare(file, source.message, reading) if file else text


def value_subjects(source: Source) -> tuple[str, ...]:
    named = source.registry and source.registry.subject
    return (named,) if named else tuple(f"{topic}-value" for topic in source.topics)


def key_subjects(source: Source) -> tuple[str, ...]:
    return tuple(f"{topic}-key" for topic in source.topics)


def _names_in(kind: types.Type) -> frozenset[str]:
    structs = (each for each in types.within(kind) if isinstance(each, types.Struct))
    return frozenset(name for struct in structs for name in struct.fields)


def key_codec(job: Job) -> Codec:
    format, file = job.source.key_format, job.source.key_schema_file
    if format in ("string", "long"):
        return TextKey() if format == "string" else LongKey()
    if format and file:
        return Bare(schema_in(file, format))
    text = JsonText() if format else UnnamedKey()
    if registry := registry_of(job, format):
        unframed = text if format in (None, "json") else None
        source = job.source
        row_depth = 0 if source.envelope == "debezium" else None
        reading = Reading(None, _names_in(source.key_type or source.fields), row_depth)
        subjects = key_subjects(source)
        return Registered(registry, format, framing.KEY_HEADER, unframed, subjects, reading)
    return text


def registry_of(job: Job, format: str | None) -> Registry | None:
    if job.source.registry is None:
        return None
    from relake.systems.registry import Registry, signed_in

    return Registry(signed_in(job.source.registry), job.retry_for, serialized=format == "protobuf")
