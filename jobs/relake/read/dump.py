"""A recorded topic as a source of records: `kcat -J` lines, Parquet or Delta.

Only the records' positions are held in memory. Their bytes are read a piece at a time.
"""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from relake.model.batch import BATCH_RECORDS, Batch, Slice
from relake.model.errors import Refused, UsageError
from relake.model.range import Partition, Retained, Span
from relake.model.times import to_millis
from relake.read.dump_files import Piece, pieces_of


@dataclass(frozen=True)
class Places:
    """One partition's records, by offset."""

    offsets: NDArray[np.int64]
    stamps: NDArray[np.int64]
    pieces: NDArray[np.int64]
    rows: NDArray[np.int64]


@dataclass(frozen=True)
class DumpSlice:
    piece: Piece | None
    rows: dict[Partition, NDArray[np.int64]]
    offsets: int
    rate: float | None = None

    def batches(self) -> Iterator[Batch]:
        for source, rows in self.rows.items():
            for first in range(0, len(rows), BATCH_RECORDS):
                part = self._records.take(rows[first : first + BATCH_RECORDS])
                time.sleep(len(part) / self.rate if self.rate else 0)
                offsets, stamps, keys, values = (
                    part[name].to_pylist() for name in ("offset", "timestamp", "key", "value")
                )
                yield Batch(source, offsets, stamps, keys, values, _headers(part["headers"]))

    @cached_property
    def _records(self) -> pa.Table:
        assert self.piece is not None
        return self.piece.read(whole=True)


def _headers(column: pa.ChunkedArray) -> list[Any]:
    return [listed and [(h["key"], h["value"]) for h in listed] for listed in column.to_pylist()]


class Dump:
    id = None

    def __init__(self, location: str) -> None:
        self._location = location

    def retained(self, topics: Sequence[str]) -> dict[Partition, Retained]:
        held = sorted({partition.topic for partition in self._places})
        if absent := [topic for topic in topics if topic not in held]:
            raise UsageError(
                f"The dump {self._location} has no record of the topic {absent[0]!r}. It holds:"
                f" {', '.join(held) or 'nothing'}."
            )
        return {
            key: Retained(int(at.offsets[0]), int(at.offsets[-1]) + 1, int(at.offsets[-1]) + 1)
            for key, at in sorted(self._places.items())
            if key.topic in topics
        }

    def first_stamped(self, partitions: Iterable[Partition], at: datetime) -> dict[Partition, int]:
        places = {key: self._places[key] for key in partitions}
        later = {key: each.offsets[each.stamps >= to_millis(at)] for key, each in places.items()}
        return {key: int(offsets[0]) for key, offsets in later.items() if len(offsets)}

    def oldest_stamps(self, partitions: Iterable[Partition]) -> dict[Partition, int]:
        return {key: int(self._places[key].stamps[0]) for key in partitions}

    def committed(self, group: str) -> dict[Partition, int]:
        raise UsageError(f"A dump has no consumer groups, so `group:{group}` cannot be found.")

    def slices(self, spans: Sequence[Span], readers: int, rate: float | None) -> list[Slice]:
        wanted: dict[int, dict[Partition, NDArray[np.int64]]] = {}
        for span in spans:
            at = self._places[span.source]
            inside = slice(*at.offsets.searchsorted([span.start, span.end]))
            for piece in np.unique(at.pieces[inside]).tolist():
                rows = at.rows[inside][at.pieces[inside] == piece]
                wanted.setdefault(piece, {})[span.source] = rows
        share = rate and rate / max(min(readers, len(wanted)), 1)
        found = [
            DumpSlice(self._pieces[piece], rows, sum(map(len, rows.values())), share)
            for piece, rows in wanted.items()
        ]
        holes = sum(span.offsets for span in spans) - sum(part.offsets for part in found)
        return [*found, DumpSlice(None, {}, holes)]

    def confirm(self, spans: Sequence[Span]) -> None:
        if pieces_of(self._location) != self._pieces:
            raise Refused(f"The dump {self._location} changed during the read. Run again.")

    @cached_property
    def _pieces(self) -> list[Piece]:
        return pieces_of(self._location)

    @cached_property
    def _places(self) -> dict[Partition, Places]:
        tables = []
        for number, piece in enumerate(self._pieces):
            table = piece.read(whole=False)
            table = table.append_column("piece", pa.repeat(number, len(table)))
            tables.append(table.append_column("row", [np.arange(len(table))]))
        if not tables:
            return {}
        columns = ("offset", "timestamp", "piece", "row")
        grouping = pa.concat_tables(tables).group_by(["topic", "partition"], use_threads=False)
        groups = grouping.aggregate([(column, "list") for column in columns])
        places = {}
        for row in range(len(groups)):
            key = Partition(groups["topic"][row].as_py(), groups["partition"][row].as_py())
            offsets, stamps, pieces, rows = (
                groups[f"{c}_list"][row].values.to_numpy() for c in columns
            )
            # Captures that overlap hold a record twice. It is one record, with one timestamp.
            kept, first, copy_of = np.unique(offsets, return_index=True, return_inverse=True)
            if len(clashes := offsets[stamps != stamps[first][copy_of]]):
                raise UsageError(
                    f"The dump {self._location} holds two different records at {key}@{clashes[0]}."
                    " Keep the captures of a recreated topic in separate dumps."
                )
            places[key] = Places(kept, stamps[first], pieces[first], rows[first])
        return places
