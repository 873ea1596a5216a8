"""The notebooks' sample incident, and what its table should hold, worked out without relake."""

import json
import runpy
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import yaml
from deltalake import DeltaTable, QueryBuilder

ROOT = Path(__file__).parents[2]
incident = runpy.run_path(str(ROOT / "notebooks/sample.py"))["incident"]


def records_of(job_file):
    lines = job_file.with_name("order-events.jsonl").read_text().splitlines()
    return list(map(json.loads, lines))


def _events(job_file):
    for record in records_of(job_file):
        try:
            event = json.loads(record["payload"])
            event["amount"] = Decimal(event["amount"])
        except ValueError, ArithmeticError:
            continue
        if event["status"] != "REFUNDED":
            yield event


def _summary(rows):
    return sorted((row["order_id"], row["version"], row["status"], row["amount"]) for row in rows)


def right_rows(job_file):
    in_order = sorted(_events(job_file), key=lambda event: event["version"])
    return _summary({event["order_id"]: event for event in in_order}.values())


def right_counts(job_file):
    offsets, ids = len(records_of(job_file)), [event["event_id"] for event in _events(job_file)]
    return {
        "offsets": offsets,
        "quarantined": offsets - len(ids),
        "duplicates": len(ids) - len(set(ids)),
        "accepted": len(set(ids)),
    }


def counts_in(receipt):
    return {bucket: count for bucket, count in receipt["records"].items() if count}


def rows_in(table, storage_options=None):
    opened = DeltaTable(str(table), storage_options=storage_options)
    query = QueryBuilder().register("t", opened).execute("select * from t")
    return _summary(pa.table(query.read_all()).to_pylist())


def edit(job_file, change):
    job = yaml.safe_load(job_file.read_text())
    change(job)
    job_file.write_text(yaml.safe_dump(job, sort_keys=False))


def move_to_kafka(job_file, kafka):
    topic = kafka.topic(partitions=3)
    for record in records_of(job_file):
        kafka.producer.produce(
            topic, record["payload"], record["key"], record["partition"], timestamp=record["ts"]
        )
    assert kafka.producer.flush(60) == 0
    source = {"topics": topic, "dump": None, "kafka": {"bootstrap.servers": kafka.bootstrap}}
    edit(job_file, lambda job: job["source"].update(source))
