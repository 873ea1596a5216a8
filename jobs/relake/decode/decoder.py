"""From a slice of the range to rows that account for every offset in it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import tzinfo
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from relake.decode.columns import Column
from relake.decode.fault import Faults, Unreadable
from relake.decode.parsed import Format, Parsed, unknown_fields
from relake.decode.places import as_read, offsets_of, positions, standing_elsewhere
from relake.model import types
from relake.model.batch import Batch, Slice
from relake.model.range import Partition, Span, Window
from relake.model.records import (
    BUCKET,
    CLASS,
    COUNT,
    KAFKA,
    KAFKA_KEY,
    KEY,
    RAW,
    REASON,
    RECORD,
    UNKNOWN_FIELD,
    record_schema,
)
from relake.model.times import to_millis
from relake.systems.arrow import arrow_schema

MAX_UNKNOWN_FIELDS = 100


@dataclass(frozen=True)
class Decoder:
    """Runs where the records are read, so it pickles."""

    format: Format
    events: types.Struct
    zone: tzinfo | None
    window: Window
    spans: Mapping[Partition, Span]
    first_record: Mapping[Partition, int]
    """The number of each span's first offset."""
    key_fields: tuple[str, ...]
    """The fields that a tombstone's key gives."""
    fragile_fields: tuple[str, ...] | None
    """Only an event with a null here can be quarantined later, and needs its bytes. None: any."""

    @property
    def schema(self) -> types.Struct:
        return record_schema(self.events)

    @cached_property
    def _arrow_schema(self) -> pa.Schema:
        return arrow_schema(self.schema)

    def __call__(self, part: Slice) -> Iterator[pa.RecordBatch]:
        delivered = taken = 0
        unknown: set[str] = set()
        for read in part.batches():
            batch = self._in_window(read)
            delivered, taken = delivered + len(read), taken + len(batch)
            if batch:
                parsed = self.format.parse(batch)
                unknown.update(unknown_fields(parsed.sample, self.events))
                yield self._rows(batch, parsed)
        tallies: list[dict[str, Any]] = [
            {BUCKET: "no_record", COUNT: part.offsets - delivered},
            {BUCKET: "after_window", COUNT: delivered - taken},
        ]
        for field in sorted(unknown)[:MAX_UNKNOWN_FIELDS]:
            tallies.append({BUCKET: UNKNOWN_FIELD, COUNT: 0, REASON: field})
        yield pa.RecordBatch.from_pylist(tallies, self._arrow_schema)

    def _in_window(self, batch: Batch) -> Batch:
        arrived, unread = self.spans[batch.source].arrived, self.spans[batch.source].unread
        if self.window.end is None or max(batch.offsets) < arrived:
            return batch
        stamps = np.array(batch.timestamps)
        start = to_millis(self.window.start) if self.window.start else 0
        stamped_inside = (stamps >= start) & (stamps < to_millis(self.window.end))
        if unread is not None:
            stamped_inside |= (stamps < start) & (np.array(batch.offsets) >= unread)
        taken = stamped_inside | (np.array(batch.offsets) < arrived)
        return batch.take(np.flatnonzero(taken).tolist())

    def _rows(self, batch: Batch, parsed: Parsed) -> pa.RecordBatch:
        size, span, faults = len(batch), self.spans[batch.source], parsed.faults
        tombstones, from_keys, converted = [], {}, parsed.converted()
        if not all(batch.values):
            tombstones = [row for row, value in enumerate(batch.values) if value is None]
            from_keys = self._with_keys(parsed.columns, batch, tombstones, faults)

        def column(name: str, kind: types.Type) -> pa.Array:
            reader, given = Column(name, range(size), self.zone, faults), converted.get(name)
            if given is None or name in from_keys:
                return reader.read(from_keys.get(name) or parsed.columns[name], kind)
            if given.type == self._arrow_schema.field(name).type:
                return given
            return reader.read_spelled(given, lambda: parsed.columns[name], kind)

        columns = {name: column(name, kind) for name, kind in self.events.fields.items()}
        buckets = dict.fromkeys(tombstones, "tombstones") | dict.fromkeys(faults, "quarantined")
        buckets |= dict.fromkeys(parsed.ignored, "filtered")
        topic_ids = {each.topic: each.topic_id for each in self.spans.values()}
        offsets = offsets_of(batch)
        places = positions(batch, offsets, topic_ids)
        kept = self._needing_bytes(columns, [*buckets, *standing_elsewhere(places)])
        columns |= {
            KAFKA: places,
            KAFKA_KEY: pa.array(batch.keys, pa.binary()),
            RAW: as_read(batch, span.topic_id, kept),
            RECORD: pc.add(offsets, self.first_record[batch.source] - span.start),
            BUCKET: _sparse(buckets, size),
            COUNT: pa.repeat(1, size),
            CLASS: _sparse({row: fault.kind for row, fault in faults.items()}, size),
            REASON: _sparse({row: fault.reason for row, fault in faults.items()}, size),
        }
        return pa.RecordBatch.from_pydict(columns, self._arrow_schema)

    def _with_keys(
        self, values: Mapping[str, Sequence[Any]], batch: Batch, rows: list[int], faults: Faults
    ) -> dict[str, list[Any]]:
        """The key fields, with what the tombstones' Kafka keys give them."""
        filled = {field: list(values[field]) for field in self.key_fields if field != KEY}
        for row in rows if filled else ():
            raw = batch.keys[row]
            try:
                key = self.format.parse_key(raw, batch.headers[row]) if raw else None
            except Unreadable as error:
                faults[row] = error.fault
                continue
            for field, column in filled.items():
                whole = key if len(filled) == 1 else None
                column[row] = key.get(field) if isinstance(key, dict) else whole
        return filled

    def _needing_bytes(self, columns: Mapping[str, pa.Array], rows: list[int]) -> list[int] | None:
        if self.fragile_fields is None:
            return None
        nulls = [columns[field] for field in self.fragile_fields if columns[field].null_count]
        return sorted(
            set(rows).union(*(pc.indices_nonzero(c.is_null()).to_pylist() for c in nulls))
        )


def _sparse(values: Mapping[int, str], size: int) -> pa.Array:
    if not values:
        return pa.nulls(size, pa.string())
    return pa.array(list(map(values.get, range(size))), pa.string())
