"""Old records are read as the reader's schema sees them, and no registry rule is passed over."""

import json
from dataclasses import replace
from datetime import UTC, date, datetime
from decimal import Decimal
from io import BytesIO

import fastavro
import pytest

from relake.decode.formats import format_of
from relake.model.errors import Refused, UsageError
from relake.model.range import Partition
from support.decoding import Decoded, Record, avro_record, held, job_reading, job_with
from support.protos import compiled
from support.registry import Writer


def field(name, kind, **more):
    return {"name": name, "type": kind, **more}


def record(*fields, name="Order", **more):
    return {"type": "record", "name": name, "namespace": "shop", "fields": list(fields), **more}


def register(registry, subject, schema, **more):
    posted = {"schema": json.dumps(schema), **more}
    return registry.answer(["subjects", subject, "versions"], posted)["id"]


def written(number, schema, value):
    stream = BytesIO()
    fastavro.schemaless_writer(stream, schema, value)
    return b"\0" + number.to_bytes(4) + stream.getvalue()


V1 = record(field("id", "long"), field("name", "string"))
V2 = record(
    field("id", "long"),
    field("full_name", "string", aliases=["name"]),
    field("tier", "string", default="basic"),
)
ANN, RESOLVED = {"id": 1, "name": "Ann"}, {"id": 1, "full_name": "Ann", "tier": "basic"}
DECLARED = {"id": "long", "full_name": "string", "tier": "string"}


def job_on(local, schema=None, **source):
    return job_with(schema, **{"format": "avro", "registry": local.url, **source})


@pytest.fixture
def old(local):
    number = register(local, "t-value", V1)
    register(local, "t-value", V2)
    return written(number, V1, ANN)


@pytest.mark.parametrize("schema", [None, DECLARED], ids=["from the registry", "declared"])
def test_an_alias_and_a_default_are_applied(local, old, schema):
    result = Decoded(job_on(local, schema), old)
    assert (result.event, result.unknown) == (RESOLVED, [])


def test_a_right_table_is_left_as_it_is(embedded_lab, kafka, local):
    lab = embedded_lab
    lab.use_kafka(kafka)
    writer = Writer(local.url, lab.topic)
    bob = {"id": 2, "full_name": "Bob", "tier": "gold"}
    lab.send(writer.avro(V1, ANN).value, writer.avro(V2, bob).value)
    lab.write("s", RESOLVED, bob)
    source = {"format": "avro", "registry": local.url, "schema": DECLARED}

    result = lab.job(source, s={"kind": "state", "key": "id"}).run("earliest")

    assert (result.sinks["s"].unchanged, lab.version("s")) == (2, 0)


def test_a_job_that_declares_the_old_name_keeps_the_field(local, old):
    new = written(2, V2, RESOLVED)
    assert Decoded(job_on(local, {"name": "string"}), old, new).column("name") == ["Ann", "Ann"]


def test_a_field_that_the_reader_dropped_is_still_given(local, old):
    register(local, "t-value", record(field("id", "long")))
    assert Decoded(job_on(local, {"name": "string"}), old).event == {"name": "Ann"}


def test_a_schema_file_is_the_reader_in_place_of_the_subject(local, old, tmp_path):
    pinned = record(*V2["fields"][:2], field("tier", "string", default="none"))
    (tmp_path / "order.avsc").write_text(json.dumps(pinned))
    job = job_on(local, schema_file=str(tmp_path / "order.avsc"))
    assert Decoded(job, old).event == RESOLVED | {"tier": "none"}


@pytest.mark.parametrize("subject", ["shop.Order", "t-shop.Order"])
def test_a_subject_may_be_named_for_the_record(local, subject):
    number = register(local, subject, V1)
    register(local, subject, V2)
    assert Decoded(job_on(local, DECLARED), written(number, V1, ANN)).event == RESOLVED


def test_a_named_subject_must_be_there(local, old):
    with pytest.raises(UsageError, match="no subject 'typo'"):
        Decoded(job_on(local, DECLARED, registry={"url": local.url, "subject": "typo"}), old)


