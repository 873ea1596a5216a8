"""Which format and envelope a sample is in."""

from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import Any

from relake.decode import framing
from relake.decode.cloudevents import is_binary
from relake.decode.codecs import Codec
from relake.decode.fault import Unreadable
from relake.decode.formats import registry_of, value_codec
from relake.decode.json_text import JsonText
from relake.model.errors import UsageError
from relake.model.job import Job
from relake.starter.sample import Sampled


def recognised(job: Job, records: Sequence[Sampled]) -> Job:
    """What most of the records say, since any topic may hold some rubbish."""
    job = job.but(source=job.source.but(format=_format(job, records)))
    codec = value_codec(job)
    ((envelope, _),) = Counter(_envelope(codec, record) for record in records).most_common(1)
    return job.but(source=job.source.but(envelope=envelope))


def _format(job: Job, records: Sequence[Sampled]) -> str:
    registry = registry_of(job, None)
    schema = registry and cache(registry.by_id)
    formats: Counter[str] = Counter()
    problems: Counter[str] = Counter()
    for _, value, headers in records:
        framed = framing.unframed(value, headers, framing.VALUE_HEADER)
        if framed and schema:
            if written := schema(framing.schema_id(framed[0])):
                formats[written.format] += 1
            else:
                problems[f"{registry} does not have their schemas. Check --registry"] += 1
            continue
        try:
            JsonText().read(value, headers)
            formats["json"] += 1
        except Unreadable as error:
            if framed:
                problems["They name schemas in a registry. Add --registry URL"] += 1
            else:
                advice = "For bare Avro or Protobuf, write a job with `schema_file`"
                problems[f"As JSON, {error}. {advice}"] += 1
    # A dead-letter topic may be mostly rubbish, but a few lucky bytes make no format.
    if formats.total() * 10 <= len(records):
        raise UsageError(f"The sampled records cannot be read. {problems.most_common(1)[0][0]}.")
    return formats.most_common(1)[0][0]


def _envelope(codec: Codec, record: Sampled) -> str | None:
    if is_binary(record.headers):
        return "cloudevents"
    try:
        document: Any = codec.read(record.value, record.headers)
    except Unreadable:
        return None
    match document:
        case {"specversion": _, "id": _, "source": _, "type": _}:
            return "cloudevents"
        case {"op": str(), "source": dict()} if document.keys() & {"before", "after"}:
            return "debezium"
    return None
