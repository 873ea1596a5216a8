"""Real Debezium, where a log position is not the order of changes. The database is the oracle."""

import json
import time
from datetime import UTC, date, datetime
from itertools import pairwise

import pytest

from support.debezium import debezium
from support.kafka import eventually
from support.lab import Lab, buckets
from support.letters import records
from support.mysql import mysql
from support.postgres import postgres

pytestmark = pytest.mark.slow

PATIENCE = 240
ROW = {"id": "int", "name": "string"}
TAKE_AN_ID = "do $$ begin perform txid_current(); end $$"
SINKS = {
    "log": {"kind": "events"},
    "of_log": {"kind": "state", "of": "log", "key": "id"},
    "alone": {"kind": "state", "key": "id"},
    "history": {"kind": "history", "of": "log", "key": "id", "track": "name"},
}


def soon(condition):
    """Asks seldom, since each question starts a client."""
    eventually(lambda: time.sleep(0.5) or condition(), PATIENCE)


class Topic:
    def __init__(self, kafka, name):
        self.kafka, self.name = kafka, kafka.topic(1, name=name)

    def changes(self):
        values = (each.value() for each in records(self.kafka, self.name))
        return [json.loads(value)["payload"] for value in values if value]

    def wait_for(self, count):
        soon(lambda: len(self.changes()) >= count)

    def end(self):
        return len(records(self.kafka, self.name))

    def lab(self, folder):
        folder.mkdir()
        lab = Lab(folder, "embedded")
        lab.kafka, lab.topic = self.kafka, self.name
        return lab


def job_of(lab, schema=ROW, sinks=SINKS):
    return lab.job({"envelope": "debezium", "schema": schema}, **sinks)


def postgres_rows(database, table):
    return sorted((row["id"], row["name"]) for row in database.rows(f"table {table}"))


def assert_holds(lab, expected, events):
    assert sorted(lab.rows("of_log", *ROW)) == sorted(lab.rows("alone", *ROW)) == expected
    history = lab.rows("history", *ROW, "is_current")
    assert sorted(row[:2] for row in history if row[2]) == expected
    assert len(lab.dicts("log")) == events


def assert_replays(topic, folder, expected, events, cuts=()):
    """At once, and as a scheduled job that ran at each of the `cuts`."""
    whole = topic.lab(folder / "whole")
    job_of(whole).run("earliest")
    assert_holds(whole, expected, events)

    stepwise = topic.lab(folder / "stepwise")
    job = job_of(stepwise)
    for start, end in pairwise([0, *cuts, topic.end()]):
        job.run(start, end)
    assert_holds(stepwise, expected, events)
    assert job.verify().status == "matches"


def waits_for_a_transaction(database):
    return database.run(
        "select pg_blocking_pids(pid) from pg_stat_activity"
        " where backend_type = 'walsender' and wait_event = 'transactionid'"
    ).strip()


def test_postgres_with_transactions_open_during_its_snapshots(kafka, tmp_path):
    """Making the slot waits out two generations of transactions, and a third stays open."""
    topic, _ = (Topic(kafka, f"open.public.{table}") for table in ("t", "signals"))
    signals = {"signal.data.collection": "public.signals"}
    with postgres() as database:
        database.run(
            "create table t (id int primary key, name text);"
            " create table signals (id text primary key, type text, data text);"
            " insert into t select n, 'old' from generate_series(1, 5) n"
        )
        first, second = (database.transaction(TAKE_AN_ID) for _ in range(2))
        first.__enter__()
        with debezium(tmp_path / "connect", database, kafka.bootstrap, "open", signals):
            soon(lambda: waits_for_a_transaction(database))
            blocker = waits_for_a_transaction(database)
            with second:
                first.__exit__(None, None, None)
                soon(lambda: waits_for_a_transaction(database) not in ("", "{}", blocker))
                late = database.transaction(
                    "update t set name = 'new' where id = 1; delete from t where id = 2"
                )
                late.__enter__()
            topic.wait_for(5)
            late.__exit__(None, None, None)
            topic.wait_for(7)

            with database.transaction(
                "update t set name = 'new' where id = 3; delete from t where id = 4"
            ):
                tables = json.dumps({"data-collections": ["public.t"]})
                database.run(f"insert into signals values ('s', 'execute-snapshot', '{tables}')")
                topic.wait_for(11)
            topic.wait_for(13)
        expected = postgres_rows(database, "t")

    changes = topic.changes()
    assert "".join(change["op"] for change in changes) == "rrrrrudrrrrud"
    assert changes[5]["source"]["lsn"] < changes[0]["source"]["lsn"]
    assert changes[11]["source"]["lsn"] < int(json.loads(changes[7]["source"]["sequence"])[-1])
    assert_replays(topic, tmp_path, expected, 13, cuts=[5, 8, 12])


