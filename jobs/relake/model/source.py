"""The `source` section of a job file."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    PlainSerializer,
    PlainValidator,
    SecretStr,
    model_validator,
)

from relake.model import sql, types
from relake.model.records import ABSENT
from relake.model.values import Duration, Frozen, Limit, Location, OneOrMore, Sql, Text

RESERVED_PREFIXES = ("_kafka", "_absent", "_rl_")


def _schema(written: Any) -> types.Struct:
    if isinstance(written, dict):
        written = {field: _field_type(field, kind) for field, kind in written.items()}
    schema = types.parse(f"struct<{written}>" if isinstance(written, str) else written)
    if not isinstance(schema, types.Struct):
        raise ValueError("expected `field: type` lines")
    for field in schema.fields:
        if field.lower().startswith(RESERVED_PREFIXES):
            raise ValueError(f"{field}: this name is relake's own; leave the field out")
    return schema


def _field_type(field: str, written: Any) -> types.Type:
    try:
        return types.parse(written)
    except ValueError as error:
        raise ValueError(f"{field}: {error}") from None


Schema = Annotated[
    types.Struct,
    PlainValidator(_schema, json_schema_input_type=dict[str, Any] | str),
    PlainSerializer(repr),
]
KafkaSettings = dict[str, SecretStr]


class Source(Frozen):
    """Where the records are, and how they become events."""

    topics: Annotated[OneOrMore[Text], Field(min_length=1)]
    """The topics to read."""
    kafka: KafkaSettings | Location | None = None
    """Client settings by their Java or librdkafka names, or a `client.properties` file."""
    dump: Location | None = None
    """In place of `kafka`: `kcat -J` lines, or Parquet or Delta with Spark's Kafka columns."""
    format: Literal["json"] = "json"
    """How values are encoded."""
    fields: Schema = Field(alias="schema")
    """Each field and its Spark type, or `epoch_seconds`, `epoch_millis` or `epoch_micros`."""
    where: Sql | None = None
    """Keeps the events that this job is about. The others count as `filtered`."""
    required: OneOrMore[Sql] = ()
    """Fields that may not be null."""
    event_id: OneOrMore[Sql] = ()
    """What identifies an event. By default the field `event_id`, else the record's position."""
    rules: dict[Text, Sql] = {}
    """Named conditions. An event that makes one false or null goes to quarantine."""
    max_quarantined: Limit = "1%"
    """The share or count of quarantined records past which a run is refused."""
    dead_letter_topic: Text | None = None
    """An existing topic that new quarantine entries are published to as well."""
    expectations: Location | None = None
    """A Great Expectations suite for the accepted events."""
    late: Duration | None = None
    """How far past a time window's end to look for records stamped inside it."""
    consumer: Text | None = None
    """The live consumer, as `group:NAME` or `checkpoint:PATH`: the default end of a range."""
    mask: OneOrMore[Text] = ()
    """Fields whose values never appear in receipts, logs or errors."""
    track_absent: bool = False
    """Adds `_absent`, the fields that an event left out. `partial: absent` turns it on."""

    @model_validator(mode="after")
    def _reads_one_place(self) -> Self:
        if (self.kafka is None) == (self.dump is None):
            raise ValueError("give exactly one of `kafka` and `dump`")
        if len(set(self.topics)) < len(self.topics):
            raise ValueError("`topics` names a topic twice")
        for field in self.mask:
            if not self.fields.spelling_of(field) and not self.fields.spelling_of(
                field.partition(".")[0]
            ):
                raise ValueError(f"`mask` names {field!r}, which is not in `schema`")
        return self

    @property
    def event_schema(self) -> types.Struct:
        """The columns that decoding gives, which expressions see beside `_kafka`."""
        absent = {ABSENT: types.Array(types.STRING)} if self.track_absent else {}
        return types.Struct({**self.fields.fields, **absent})

    @property
    def identity(self) -> tuple[str, ...]:
        """The event id's expressions. With none, a record's position identifies it."""
        field = self.fields.spelling_of("event_id")
        return self.event_id or ((sql.name(field),) if field else ())
