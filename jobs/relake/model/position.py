"""The ways to name a place in a topic."""

import csv
import json
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal
from zoneinfo import ZoneInfo

from relake.model.errors import UsageError
from relake.model.range import Partition
from relake.model.times import instant
from relake.model.values import duration

EARLIEST, LATEST = -2, -1
"""As in Spark's offsets JSON."""
FORMS = (
    "earliest, latest, a time such as 2027-01-01T13:00Z, -2h, an offset, Spark's offsets JSON,"
    " @FILE, group:NAME, checkpoint:PATH[@BATCH], run:RUN or last-run"
)


@dataclass(frozen=True)
class Saved:
    """A position that something else keeps."""

    kind: Literal["file", "group", "checkpoint", "run", "last-run"]
    name: str = ""


Offsets = dict[Partition, int]
Position = int | datetime | Offsets | Saved
"""An `int` is that offset in every partition."""


def parse_position(written: str, now: datetime, timezone: str | None) -> Position:
    text = written.strip()
    kind, _, name = text.partition(":")
    if text.lower() in ("earliest", "latest"):
        return EARLIEST if text.lower() == "earliest" else LATEST
    if text.lower() == "last-run":
        return Saved("last-run")
    if name and kind in ("group", "checkpoint", "run"):
        return Saved(kind, name)  # type: ignore[arg-type]
    if text.startswith("@"):
        return Saved("file", text[1:])
    if text.startswith("{"):
        return parse_offsets(text, "the offsets JSON")
    if re.fullmatch(r"[0-9]{1,18}|[0-9]{1,3}([,_][0-9]{3}){1,5}", text):
        return int(re.sub("[,_]", "", text))
    try:
        if text.startswith("-"):
            return now - duration(text[1:])
        if re.match(r"[0-9]{4}-", text):
            return instant(text, ZoneInfo(timezone) if timezone else None).astimezone(UTC)
    except (ValueError, OverflowError) as error:
        raise UsageError(f"The position {written!r} cannot be read: {error}.") from None
    raise UsageError(f"{written!r} is not a position. Use {FORMS}.")


def parse_offsets(text: str, origin: str) -> Offsets:
    """Reads Spark's offsets JSON, or the CSV that `kafka-consumer-groups --export` writes."""
    is_json = text.lstrip().startswith("{")
    try:
        rows = _json_rows(text) if is_json else _csv_rows(text)
        found = [
            (Partition(topic, int(number)), int(str(offset))) for topic, number, offset in rows
        ]
    except ValueError, AttributeError, RecursionError, csv.Error:
        found = []
    if not found or not all(EARLIEST <= offset < 2**63 for _, offset in found):
        form = '{"topic": {"0": 100, "1": 250}}' if is_json else "lines of topic,partition,offset"
        raise UsageError(f"Offsets cannot be read from {origin}. Expected {form}.")
    offsets = dict(found)
    for partition, offset in found:
        if offsets[partition] != offset:
            raise UsageError(f"{origin} gives two offsets for {partition}. Keep one.")
    return offsets


def _json_rows(text: str) -> list[list[str]]:
    return [
        [topic, number, offset]
        for topic, offsets in json.loads(text).items()
        for number, offset in offsets.items()
    ]


def _csv_rows(text: str) -> list[list[str]]:
    lines = csv.reader(text.splitlines(), skipinitialspace=True)
    rows = [[cell.strip() for cell in line[-3:]] for line in lines if "".join(line).strip()]
    return [row for row in rows if row[-1].lower() != "offset"]


def parse_partitions(written: str, known: list[Partition]) -> set[Partition]:
    """Reads `0,2-4`, for every topic, or `orders:0,1,refunds:3`."""
    chosen: set[Partition] = set()
    topic = None
    for part in written.replace(",", " ").split() or [""]:
        found = re.fullmatch(r"(?:(.+):)?([0-9]{1,9})(?:-([0-9]{1,9}))?", part)
        if not found:
            raise UsageError(f"--partitions {written!r}: write 0,2-4 or TOPIC:0,1.")
        topic, first, last = found[1] or topic, int(found[2]), int(found[3] or found[2])
        named = {p for p in known if topic in (None, p.topic) and first <= p.number <= last}
        if not any(partition.number == last for partition in named):
            counts = {partition.topic: partition.number for partition in sorted(known)}
            there = "; ".join(f"{name} has 0 to {highest}" for name, highest in counts.items())
            raise UsageError(f"--partitions: there is no partition {part} ({there}).")
        chosen |= named
    return chosen
