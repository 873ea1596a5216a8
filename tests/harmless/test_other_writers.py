"""What other writers did on purpose, or have yet to do, is not damage."""

import time
from types import SimpleNamespace

import pyarrow as pa
import pytest

from relake import Refused
from relake.checks.deleted_rows import UPSERTS_READ
from relake.checks.table import refuse_unsafe_log_store
from relake.flow.jobs import read_job
from relake.model import types
from relake.model.errors import Untrusted
from relake.systems.tables.delta_rs import DeltaRsTable
from relake.systems.tables.delta_spark import with_settings
from relake.systems.tables.predicates import may_match
from support.cli import relake
from support.lab import DELETING, EVENTS, STATE, event, outcomes

ANN, BOB, CY = (event(name, 1) for name in ("ann", "bob", "cy"))
BY_ID = {"event_id": "event_id"}


def now(seconds=0):
    return int((time.time() + seconds) * 1000)


def vacuum(lab, table):
    lab.delta(table).vacuum(0, dry_run=False, enforce_retention_duration=False)


def merge_away(lab, table, key, inserting=False):
    source = pa.Table.from_pylist([event(key, 0)])
    merge = lab.delta(table).merge(source, "s.k = t.k", "s", "t").when_matched_delete()
    (merge.when_not_matched_insert_all() if inserting else merge).execute()


ERASURES = {
    "delete": lambda lab, table: lab.delta(table).delete("k = 'bob'"),
    "merge": lambda lab, table: merge_away(lab, table, "bob"),
}


@pytest.mark.parametrize("vacuumed", [False, True], ids=["with its files", "vacuumed"])
@pytest.mark.parametrize("erasure", ERASURES)
@pytest.mark.parametrize("sink", [EVENTS, STATE, DELETING], ids=["events", "state", "deleting"])
def test_an_erased_user_is_not_put_back(lab, sink, erasure, vacuumed):
    lab.send(ANN, BOB, CY)
    lab.write("t", ANN, BOB, CY)
    ERASURES[erasure](lab, "t")
    if vacuumed:
        vacuum(lab, "t")
    job = lab.job(BY_ID, t=sink)

    with pytest.raises(Refused, match=rf"{erasure.upper()} \(version 1,.* 1 of") as refusal:
        job.run("earliest")

    assert ("vacuumed" in str(refusal.value)) == vacuumed
    assert "bob" not in str(refusal.value)
    assert lab.rows("t", "k") == [("ann",), ("cy",)]
    kept_out = lab.job(BY_ID | {"where": "k != 'bob'"}, t=sink).run("earliest")
    assert outcomes(kept_out, "t") == {"unchanged": 2}
    restored = lab.job(BY_ID, t=sink).run("earliest", restore_deleted=True)
    assert outcomes(restored, "t") == {"unchanged": 2, "inserted": 1}


@pytest.mark.spark_too
def test_sparks_own_delete_is_judged_with_and_without_its_files(lab, spark):
    lab.send(ANN, BOB, CY, event("bo", 1))
    lab.write("t", ANN, BOB, CY)
    spark.sql(f"delete from delta.`{lab.path('t')}` where k in ('bob', 'x') and v < 5")

    for _ in ("with its files", "vacuumed"):
        with pytest.raises(Refused, match=r"DELETE \(version 1,.*removed 1 of"):
            lab.job(t=STATE).run("earliest")
        vacuum(lab, "t")

    result = lab.job({"where": "k != 'bob'"}, t=STATE).run("earliest")
    assert outcomes(result, "t") == {"unchanged": 2, "inserted": 1}


@pytest.mark.parametrize(
    ("erasure", "vacuumed", "lost"),
    [
        ("delete", False, "bo"),
        ("delete", True, "bo"),
        ("merge", False, "bo"),
        ("merge", True, "zed"),  # outside the removed file's statistics
    ],
)
def test_a_lost_row_is_mended_beside_an_erasure(lab, erasure, vacuumed, lost):
    lab.send(ANN, BOB, CY, event(lost, 1))
    lab.write("t", ANN, BOB, CY)
    ERASURES[erasure](lab, "t")
    if vacuumed:
        vacuum(lab, "t")

    result = lab.job({"where": "k != 'bob'"}, t=STATE).run("earliest")

    assert outcomes(result, "t") == {"unchanged": 2, "inserted": 1}


@pytest.mark.parametrize(("ahead", "comes_back"), [(0, True), (365 * 86_400, False)])
def test_only_a_record_sent_after_the_delete_brings_its_key_back(embedded_lab, ahead, comes_back):
    lab = embedded_lab
    lab.write("t", ANN, BOB)
    lab.delta("t").delete("k = 'bob'")
    time.sleep(0.01)
    lab.send(event("bob", 2), timestamp=now(ahead))

    assert (lab.job(t=STATE).verify().sinks["t"].deleted_by is None) == comes_back