def test_each_topic_has_its_own_reader(local, old):
    register(local, "u-value", V1)
    register(local, "u-value", record(*V1["fields"], field("tier", "string", default="trial")))
    format, batch = format_of(job_on(local, DECLARED, topics=["t", "u"])), held([old]).batch
    tiers = [format.parse(replace(batch, source=Partition(t, 0))).columns["tier"] for t in "tu"]
    assert tiers == [["basic"], ["trial"]]


def test_a_key_is_resolved_too(local, old):
    key = written(register(local, "t-key", V1), V1, ANN)
    register(local, "t-key", V2)
    assert Decoded(job_on(local, key_format="avro"), Record(old, key)).event["_key"] == RESOLVED


def test_nested_types_are_resolved_as_fastavro_does(local):
    def order(line, color, text):
        lines = field("lines", {"type": "array", "items": line})
        by_sku = field("by_sku", {"type": "map", "values": ["null", line["name"]]})
        colored = field("color", {"type": "enum", "name": "Color", **color})
        return record(lines, by_sku, colored, field("note", text))

    first = order(avro_record("Line", sku="string", n="int"), {"symbols": ["RED", "TAN"]}, "bytes")
    box = record(field("side", "int"), field("open", "boolean"), name="Box")
    item = record(
        field("code", "string", aliases=["sku"]),
        field("n", "long"),
        field("box", box, default={"side": 2, "open": False}),
        field("tags", {"type": "array", "items": "string"}, default=["new"]),
        field("gift", ["null", "string"], default=None),
        name="Item",
        aliases=["Line"],
    )
    second = order(item, {"symbols": ["RED", "OTHER"], "default": "OTHER"}, "string")
    line = {"sku": "a", "n": 1}
    value = {"lines": [line], "by_sku": {"a": line, "b": None}, "color": "TAN", "note": b"hi"}
    data = written(register(local, "t-value", first), first, value)
    register(local, "t-value", second)

    event = Decoded(job_on(local), data).event

    expected = fastavro.schemaless_reader(BytesIO(data[5:]), first, second)
    assert event | {"by_sku": dict(event["by_sku"])} == expected


@pytest.mark.parametrize(
    ("kind", "default", "expected"),
    [
        ({"type": "int", "logicalType": "date"}, 1, date(1970, 1, 2)),
        ({"type": "long", "logicalType": "timestamp-millis"}, 0, datetime(1970, 1, 1, tzinfo=UTC)),
        (
            {"type": "bytes", "logicalType": "decimal", "precision": 4, "scale": 2},
            "\xff",
            Decimal("-0.01"),
        ),
        ("bytes", "\xff", b"\xff"),
        (["int", "null"], 0, 0),
        ("double", 1, 1.0),
        ("boolean", False, False),
        ({"type": "enum", "name": "e", "symbols": ["A"]}, "A", "A"),
    ],
)
def test_a_default_is_read_by_its_type(local, old, kind, default, expected):
    register(local, "t-value", record(field("v", kind, default=default)))
    assert Decoded(job_on(local), old).event == {"v": expected}


def test_a_default_is_no_patch(local, old):
    event = Decoded(job_on(local, track_absent=True), old).event
    assert event == RESOLVED | {"_absent": ["tier"]}


def test_a_default_does_not_change_a_changes_id(local):
    def change(row):
        source = avro_record("Source", connector="string", lsn="long", ts_ms="long")
        images = {"before": ["null", row], "after": ["null", "Order"]}
        return avro_record("Envelope", **images, source=source, op="string")

    source = {"connector": "postgresql", "lsn": 7, "ts_ms": 0}
    value = {"before": None, "after": ANN, "source": source, "op": "c"}
    data = written(register(local, "t-value", change(V1)), change(V1), value)
    before = Decoded(job_on(local, envelope="debezium"), data).event
    register(local, "t-value", change(record(*V1["fields"], V2["fields"][2])))

    after = Decoded(job_on(local, envelope="debezium"), data).event

    assert after == before | {"tier": "basic", "_absent": ["tier"]}


