import json
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import relake
from relake import Refused, UsageError
from support.lab import DELETING, EVENTS, SCHEMA, STATE, buckets, event, outcomes

ROOT = Path(__file__).parents[2]


def suite(lab, name, *expectations):
    listed = [{"type": f"expect_{kind}", "kwargs": arguments} for kind, arguments in expectations]
    (lab.folder / name).write_text(json.dumps({"name": name, "expectations": listed}))
    return name


@pytest.mark.spark_too
def test_every_offset_lands_in_one_bucket_and_quarantine_keeps_the_bytes(lab):
    lab.send(event("ok", 1), event("ok", 1), event("test", 1, "TEST"), "{broken")
    lab.send(event("rule", -1), key="its key", headers=[("trace", "1")])
    lab.send(event("unnamed", 1) | {"event_id": None}, event(None, 1), event("bare", 1, note=None))
    lab.send(event("deleted", 1, "DELETED"), event("extra", 1, note="n", surprise=1))
    source = {"schema": SCHEMA | {"note": "string"}, "where": "status != 'TEST'"}
    source |= {
        "rules": {"positive": "v > 0", "noted": "k is distinct from 'bare' or note is not null"}
    }

    result = lab.job(source, s=DELETING).run("earliest")

    assert buckets(result) == {
        "offsets": 10,
        "filtered": 1,
        "quarantined": 5,
        "duplicates": 1,
        "accepted": 3,
    }
    entries = {row.offset: row for row in result.quarantine().collect()}
    assert {
        offset: (row["class"], row.reason) for offset, row in entries.items() if offset > 3
    } == {
        4: ("rule", "positive"),
        5: ("event_id", "event_id is null"),
        6: ("key", "sink s: k is null"),
        7: ("rule", "noted"),
    }
    assert entries[3].value == b"{broken"
    assert (entries[4].key, json.loads(entries[4].value)["v"]) == (b"its key", -1)
    assert [(header.key, header.value) for header in entries[4].headers] == [("trace", b"1")]
    assert result.receipt.unknown_fields == ("surprise",)


def test_quarantine_holds_a_position_once_until_a_run_accepts_it(lab):
    lab.send(event("a", 1), event("b", 1, None), "{broken")

    def open_offsets(result):
        folders = [lab.folder / "workspace" / each for each in result.receipt.memory.quarantine]
        rows = [row for folder in folders for row in pq.read_table(folder).to_pylist()]
        assert all(row["value"] for row in rows)
        return sorted(row["offset"] for row in rows)

    strict = lab.job({"required": "status"}, e=EVENTS)
    assert open_offsets(strict.run("earliest")) == open_offsets(strict.run("earliest")) == [1, 2]
    result = lab.job(e=EVENTS).run(0, 2)

    assert (open_offsets(result), result.receipt.resolved) == ([2], 1)


@pytest.mark.parametrize(
    ("good", "bad", "limit", "refused"),
    [
        (1, 10, "1%", False),
        (1, 11, "1%", True),
        (0, 1, "1%", True),
        (99, 11, "10%", False),
        (5, 1, 0, True),
    ],
)
def test_the_quarantine_limit(embedded_lab, good, bad, limit, refused):
    lab = embedded_lab
    lab.send(*(event("k", number) for number in range(good)), *[{"v": "x"}] * bad)
    job = lab.job({"max_quarantined": limit}, e=EVENTS)

    if refused:
        with pytest.raises(Refused, match=rf"v: expected a long.*such as t:0@{good}"):
            job.run("earliest")
        assert (lab.version("e"), job.show().status, job.show().quarantine().count()) == (
            None,
            "refused",
            bad,
        )
    else:
        assert job.run("earliest").records.quarantined == bad


def test_a_field_that_only_appears_in_another_spelling_is_refused(lab):
    lab.send({"orderId": "1", "lines": [{"unitPrice": 1}]})

    with pytest.raises(Refused, match=r"declares 'order_id'.*'orderId'"):
        lab.job({"schema": {"order_id": "string"}}, e=EVENTS).run("earliest")
    with pytest.raises(Refused, match=r"lines\[\].unitPrice"):
        lab.job({"schema": {"lines": [{"unit_price": "long"}]}}, e=EVENTS).run("earliest")


@pytest.mark.spark_too
def test_suites_are_all_judged_before_the_first_write(lab):
    lab.write("s", event("k", 1))
    lab.send(event("k", 200), event("other", 1))
    small = suite(
        lab, "small.json", ("column_values_to_be_between", {"column": "v", "max_value": 100})
    )
    some = suite(lab, "some.json", ("table_row_count_to_equal", {"value": 2}))
    sink = STATE | {"expectations": {"before": small, "after": small}}

    with pytest.raises(Refused) as refusal:
        lab.job({"expectations": some}, first=EVENTS, s=sink).run("earliest")

    assert [(c.stage, c.passed, c.observed) for c in refusal.value.receipt.checks] == [
        ("source", True, "2"),
        ("before", True, "0 of 1 rows break it"),
        ("after", False, "1 of 2 rows break it"),
    ]
    assert (lab.version("first"), lab.version("s")) == (None, 0)


