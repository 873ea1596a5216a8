"""Counting records by their timestamps as they are read, which spares the engine a pass."""

import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from relake.model.batch import Slice
from relake.model.records import BUCKET, CLASS, COUNT, KAFKA, REASON, TIMELINE
from relake.model.timeline import Timeline, slot_width


@dataclass(frozen=True)
class Timed:
    """Adds one TIMELINE row to each slice's decoded rows."""

    decode: Callable[[Slice], Iterator[pa.RecordBatch]]

    def __call__(self, part: Slice) -> Iterator[pa.RecordBatch]:
        timelines: list[Timeline] = []
        for rows in self.decode(part):
            timelines += _timeline(rows)
            yield rows
        if whole := Timeline.merged(timelines):
            # Equal rows are counted as one, and two slices may well have equal timelines.
            row = {BUCKET: TIMELINE, CLASS: uuid.uuid4().hex, REASON: whole.model_dump_json()}
            yield pa.RecordBatch.from_pylist([{**row, COUNT: 0}], rows.schema)


def _timeline(rows: pa.RecordBatch) -> Iterator[Timeline]:
    micros = rows[KAFKA].drop_null().field("timestamp").drop_null().cast(pa.int64())
    seconds = micros.to_numpy() // 1_000_000
    if len(seconds := seconds[seconds >= 0]):
        first = int(seconds.min())
        width = slot_width(first, int(seconds.max()))
        counts = np.bincount(seconds // width - first // width)
        yield Timeline(start=first // width * width, seconds=width, records=counts.tolist())
