"""The columns that a decoded record has beside its event's fields."""

from relake.model.types import BINARY, INTEGER, LONG, STRING, TIMESTAMP, Array, Struct

KAFKA = "_kafka"
"""Where a record stands. For a redriven record, that is its origin."""
ABSENT = "_absent"
"""The fields that an event did not give, as opposed to those that it gave as null."""
KEY = "_key"
"""Kafka's key, read by the source's `key_format`."""
RECORD = "_rl_record"
"""The offset's number within the whole range, which identifies the record in one run."""
KAFKA_KEY = "_rl_kafka_key"
"""Its bytes, which tie a record that cannot be decoded to the others of its key."""
BUCKET = "_rl_bucket"
"""Why the row is not an event, or null."""
COUNT = "_rl_count"
"""How many offsets the row stands for."""
CLASS, REASON, RAW = "_rl_class", "_rl_reason", "_rl_raw"
KEPT_BYTES = f"{RAW}.offset"
"""Null where a record's bytes were not kept, because nothing can send it to quarantine."""

UNKNOWN_FIELD = "unknown_field"
"""A bucket of no offsets, whose reason is a field that the schema lacks."""
TIMELINE = "timeline"
"""A bucket of no offsets, whose reason is one slice's timeline as JSON."""

_PLACE = {
    "topic": STRING,
    "topic_id": STRING,
    "partition": INTEGER,
    "offset": LONG,
    "timestamp": TIMESTAMP,
}
POSITION = Struct({**_PLACE, "attempt": INTEGER})
PLACE = "named_struct({})".format(", ".join(f"'{p}', {KAFKA}.{p}" for p in POSITION.fields))
"""SQL for a record's position, without what else `_kafka` holds for expressions."""
ATTEMPT = f"{KAFKA}.attempt"
HEADERS = Array(Struct({"key": STRING, "value": BINARY}))
AS_READ = Struct({**_PLACE, "key": BINARY, "value": BINARY, "headers": HEADERS})
QUARANTINE = Struct({**AS_READ.fields, "class": STRING, "reason": STRING, "run": STRING})


def record_schema(events: Struct) -> Struct:
    bookkeeping = {RECORD: LONG, BUCKET: STRING, COUNT: LONG, CLASS: STRING, REASON: STRING}
    return Struct(
        {**events.fields, KAFKA: POSITION, KAFKA_KEY: BINARY, RAW: AS_READ, **bookkeeping}
    )