@pytest.mark.parametrize(
    "expectations",
    [
        [],
        [("column_values_to_not_be_null", {"column": "absent"})],
        [("column_to_exist", {"typo": 1})],
    ],
    ids=["empty", "missing column", "bad arguments"],
)
def test_a_suite_that_cannot_say_anything_is_a_failure(embedded_lab, expectations):
    lab = embedded_lab
    lab.send(event("k", 1))
    job = lab.job({"expectations": suite(lab, "suite.json", *expectations)}, e=EVENTS)

    with pytest.raises(Refused, match=r"none in|could not run"):
        job.run("earliest")


def test_metrics_see_the_table_or_the_ranges_keys(lab):
    for table in ("whole", "part"):
        lab.write(table, event("k", 1), event("big", 2**63 - 1))
    lab.send(event("k", 5))
    sink = STATE | {"metrics": {"total": "sum(v)"}}

    result = lab.job(whole=sink, part=sink | {"scope": "range"}).plan("earliest")

    measured = {
        n: (s.before.metrics["total"], s.predicted.metrics["total"])
        for n, s in result.sinks.items()
    }
    assert measured == {"whole": (str(2**63), str(2**63 + 4)), "part": ("1", "5")}


def test_a_masked_field_appears_in_no_receipt_or_error(lab, spark):
    lab.write("s", {"k": "old-secret", "v": 1, "copy": "OLD-SECRET"})
    lab.send(event("old-secret", 2, "new-secret"), event("new-secret", 1))
    sink = STATE | {
        "columns": {"k": "k", "v": "v", "copy": "upper(status)"},
        "metrics": {"top": "max(k)"},
    }
    result = lab.job({"mask": ["k", "status"]}, s=sink).run("earliest")

    stored = "".join(file.read_text() for file in (lab.folder / "workspace/receipts").iterdir())
    assert "secret" not in (stored + repr(result)).lower()
    assert result.sinks["s"].examples[0]["key"] == {"k": "(masked)"}

    lab.engine = "auto" if lab.engine == "embedded" else lab.engine
    failing = lab.job({"mask": "k", "rules": {"numeric": "cast(k as int) > 0"}}, e=EVENTS)
    with pytest.raises(Refused, match="failed on a value") as refusal:
        failing.run("earliest")
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("sink", "message"),
    [
        (
            {"where": "stauts = 'A'"},
            "sinks.s.where: there is no column `stauts` here. Did you mean `status`",
        ),
        ({"key": "kk"}, "sinks.s.key: there is no column `kk`"),
        ({"columns": {"k": "k"}}, "sinks.s.watermark: there is no column `v`"),
        ({"where": "v"}, "must be true or false"),
        (
            {"columns": {"k": "k", "v": "v", "at": "now()"}},
            "sinks.s.columns.at.*another value on each run",
        ),
        ({"where": "true) or (false"}, "not one SQL expression"),
        ({"columns": {"k": "k", "v": "v", "x": "null"}}, "has no type"),
        ({"expectations": {"after": "nowhere.json"}}, "no expectation suite at"),
    ],
)
def test_a_wrong_expression_is_named_before_anything_is_read(lab, sink, message):
    lab.send(event("k", 1))

    with pytest.raises(UsageError, match=message):
        lab.job(s=STATE | sink).run("earliest")


def test_a_transform_keeps_each_rows_record(embedded_lab, spark, monkeypatch):
    lab = embedded_lab
    lab.engine = "auto"
    (lab.folder / "shaping.py").write_text(
        "def shout(events):\n    return events.selectExpr('upper(k) as k', 'v', '_kafka')\n"
        "def forgetful(events):\n    return events.drop('_kafka')\n"
    )
    monkeypatch.syspath_prepend(lab.folder)
    lab.send(event("a", 1), event("b", 1), event("B", 2, "DELETED"))

    result = lab.job(s=DELETING | {"transform": "shaping:shout"}).run("earliest")

    assert (lab.rows("s", "k", "v"), result.receipt.engine) == ([("A", 1)], "spark")
    assert "transform" in result.receipt.engine_reason
    with pytest.raises(UsageError, match="still has the `_kafka` column"):
        lab.job(s=STATE | {"transform": "shaping:forgetful"}).run("earliest")


def test_the_example_job_runs_on_the_embedded_engine(tmp_path, kafka, monkeypatch):
    for folder in ("conf", "expectations"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    monkeypatch.setenv("KAFKA_BOOTSTRAP", kafka.bootstrap)
    job_file = tmp_path / "conf/orders.yaml"
    topic = kafka.topic()
    job_file.write_text(job_file.read_text().replace("[order-events]", topic))
    order = {
        "order_id": "o",
        "account_id": "a",
        "amount": 12.5,
        "occurred_at": "2026-01-01 09:00:00",
    }
    for version, status in enumerate(("CREATED", "PAID"), 1):
        kafka.send(topic, order | {"event_id": status, "version": version, "status": status})
        result = relake.load(job_file, engine="embedded").run("last-run")

    assert outcomes(result, "orders") == outcomes(result, "balances") == {"updated": 1}
    assert result.sinks["orders"].after.metrics == {"revenue": "12.50"}
    assert len(result.checks) == 6 + 3 * 4
