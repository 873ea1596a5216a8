"""Each format and envelope, from records to tables."""

import json

import pytest

from relake import PassingTrouble, Refused
from support.changes import UNAVAILABLE, captured, change
from support.decoding import avro_record
from support.lab import EVENTS, STATE, Lab, buckets
from support.protos import compiled
from support.registry import Writer

CHANGES = {"envelope": "debezium", "schema": {"k": "long", "name": "string", "body": "string"}}
OF_LOG = {"kind": "state", "of": "log", "key": "k"}


@pytest.fixture(params=["embedded", pytest.param("spark", marks=pytest.mark.slow)])
def lab(request, tmp_path):
    return Lab(tmp_path, request.param)


def from_registry(lab, kafka, local):
    lab.use_kafka(kafka)
    return Writer(local.url, lab.topic)


def job_with_no_schema(lab, source, **sinks):
    return lab.job({"schema": None, **source}, {"retry_for": "1s"}, **sinks)


def test_avro_across_a_schema_change(lab, kafka, local):
    writer = from_registry(lab, kafka, local)
    old, new = avro_record(k="string", v="long"), avro_record(k="string", note="string", v="long")
    lab.send(writer.avro(old, {"k": "a", "v": 1}).value, writer.avro(old, {"k": "b", "v": 1}).value)
    lab.send(writer.avro(new, {"k": "a", "note": "gift", "v": 2}).value, b"rubbish")
    job = job_with_no_schema(lab, {"format": "avro", "registry": local.url}, rows=STATE)
    assert buckets(job.run("earliest")) == {"offsets": 4, "accepted": 3, "quarantined": 1}
    assert lab.rows("rows", "k", "note", "v") == [("a", "gift", 2), ("b", None, 1)]


def test_a_registry_that_is_down_writes_and_quarantines_nothing(lab, kafka, local):
    writer = from_registry(lab, kafka, local)
    lab.send(writer.avro(avro_record(k="string", v="long"), {"k": "a", "v": 1}).value)
    job = lab.job(
        {"format": "avro", "registry": local.url, "event_id": "k"}, {"retry_for": "1s"}, rows=STATE
    )
    local.failures = [503] * 1000
    with pytest.raises(PassingTrouble, match="HTTP 503"):
        job.run("earliest")
    assert lab.version("rows") is None
    local.failures = []
    assert buckets(job.run("earliest")) == {"offsets": 1, "accepted": 1}


def test_protobuf_keeps_a_version_of_zero_and_a_tombstone_deletes_by_its_key(lab, kafka, local):
    writer = from_registry(lab, kafka, local)
    text = "message Row { int64 v = 1; string status = 2; } message Key { string k = 1; }"
    messages = compiled(lab.folder, order=text)
    a, b = (writer.protobuf(messages["shop.Key"](k=k), "key").value for k in "ab")
    for key in (a, b):
        lab.send(writer.protobuf(messages["shop.Row"]()).value, key=key)
    lab.send(None, key=b)
    source = {"format": "protobuf", "registry": local.url, "key_format": "protobuf"}
    columns = {"k": "_key.k", "v": "v", "status": "status"}
    sink = {"kind": "state", "key": "k", "columns": columns, "tombstones": "delete"}
    job_with_no_schema(lab, source | {"key_schema": {"k": "string"}}, rows=sink).run("earliest")
    assert lab.rows("rows") == [("a", 0, "")]


def test_cloudevents_are_one_event_for_each_source_and_id(lab):
    def structured(source, k):
        return {"specversion": "1.0", "id": "1", "source": source, "type": "t", "data": {"k": k}}

    lab.send(structured("east", "a"), structured("west", "b"))
    lab.send({"k": "a"}, headers=[("ce_id", "1"), ("ce_source", "east"), ("ce_type", "t")])
    result = lab.job({"envelope": "cloudevents"}, log=EVENTS).run("earliest")
    assert buckets(result) == {"offsets": 3, "accepted": 2, "duplicates": 1}
    assert lab.rows("log", "k") == [("a",), ("b",)]


def test_the_captured_mysql_changes_end_as_the_source_did(lab):
    lines = captured("mysql-products.jsonl")
    lab.send(*lines)
    schema = {"id": "long", "name": "string", "description": "string", "weight": "double"}
    job = lab.job(CHANGES | {"schema": schema}, log=EVENTS, rows={"kind": "state", "key": "id"})
    job.run("12")
    job.run("0", "12")
    newest = {row["id"]: row for line in lines if (row := json.loads(line)["after"])}
    assert lab.rows("rows", *schema) == [tuple(newest[n].values()) for n in range(101, 111)]
    assert len(lab.dicts("log")) == 16


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_an_unchanged_large_value_never_overwrites_the_real_one(lab, order):
    lab.send(change("r", {"k": 1, "name": "old", "body": "large"}, lsn=5))
    lab.send(change("u", {"k": 1, "name": "new", "body": UNAVAILABLE}, lsn=5))
    job = lab.job(CHANGES, log=EVENTS, rows=OF_LOG)
    for offset in order:
        job.run(str(offset), str(offset + 1))
    assert lab.rows("rows", "k", "name", "body") == [(1, "new", "large")]


def test_even_with_no_events_sink_the_stored_value_stays(lab):
    lab.send(change("c", {"k": 1, "name": "old", "body": "large"}, lsn=5))
    lab.send(change("u", {"k": 1, "name": "new", "body": UNAVAILABLE}, lsn=6))
    lab.job(CHANGES, rows={"kind": "state", "key": "k"}).run("earliest")
    assert lab.rows("rows", "k", "name", "body") == [(1, "new", "large")]


def test_an_update_leaves_its_neighbours_in_a_table_with_an_array(lab):
    lab.send(*(change("c", {"k": k, "tags": []}, lsn=k) for k in (1, 2, 3)))
    source = CHANGES | {"schema": {"k": "long", "tags": "array<string>"}}
    job = lab.job(source, {"retry_for": "0"}, rows={"kind": "state", "key": "k"})
    job.run("earliest")
    lab.send(change("u", {"k": 2, "tags": ["new"]}, lsn=4))
    job.run("last-run")
    assert lab.rows("rows", "k", "tags") == [(1, []), (2, ["new"]), (3, [])]


def test_a_truncate_refuses_the_run_until_it_is_ignored(lab):
    lab.send(change("c", {"k": 1}), change("t", None, lsn=2))
    with pytest.raises(Refused, match="TRUNCATE"):
        lab.job(CHANGES, log=EVENTS).run("earliest")
    assert lab.version("log") is None
    result = lab.job(CHANGES | {"truncates": "ignore"}, log=EVENTS).run("earliest")
    assert buckets(result) == {"offsets": 2, "accepted": 1, "filtered": 1}
