import json
import os
import shutil
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from deltalake import DeltaTable

from relake import Refused
from relake.changes import target
from support.lab import DELETING, EVENTS, SCHEMA, STATE, event, outcomes

COLUMNS = "event_id string, k string, v long, status string"
LONG_AGO = datetime(2020, 1, 1, tzinfo=UTC)


def spark_rows(spark, lab, *columns):
    rows = spark.read.format("delta").load(lab.path("s")).selectExpr(*columns).collect()
    return sorted(map(tuple, rows))


def test_foreign_columns_are_kept_and_stamps_are_never_compared(lab):
    audit = {"created_at": LONG_AGO, "updated_at": LONG_AGO, "owner": "them"}
    lab.write("s", event("old", 1) | audit, event("same", 1) | audit)
    lab.send(event("old", 2), event("same", 1), event("new", 1))
    stamps = {"on_insert": {"created_at": "current_timestamp()", "owner": "k"}}
    job = lab.job(s=STATE | stamps | {"on_update": {"updated_at": "current_timestamp()"}})
    planned = job.plan("earliest")
    applied_at = datetime.now(UTC)

    job.apply(planned.run)

    rows = {row["k"]: row for row in lab.dicts("s")}
    assert rows["same"] == event("same", 1) | audit
    assert (rows["old"]["created_at"], rows["old"]["owner"]) == (LONG_AGO, "them")
    assert (rows["new"]["updated_at"], rows["new"]["owner"]) == (None, "new")
    assert min(rows["old"]["updated_at"], rows["new"]["created_at"]) >= applied_at
    assert job.verify().status == "matches"


def test_a_key_moves_between_partitions(lab, kafka):
    lab.use_kafka(kafka)
    lab.write("s", event("k", 1, "OPEN"), event("other", 1, "OPEN"), partition_by="status")
    lab.send(event("k", 2, "DONE"))

    lab.job(s=STATE).run("earliest")

    assert lab.rows("s") == [("k", 2, "DONE"), ("other", 1, "OPEN")]


def test_composite_keys_and_awkward_column_names(lab):
    lab.write("s", *({"a.b": 1, "고객 번호": k, "Ver": 1, "it`s": "old"} for k in "xy"))
    schema = {"a.b": "long", "고객 번호": "string", "ver": "long", "it`s": "string"}
    lab.send(*({"a.b": a, "고객 번호": "x", "ver": 2, "it`s": "'); --"} for a in (1, 2)))
    sink = {"kind": "state", "key": ["`a.b`", "`고객 번호`"], "watermark": "ver"}

    result = lab.job({"schema": schema}, s=sink).run("earliest")

    assert lab.rows("s", "a.b", "고객 번호", "Ver", "it`s") == [
        *((1, "x", 2, "'); --"), (1, "y", 1, "old"), (2, "x", 2, "'); --")),
    ]
    assert result.sinks["s"].changed_columns == {"Ver": 1, "it`s": 1}


@pytest.mark.parametrize(
    "feature",
    [
        "tblproperties ('delta.enableDeletionVectors' = true, 'delta.enableChangeDataFeed' = true)",
        "tblproperties ('delta.columnMapping.mode' = 'name')",
    ],
    ids=["deletion vectors and change feed", "column mapping"],
)
def test_table_features_are_taken_as_they_are(lab, spark, feature):
    table = f"delta.`{lab.path('s')}`"
    spark.sql(f"create table {table} ({COLUMNS}) using delta {feature}")
    values = ", ".join(f"('{k}-1-OK', '{k}', 1, 'OK')" for k in "abcde")
    spark.sql(f"insert into {table} select /*+ repartition(1) */ * from values {values}")
    spark.sql(f"delete from {table} where k in ('d', 'e')")
    protocol = lab.delta("s").protocol()
    lab.send(event("a", 2), event("b", 2, "DELETED"), event("d", 1))

    with pytest.raises(Refused, match=r"DELETE .* removed 1 of"):
        lab.job(s=DELETING).run("earliest")
    result = lab.job(s=DELETING).run("earliest", restore_deleted=True)

    assert spark_rows(spark, lab, "k", "v") == [("a", 2), ("c", 1), ("d", 1)]
    assert outcomes(result, "s") == {"updated": 1, "deleted": 1, "inserted": 1}
    assert lab.delta("s").protocol() == protocol


