"""Counting records by their timestamps as they are read, which spares the engine a pass."""

import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from relake.model.batch import Slice
from relake.model.records import BUCKET, CLASS, COUNT, KAFKA, REASON, TIMELINE
from relake.model.timeline import Timeline, slot_width


@dataclass(frozen=True)
class Timed:
    """Adds one TIMELINE row to each slice's decoded rows."""

    decode: Callable[[Slice], Iterator[pa.RecordBatch]]

    def __call__(self, part: Slice) -> Iterator[pa.RecordBatch]:
        stamps = []
        for rows in self.decode(part):
            stamps.append(pc.struct_field(rows[KAFKA], "timestamp"))
            yield rows
        if timeline := _timeline(pa.concat_arrays(stamps)):
            # Equal rows are counted as one, and two slices may well have equal timelines.
            row = {BUCKET: TIMELINE, CLASS: uuid.uuid4().hex, REASON: timeline.model_dump_json()}
            yield pa.RecordBatch.from_pylist([{**row, COUNT: 0}], rows.schema)


def _timeline(stamps: pa.Array) -> Timeline | None:
    seconds = stamps.drop_null().cast(pa.int64()).to_numpy() // 1_000_000
    if not len(seconds := seconds[seconds >= 0]):
        return None
    first = int(seconds.min())
    width = slot_width(first, int(seconds.max()))
    counts = np.bincount(seconds // width - first // width)
    return Timeline(start=first // width * width, seconds=width, records=tuple(counts.tolist()))
