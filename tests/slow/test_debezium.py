"""Real Postgres, through real Debezium, replayed in any order."""

import json
import random
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from itertools import pairwise

import pytest

import relake
from relake.model.range import Partition
from relake.systems.kafka import Cluster
from support import cli
from support.debezium import debezium
from support.kafka import eventually
from support.lab import Lab
from support.postgres import postgres

pytestmark = pytest.mark.slow

PARTITIONS = 3
LARGE = "(select string_agg(md5(random()::text), '') from generate_series(1, 300))"
TABLE = """
create table {table} (
    id int primary key, name text not null, amount numeric(12,2), ratio numeric, born date,
    seen timestamp, at timestamptz, tags text[], body text, blob bytea
);
alter table {table} alter body set storage external, alter blob set storage external;
"""
INSERT = f"""
insert into {{table}}
select n, '이름 ' || n, n * -1.05, n / 8.0, date '1969-12-25' + n,
       timestamp '2027-01-01 13:00:00.123456' + n * interval '1 day', now(), array['a', null],
       {LARGE} || n, decode({LARGE}, 'hex')
from generate_series({{first}}, {{last}}) n;
"""
CHANGES = f"""
update {{table}} set amount = amount + 1;
update {{table}} set body = {LARGE} where id % 3 = 0;
update {{table}} set body = null, tags = null where id = 4;
delete from {{table}} where id in (2, 12);
begin;
update {{table}} set name = 'first' where id = 5;
update {{table}} set name = 'second' where id = 5;
update {{table}} set name = 'first' where id = 5;
commit;
insert into {{table}} (id, name) values (2, 'back');
update {{table}} set id = 102 where id = 2;
update {{table}} set id = 106, body = {LARGE}, blob = null where id = 6;
update {{table}} set name = name || '!' where id % 2 = 0;
update {{table}} set id = 107 where id = 7;
"""
READ = {
    "amount": Decimal,
    "ratio": Decimal,
    "born": date.fromisoformat,
    "seen": datetime.fromisoformat,
    "at": lambda text: datetime.fromisoformat(text).astimezone(UTC),
    "blob": lambda text: bytes.fromhex(text[2:]),
}


def source_rows(database, table):
    columns = "id, name, amount::text, ratio::text, born, seen, at, tags, body, blob"
    return [
        {name: value and READ.get(name, lambda same: same)(value) for name, value in row.items()}
        for row in database.rows(f"select {columns} from {table} order by id")
    ]


@pytest.fixture(scope="module")
def captured(kafka, tmp_path_factory):
    """For each table: its topic, that topic's ends, and its rows in the end."""
    tables = ("keyed", "whole")
    topics = {t: kafka.topic(PARTITIONS, name=f"shop.public.{t}") for t in (*tables, "done")}
    cluster = Cluster(kafka.settings, timedelta(seconds=30))

    def ends(table):
        kept = cluster.retained([topics[table]])
        return [kept[Partition(topics[table], number)].end for number in range(PARTITIONS)]

    with postgres() as database:
        for table in tables:
            database.run((TABLE + INSERT).format(table=table, first=1, last=10))
        database.run("alter table whole replica identity full; create table done (id int)")
        with debezium(tmp_path_factory.mktemp("connect"), database, kafka.bootstrap, "shop"):
            eventually(lambda: all(sum(ends(table)) == 10 for table in tables), 180)
            for table in tables:
                database.run((INSERT + CHANGES).format(table=table, first=11, last=15))
            database.run("insert into done values (1)")
            eventually(lambda: sum(ends("done")), 120)
            # Records for other topics may still be in flight behind that one.
            database.run("insert into done values (2)")
            eventually(lambda: sum(ends("done")) == 2, 120)
        return {
            table: (topics[table], ends(table), source_rows(database, table)) for table in tables
        }


@pytest.mark.parametrize(
    ("table", "engine", "seed"),
    [
        ("keyed", "embedded", 1),
        ("keyed", "embedded", 2),
        ("whole", "embedded", 3),
        ("keyed", "spark", 4),
    ],
)
def test_a_state_sink_equals_the_source_in_any_order(
    captured, kafka, tmp_path, table, engine, seed
):
    topic, ends, expected = captured[table]
    options = ["--bootstrap-server", kafka.bootstrap, "--topic", topic, "--key", "id"]
    started = cli.relake("init", *options, "--json", cwd=tmp_path).json
    file = tmp_path / started["file"]
    written = file.read_text().replace("source:\n", "source:\n  lost_values: ignore\n", 1)
    file.write_text(f"engine: {engine}\n{written}")
    job, chance = relake.load(file), random.Random(seed)

    cuts = [[0, *sorted(chance.choices(range(end), k=3)), end] for end in ends]
    positions = [json.dumps({topic: dict(enumerate(cut))}) for cut in zip(*cuts, strict=True)]
    ranges = list(pairwise(positions))
    for start, end in [ranges[-1], *chance.sample(ranges, len(ranges))]:
        job.run(start, end)

    if table == "keyed":
        # Only a full replica identity tells a new key the large values that did not change.
        expected = [*expected[:-1], expected[-1] | {"body": None, "blob": None}]
    lake = Lab(tmp_path / "lake", engine)
    stored = sorted(lake.dicts(topic), key=lambda row: row["id"])
    assert [{column: row[column] for column in expected[0]} for row in stored] == expected
    assert ((["body", "blob"],) in lake.rows(f"{topic}_events", "_absent")) == (table == "keyed")
    assert cli.relake("verify", file, "--from", "earliest").code == 0