def test_generated_columns_are_left_to_delta(lab, spark):
    from delta import DeltaTable

    builder = DeltaTable.create(spark).location(lab.path("s")).addColumn("k", "string")
    builder = builder.addColumn("v", "long").addColumn("at", "timestamp")
    builder.addColumn("day", "date", generatedAlwaysAs="cast(at as date)").partitionedBy(
        "day"
    ).execute()
    lab.send(*({"k": "k", "v": v, "at": f"2026-03-0{v}T10:00:00Z"} for v in (1, 2)))
    job = lab.job({"schema": {"k": "string", "v": "long", "at": "timestamp"}}, s=STATE)

    job.run(0, 1)
    job.run(1)

    assert spark_rows(spark, lab, "v", "day") == [(2, date(2026, 3, 2))]


def test_a_key_that_delta_would_generate_as_null_is_quarantined_with_its_bytes(lab, spark):
    from delta import DeltaTable

    builder = DeltaTable.create(spark).location(lab.path("s")).addColumn("v", "long")
    builder = builder.addColumn("at", "timestamp")
    builder.addColumn("day", "date", generatedAlwaysAs="cast(at as date)").execute()
    timeless = {"v": 1, "day": "2026-03-01"}
    lab.send(timeless, {"v": 1, "day": "2026-03-02", "at": "2026-03-02T10:00:00Z"})
    schema = {"v": "long", "at": "timestamp", "day": "date"}

    result = lab.job({"schema": schema}, s=STATE | {"key": "day"}).run("earliest")

    assert spark_rows(spark, lab, "day") == [(date(2026, 3, 2),)]
    assert [json.loads(row.value) for row in result.quarantine().collect()] == [timeless]


def test_a_clustered_table_and_a_catalog_name_go_to_spark(embedded_lab, spark):
    lab = embedded_lab
    lab.engine = "auto"
    name = f"default.{lab.folder.name}"
    spark.sql(f"create table {name} ({COLUMNS}) using delta location '{lab.path('named')}'")
    lab.send(event("k", 1), event("k", 2))
    job = lab.job(s=STATE | {"cluster_by": "k"}, named=STATE | {"table": name})

    job.run(0, 1)
    result = job.run(1)

    assert result.receipt.engine == "spark"
    assert spark_rows(spark, lab, "k", "v") == lab.rows("named", "k", "v") == [("k", 2)]
    assert spark.sql(f"describe detail delta.`{lab.path('s')}`").first().clusteringColumns == ["k"]


def test_a_missing_column_is_refused_unless_the_sink_evolves(lab):
    lab.write("s", {"k": "old", "v": 1}, {"k": "other", "v": 1})
    lab.send(event("old", 1))
    with pytest.raises(Refused, match=r"no column 'event_id', 'status'.*evolve: true"):
        lab.job(s=STATE).run("earliest")

    lab.job(s=STATE | {"evolve": True}).run("earliest")

    assert lab.rows("s") == [("old", 1, "OK"), ("other", 1, None)]


def test_what_would_fail_or_lose_data_is_refused_before_any_write(lab):
    def table(name, v=pa.int64(), status=True, **options):  # noqa: B008
        fields = [
            ("event_id", pa.string()),
            ("k", pa.string()),
            ("v", v),
            ("status", pa.string(), status),
        ]
        lab.write(name, event("k", 1), schema=pa.schema(fields), **options)

    table("narrow", v=pa.int32())
    table("required", status=False)
    table("checked")
    lab.delta("checked").alter.add_constraint({"small": "v < 100"})
    table("appended", configuration={"delta.appendOnly": "true"})
    lab.send(event("k", 2**40, None))
    faults = {"narrow": "do not fit the column 'v'", "required": "NOT NULL", "checked": "small"}

    for name, fault in (faults | {"appended": "appendOnly"}).items():
        with pytest.raises(Refused, match=fault):
            lab.job(first=EVENTS, **{name: STATE}).run("earliest")
    assert lab.version("first") is None


