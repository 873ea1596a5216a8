"""Time a whole `relake run` over the same events as JSON, Avro and Protobuf.

    python tests/benchmarks/formats.py [EVENTS] [--rounds N]

It starts its own broker. Each run fills new tables, and the best of the rounds is reported.
"""

import argparse
import json
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from io import BytesIO
from pathlib import Path

import fastavro
import workload
import yaml

sys.path.append(str(Path(__file__).parents[1]))

from relake.systems.broker import Broker
from support.cli import COMMAND
from support.decoding import avro_record
from support.kafka import Kafka
from support.protos import compiled
from support.registry import LocalRegistry, Writer

TEXTS = ("event_id", "order_id", "account_id", "status", "currency", "channel", "note")
SCHEMA = dict.fromkeys(TEXTS, "string") | {
    "version": "long",
    "amount": "decimal(18,2)",
    "occurred_at": "timestamp",
}
AVRO = avro_record(
    **dict.fromkeys(TEXTS, "string"),
    version="long",
    amount={"type": "bytes", "logicalType": "decimal", "precision": 18, "scale": 2},
    occurred_at={"type": "long", "logicalType": "timestamp-millis"},
)
PROTO = f"""
import "google/protobuf/timestamp.proto";
message Order {{
  {" ".join(f"string {name} = {number};" for number, name in enumerate(TEXTS, 1))}
  int64 version = 8;
  string amount = 9;
  google.protobuf.Timestamp occurred_at = 10;
}}
"""


def encoders(folder, writers, example):
    """The real serializer registers each schema. The rest reuse its prefix, which is quicker."""
    order = compiled(folder, order=PROTO)["shop.Order"]
    schema = fastavro.parse_schema(AVRO)
    avro_prefix = writers["avro"].avro(AVRO, example).value[:5]
    protobuf_prefix = writers["protobuf"].protobuf(order()).value

    def as_avro(event):
        fastavro.schemaless_writer(stream := BytesIO(), schema, event)
        return avro_prefix + stream.getvalue()

    def as_protobuf(event):
        return (
            protobuf_prefix + order(**event | {"amount": str(event["amount"])}).SerializeToString()
        )

    def as_json(event):
        return json.dumps(event, default=str)

    return {"json": as_json, "avro": as_avro, "protobuf": as_protobuf}


def timed_run(folder, source, count):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    sinks = {
        "events": {"kind": "events", "table": "events"},
        "orders": {"kind": "state", "table": "orders", "key": "order_id", "watermark": "version"},
    }
    job = {"name": "formats", "workspace": "workspace", "source": source, "sinks": sinks}
    (folder / "job.yaml").write_text(yaml.safe_dump(job))
    began, used = time.monotonic(), cpu_seconds()
    command = [*COMMAND, "run", "job.yaml", "--from", "earliest", "--json"]
    receipt = json.loads(subprocess.check_output(command, cwd=folder))
    assert receipt["records"]["accepted"] == count, receipt["records"]
    return time.monotonic() - began, cpu_seconds() - used


def cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main(folder, count, rounds):
    events = workload.events(count, seed=1)
    with Broker(folder / "kafka") as broker, LocalRegistry() as registry:
        kafka = Kafka(broker.bootstrap)
        names = ("json", "avro", "protobuf")
        writers = {name: Writer(registry.url, kafka.topic(workload.PARTITIONS)) for name in names}
        for name, encode in encoders(folder, writers, events.row(0, named=True)).items():
            for number, part in enumerate(events.iter_slices(20_000)):
                values = map(encode, part.iter_rows(named=True))
                kafka.send(writers[name].topic, *values, partition=number % workload.PARTITIONS)
        times = {name: [] for name in names}
        for _ in range(rounds):
            for name in names:
                source = {"topics": writers[name].topic, "format": name, "schema": SCHEMA}
                source["kafka"] = {"bootstrap.servers": broker.bootstrap}
                source |= {} if name == "json" else {"registry": registry.url}
                times[name].append(timed_run(folder / "run", source, count))
    best = {name: [min(each) for each in zip(*runs, strict=True)] for name, runs in times.items()}
    print(f"{count:,} events\nformat     seconds  ratio  CPU seconds  ratio")
    for name, (wall, cpu) in best.items():
        wall_ratio, cpu_ratio = wall / best["json"][0], cpu / best["json"][1]
        print(f"{name:9}{wall:9.1f}{wall_ratio:7.2f}{cpu:13.1f}{cpu_ratio:7.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("events", type=int, nargs="?", default=1_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        main(Path(work), args.events, args.rounds)