def test_relakes_own_removals_are_not_anothers(embedded_lab):
    lab = embedded_lab
    lab.write("t", ANN)
    lab.send(ANN, BOB)
    job = lab.job(t=STATE)
    job.run("earliest")
    job.undo(execute=True)

    assert outcomes(job.run("earliest"), "t") == {"unchanged": 1, "inserted": 1}


@pytest.mark.parametrize("inserting", [False, True], ids=["a delete", "an upsert"])
@pytest.mark.parametrize("start", [0, 2])
def test_a_key_that_an_event_deleted_and_a_lost_record_created_is_mended(lab, inserting, start):
    lab.send(BOB, event("bob", 2, "DELETED"), event("bob", 3))
    lab.write("t", ANN, BOB)
    merge_away(lab, "t", "bob", inserting)

    assert outcomes(lab.job(t=DELETING).run(start), "t") == {"inserted": 1}


def test_an_old_delete_event_does_not_excuse_an_erasure(lab):
    lab.send(BOB, event("bob", 2, "DELETED"), event("bob", 3))
    lab.write("t", ANN, event("bob", 3))
    lab.delta("t").delete("k = 'bob'")

    with pytest.raises(Refused, match="DELETE"):
        lab.job(t=DELETING).run("earliest")


def test_an_upsert_that_deleted_with_no_event_behind_it_is_on_purpose(embedded_lab):
    lab = embedded_lab
    lab.send(ANN, BOB)
    lab.write("t", ANN, BOB)
    merge_away(lab, "t", "bob", inserting=True)

    with pytest.raises(Refused, match="MERGE"):
        lab.job(t=DELETING).run("earliest")


@pytest.mark.parametrize("table", ["t", "totals"])
def test_a_purge_of_events_or_totals_is_such_a_delete(lab, table):
    totals = {"kind": "totals", "of": "t", "key": "k", "sums": {"n": "v"}, "drift": "fix"}
    lab.send(ANN, BOB)
    job = lab.job(BY_ID, t=EVENTS, totals=totals)
    job.run("earliest")
    lab.delta(table).delete("k = 'bob'")
    lab.send(event("bob", 2))

    with pytest.raises(Refused, match=rf"sinks.{table}: another writer's DELETE"):
        job.run("earliest")


def test_a_delete_between_plan_and_apply_refuses_it(embedded_lab):
    lab = embedded_lab
    lab.write("t", ANN, BOB)
    lab.send(event("bob", 2))
    job = lab.job(t=STATE)
    job.plan("earliest")
    lab.delta("t").delete("k = 'bob'")

    with pytest.raises(Refused):
        job.apply()
    assert lab.rows("t", "k") == [("ann",)]


def test_verify_names_the_commit_and_advises_no_run(embedded_lab):
    lab = embedded_lab
    lab.send(ANN, BOB)
    lab.write("t", ANN, BOB)
    lab.delta("t").delete("k = 'bob'")
    lab.job(t=STATE)

    ran = relake("verify", lab.file, "--engine", "embedded")

    assert ran.code == 5
    assert "DELETE (version 1," in ran.out
    assert "source.where" in ran.out
    assert "Next: relake run" not in ran.out


def test_a_busy_live_job_has_few_of_its_versions_read(embedded_lab, monkeypatch):
    lab, doomed = embedded_lab, [f"k{number}" for number in range(UPSERTS_READ + 10)]
    lab.write("t", ANN, event("zed", 1), *(event(key, 1) for key in doomed))
    for key in doomed:
        merge_away(lab, "t", key, inserting=True)
    for key in ("new1", "new2"):
        merge_away(lab, "t", key, inserting=True)
    read, rows = set(), DeltaRsTable.rows
    monkeypatch.setattr(
        DeltaRsTable, "rows", lambda it, at, *more: read.add(at.version) or rows(it, at, *more)
    )
    job = lab.job(t=DELETING)

    lab.send(event("zzz", 1))  # in no removed file's statistics
    assert outcomes(job.plan("earliest"), "t") == {"inserted": 1}
    assert read == {lab.version("t")}
    lab.send(BOB)
    assert outcomes(job.plan("earliest"), "t") == {"inserted": 2}
    assert len(read) == 1 + UPSERTS_READ


