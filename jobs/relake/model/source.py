"""The `source` section of a job file."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    PlainSerializer,
    PlainValidator,
    SecretStr,
    ValidationInfo,
    model_validator,
)

from relake.model import envelopes, sql, types
from relake.model.records import ABSENT, KEY
from relake.model.schemas import Encoding, RegistrySettings
from relake.model.values import (
    Duration,
    Frozen,
    Limit,
    Location,
    OneOrMore,
    Sql,
    Text,
    beside_the_job,
)

RESERVED_PREFIXES = ("_kafka", "_absent", "_rl_")
INCLUDE = "include"
"""Among Kafka's settings, names a properties file that the others add to."""
PRIMITIVE_KEYS = {"string": types.STRING, "long": types.LONG}
DEBEZIUM_KEYS = {"lost_values", "truncates", "decimals", "unavailable_value"}


def checked_schema(written: Any) -> types.Struct:
    if written is None:
        return types.Struct({})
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


def _with_paths(settings: dict[str, SecretStr], info: ValidationInfo) -> dict[str, SecretStr]:
    def is_path(key: str, value: str) -> bool:
        return (key == INCLUDE or key.endswith(".location")) and value not in ("", "probe")

    return settings | {
        key: SecretStr(beside_the_job(value, info))
        for key, secret in settings.items()
        if is_path(key, value := secret.get_secret_value())
    }


def _with_its_path(consumer: str, info: ValidationInfo) -> str:
    kind, _, path = consumer.partition(":")
    return f"{kind}:{beside_the_job(path, info)}" if kind == "checkpoint" and path else consumer


Schema = Annotated[
    types.Struct,
    PlainValidator(checked_schema, json_schema_input_type=dict[str, Any] | str),
    PlainSerializer(repr),
]
KeySchema = Annotated[
    types.Type,
    PlainValidator(types.parse, json_schema_input_type=dict[str, Any] | str),
    PlainSerializer(repr),
]
KafkaSettings = Annotated[dict[str, SecretStr], AfterValidator(_with_paths)]


