"""Records as they were read, a column at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from relake.model.origin import Headers
from relake.model.range import Partition

NO_TIMESTAMP = -1
BATCH_RECORDS = 2_000
"""Enough to outweigh the cost of a call to Arrow, and few enough for the processor's cache."""


@dataclass(frozen=True)
class Batch:
    """Records of one partition."""

    source: Partition
    offsets: Sequence[int]
    timestamps: Sequence[int]
    """Milliseconds since 1970, or `NO_TIMESTAMP`."""
    keys: Sequence[bytes | None]
    values: Sequence[bytes | None]
    headers: Sequence[Headers | None]

    def __len__(self) -> int:
        return len(self.offsets)

    def take(self, rows: Sequence[int]) -> Batch:
        columns = (self.offsets, self.timestamps, self.keys, self.values, self.headers)
        return Batch(self.source, *([column[row] for row in rows] for column in columns))  # type: ignore[arg-type]


class Slice(Protocol):
    """A part of a range that any process can read. It pickles."""

    @property
    def offsets(self) -> int:
        """How many offsets it accounts for, with a record or without."""

    def batches(self) -> Iterator[Batch]: ...
