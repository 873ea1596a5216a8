"""A registry's trouble is never a record's fault."""

import subprocess
import sys
from datetime import UTC, date, datetime

import pytest
from pydantic import ValidationError

from relake.model import types
from relake.model.errors import PassingTrouble, Refused, UsageError
from relake.systems.broker import free_port
from support.decoding import Decoded, Record, avro_record, job_reading, job_with
from support.registry import LocalRegistry, Writer

ORDER = avro_record(id="long")
ID = {"id": "long"}


def test_a_registry_that_is_down_is_passing_trouble():
    job = job_with(ID, format="avro", registry=f"http://127.0.0.1:{free_port()}")
    with pytest.raises(PassingTrouble, match="did not answer"):
        Decoded(job, b"\0\0\0\0\1\2")


def test_a_registry_that_stumbles_is_asked_again_and_then_no_more(local):
    writer = Writer(local.url)
    record = writer.avro(ORDER, {"id": 1})
    local.failures, local.asked = [503, 429], []
    assert Decoded(job_reading(writer, "avro", ID), record, record).column("id") == [1, 1]
    assert local.asked == ["/schemas/ids/1"] * 3 + [
        f"/subjects/{writer.topic}-value/versions/latest"
    ]


def test_an_id_that_the_registry_never_gave_is_the_records_fault(writer):
    result = Decoded(job_reading(writer, "avro", ID), b"\0\0\1\0\0\2")
    assert (result.classes, result.reason) == (["schema"], "the registry has no schema 65536")


def test_a_wrong_url_is_not_taken_for_a_missing_schema(local):
    with pytest.raises(UsageError, match="Check the URL"):
        Decoded(job_with(ID, format="avro", registry=f"{local.url}/wrong"), b"\0\0\0\0\1\2")


def test_a_record_in_another_format_is_named_as_such(local):
    writer = Writer(local.url)
    record = writer.avro(ORDER, {"id": 1})
    assert Decoded(job_reading(writer, "protobuf", ID), record).reason.endswith(
        "avro, not protobuf"
    )
    assert "is it avro or protobuf?" in Decoded(job_with(ID), record).reason


def test_a_missing_subject_asks_for_a_schema(writer):
    with pytest.raises(UsageError, match=r"has no subject .* Add `source.schema`"):
        job_reading(writer, "avro")


def test_a_password_is_sent_and_never_shown():
    with LocalRegistry("ann:pä:ss".encode()) as registry:
        writer = Writer(registry.url, **{"basic.auth.user.info": "ann:pä:ss"})
        record = writer.avro(ORDER, {"id": 1})
        settings = {"url": registry.url, "username": "ann", "password": "pä:ss"}
        job = job_reading(writer, "avro", registry=settings)
        assert Decoded(job, record).event == {"id": 1}
        assert "pä:ss" not in repr(job) + job.source.model_dump_json()
        with pytest.raises(Refused, match="HTTP 401") as refusal:
            job_reading(writer, "avro", registry=settings | {"password": "hunter2"})
        assert "hunter2" not in str(refusal.value)


def test_a_password_may_not_hide_in_the_url():
    with pytest.raises(ValidationError, match="take the credentials out") as error:
        job_with(ID, registry="https://ann:hunter2@localhost")
    assert "hunter2" not in str(error.value)


JSON_SCHEMA = {
    "title": "Order",
    "type": "object",
    "definitions": {"day": {"type": "string", "format": "date"}},
    "properties": {
        "id": {"type": "integer"},
        "at": {"type": ["null", "string"], "format": "date-time"},
        "days": {"type": "array", "items": {"$ref": "#/definitions/day"}},
        "tags": {"type": "object", "additionalProperties": {"type": "number"}},
        "born": {
            "oneOf": [{"type": "null"}, {"type": "integer", "title": "io.debezium.time.Date"}]
        },
        "parent": {"$ref": "#"},
    },
}


def test_json_takes_its_types_from_the_registry(writer):
    value = {"id": 1, "at": "2027-01-01T00:00:00Z", "days": ["2027-01-02"], "born": 0}
    record = writer.json(JSON_SCHEMA, value)
    job = job_reading(writer, "json")
    assert job.source.fields.fields["tags"] == types.parse("map<string,double>")
    assert Decoded(job, record).event == {
        "id": 1,
        "at": datetime(2027, 1, 1, tzinfo=UTC),
        "days": [date(2027, 1, 2)],
        "tags": None,
        "born": date(1970, 1, 1),
    }


def test_prefixed_json_needs_no_registry_and_may_sit_among_plain(local):
    prefixed = Writer(local.url).json(JSON_SCHEMA, {"id": 1})
    assert Decoded(job_with(ID), prefixed, {"id": 2}).column("id") == [1, 2]
    assert Decoded(job_with(ID), {"id": 2}, prefixed).column("id") == [2, 1]


def test_a_key_is_described_by_its_own_subject(writer):
    key = writer.avro(
        avro_record("Key", region="string", id="long"), {"region": "kr", "id": 7}, "key"
    )
    value = writer.avro(ORDER, {"id": 1}).value
    job = job_reading(writer, "avro", key_format="avro")
    result = Decoded(job, Record(value, key.value), Record(value), Record(value, b"kr-7"))
    assert result.column("_key") == [{"region": "kr", "id": 7}, None]
    assert result.reasons[0].startswith("the key cannot be read")
    (tombstone,) = Decoded(
        job_reading(writer, "avro"), Record(None, key.value), key_fields=("id",)
    ).rows
    assert tombstone["id"] == 7


@pytest.mark.parametrize(
    ("source", "key", "expected"),
    [
        ({"key_format": "string"}, "{한", "{한"),
        ({"key_format": "long"}, (-7).to_bytes(8, signed=True), -7),
        ({"key_format": "json", "key_schema": ID}, {"id": 7}, {"id": 7}),
        ({"key_format": "json", "key_schema": "long"}, {"schema": None, "payload": 7}, 7),
    ],
)
def test_a_key_needs_no_registry(source, key, expected):
    assert Decoded(job_with(ID, **source), Record({}, key)).event["_key"] == expected


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ({}, "add `schema`"),
        ({"schema": ID, "format": "avro"}, "needs `registry` or `schema_file`"),
        ({"schema": ID, "key_format": "json"}, "add `key_schema`"),
        ({"schema": ID, "truncates": "ignore"}, "is for `envelope: debezium`"),
        ({"schema": {"_cdc": "long"}, "envelope": "debezium"}, "adds `_cdc` itself"),
    ],
)
def test_a_source_that_cannot_be_decoded_says_what_it_lacks(source, problem):
    with pytest.raises(ValidationError, match=problem):
        job_with(**source)


def test_plain_json_imports_no_other_formats_library():
    code = """
import sys
from relake.decode import decoder, described, formats
from relake.model.job import Job
source = {"topics": "t", "dump": "d", "schema": {"id": "long"}}
job = Job.model_validate({"name": "j", "workspace": "w", "source": source})
formats.format_of(job.but(source=described.described(job)))
print({"fastavro", "google.protobuf", "requests", "cryptography"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
