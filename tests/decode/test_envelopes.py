"""Connect's wrapper, and CloudEvents."""

import base64
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from support.decoding import Decoded, Record, avro_record, job_reading, job_with
from support.registry import Writer

DECIMAL = {"name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}}
CONNECT_SCHEMA = {
    "type": "struct",
    "fields": [
        {"field": "amount", "type": "bytes", **DECIMAL},
        {"field": "payload", "type": "string"},
        {"field": "by", "type": "map", "keys": {"type": "int32"}, "values": {"type": "string"}},
    ],
}


def test_connects_wrapper_is_opened_unasked():
    job = job_with({"amount": "decimal(9,4)", "payload": "string", "by": "map<int,string>"})
    row = {"amount": "1234", "payload": "x", "by": [[1, "a"]]}
    result = Decoded(job, {"schema": CONNECT_SCHEMA, "payload": row}, {"amount": "1234"})
    assert result.events == [
        {"amount": Decimal("-26588.24"), "payload": "x", "by": [(1, "a")]},
        {"amount": Decimal(1234), "payload": None, "by": None},
    ]


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"payload": "string"}, {"schema": "v1", "payload": "x"}),
        ({"payload": "string"}, {"schema": None, "payload": "x", "id": 1}),
        ({"payload": "string", "schema": "string"}, {"schema": None, "payload": "x"}),
    ],
)
def test_fields_that_only_share_the_wrappers_names_are_fields(schema, value):
    assert Decoded(job_with(schema), value).event["payload"] == "x"


def test_a_malformed_wrapper_is_quarantined():
    value = {"schema": {"type": "struct", "fields": [7]}, "payload": {"id": 1}}
    assert Decoded(job_with({"id": "long"}), value).classes == ["schema"]


ATTRIBUTES = {"id": "1", "source": "/shop", "type": "paid", "time": "2027-01-01T00:00:00Z"}
HEADERS = [(f"ce_{name}", value.encode()) for name, value in ATTRIBUTES.items()]
EVENT = {"n": 7, "_ce": {**ATTRIBUTES, "subject": None, "time": datetime(2027, 1, 1, tzinfo=UTC)}}
CLOUD = job_with({"n": "long"}, envelope="cloudevents")


@pytest.mark.parametrize(
    "record",
    [
        Record({"n": 7}, headers=HEADERS),
        Record({"specversion": "1.0", **ATTRIBUTES, "data": {"n": 7}}),
        Record({**ATTRIBUTES, "data_base64": base64.b64encode(b'{"n": 7}').decode()}),
        Record(
            {**ATTRIBUTES, "data": {"n": 7}},
            headers=[("ce_id", b"other"), ("content-type", b"application/cloudevents+json")],
        ),
    ],
)
def test_a_cloudevent_reads_alike_in_each_mode(record):
    assert Decoded(CLOUD, record).event == EVENT


def test_a_cloudevents_data_may_be_avro(local):
    writer = Writer(local.url)
    data = writer.avro(avro_record(n="long"), {"n": 7}).value
    structured = {**ATTRIBUTES, "data_base64": base64.b64encode(data).decode()}
    job = job_reading(writer, "avro", envelope="cloudevents")
    assert Decoded(job, Record(data, headers=HEADERS), structured).events == [EVENT, EVENT]


def test_a_cloudevent_is_identified_by_source_and_id():
    assert CLOUD.source.identity == ("_ce.source", "_ce.id")


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        (Record({"n": 7}), "it has no `id`"),
        (Record({"n": 7}, headers=HEADERS[:1]), "it has no `source`"),
        (Record({**ATTRIBUTES, "time": "noon"}), "_ce.time: expected a time"),
        (Record({**ATTRIBUTES, "data": [7]}), "expected an object"),
        (Record({**ATTRIBUTES, "data_base64": "?"}), "data_base64"),
    ],
)
def test_what_is_no_cloudevent_is_quarantined(record, reason):
    assert reason in Decoded(CLOUD, record).reason