def test_a_protobuf_field_is_known_by_its_number(local, tmp_path_factory):
    def order(text):
        return compiled(tmp_path_factory.mktemp("protos"), order=text)["shop.Order"]

    first = order("message Order { string name = 1; Line line = 2; } message Line { int32 n = 1; }")
    second = order(
        "message Order { string full_name = 1; Line line = 2; int64 points = 3;"
        " optional string note = 4; } message Line { int64 count = 1; }"
    )
    writer, ann = Writer(local.url), first(name="Ann", line={"n": 2})
    records = [writer.protobuf(ann), writer.protobuf(second.FromString(ann.SerializeToString()))]

    events = Decoded(job_reading(writer, "protobuf"), *records).events

    renamed = {"full_name": "Ann", "line": {"count": 2}, "note": None}
    assert events == [renamed | {"points": None}, renamed | {"points": 0}]


def rules(group="domainRules", **rule):
    return {"ruleSet": {group: [{"name": "pii", "kind": "TRANSFORM", **rule}]}}


ENCRYPTING = rules(type="ENCRYPT", mode="WRITEREAD", tags=["PII"])


@pytest.mark.parametrize(
    "rule_set",
    [
        ENCRYPTING,
        rules("encodingRules", type="ENCRYPT_PAYLOAD", mode="WRITEREAD"),
        rules(type="CEL_FIELD", mode="READ"),
    ],
)
def test_a_rule_that_a_consumer_would_run_is_refused(local, rule_set):
    data = written(register(local, "t-value", V1, **rule_set), V1, ANN)
    with pytest.raises(Refused, match=r"Schema 1 has the .* rule 'pii'"):
        Decoded(job_on(local, {"name": "string"}), data)


@pytest.mark.parametrize(
    "rule_set",
    [
        rules(type="CEL", kind="CONDITION", mode="WRITEREAD"),
        rules(type="CEL_FIELD", mode="WRITE"),
        rules(type="ENCRYPT", mode="WRITEREAD", disabled=True),
        rules("migrationRules", type="JSONATA", mode="UPGRADE"),
        {"ruleSet": None},
    ],
)
def test_a_rule_that_changes_nothing_on_reading_is_not(local, rule_set):
    data = written(register(local, "t-value", V1, **rule_set), V1, ANN)
    assert Decoded(job_on(local), data).event == ANN


def test_a_migration_is_refused_only_for_the_records_that_it_would_change(local):
    first = register(local, "t-value", V1)
    second = register(
        local, "t-value", V2, **rules("migrationRules", type="JSONATA", mode="UPGRADE")
    )
    register(local, "t-value", V2 | {"doc": "The third"})

    assert Decoded(job_on(local), written(second, V2, RESOLVED)).event == RESOLVED
    with pytest.raises(Refused, match="Version 2 of 't-value' has the JSONATA rule"):
        Decoded(job_on(local), written(first, V1, ANN))


def test_a_job_may_say_that_a_rule_does_not_touch_it(local):
    data = written(register(local, "t-value", V1, **ENCRYPTING), V1, ANN)
    job = job_on(local, {"id": "long"}, registry={"url": local.url, "ignore_rules": "pii"})
    assert Decoded(job, data).event == {"id": 1}


def test_ciphertext_never_reaches_a_table(embedded_lab, kafka, local):
    lab = embedded_lab
    lab.use_kafka(kafka)
    number = register(local, f"{lab.topic}-value", V1, **ENCRYPTING)
    lab.send(written(number, V1, ANN | {"name": "AQIDBA=="}))
    lab.write("s", ANN)
    source = {"format": "avro", "registry": local.url, "schema": {"id": "long", "name": "string"}}

    with pytest.raises(Refused, match="ENCRYPT rule 'pii'"):
        lab.job(source, s={"kind": "state", "key": "id"}).run("earliest")

    assert lab.version("s") == 0
