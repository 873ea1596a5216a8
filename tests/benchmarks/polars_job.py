"""The same backfill on one machine, with no JVM and no checks.

    python polars_job.py BOOTSTRAP TOPIC FOLDER START_JSON END_JSON

Needs confluent-kafka, deltalake and polars.
"""

import gc
import io
import json
import sys

import polars as pl
from confluent_kafka import Consumer, Message, TopicPartition
from deltalake import DeltaTable
from shapes import chosen

SCHEMA = {
    "event_id": pl.String,
    "order_id": pl.String,
    "account_id": pl.String,
    "version": pl.Int64,
    "status": pl.String,
    "amount": pl.String,
    "currency": pl.String,
    "channel": pl.String,
    "note": pl.String,
    "occurred_at": pl.String,
}
if chosen().fields:
    SCHEMA |= pl.LazyFrame(schema=SCHEMA).select(**chosen().columns(pl)).collect_schema()


def read(bootstrap: str, topic: str, starts: dict, ends: dict) -> pl.DataFrame:
    consumer = Consumer(
        {
            "bootstrap.servers": bootstrap,
            "group.id": "peer",
            "enable.auto.commit": False,
            "fetch.queue.backoff.ms": 10,
            "fetch.wait.max.ms": 20,
            "queued.min.messages": 50_000,
        }
    )
    frames = []
    for partition, start in starts.items():
        consumer.assign([TopicPartition(topic, int(partition), start)])
        left = ends[partition] - start
        while left:
            values = list(map(Message.value, consumer.consume(min(left, 10_000), 30)))
            frames.append(pl.read_ndjson(io.BytesIO(b"\n".join(values)), schema=SCHEMA))
            left -= len(values)
    return pl.concat(frames).with_columns(
        pl.col("amount").cast(pl.Decimal(18, 2)),
        pl.col("occurred_at").str.to_datetime(
            "%Y-%m-%dT%H:%M:%S%.f%:z", time_unit="us", time_zone="UTC"
        ),
    )


def merge(rows: pl.DataFrame, path: str, key: str, update_when: str) -> None:
    if not DeltaTable.is_deltatable(path):
        rows.write_delta(path)
        return
    options = {"predicate": f"t.{key} = s.{key}", "source_alias": "s", "target_alias": "t"}
    merger = rows.write_delta(path, mode="merge", delta_merge_options=options)
    merger.when_matched_update_all(update_when).when_not_matched_insert_all().execute()


def main(bootstrap: str, topic: str, folder: str, start: str, end: str) -> None:
    events = read(bootstrap, topic, json.loads(start)[topic], json.loads(end)[topic]).unique(
        "event_id"
    )
    orders = events.filter(pl.col("version") == pl.col("version").max().over("order_id"))
    differs = " or ".join(f"(s.{name} is distinct from t.{name})" for name in SCHEMA)
    newer = f"s.version > t.version or (s.version = t.version and ({differs}))"
    merge(events, f"{folder}/order_events", "event_id", differs)
    merge(orders, f"{folder}/orders", "order_id", newer)


if __name__ == "__main__":
    gc.disable()
    main(*sys.argv[1:])
