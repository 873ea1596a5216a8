"""What a job does not produce in an existing table is kept, or the run is refused."""

import pyarrow as pa
import pytest

from relake import Refused, load
from support.cli import relake
from support.lab import STATE, outcomes

GEO = pa.struct({"lat": pa.int64(), "checked": pa.string()})
ADDRESS = pa.struct({"city": pa.string(), "risk": pa.int64(), "geo": GEO})
COLUMNS = pa.schema({"k": pa.string(), "v": pa.int64(), "address": ADDRESS})
SOURCE = {
    "schema": {"k": "string", "v": "long", "address": {"city": "string", "geo": {"lat": "int"}}}
}


def sent(k, v, city):
    return {"k": k, "v": v, "address": city and {"city": city, "geo": {"lat": v}}}


def stored(k, v, city, risk=None, checked=None):
    address = {"city": city, "risk": risk, "geo": {"lat": city and v, "checked": checked}}
    return {"k": k, "v": v, "address": address}


def by_key(lab):
    return sorted(lab.dicts("t"), key=lambda row: row["k"])


def init(lab):
    options = ("--dump", "dump.jsonl", "--topic", "t", "--table", "./t", "--key", "k")
    return relake("init", *options, "--watermark", "v", "--output", "made.yaml", cwd=lab.folder)


@pytest.mark.spark_too
def test_struct_fields_that_the_job_does_not_produce_are_kept(lab):
    before = [stored(k, 1, "Oslo", 7, "yes") for k in "abc"] + [stored("d", 1, "Oslo")]
    lab.write("t", *before, schema=COLUMNS)
    lab.send(sent("a", 1, "Oslo"), sent("b", 2, "Rome"), sent("c", 2, None), sent("d", 2, None))
    lab.send(sent("e", 1, "Bern"))
    job = lab.job(SOURCE, t=STATE)

    result = job.run("earliest")

    assert outcomes(result, "t") == {"unchanged": 1, "updated": 3, "inserted": 1}
    assert by_key(lab) == [
        stored("a", 1, "Oslo", 7, "yes"),
        stored("b", 2, "Rome", 7, "yes"),
        stored("c", 2, None, 7, "yes"),
        {"k": "d", "v": 2, "address": None},
        stored("e", 1, "Bern"),
    ]
    assert job.verify().status == "matches"


def test_init_declares_only_the_struct_fields_that_the_topic_has(embedded_lab):
    lab = embedded_lab
    lab.write("t", stored("a", 1, "Oslo", 7, "yes"), schema=COLUMNS)
    lab.send(sent("a", 2, "Rome"))

    assert init(lab).code == 0
    load(lab.folder / "made.yaml", engine="embedded").run("earliest")

    assert by_key(lab) == [stored("a", 2, "Rome", 7, "yes")]


def test_fields_inside_an_array_cannot_be_kept_so_the_run_is_refused(embedded_lab):
    lab = embedded_lab
    lab.write("t", {"k": "a", "v": 1, "items": [{"sku": "x", "cost": 3}]})
    lab.send({"k": "a", "v": 2, "items": [{"sku": "y"}]})

    assert init(lab).code == 0
    with pytest.raises(Refused, match="the job gives 'items'"):
        load(lab.folder / "made.yaml", engine="embedded").run("earliest")


def test_no_row_is_inserted_without_its_partition(lab):
    lab.write("t", {"k": "a", "v": 1, "region": "eu"}, partition_by=["region"])
    lab.send({"k": "a", "v": 2}, {"k": "b", "v": 1})
    source = {"schema": {"k": "string", "v": "long"}}

    with pytest.raises(Refused, match="partitioned by 'region'"):
        lab.job(source, t=STATE).plan("earliest")
    lab.job(source, t=STATE).run(0, 1)
    lab.job(source, t=STATE | {"on_insert": {"region": "'us'"}}).run("earliest")

    assert lab.rows("t", "k", "v", "region") == [("a", 2, "eu"), ("b", 1, "us")]


def test_init_refuses_a_table_whose_partition_no_field_fills(embedded_lab):
    lab = embedded_lab
    lab.write("t", {"k": "a", "v": 1, "region": "eu"}, partition_by=["region"])
    lab.send({"k": "b", "v": 1})

    ran = init(lab)

    assert (ran.code, (lab.folder / "made.yaml").exists()) == (3, False)
    assert "partitioned by 'region'" in ran.err


@pytest.mark.parametrize("sink", [{"watermark": []}, {"of": "e"}], ids=["state", "rebuilt"])
def test_struct_fields_are_kept_when_a_key_is_decided_again(embedded_lab, sink):
    lab = embedded_lab
    lab.write("t", stored("a", 1, "Oslo", 7, "yes"), schema=COLUMNS)
    lab.send(sent("a", 1, "Oslo"), sent("a", 2, "Rome"))

    lab.job(SOURCE, e={"kind": "events"}, t=STATE | sink).run(1)

    assert by_key(lab) == [stored("a", 2, "Rome", 7, "yes")]