def test_a_table_with_a_required_key_takes_inserts_beside_untouched_rows(lab):
    schema = pa.schema(
        [
            ("event_id", pa.string()),
            ("k", pa.string(), False),
            ("v", pa.int64()),
            ("status", pa.string()),
        ]
    )
    lab.write("s", event("a", 1), event("bystander", 1), schema=schema)
    lab.send(event("a", 2), event("new", 1))

    lab.job(s=STATE).run("earliest")

    assert lab.rows("s", "k", "v") == [("a", 2), ("bystander", 1), ("new", 1)]


def test_required_columns_that_spark_wrote_are_read_and_kept(lab, spark):
    table = f"delta.`{lab.path('s')}`"
    columns = "event_id string, k string not null, v long not null, status string not null"
    spark.sql(f"create table {table} ({columns}) using delta partitioned by (status)")
    spark.sql(f"insert into {table} values ('a-1-OK', 'a', 1, 'OK'), ('b-1-OK', 'b', 1, 'OK')")
    lab.send(event("new", 1), event("a", 2))
    job = lab.job(s=STATE)

    job.run(0, 1)
    job.run(1)

    assert spark_rows(spark, lab, "k", "v", "status") == [
        ("a", 2, "OK"),
        ("b", 1, "OK"),
        ("new", 1, "OK"),
    ]


def test_values_that_fit_a_narrower_column_are_stored_exactly(lab, spark):
    nested = pa.struct([("Y", pa.int64()), ("x", pa.int64())])
    schema = pa.schema(
        [("k", pa.string()), ("v", pa.int32()), ("d", pa.decimal128(5, 1)), ("n", nested)]
    )
    lab.write("s", {"k": "k", "v": 1}, schema=schema)
    fields = {"k": "string", "v": "long", "d": "decimal(18,2)", "n": {"x": "long", "y": "long"}}
    lab.engine = "auto" if lab.engine == "embedded" else lab.engine
    lab.send(
        {"k": "k", "v": 2, "d": "1.50", "n": {"x": 1, "y": 2}}, {"k": "k", "v": 3, "d": "1.55"}
    )
    job = lab.job({"schema": fields}, s=STATE)

    job.run(0, 1)
    with pytest.raises(Refused, match="do not fit the column 'd'"):
        job.run(1)

    assert lab.dicts("s") == [{"k": "k", "v": 2, "d": Decimal("1.5"), "n": {"Y": 2, "x": 1}}]


def test_removing_many_different_rows_suggests_a_wrong_key(lab):
    lab.write("s", *(event("k", 1, f"line {number}") for number in range(13)))
    lab.send(event("k", 1, "line 0"))
    with pytest.raises(Refused, match=r"12 of the table's 13 rows share a key.*probably wrong"):
        lab.job(s=STATE).run("earliest")

    result = lab.job(s=STATE | {"max_removed": 12}).run("earliest")

    assert outcomes(result, "s") == {"unchanged": 1, "deduplicated": 12}
    assert lab.rows("s") == [("k", 1, "line 0")]


def test_unexplained_rows_are_listed_and_only_a_replace_changes_them(lab):
    unkeyed = event("null", 1) | {"k": None}
    lab.write(
        "s", event("high", 99), event("stray", 1), event("fine", 1), event("spared", 1), unkeyed
    )
    lab.send(event("high", 1), event("fine", 1))
    job = lab.job(s=STATE | {"max_removed": 2})

    assert job.verify("earliest").status == "matches"
    full = job.verify(full=True)
    assert (full.status, full.sinks["s"].unexplained) == ("differs", 4)
    assert {row.k for row in full.changes("s").collect()} == {"high", "stray", "spared", None}

    result = job.run("earliest", replace={"s": "k is null or k != 'spared'"})

    assert lab.rows("s") == [("fine", 1, "OK"), ("high", 1, "OK"), ("spared", 1, "OK")]
    assert outcomes(result, "s") == {"repaired": 1, "deleted": 2, "unchanged": 1}


