"""Putting together the format that a source names."""

from typing import TYPE_CHECKING

from relake.decode import framing
from relake.decode.cloudevents import CloudEvents
from relake.decode.codecs import Bare, Codec, Registered
from relake.decode.debezium import Debezium
from relake.decode.documents import Documents, Envelope, NoEnvelope
from relake.decode.json import Json
from relake.decode.json_text import JsonText
from relake.decode.keys import Keyed, LongKey, TextKey, UnnamedKey
from relake.decode.parsed import Format
from relake.decode.schema_files import schema_in
from relake.decode.slots import WRAPPER_FIELDS, fit_slots
from relake.model.job import Job

if TYPE_CHECKING:
    from relake.systems.registry import Registry


def format_of(job: Job) -> Format:
    source = job.source
    fields = tuple(source.fields.fields)
    documents = Documents(envelope_of(job), fields, source.track_absent, tuple(source.enveloped))
    described = source.registry or source.schema_file
    is_plain = not (described or source.envelope) and fit_slots(source.fields)
    values = Json(source.fields, documents) if is_plain else documents
    return Keyed(values, key_codec(job), adds_column=source.key_format is not None)


def envelope_of(job: Job) -> Envelope:
    source, codec = job.source, value_codec(job)
    if source.envelope == "debezium":
        return Debezium(
            codec,
            key_codec(job),
            source.fields,
            ignores_truncates=source.truncates == "ignore",
            base64_decimals=source.decimals == "base64",
            unavailable_value=source.unavailable_value,
        )
    return CloudEvents(codec) if source.envelope else NoEnvelope(codec)


def value_codec(job: Job) -> Codec:
    source = job.source
    is_own = not source.envelope and all(name in source.fields.fields for name in WRAPPER_FIELDS)
    text = JsonText(unwraps=not is_own)
    if registry := registry_of(job, source.format):
        unframed = text if source.format == "json" else None
        return Registered(registry, source.format, framing.VALUE_HEADER, unframed)
    if source.schema_file:
        return Bare(schema_in(source.schema_file, source.format, source.message), source.message)
    return text


def key_codec(job: Job) -> Codec:
    format, file = job.source.key_format, job.source.key_schema_file
    if format in ("string", "long"):
        return TextKey() if format == "string" else LongKey()
    if format and file:
        return Bare(schema_in(file, format))
    text = JsonText() if format else UnnamedKey()
    if registry := registry_of(job, format):
        unframed = text if format in (None, "json") else None
        return Registered(registry, format, framing.KEY_HEADER, unframed)
    return text


def registry_of(job: Job, format: str | None) -> "Registry | None":
    if job.source.registry is None:
        return None
    from relake.systems.registry import Registry, signed_in

    return Registry(signed_in(job.source.registry), job.retry_for, serialized=format == "protobuf")