def test_postgres_after_a_restart_that_resends_changes(kafka, tmp_path):
    topic, keyless = (Topic(kafka, f"restart.public.{table}") for table in ("t", "keyless"))
    with postgres() as database:
        database.run(
            "create table t (id int primary key, name text); create table keyless (like t);"
            " insert into keyless select 1, 'same' from generate_series(1, 3)"
        )

        def connector(**timing):
            return debezium(tmp_path / "connect", database, kafka.bootstrap, "restart", **timing)

        with connector(flush_ms=200):
            keyless.wait_for(3)
            database.run("insert into t values (1, 'a'), (2, 'a')")
            topic.wait_for(2)
            time.sleep(3)
        with connector(flush_ms=3_600_000):
            database.run(
                "update t set name = 'b'; update t set name = 'c' where id = 1;"
                " delete from t where id = 2; copy keyless from stdin;\n2\tx\n2\tx\n\\.\n"
            )
            topic.wait_for(6)
            keyless.wait_for(5)
        sent = topic.end()
        with connector():
            database.run("insert into t values (3, 'last')")
            soon(lambda: (topic.changes()[-1]["after"] or {}).get("id") == 3)
            keyless.wait_for(7)
        expected, equal_rows = postgres_rows(database, "t"), postgres_rows(database, "keyless")

    assert len(topic.changes()) >= 11
    assert_replays(topic, tmp_path, expected, 7, cuts=[sent, sent + 1])
    lab = keyless.lab(tmp_path / "keyless")
    result = job_of(lab, sinks={"log": SINKS["log"]}).run("earliest")
    assert (lab.rows("log", *ROW), buckets(result)["duplicates"]) == (equal_rows, 2)


def test_postgres_infinity_is_the_largest_or_smallest_time(kafka, tmp_path):
    topic = Topic(kafka, "ends.public.t")
    insert = "insert into t values ({0}, '{1}', '{1}', '{1}', '{1}');"
    with postgres() as database:
        database.run(
            "create table t (id int primary key, d date, ms timestamp(3), us timestamp,"
            " tz timestamptz);" + insert.format(1, "infinity") + insert.format(2, "-infinity")
        )
        with debezium(tmp_path / "connect", database, kafka.bootstrap, "ends"):
            topic.wait_for(2)
            database.run(insert.format(3, "infinity") + insert.format(4, "-infinity"))
            topic.wait_for(4)

    lab = topic.lab(tmp_path / "lake")
    times = {"d": "date", "ms": "timestamp_ntz", "us": "timestamp_ntz", "tz": "timestamp"}
    job_of(lab, {"id": "int", **times}, {"alone": SINKS["alone"]}).run("earliest")
    last, first = (
        (day, moment, moment, moment.replace(tzinfo=UTC))
        for day, moment in ((date.max, datetime.max), (date.min, datetime.min))
    )
    assert lab.rows("alone", "id", *times) == [(1, *last), (2, *first), (3, *last), (4, *first)]


def test_mysql_with_compressed_transactions_and_a_reset_binlog(kafka, tmp_path):
    topic = Topic(kafka, "my.shop.t")
    with mysql("--binlog-transaction-compression=ON") as database:
        database.run(
            "create table t (id int primary key, name text);"
            " insert into t values (1, 'a'), (2, 'a'), (3, 'a'), (4, 'a');"
            " reset binary logs and gtids to 412"
        )
        with debezium(tmp_path / "before", database, kafka.bootstrap, "my"):
            topic.wait_for(4)
            database.run(
                "begin; update t set name = 'first' where id in (1, 2);"
                " update t set name = 'second' where id = 2;"
                + "".join(f" update t set name = '{name}' where id = 3;" for name in "bab")
                + " commit"
            )
            topic.wait_for(10)
        database.run("reset binary logs and gtids to 7")
        follower = "select id from information_schema.processlist where command like 'Binlog%'"
        killed = set(database.run(follower).split())
        no_rows = {"snapshot.mode": "no_data"}
        with debezium(tmp_path / "after", database, kafka.bootstrap, "my", no_rows):
            soon(lambda: set(database.run(follower).split()) - killed)
            database.run("update t set name = 'moved' where id = 1; delete from t where id = 4")
            topic.wait_for(12)
        expected = database.tuples("id, name", "t")

    places = [tuple(map(c["source"].get, ("file", "pos", "row"))) for c in topic.changes()]
    assert places[5] > places[6] == places[7] == places[9] > places[10]
    assert_replays(topic, tmp_path, expected, 12, cuts=[4, 10])
