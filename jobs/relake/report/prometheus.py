"""How a command ended, as Prometheus text for the node exporter's textfile collector."""

import time
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Gauge, generate_latest

from relake.model.receipt import OUTCOMES, Receipt

GAUGES = {
    "exit_code": "The command's exit code.",
    "finished_timestamp_seconds": "When the command ended.",
    "duration_seconds": "How long the run took.",
    "offsets": "The range's offsets, by where they went.",
    "end_offset": "Where the range ends, excluded.",
    "keys": "The range's keys, by outcome.",
    "table_rows": "The rows that the table holds.",
    "checks_failed": "The checks that did not pass.",
}
Sample = tuple[str, dict[str, str], float]


def metrics_text(job: str, command: str, exit_code: int, receipt: Receipt | None) -> bytes:
    samples: list[Sample] = [
        ("exit_code", {}, exit_code),
        ("finished_timestamp_seconds", {}, time.time()),
        *(_of(receipt) if receipt else ()),
    ]
    registry, gauges = CollectorRegistry(), dict[str, Gauge]()
    for name, own, value in samples:
        labels = {"relake_job": job, "command": command, **own}  # Prometheus sets `job` itself
        if name not in gauges:
            gauges[name] = Gauge(f"relake_{name}", GAUGES[name], labels, registry=registry)
        gauges[name].labels(**labels).set(value)
    return generate_latest(registry)


def _of(receipt: Receipt) -> Iterator[Sample]:
    yield "duration_seconds", {}, receipt.seconds
    yield "checks_failed", {}, len(receipt.failed_checks)
    for bucket, count in receipt.records.model_dump(exclude={"offsets"}).items():
        yield "offsets", {"bucket": bucket}, count
    for span in receipt.range:
        yield "end_offset", {"topic": span.topic, "partition": str(span.partition)}, span.end
    for name, sink in receipt.sinks.items():
        yield "table_rows", {"sink": name}, (sink.after or sink.before).rows
        for outcome in (*OUTCOMES, "unsure", "deduplicated", "unexplained"):
            yield "keys", {"sink": name, "outcome": outcome}, getattr(sink, outcome)