def test_a_replace_with_no_sql_makes_a_changed_job_take_effect(lab):
    lab.send(event("before", 1, "TEST"), event("c", 1))
    lab.send(event("a", 1, "TEST"), event("b", 1), *(event(k, 2, "DELETED") for k in "bc"))
    lab.job(s=DELETING).run("earliest")

    job = lab.job(s=DELETING | {"where": "status = 'OK'", "max_removed": 1})
    assert outcomes(job.run(2), "s") == {"inserted": 1}  # only `b` has a record that now wins
    assert outcomes(job.run(1, 2), "s") == {"stale": 1}
    job.run(2, replace={"s": ""})

    assert lab.rows("s") == [("b", 1, "OK"), ("before", 1, "TEST")]
    assert outcomes(job.run(1, 2), "s") == {"inserted": 1}


def test_the_same_run_after_a_restore_writes_again(lab, kafka):
    lab.use_kafka(kafka)
    lab.write("s", event("k", 1))
    lab.send(event("k", 2))
    job = lab.job(s=STATE)
    job.run("earliest")
    lab.delta("s").restore(0)

    assert outcomes(job.run("earliest"), "s") == {"updated": 1}
    assert lab.rows("s") == [("k", 2, "OK")]


def test_in_a_large_table_only_the_files_in_question_are_read(lab, monkeypatch):
    monkeypatch.setattr(target, "SMALL_TABLE_ROWS", 0)
    for month in (1, 2, 3):
        at = datetime(2026, month, 1, 0, 0, 0, 999, UTC)
        lab.write(
            "s",
            *(event(k + str(month), 1, at=at.replace(day=day)) for day, k in enumerate("abc", 1)),
        )
    untouched = set(lab.delta("s").file_uris())
    lab.send(event("b2", 2, at="2026-02-20T00:00:00Z"), event("new", 1, at="2026-02-21T00:00:00Z"))
    job = lab.job({"schema": SCHEMA | {"at": "timestamp"}}, s=STATE)

    after = job.run("earliest").sinks["s"].after

    assert (after.rows, after.covered) == (10, 4)
    assert len(untouched & set(lab.delta("s").file_uris())) == 2
    assert outcomes(job.verify(), "s") == {"unchanged": 2}


def test_a_folder_that_is_not_a_table_is_refused(embedded_lab):
    lab = embedded_lab
    lab.send(event("k", 1))
    (lab.folder / "s").mkdir()
    (lab.folder / "s" / "notes.txt").touch()

    with pytest.raises(Refused, match="is not a Delta table"):
        lab.job(s=STATE).run("earliest")
    with pytest.raises(Refused, match=r"Not a directory|cannot write"):
        lab.job(s=STATE | {"table": "s/notes.txt/inside"}).run("earliest")


def test_paths_with_spaces_korean_and_signs(lab):
    lab.folder = lab.folder / "내 자료 100% #1"
    lab.folder.mkdir()
    lab.file = lab.folder / "job.yaml"
    lab.send(event("k", 1), event("k", 2))
    job = lab.job(s=STATE)

    job.run(0, 1)

    assert outcomes(job.run(1), "s") == {"updated": 1}
    assert (lab.folder / "s" / "_delta_log" / f"{1:020}.json").exists()


def test_a_commit_that_expires_an_idle_tables_log_is_still_proven(lab):
    every_commit = {"delta.checkpointInterval": "1"}
    lab.write("s", event("a", 1), configuration=every_commit)
    lab.write("s", event("b", 1))
    for file in (lab.folder / "s/_delta_log").iterdir():
        os.utime(file, (1e9, 1e9))
    lab.send(event("a", 2))

    assert lab.job(s=STATE).run("earliest").status == "applied"
    if lab.engine == "embedded":
        assert DeltaTable(lab.path("s"), version=1).count() == 2


def test_a_table_that_is_made_again_with_other_columns_is_read_as_it_is_now(lab):
    lab.send(event("a", 1))
    lab.job(s=STATE | {"columns": {"k": "k", "v": "v"}}).run("earliest")
    shutil.rmtree(lab.path("s"))
    lab.write("s", event("a", 1, "WRONG"))

    assert outcomes(lab.job(s=STATE).run("earliest"), "s") == {"repaired": 1}