@pytest.mark.parametrize(
    ("logged", "matched"),
    [
        (None, "abcd"),
        ("[]", "abcd"),
        ('["(k#1 = it\'s)"]', "b"),
        ("k = 'it''s'", "b"),
        ('["(k#1 = x AND y)"]', "c"),
        ("k = 'x AND y' OR \"v\" >= 4", "cd"),
        ('["(k#1 IN (a,p,q) AND (v#2L > 1))"]', "d"),
        ("v IN (1, 3)", "ac"),
        ('["((v#2L < cast(3 as bigint)) OR (k#1 = p,q))"]', "abd"),
        ('["((lower(k#1) = a) AND (v#2L <= 2))"]', "ab"),
        ('["NOT (v#2L = 1)"]', "abcd"),
        ('["(k#1 = other#7)"]', "abcd"),
        ('["(k#1 = a) b)"]', "abcd"),
        ('["k#1 IN (a, ... 9 more fields)"]', "abcd"),
        ("unknown = 1", "abcd"),
        ("at < arrow_cast('2026-01-25T00:00:00.000000', 'Timestamp(Microsecond, None)')", "ab"),
        ('["(at#3 >= 2026-01-25 00:00:00)"]', "cd"),
        ("day <= '2026-01-10'::date", "a"),
    ],
)
def test_a_logged_predicate_is_never_taken_to_match_less_than_it_did(spark, logged, matched):
    rows = spark.sql(
        "select *, timestamp '2026-01-01' + make_dt_interval(v * 10 - 1) as at,"
        " date_add(date '2025-12-31', v * 10) as day from values"
        " ('a', 'a', 1), ('b', 'it\\'s', 2), ('c', 'x AND y', 3), ('d', 'p,q', 4) t(name, k, v)"
    )
    columns = types.parse("struct<k:string,v:long,at:timestamp,day:date>")

    assert "".join(row.name for row in rows.where(may_match(logged, columns)).collect()) == matched


def test_a_live_appender_is_left_the_records_that_it_has_yet_to_write(lab):
    sent = [event("k", number) for number in range(5)]
    lab.send(*sent, sent[2], timestamp=now())  # the last is a resent copy of a held event
    lab.send(ANN, BOB, partition=1, timestamp=now())
    lab.write("t", sent[0], sent[2], ANN, BOB)
    job = lab.job(BY_ID, t=EVENTS)

    result = job.run("earliest")

    assert outcomes(result, "t") == {"unchanged": 4, "inserted": 1}
    assert result.receipt.left_to_appender == 3
    assert [span.start for span in job.range("last-run").spans] == [3, 2]
    lab.write("t", *sent[3:])
    assert sorted(lab.rows("t", "event_id")) == sorted((e["event_id"],) for e in [*sent, ANN, BOB])


def test_an_old_event_that_is_sent_again_does_not_hide_an_appenders_lag(embedded_lab):
    lab = embedded_lab
    lab.send(ANN, timestamp=now(-3600))
    lab.send(BOB, ANN, timestamp=now())
    lab.write("t", ANN)

    result = lab.job(BY_ID, t=EVENTS).run("earliest")
    lab.write("t", BOB)

    assert (lab.rows("t", "k"), result.receipt.left_to_appender) == ([("ann",), ("bob",)], 2)


def test_what_an_appender_has_owed_for_long_is_damage(embedded_lab):
    lab = embedded_lab
    lab.send(ANN, timestamp=now(365 * 86_400))
    lab.send(BOB, timestamp=now(-3600))
    lab.send(CY, timestamp=now())
    lab.write("t", ANN)

    result = lab.job(BY_ID, t=EVENTS).run("earliest")

    assert (lab.rows("t", "k"), result.receipt.left_to_appender) == ([("ann",), ("bob",)], 1)


@pytest.mark.parametrize("why", ["an end is given", "the table is relake's own"])
def test_recent_records_are_written_where_no_appender_is_in_the_way(embedded_lab, why):
    lab = embedded_lab
    lab.send(ANN, timestamp=now())
    job = lab.job(BY_ID, t=EVENTS)
    lab.write("t", ANN) if why == "an end is given" else job.run("earliest")
    lab.send(BOB, timestamp=now())

    job.run("earliest", "latest" if why == "an end is given" else None)

    assert lab.rows("t", "k") == [("ann",), ("bob",)]


SHARED_STORE = "io.delta.storage.S3DynamoDBLogStore"


def judge_log_store(lab, engine, settings=(), **sink):
    """For a table that is not there yet, so that no server is asked."""
    lab.job(top={"spark": dict(settings)}, t=STATE | sink)
    job = read_job(str(lab.file))
    on_s3 = job.sinks["t"].but(table="s3://lake/t")
    binding = SimpleNamespace(name="t", sink=on_s3, target=SimpleNamespace(snapshot=None))
    refuse_unsafe_log_store(binding, job, engine)


def test_on_s3_the_embedded_engine_writes_only_as_the_sole_writer(embedded_lab):
    engine = SimpleNamespace(name="embedded")
    judge_log_store(embedded_lab, engine, sole_writer=True)
    with pytest.raises(Refused, match="sole_writer: true"):
        judge_log_store(embedded_lab, engine)
    with pytest.raises(Untrusted, match="log store"):
        judge_log_store(embedded_lab, engine, {"spark.delta.logStore.s3a.impl": SHARED_STORE})


def test_on_s3_spark_needs_the_log_store_of_the_scheme_that_it_uses(embedded_lab, spark):
    engine = SimpleNamespace(name="spark", spark=spark)
    with with_settings(spark, {"spark.delta.logStore.s3a.impl": SHARED_STORE}):
        judge_log_store(embedded_lab, engine)
    with (
        with_settings(spark, {"spark.delta.logStore.s3.impl": SHARED_STORE}),
        pytest.raises(Refused, match="sole_writer: true"),
    ):
        judge_log_store(embedded_lab, engine)
