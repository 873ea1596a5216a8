"""A job in a fresh folder, with a log to feed it and tables to look at."""

import json
from unittest.mock import patch

import pyarrow as pa
import yaml
from deltalake import DeltaTable, QueryBuilder, write_deltalake

import relake
from support.kafka import encoded

SCHEMA = {"event_id": "string", "k": "string", "v": "long", "status": "string"}
START_MS = 1_767_225_600_000  # 2026-01-01T00:00:00Z
STATE = {"kind": "state", "key": "k", "watermark": "v"}
DELETING = {**STATE, "delete_when": "status = 'DELETED'"}
EVENTS = {"kind": "events"}
FOR_A_FEW_ROWS = {
    "spark.driver.memory": "2g",
    "spark.driver.extraJavaOptions": "-XX:+UseSerialGC -XX:TieredStopAtLevel=1"
    " -XX:ReservedCodeCacheSize=256m -Duser.timezone=UTC",
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.shuffle.partitions": "2",
}


def start_spark_small():
    """Whoever starts the local session within this, it is sized for a few rows."""
    from relake.systems.engines import local_spark

    defaults = local_spark._defaults
    return patch.object(local_spark, "_defaults", lambda budget: defaults(budget) | FOR_A_FEW_ROWS)


def event(k, v, status="OK", **fields):
    return {"event_id": f"{k}-{v}-{status}", "k": k, "v": v, "status": status, **fields}


def outcomes(result, sink):
    """The sink's counts that are not zero."""
    names = ("inserted", "updated", "repaired", "deleted", "unchanged", "stale", "unsure")
    names += ("deduplicated",)
    return {name: count for name in names if (count := getattr(result.sinks[sink], name))}


def buckets(result):
    return {name: count for name, count in result.records.model_dump().items() if count}


class Lab:
    """Records go to a `kcat -J` dump, or with `use_kafka` to a real topic."""

    def __init__(self, folder, engine):
        self.folder, self.engine = folder, engine
        self.file = folder / "job.yaml"
        self.topic, self.kafka = "t", None
        self.ends, self.clock = {}, START_MS

    def use_kafka(self, kafka, partitions=1, config=None):
        self.kafka, self.topic = kafka, kafka.topic(partitions, config)

    def send(self, *values, partition=0, timestamp=None, key=None, headers=None):
        for value in values:
            self.clock += 1000
            stamp = timestamp or self.clock
            if self.kafka:
                record = {"key": key, "timestamp": stamp, "headers": headers or []}
                self.kafka.send(self.topic, value, partition=partition, **record)
                continue
            offset = self.ends[partition] = self.ends.get(partition, -1) + 1
            line = {"topic": self.topic, "partition": partition, "offset": offset, "ts": stamp}
            line |= {"key": key, "payload": None if value is None else encoded(value).decode()}
            line |= {"headers": [part for header in headers or () for part in header]}
            with (self.folder / "dump.jsonl").open("a") as dump:
                dump.write(json.dumps(line) + "\n")

    def trim(self, offset, partition=0):
        """Drops the records before `offset`, as retention does."""
        if self.kafka:
            self.kafka.trim(self.topic, offset, partition)
            return
        dump = self.folder / "dump.jsonl"
        lines = list(map(json.loads, dump.read_text().splitlines()))
        kept = (r for r in lines if r["partition"] != partition or r["offset"] >= offset)
        dump.write_text("".join(f"{json.dumps(record)}\n" for record in kept))

    def job(self, source=None, top=None, **sinks):
        where = {"dump": "dump.jsonl"}
        if self.kafka:
            where = {"kafka": {"bootstrap.servers": self.kafka.bootstrap}}
        written = {
            "name": "lab",
            "workspace": "workspace",
            "source": {"topics": self.topic, **where, "schema": SCHEMA, **(source or {})},
            "sinks": {name: {"table": name, **sink} for name, sink in sinks.items()},
            **(top or {}),
        }
        self.file.write_text(yaml.safe_dump(written, sort_keys=False, allow_unicode=True))
        return relake.load(self.file, engine=self.engine)

    def path(self, table):
        return str(self.folder / table)

    def write(self, table, *rows, schema=None, mode="append", **options):
        """Writes as another job would."""
        data = pa.Table.from_pylist(list(rows), schema)
        write_deltalake(self.path(table), data, mode=mode, **options)

    def delta(self, table):
        return DeltaTable(self.path(table))

    def version(self, table):
        exists = DeltaTable.is_deltatable(self.path(table))
        return self.delta(table).version() if exists else None

    def dicts(self, table):
        query = QueryBuilder().register("t", self.delta(table)).execute("select * from t")
        return pa.table(query.read_all()).to_pylist()

    def rows(self, table, *columns):
        columns = columns or ("k", "v", "status")
        return sorted(
            (tuple(row[column] for column in columns) for row in self.dicts(table)), key=repr
        )
