"""Log lines for machines: one JSON object each, with the run and the place in the log."""

import json
import logging
from datetime import UTC, datetime

from relake.model.receipt import Receipt
from relake.report.verdict import verdict
from relake.systems.progress import log

FIELDS = ("topic", "partition", "offset", "end", "sink", "status", "exit_code")


class JsonLines(logging.Formatter):
    """A line names the run that was last announced, whichever thread wrote it."""

    job: str | None = None
    run: str | None = None

    def format(self, record: logging.LogRecord) -> str:
        given = vars(record)
        self.job, self.run = given.get("job", self.job), given.get("run", self.run)
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            "job": self.job,
            "run": self.run,
        }
        return json.dumps(line | {field: given[field] for field in FIELDS if field in given})


def announce(receipt: Receipt) -> None:
    log.info("Starting", extra={"job": receipt.job, "run": receipt.run})
    for span in receipt.range:
        place = {"topic": span.topic, "partition": span.partition, "offset": span.start}
        log.info("%s offsets of %s", span.offsets, span.source, extra={**place, "end": span.end})


def conclude(receipt: Receipt) -> None:
    run = {"job": receipt.job, "run": receipt.run}
    for reason in receipt.quarantine_reasons:
        source, _, offset = reason.example.rpartition("@")
        topic, _, partition = source.rpartition(":")
        place = {"topic": topic, "partition": int(partition), "offset": int(offset)}
        log.warning("%s quarantined: %s", reason.records, reason.reason, extra=run | place)
    for name, sink in receipt.sinks.items():
        log.info("%s rows differed", sink.differences, extra={**run, "sink": name})
    log.info("%s", verdict(receipt), extra={**run, "status": receipt.status})
