"""Quarantine entries, read with no engine: to be shown, published, or replayed as a source."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import chain
from typing import NamedTuple

import pyarrow as pa

from relake.model.batch import BATCH_RECORDS, NO_TIMESTAMP, Batch, Slice
from relake.model.errors import UsageError
from relake.model.origin import Header, Origin, dead_letter_headers, own_origin
from relake.model.range import Partition, Retained, Span
from relake.model.times import to_millis
from relake.systems import parquet


class Quarantined(NamedTuple):
    source: Partition
    topic_id: str | None
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: list[Header]
    kind: str
    reason: str

    @property
    def as_dead_letter(self) -> list[Header]:
        """Its headers in a dead-letter topic."""
        stamped = None if self.timestamp == NO_TIMESTAMP else self.timestamp
        place = Origin(*self.source, self.offset, stamped, 1)
        origin = own_origin(self.headers, *self.source, self.key, self.value)
        return dead_letter_headers(self.headers, origin or place, self.kind, self.reason)


def entries_in(folder: str) -> Iterator[Quarantined]:
    return chain.from_iterable(map(_entries, parquet.batches_in(folder, BATCH_RECORDS)))


def _entries(batch: pa.RecordBatch) -> Iterator[Quarantined]:
    millis = batch["timestamp"].cast(pa.timestamp("ms", "UTC"), safe=False).cast(pa.int64())
    rows = batch.drop_columns("timestamp").to_pylist()
    for row, stamp in zip(rows, millis.fill_null(NO_TIMESTAMP).to_pylist(), strict=True):
        yield Quarantined(
            Partition(row["topic"], row["partition"]),
            row["topic_id"],
            row["offset"],
            stamp,
            row["key"],
            row["value"],
            [(header["key"], header["value"]) for header in row["headers"] or ()],
            row["class"],
            row["reason"],
        )


@dataclass(frozen=True)
class QuarantineSlice:
    entries: Sequence[Quarantined]
    offsets: int

    def batches(self) -> Iterator[Batch]:
        for first in range(0, len(self.entries), BATCH_RECORDS):
            some = self.entries[first : first + BATCH_RECORDS]
            sources, _, *columns, _, _ = map(list, zip(*some, strict=True))
            yield Batch(sources[0], *columns)


class QuarantineLog:
    """The entries as a log that has no record at any other offset."""

    id = None

    def __init__(self, entries: Iterable[Quarantined]) -> None:
        self._entries: dict[Partition, list[Quarantined]] = defaultdict(list)
        for entry in sorted(entries, key=lambda each: (each.source, each.offset)):
            self._entries[entry.source].append(entry)

    def retained(self, topics: Sequence[str]) -> dict[Partition, Retained]:
        """Every topic that it has: an entry outlives its topic's place in the job."""
        return {
            source: Retained(0, held[-1].offset + 1, held[-1].offset + 1, held[-1].topic_id)
            for source, held in self._entries.items()
        }

    def first_stamped(self, partitions: Iterable[Partition], at: datetime) -> dict[Partition, int]:
        later = (e for p in partitions for e in self._entries[p] if e.timestamp >= to_millis(at))
        return {entry.source: entry.offset for entry in reversed(list(later))}

    def oldest_stamps(self, partitions: Iterable[Partition]) -> dict[Partition, int]:
        return {partition: self._entries[partition][0].timestamp for partition in partitions}

    def committed(self, group: str) -> dict[Partition, int]:
        raise UsageError(f"A quarantine has no groups, so `group:{group}` cannot be found.")

    def slices(self, spans: Sequence[Span], readers: int, rate: float | None) -> list[Slice]:
        return [
            QuarantineSlice(
                [e for e in self._entries[span.source] if span.start <= e.offset < span.end],
                span.offsets,
            )
            for span in spans
        ]

    def confirm(self, spans: Sequence[Span]) -> None:
        """Entries are never rewritten, so there is nothing to confirm."""
