"""Debezium's envelope."""

import base64
import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from relake.model.envelopes import stored_position
from relake.model.errors import Refused
from support.changes import UNAVAILABLE, captured, change
from support.decoding import Decoded, Record, avro_record, job_reading, job_with
from support.protos import compiled


def job(schema=None, **more):
    return job_with(schema or {"id": "long"}, envelope="debezium", **more)


def cdc(result, field):
    return [each[field] for each in result.column("_cdc")]


def test_a_change_is_its_row_and_its_place_in_the_log():
    assert Decoded(job(), change("c", {"id": 1}, lsn=24023128)).event == {
        "id": 1,
        "_absent": [],
        "_cdc": {
            "op": "c",
            "position": "0824023128.1",
            "time": datetime(1970, 1, 1, 0, 0, 1, tzinfo=UTC),
            "table": "t",
            # Tables keep these ids, so a release that changed them would double every event.
            "id": "0824023128.1-2c049b2ab6619798357e4b51",
        },
    }


LOGS = {
    "postgres": [
        {"lsn": 9},
        {"lsn": 9},
        {"lsn": 10},
        {"lsn": None, "sequence": '["10","11"]'},
        {"lsn": 2**62},
    ],
    "mysql": [
        {"file": "bin.000009", "pos": 154, "row": 0},
        {"file": "bin.000009", "pos": 154, "row": 0},
        {"file": "bin.000009", "pos": 154, "row": 10},
        {"file": "bin.999999", "pos": 1000, "row": 0},
        {"file": "bin.1000000", "pos": 4, "row": 0},
    ],
    "sqlserver": [
        {"commit_lsn": "00000027:00000758:0005", "change_lsn": None, "event_serial_no": None},
        {"commit_lsn": "00000027:00000ac0:0007", "change_lsn": "00000027:00000ac0:0002"},
        {
            "commit_lsn": "00000027:00000ac0:0007",
            "change_lsn": "00000027:00000ac0:0002",
            "event_serial_no": 2,
        },
        {"commit_lsn": "0000002a:00000001:0001", "change_lsn": "00000026:00000001:0001"},
    ],
    "oracle": [
        {"scn": "99", "commit_scn": None},
        {"scn": "98", "commit_scn": "100"},
        {"scn": "100", "commit_scn": "100"},
        {"scn": "50", "commit_scn": "1000"},
    ],
    "mongodb": [{"ts_ms": 0, "ord": -1}, {"ord": 9}, {"ord": 10}, {"ts_ms": 2000, "ord": 1}],
}


@pytest.mark.parametrize("database", LOGS)
def test_positions_sort_as_the_log_does_with_the_snapshot_first(database):
    snapshot, *later = LOGS[database]
    changes = [change("r", {}, **snapshot), *(change("u", {}, **source) for source in later)]
    positions = cdc(Decoded(job(), *changes), "position")
    assert len(positions) == len(changes)
    assert positions == sorted(set(positions))


def test_rows_at_one_position_are_other_events_and_a_resend_is_the_same():
    one, two = (change("r", {"id": 1, "undeclared": n}) for n in (1, 2))
    first, second, again = cdc(Decoded(job(), one, two, {**one, "ts_ms": 99}), "id")
    assert first == again != second


def test_a_delete_needs_only_its_key_and_its_tombstone_is_counted():
    records = change("d", {"id": 1}), Record(change("d", None), {"id": 2}), Record(None, {"id": 2})
    result = Decoded(job({"id": "long", "name": "string"}), *records)
    assert (result.column("id"), cdc(result, "op")) == ([1, 2], ["d", "d"])
    assert result.buckets[-1] == "tombstones"


@pytest.mark.parametrize(
    ("kind", "placeholder"),
    [
        ("string", UNAVAILABLE),
        ("binary", base64.b64encode(UNAVAILABLE.encode()).decode()),
        ("array<string>", [UNAVAILABLE]),
        ("array<int>", list(UNAVAILABLE.encode())),
        ("map<string,string>", {UNAVAILABLE: UNAVAILABLE}),
    ],
)
def test_an_unchanged_large_value_is_absent(kind, placeholder):
    result = Decoded(job({"v": kind}), change("u", {"v": placeholder}), change("u", {"v": None}))
    assert (result.column("v"), result.column("_absent")) == ([None, None], [["v"], []])


def test_a_truncate_is_refused_unless_ignored():
    with pytest.raises(Refused, match=r"TRUNCATE of 't'.*truncates: ignore"):
        Decoded(job(), change("t", None))
    result = Decoded(job(truncates="ignore"), change("t", None), change("m", None))
    assert result.buckets == ["filtered", "filtered"]


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        ({"id": 1}, "no Debezium change"),
        (change("x", {}), "no Debezium change"),
        (change("u", None), "no row in `after`"),
        (change("c", {}, lsn="x"), "position cannot be read"),
        (change("u", None, collection="c", ord=1), "change_streams_update_full"),
    ],
)
def test_what_is_no_change_is_quarantined(value, reason):
    assert reason in Decoded(job(), value).reason


def test_with_no_writers_schema_what_is_certain_is_read():
    schema = {"day": "date", "any": "decimal(9,3)", "text": "decimal(9,2)"}
    row = {"day": 19439, "any": {"scale": 1, "value": "+w=="}, "text": "12.50"}
    event = Decoded(job(schema), change("c", row)).event
    assert [event[name] for name in row] == [date(2023, 3, 23), Decimal("-0.5"), Decimal("12.5")]


def test_with_no_writers_schema_a_decimals_scale_is_not_guessed():
    schema, value = {"v": "decimal(9,2)"}, change("c", {"v": "BOI="})
    assert "`decimals: base64`" in Decoded(job(schema), value).reason
    assert Decoded(job(schema, decimals="base64"), value).event["v"] == Decimal("12.50")