class Source(Frozen):
    """Where the records are, and how they become events."""

    topics: Annotated[OneOrMore[Text], Field(min_length=1)]
    """The topics to read."""
    kafka: KafkaSettings | Location | None = None
    """Client settings by their Java or librdkafka names, or a `client.properties` file."""
    dump: Location | None = None
    """In place of `kafka`: `kcat -J` lines, or Parquet or Delta with Spark's Kafka columns."""
    format: Encoding = "json"
    """How values are encoded."""
    registry: RegistrySettings | None = None
    """The schema registry that has each record's writer's schema."""
    schema_file: Location | None = None
    """The writer's schema, as .avsc, .proto, a descriptor set or JSON Schema."""
    message: Text | None = None
    """Which Protobuf message the schema file or the subject stands for. By default the first."""
    fields: Schema = Field(alias="schema", default_factory=lambda: types.Struct({}))
    """Each field and its Spark type, or `epoch_seconds`, `epoch_millis` or `epoch_micros`.
    By default, what `schema_file` or the registry's latest version describes."""
    key_format: Encoding | Literal["string", "long"] | None = None
    """How keys are encoded. It adds `_key` to each event."""
    key_schema: KeySchema | None = None
    """The key's fields, or its one type. By default, what the registry or the file describes."""
    key_schema_file: Location | None = None
    """The key's writer's schema."""
    envelope: Literal["debezium", "cloudevents"] | None = None
    """What wraps each event. It adds `_cdc` or `_ce`, and `schema` describes what is inside."""
    truncates: Literal["refuse", "ignore"] = "refuse"
    """For Debezium: what a TRUNCATE in the range does."""
    decimals: Literal["base64"] | None = None
    """For Debezium with no writer's schema: decimals are base64, at the scale in `schema`."""
    unavailable_value: Text = "__debezium_unavailable_value"
    """For Debezium: the connector's `unavailable.value.placeholder`."""
    lost_values: Literal["refuse", "ignore"] = "refuse"
    """For Debezium: what happens if a table would get null for a large value that was not sent."""
    where: Sql | None = None
    """Keeps the events that this job is about. The others count as `filtered`."""
    required: OneOrMore[Sql] = ()
    """Fields that may not be null."""
    event_id: OneOrMore[Sql] = ()
    """What identifies an event. By default the field `event_id`, else the record's position."""
    correct_across_topics: bool = False
    """Lets an event in one topic correct the event that has its id in another."""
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
    consumer: Annotated[Text, AfterValidator(_with_its_path)] | None = None
    """The live consumer, as `group:NAME` or `checkpoint:PATH`: the default end of a range."""
    mask: OneOrMore[Text] = ()
    """Fields whose values never appear in receipts, logs or errors."""
    track_absent: bool = False
    """Adds `_absent`, the fields that an event left out. `partial: absent` turns it on."""

    @model_validator(mode="before")
    @classmethod
    def _changes_may_leave_fields_out(cls, written: Any) -> Any:
        is_debezium = isinstance(written, dict) and written.get("envelope") == "debezium"
        return {**written, "track_absent": True} if is_debezium else written

    @model_validator(mode="after")
    def _reads_one_place(self) -> Self:
        if (self.kafka is None) == (self.dump is None):
            raise ValueError("give exactly one of `kafka` and `dump`")
        if len(set(self.topics)) < len(self.topics):
            raise ValueError("`topics` names a topic twice")
        return self

    @model_validator(mode="after")
    def _can_be_decoded(self) -> Self:
        if not (self.registry or self.schema_file):
            if self.format != "json":
                raise ValueError(f"`format: {self.format}` needs `registry` or `schema_file`")
            if not self.fields.fields:
                raise ValueError("add `schema`: each field and its type. `relake init` writes one")
        if not self.key_format and (self.key_schema or self.key_schema_file):
            raise ValueError("`key_schema` and `key_schema_file` need `key_format`")
        if not (self.registry or self.key_schema_file):
            if self.key_format in ("avro", "protobuf"):
                raise ValueError("this `key_format` needs `registry` or `key_schema_file`")
            if self.key_format and not self.key_type:
                raise ValueError("add `key_schema`: the key's fields and their types")
        if self.message and self.format != "protobuf":
            raise ValueError("`message` is for `format: protobuf`")
        if self.envelope != "debezium" and (stray := DEBEZIUM_KEYS & self.model_fields_set):
            raise ValueError(f"`{min(stray)}` is for `envelope: debezium`")
        for added in [*self.enveloped, *([KEY] if self.key_format else [])]:
            if self.fields.spelling_of(added):
                raise ValueError(f"relake adds `{added}` itself: leave it out of `schema`")
        if self.fields.fields and (self.key_type or not self.key_format):
            self.check_mask()
        return self

    def check_mask(self) -> None:
        known = self.event_schema
        for field in self.mask:
            if not (known.spelling_of(field) or known.spelling_of(field.partition(".")[0])):
                raise ValueError(f"`mask` names {field!r}, which is not in `schema`")

    @property
    def key_type(self) -> types.Type | None:
        return self.key_schema or PRIMITIVE_KEYS.get(self.key_format or "")

    @property
    def enveloped(self) -> dict[str, types.Struct]:
        """The columns that the envelope adds."""
        return envelopes.COLUMNS.get(self.envelope or "", {})

    @property
    def event_schema(self) -> types.Struct:
        """The columns that decoding gives, which expressions see beside `_kafka`."""
        absent = {ABSENT: types.Array(types.STRING)} if self.track_absent else {}
        key = {KEY: self.key_type} if self.key_type else {}
        return types.Struct({**self.fields.fields, **key, **self.enveloped, **absent})

    @property
    def identity(self) -> tuple[str, ...]:
        """The event id's expressions. With none, a record's position identifies it."""
        if self.envelope:
            return self.event_id or envelopes.IDENTITY[self.envelope]
        field = self.fields.spelling_of("event_id")
        return self.event_id or ((sql.name(field),) if field else ())
