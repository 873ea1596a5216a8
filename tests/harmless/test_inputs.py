"""Inputs that would otherwise store a wrong row and say nothing."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import date

import pytest

import relake
from relake.flow import plan
from relake.model.errors import Refused
from relake.systems.engines import sail
from relake.systems.engines.environment import CONNECT_MODE
from relake.systems.engines.memory import Budget
from support.lab import EVENTS, STATE, Lab

ORDERS = {"schema": {"event_id": "string", "k": "string", "v": "long", "skus": "array<string>"}}
EXPLODED = {"columns": {"event_id": "event_id", "k": "k", "v": "v", "sku": "explode(skus)"}}


@pytest.fixture
def orders(tmp_path, spark, monkeypatch):
    lab = Lab(tmp_path, "spark")
    (tmp_path / "lines.py").write_text(
        "def of(events):\n    return events.selectExpr('*', 'explode(skus) sku').drop('skus')\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    lab.send({"event_id": "e1", "k": "a", "v": 1, "skus": ["x", "y", "z"]})
    return lab


@pytest.mark.parametrize(
    ("sinks", "cause"),
    [
        ({"s": EVENTS | EXPLODED}, "`explode` in sinks.s.columns.sku"),
        ({"s": STATE | {"transform": "lines:of"}}, "the transform lines:of"),
        pytest.param(
            {"e": EVENTS | EXPLODED | {"key": ["event_id", "sku"]}, "s": STATE | {"of": "e"}},
            "`explode` in sinks.e.columns.sku",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_several_rows_for_one_event_and_key_are_refused(orders, sinks, cause):
    with pytest.raises(Refused, match=f"sinks.s: {cause} gives 3 rows with the same key"):
        orders.job(ORDERS, **sinks).run("earliest")
    assert orders.version("s") is None


@pytest.mark.slow
def test_several_rows_are_all_kept_when_the_key_tells_them_apart(orders):
    orders.job(ORDERS, s=EVENTS | EXPLODED | {"key": ["event_id", "sku"]}).run("earliest")
    assert orders.rows("s", "sku") == [("x",), ("y",), ("z",)]


@pytest.mark.parametrize(
    "engines",
    [
        ("embedded", "embedded"),
        ("spark", "spark"),
        pytest.param(("embedded", "spark"), marks=pytest.mark.slow),
        pytest.param(("spark", "session"), marks=pytest.mark.slow),
    ],
    ids="-".join,
)
def test_jobs_in_two_threads_each_keep_their_time_zone(tmp_path, monkeypatch, request, engines):
    spark = request.getfixturevalue("spark") if "spark" in engines else None
    sail.session(Budget.of(None).pool)  # as in a process that has run a job before
    both_began, admit, mode = threading.Barrier(2), plan.admit, os.environ.get(CONNECT_MODE)

    def admit_together(*arguments):
        with suppress(threading.BrokenBarrierError):  # the other job may be waiting for its turn
            both_began.wait(3)
        return admit(*arguments)

    monkeypatch.setattr(plan, "admit", admit_together)

    def days_in(zone, engine):
        lab = Lab(tmp_path / zone.replace("/", "-"), engine)
        lab.folder.mkdir()
        lab.send({"event_id": "e", "at": "2027-01-01T20:00:00Z"})
        source = {"schema": {"event_id": "string", "at": "timestamp"}}
        sink = EVENTS | {"columns": {"event_id": "event_id", "day": "to_date(at)"}}
        job = lab.job(source, {"timezone": zone}, e=sink)
        job = relake.load(lab.file, spark.newSession()) if engine == "session" else job
        assert job.run("earliest").status == "applied"
        return lab.rows("e", "day")

    with ThreadPoolExecutor(2) as threads:
        days = list(threads.map(days_in, ["Asia/Seoul", "America/New_York"], engines))

    assert days == [[(date(2027, 1, 2),)], [(date(2027, 1, 1),)]]
    assert os.environ.get(CONNECT_MODE) == mode


def test_the_jvm_gets_the_settings_that_are_kept_off_its_command_line(spark):
    given = spark._jvm.java.lang.management.ManagementFactory.getRuntimeMXBean().getInputArguments()
    assert {"-XX:+UseSerialGC", "-Duser.timezone=UTC", "-Xmx2g"} <= set(given)
