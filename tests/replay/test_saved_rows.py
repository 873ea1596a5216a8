"""Rows that are only added go from the workspace to the table with no query."""

from pathlib import Path

import pytest

from relake import Refused
from relake.model.errors import PassingTrouble
from relake.systems import parquet
from support.lab import EVENTS, SCHEMA, event


def test_a_name_with_a_dot_is_not_taken_for_a_structs_field(embedded_lab):
    lab, schema = embedded_lab, {**SCHEMA, "a.b": "string", "a": "struct<b:string,c:long>"}
    lab.send(event("k", 1, **{"a.b": "flat", "a": {"b": "nested", "c": 1}}))

    lab.job({"schema": schema}, e=EVENTS).run("earliest")

    assert lab.rows("e", "a.b", "a") == [("flat", {"b": "nested", "c": 1})]


def test_damage_inside_a_saved_file_is_refused(embedded_lab):
    lab = embedded_lab
    lab.send(event("k", 1))
    job = lab.job(top={"retry_for": "1s"}, e=EVENTS)
    run = job.plan("earliest").run
    (file,) = Path(job.job.workspace).glob("runs/**/decided/*.parquet")
    whole = file.read_bytes()
    file.write_bytes(whole[:4] + b"\xff" * 16 + whole[20:])

    with pytest.raises(Refused, match="missing or damaged"):
        job.apply(run)

    assert lab.version("e") is None


def test_storage_that_fails_once_while_they_are_read_is_tried_again(embedded_lab, monkeypatch):
    lab, real = embedded_lab, parquet.batches_in
    failures = [PassingTrouble("The storage is busy.")]

    def flaky(*given):
        yield from real(*given)
        if failures:
            raise failures.pop()

    monkeypatch.setattr(parquet, "batches_in", flaky)
    lab.send(event("k", 1))

    lab.job(e=EVENTS).run("earliest")

    assert (failures, lab.version("e"), lab.rows("e")) == ([], 0, [("k", 1, "OK")])
