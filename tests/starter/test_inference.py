"""The job that `init` writes for a sample."""

import json
from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from relake.flow.jobs import read_job
from relake.model import types
from relake.model.errors import UsageError
from relake.starter.start import Options, start
from support.changes import captured, change
from support.kafka import encoded

MILLIS = 1798808400000


@pytest.fixture
def init(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def written(*values, headers=(), **options):
        place = {"topic": "t", "partition": 0, "ts": 1, "key": None, "headers": list(headers)}
        lines = [
            json.dumps({**place, "offset": offset, "payload": value and encoded(value).decode()})
            for offset, value in enumerate(values)
        ]
        (tmp_path / "t.jsonl").write_text("\n".join(lines))
        written.started = start(Options(topic="t", dump="t.jsonl", **options))
        return read_job(written.started.file)

    return written


@pytest.mark.parametrize(
    ("field", "spellings", "kind"),
    [
        ("n", ["1", "null"], "long"),
        ("n", ["1", "1.5"], "double"),
        ("n", ["1" * 25], "decimal(38,0)"),
        ("n", ["1", '"x"'], "string"),
        ("zip", ['"01234"'], "string"),
        ("flag", ["true"], "boolean"),
        ("amount", ["12.5", "7"], "decimal(18,2)"),
        ("unitPrice", ['"0.1234"'], "decimal(20,4)"),
        ("total", ["12000"], "decimal(18,2)"),
        ("amount", ["0.30000000000000004"], "double"),
        ("amount_cents", ["1250"], "long"),
        ("payment_id", ["17"], "long"),
        ("created_at", [str(MILLIS), "0"], "epoch_millis"),
        ("eventTime", [f"{MILLIS // 1000}.5"], "epoch_seconds"),
        ("ts", [f'"{MILLIS}000"'], "epoch_micros"),
        ("account", [str(MILLIS)], "long"),
        ("wait_time", ["30"], "long"),
        ("at", ['"2027-01-01T13:00:00+09:00"'], "timestamp"),
        ("at", ['"2027-01-01 13:00:00"'], "timestamp_ntz"),
        ("at", ['"2027-01-01"'], "date"),
        ("never", ["null"], "string"),
        ("tags", ["[]", '["a"]'], "array<string>"),
        (
            "lines",
            ['[{"price": 1.5}, {"n": [[1]]}]'],
            "array<struct<price:decimal(18,2),n:array<array<long>>>>",
        ),
        ("by_id", [f'{{"17": {{"at": {MILLIS}}}}}'], "map<string,struct<at:epoch_millis>>"),
        ("labels", ['{"a b": "c"}', "{}"], "map<string,string>"),
    ],
)
def test_a_type_is_guessed_from_the_name_and_the_values(init, field, spellings, kind):
    job = init(*(f'{{"{field}": {spelled}}}' for spelled in spellings))
    assert job.source.fields.fields == {field: types.parse(kind)}
    assert init.started.quarantined == {}


def test_a_stray_value_does_not_make_a_column_text(init):
    job = init(*[{"n": 1}] * 500, {"n": "oops"}, "not json", None)
    assert job.source.fields.fields == {"n": types.LONG}
    assert sum(init.started.quarantined.values()) == 2


def test_what_no_column_holds_is_left_out_and_named(init, tmp_path):
    job = init({"id": 1, "v": {"a": 1}, "_kafka": 1}, {"id": 2, "ID": 2, "v": "x"})
    assert list(job.source.fields.fields) == ["id"]
    assert "no column can hold it: ID, _kafka, v" in (tmp_path / "t.yaml").read_text()


def test_any_name_stays_text(init):
    names = [
        "no",
        "null",
        "a: b",
        "#",
        "${HOME}",
        "x\n  y",
        "`",
        "주문",
        "1",
        "- a",
        "<<",
        "a_b",
        "a b",
    ]
    job = init(dict.fromkeys(names, "hunter2"), key=["a b", "null"])
    assert list(job.source.fields.fields) == names
    assert job.sinks["t"].columns["a_b_"] == "`a b`"
    assert job.sinks["t"].columns["$_HOME_"] == "`${HOME}`"
    assert job.sinks["t"].key == ("a_b_", "`null`")


@pytest.mark.parametrize(
    ("field", "ids", "identity"),
    [
        ("eventId", range(9), ("eventId",)),
        ("event_id", [7] * 9, ("_kafka.topic", "_kafka.partition", "_kafka.offset")),
        ("event_id", [1, None], ("_kafka.topic", "_kafka.partition", "_kafka.offset")),
        ("id", range(9), ()),
    ],
)
def test_a_field_is_the_event_id_only_if_it_behaves_as_one(init, field, ids, identity):
    job = init(*({field: each, "n": n} for n, each in enumerate(ids)))
    assert job.source.identity == identity


def test_cloudevents_are_recognised_in_either_mode(init):
    attributes = {"id": "1", "source": "s", "type": "t"}
    headers = [part for name, value in attributes.items() for part in (f"ce_{name}", value)]
    binary = init({"n": 1}, headers=headers, output="binary.yaml")
    structured = init({"specversion": "1.0", **attributes, "data": {"n": 1}})
    for job in (binary, structured):
        assert (job.source.envelope, job.source.fields.fields) == ("cloudevents", {"n": types.LONG})


def test_debezium_is_recognised_and_a_deletes_filler_is_not_sampled(init):
    row = {"id": 1, "birth_date": 19439, "at": "2027-01-01T00:00:00Z"}
    job = init(change("c", row), change("d", {"id": 1, "at": None}), None, key=["id"])
    assert job.source.fields == types.parse("struct<id:long,birth_date:date,at:timestamp>")
    assert (job.sinks["t"].of, job.sinks["t"].watermark) == ("t_events", ())


def test_connects_wrapper_gives_the_types(init):
    fields = init(*captured("mysql-all-types.jsonl")).source.fields.fields
    kinds = [str(fields[name]) for name in ("_numeric", "_datetime6", "_date", "_tinyint", "_blob")]
    assert kinds == ["decimal(8,3)", "timestamp_ntz", "date", "short", "binary"]
    assert init.started.quarantined == {}


def test_fields_are_mapped_onto_an_existing_table(init, tmp_path):
    columns = {
        "order_id": pa.array([1], pa.int32()),
        "amount": pa.array([Decimal(1)], pa.decimal128(10, 3)),
        "customer_name": ["a"],
        "created_at": [datetime.now(UTC)],
        "loaded_by": ["etl"],
    }
    write_deltalake(tmp_path / "sales.orders", pa.table(columns))
    event = {"orderId": 1, "amount": 2.5, "customer": {"name": "b"}, "createdAt": MILLIS, "x": 1}
    job = init(event, table="sales.orders", key=["orderId"], output="conf/t.yaml")
    assert job.sinks["t"].table == str(tmp_path / "sales.orders")
    assert job.sinks["t"].key == ("order_id",)
    assert job.sinks["t"].columns == {
        "order_id": "orderId",
        "amount": "amount",
        "customer_name": "customer.name",
        "created_at": "createdAt",
    }
    expected = (
        "orderId:int,amount:decimal(10,3),customer:struct<name:string>,createdAt:epoch_millis"
    )
    assert job.source.fields == types.parse(f"struct<{expected},x:long>")
    with pytest.raises(UsageError, match="Add --key"):
        init(event, table="sales.orders")


@pytest.mark.slow
def test_a_table_may_be_named_in_a_catalog(init, spark, tmp_path):
    spark.sql(f"create table default.started (id int) using delta location '{tmp_path}/started'")
    try:
        job = init({"id": 1}, table="default.started", key=["id"])
    finally:
        spark.sql("drop table default.started")
    assert (job.sinks["t"].table, job.source.fields.fields) == (
        "default.started",
        {"id": types.INTEGER},
    )


@pytest.mark.parametrize(
    ("values", "options", "problem"),
    [
        ([None], {}, "no record to learn from"),
        (["a,b"], {}, "cannot be read. As JSON"),
        (["\0\0\0\0\1\2"], {}, "Add --registry"),
        (['{"a":' * 200 + "1" + "}" * 200], {}, "no field to store"),
        (["[1]"], {}, "expected an object, found an array"),
        ([{"order_id": 1}], {"key": ["ordr_id"]}, "Did you mean order_id"),
        ([{"id": 1}], {"watermark": ["id"]}, "Add --key"),
        ([{"id": 1}], {"table": "gone"}, "no Delta table"),
        ([{"id": 1}], {"output": "t.jsonl"}, "already there"),
        ([{"id": 1}], {"registry": "localhost:8081"}, "--registry: expected one address"),
        ([{"id": 1}], {"registry": "http://a:hunter2@localhost"}, "Take the credentials out"),
        ([{"id": 1}], {"bootstrap_server": "localhost:1"}, "Name the records"),
    ],
)
def test_bad_input_is_explained_and_nothing_is_written(init, tmp_path, values, options, problem):
    with pytest.raises(UsageError, match=problem) as error:
        init(*values, **options)
    assert "hunter2" not in str(error.value)
    assert not (tmp_path / "t.yaml").exists()
