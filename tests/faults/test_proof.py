"""Promise 4: a write that goes wrong is caught. Each commit here is real, and a little wrong."""

import functools
from dataclasses import replace
from datetime import UTC, datetime

import pyarrow as pa
import pytest
from deltalake import write_deltalake
from pyspark.sql import functions as F

from relake import Refused, Unfinished
from relake.changes.target import SMALL_TABLE_ROWS
from relake.systems.parquet import Flagged
from relake.systems.tables.delta_rs import DeltaRsTable
from relake.systems.tables.delta_spark import SparkTable
from relake.systems.tables.table import PLANNED_HASHES, Written
from support.lab import STATE, Lab
from support.letters import called

SOURCE = {"schema": {"k": "long", "v": "long", "a": "string", "b": "string", "at": "timestamp"}}
TABLES = {"embedded": DeltaRsTable, "spark": SparkTable}
NOON = datetime(2026, 1, 1, 12, 0, 0, 123456, UTC)
UPDATED, NEW, UNTOUCHED = 7, -1, 40


def where_key(key, rows, **values):
    changed = {c: F.expr(f"if(k = {key}, {value}, {c})") for c, value in values.items()}
    return rows.withColumns(changed)


DAMAGE = {
    "drops a row": lambda rows: rows.where(f"k != {NEW}"),
    "doubles a row": lambda rows: rows.union(rows.where(f"k = {NEW}")),
    "swaps two columns": lambda rows: where_key(UPDATED, rows, a="b", b="a"),
    "nulls a value": lambda rows: where_key(UPDATED, rows, a="null"),
    "loses a microsecond": lambda rows: where_key(UPDATED, rows, at="at - interval 1 microsecond"),
}


def damaged(damage):
    return lambda merge: replace(merge, sources=lambda: list(map(damage, merge.sources())))


def with_a_bystander(merge):
    """Also changes a row that merely shares a file with the updated one."""
    keys = dict.fromkeys(["k", *merge.keys], F.lit(UNTOUCHED).cast("long"))
    (source,) = merge.sources()
    stray = source.where(f"k = {UPDATED}").withColumns(keys)
    source = source.union(stray).withColumn(PLANNED_HASHES, F.array(F.lit(0).cast("long")))
    unbounded = merge.effect.but(region=(), reach=())
    return replace(
        merge, sources=lambda: [source], effect=unbounded, row_hash="0L", planned_marks={}
    )


MERGES = {name: damaged(damage) for name, damage in DAMAGE.items()}
MERGES["damages an untouched row"] = with_a_bystander


def tamper(monkeypatch, lab, method, change):
    real = getattr(TABLES[lab.engine], method)

    @functools.wraps(real)
    def wrong(table, first, *others):
        real(table, change(first), *others)

    monkeypatch.setattr(TABLES[lab.engine], method, wrong)


def job_over(lab, *file_sizes):
    start = 0
    for size in file_sizes:
        same = {"v": 1, "a": "old", "b": "older", "at": NOON}
        columns = {"k": range(start, start + size)} | {c: [v] * size for c, v in same.items()}
        write_deltalake(lab.path("s"), pa.table(columns), mode="append")
        start += size
    lab.send(
        *({"k": k, "v": 2, "a": "x", "b": "y", "at": NOON.isoformat()} for k in (UPDATED, NEW))
    )
    return lab.job(SOURCE, s=STATE)


def unproven(job):
    with pytest.raises(Unfinished) as caught:
        job.run("earliest")
    receipt = job.show().receipt
    assert (caught.value.exit_code, receipt.status) == (4, "unproven")
    assert "checksum" in [check.name for check in receipt.failed_checks]
    return receipt


@pytest.mark.parametrize("fault", MERGES)
@pytest.mark.parametrize("engine", ["embedded", pytest.param("spark", marks=pytest.mark.slow)])
@pytest.mark.parametrize("files", [(50, 50), (100, SMALL_TABLE_ROWS)], ids=["small", "large"])
def test_a_wrong_merge_is_caught(tmp_path, monkeypatch, engine, fault, files):
    lab = Lab(tmp_path, engine)
    job = job_over(lab, *files)
    tamper(monkeypatch, lab, "merge", MERGES[fault])

    receipt = unproven(job)

    assert "RESTORE it to version 1, which loses no other commit" in receipt.problem
    reads_a_part = receipt.sinks["s"].after.covered < sum(files) // 2
    assert reads_a_part == (sum(files) > SMALL_TABLE_ROWS)


def test_a_wrong_first_write_is_caught(lab, monkeypatch):
    job = job_over(lab)
    tamper(monkeypatch, lab, "create", lambda it: Written(DAMAGE["loses a microsecond"](it.rows)))

    assert "remove the table" in unproven(job).problem


def test_saved_rows_that_are_read_wrongly_are_caught(embedded_lab, monkeypatch):
    job, real = job_over(embedded_lab), Flagged.batches

    def with_swapped_columns(*given):
        for rows in real(*given):
            swapped = [{"a": "b", "b": "a"}.get(name, name) for name in rows.schema.names]
            yield rows.rename_columns(swapped).select(rows.schema.names)

    monkeypatch.setattr(Flagged, "batches", with_swapped_columns)

    assert "remove the table" in unproven(job).problem


def test_the_way_to_recover_works(embedded_lab, monkeypatch):
    lab = embedded_lab
    job = job_over(lab, 50)
    command = ("run", lab.file, "--from", "last-run", "--engine", "embedded")
    with monkeypatch.context() as patches:
        tamper(patches, lab, "merge", with_a_bystander)
        failed = called(*command)
    assert (failed.code, "RESTORE it to version 0" in failed.err) == (4, True)
    assert called("apply", lab.file, "last").code == 4

    lab.delta("s").restore(0)

    assert called(*command).code == 0
    assert [k for k, a in lab.rows("s", "k", "a") if a == "x"] == [NEW, UPDATED]
    assert job.verify("earliest").status == "matches"


def test_a_blind_retry_does_not_hide_a_failed_proof(embedded_lab, monkeypatch):
    lab = embedded_lab
    job = job_over(lab, 50)
    with monkeypatch.context() as patches:
        tamper(patches, lab, "merge", with_a_bystander)
        unproven(job)

    with pytest.raises(Refused, match="RESTORE it to version 0"):
        job.run("earliest")

    job.undo(execute=True)
    assert job.run("earliest").status == "applied"