def test_mongodbs_documents_are_read():
    oid = {"$oid": "596e275826f08b2730779e1f"}
    row = {"_id": oid, "n": {"$numberLong": "7"}, "in": [{"at": {"$date": 1000}}]}
    source = {"collection": "c", "ord": 1}
    insert = change("c", json.dumps(row), **source)
    delete = Record(change("d", None, **source), {"id": json.dumps(oid)})
    schema = {"_id": "string", "n": "long", "in": "array<struct<at:timestamp>>"}
    result = Decoded(job(schema), insert, delete)
    assert (result.column("_id"), result.column("n")) == ([oid["$oid"]] * 2, [7, None])
    assert result.events[0]["in"] == [{"at": datetime(1970, 1, 1, 0, 0, 1, tzinfo=UTC)}]


def test_with_avro_the_registry_describes_the_row(writer):
    at = {"type": "long", "connect.name": "io.debezium.time.MicroTimestamp"}
    schema = avro_record(
        "Envelope",
        before=["null", avro_record("Value", id="int", at=at, blob="bytes")],
        after=["null", "Value"],
        source=avro_record("Source", table="string", ts_ms="long", lsn=["null", "long"]),
        op="string",
    )
    record = writer.avro(schema, change("u", {"id": 1, "at": 5, "blob": UNAVAILABLE.encode()}))
    event = Decoded(job_reading(writer, "avro", envelope="debezium"), record).event
    assert (event["id"], event["at"]) == (1, datetime(1970, 1, 1, microsecond=5))
    assert event["_absent"] == ["blob"]


def test_with_protobuf_an_unset_image_is_none(tmp_path):
    text = """
    message Envelope { Row before = 1; Row after = 2; Source source = 3; string op = 4; }
    message Row { int32 id = 1; }
    message Source { string table = 1; int64 ts_ms = 2; int64 lsn = 3; }
    """
    envelope = compiled(tmp_path, order=text)["shop.Envelope"]
    sent = [envelope(**change(op, {"id": 0})).SerializeToString() for op in "cd"]
    source = {"format": "protobuf", "schema_file": str(tmp_path / "order.proto")}
    result = Decoded(job_with(envelope="debezium", **source), *sent)
    assert (result.column("id"), cdc(result, "op")) == ([0, 0], ["c", "d"])


def test_the_captured_mysql_types_are_read():
    expected = {
        "_datetime6": ("timestamp_ntz", datetime(2023, 3, 23, 14, 30, 5, 123456)),
        "_datetime3": ("timestamp_ntz", datetime(2023, 3, 23, 14, 30, 5, 123000)),
        "_timestamp": ("timestamp", datetime(2023, 3, 23, 22, 0, 10, 123456, UTC)),
        "_date": ("date", date(2023, 3, 23)),
        "_time": ("string", "10:13:23"),
        "_numeric": ("decimal(8,3)", Decimal("12345.11")),
        "_varbin": ("binary", b"more bytes"),
        "_point": ("struct<x:double>", {"x": 1.0}),
    }
    schema = {name: kind for name, (kind, _) in expected.items()}
    event = Decoded(job(schema), *captured("mysql-all-types.jsonl")).event
    assert {name: (schema[name], event[name]) for name in schema} == expected


def sink(kind="state", **written):
    sinks = {"log": {"kind": "events", "table": "a"}}
    sinks["it"] = {"kind": kind, "table": "b", "key": "id", "of": "log", **written}
    return job(sinks=sinks).sinks["it"]


def test_sinks_take_their_defaults_from_the_envelope():
    assert (sink().watermark, sink().tombstones) == ((), "ignore")
    assert sink().delete_when == sink("history").delete_when == "_cdc.op = 'd'"
    assert sink("history").effective_at == "_cdc.time"
    assert sink(watermark="id", delete_when=None).model_dump(
        include={"watermark", "delete_when"}
    ) == {
        "watermark": ("id",),
        "delete_when": None,
    }


@pytest.mark.parametrize(
    ("columns", "watermark", "kept"),
    [
        ({}, "_cdc.position", ()),
        ({}, "`_CDC`.`Position`", ()),
        ({}, ["_cdc.id", "id"], ()),
        ({}, ["id", "_cdc.position"], ("id",)),
        ({"id": "id", "lsn": "_cdc.position"}, "LSN", ()),
        ({"id": "id", "log": "_cdc"}, "log.position", ()),
        ({"id": "id", "log": "_cdc"}, "log.time", ("log.time",)),
        ({"id": "id", "position": "id"}, "position", ("position",)),
    ],
)
def test_a_log_position_is_dropped_from_a_watermark(columns, watermark, kept):
    assert sink(columns=columns, watermark=watermark).watermark == kept


def test_a_position_is_followed_through_the_events_sink_that_renames_it():
    log = {"kind": "events", "table": "a", "columns": {"id": "id", "lsn": "_cdc.position"}}
    state = {"kind": "state", "table": "b", "key": "id", "of": "log", "watermark": "lsn"}
    sinks = job(sinks={"log": log, "it": state}).sinks
    assert sinks["it"].watermark == ()
    assert stored_position(sinks["it"], sinks["log"]) == "`lsn`"


def test_the_stored_position_is_found_under_any_name():
    assert stored_position(sink()) == "`_cdc`.`position`"
    assert stored_position(sink(columns={"id": "id", "lsn": "_cdc.position"})) == "`lsn`"
    assert stored_position(sink(columns={"id": "id", "log": "_cdc"})) == "`log`.`position`"
    assert stored_position(sink(columns={"id": "id"})) is None
