"""Where each record stands, and what it was, as Arrow columns."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from relake.model.batch import Batch
from relake.model.origin import Origin, own_origin
from relake.model.records import AS_READ, HEADERS, POSITION
from relake.model.times import LAST_MILLISECOND, to_micros
from relake.systems.arrow import arrow_type


def offsets_of(batch: Batch) -> pa.Array:
    given = batch.offsets
    is_unbroken = isinstance(given, range)
    return pa.array(np.arange(given[0], given[-1] + 1) if is_unbroken else given, pa.int64())


def positions(batch: Batch, offsets: pa.Array, topic_ids: Mapping[str, str | None]) -> pa.Array:
    """A record with dead-letter headers stands just after its origin."""
    size, topic = len(batch), batch.source.topic
    origins = _origins(batch) if any(batch.headers) else []
    if not any(origins):
        place = _place(batch, offsets, topic_ids[topic])
        attempts = pa.repeat(pa.scalar(0, pa.int32()), size)
        return pa.StructArray.from_arrays([*place, attempts], list(POSITION.fields))
    rows = []
    for origin, offset, stamp in zip(origins, batch.offsets, batch.timestamps, strict=True):
        if origin:
            first_stamp = stamp if origin.timestamp is None else origin.timestamp
            where = (origin.topic, topic_ids.get(origin.topic), origin.partition, origin.offset)
            rows.append((*where, to_micros(first_stamp), origin.attempt))
        else:
            rows.append((topic, topic_ids[topic], batch.source.number, offset, to_micros(stamp), 0))
    return pa.array(rows, arrow_type(POSITION))


def _origins(batch: Batch) -> list[Origin | None]:
    records = zip(batch.headers, batch.keys, batch.values, strict=True)
    return [
        own_origin(headers, *batch.source, key, value) if headers else None
        for headers, key, value in records
    ]


def standing_elsewhere(places: pa.Array) -> list[int]:
    """The rows that stand at an origin. Their bytes are kept, since other rows may dispute it."""
    rows: list[int] = np.flatnonzero(places.field("attempt").to_numpy()).tolist()
    return rows


def as_read(batch: Batch, topic_id: str | None, rows: Sequence[int] | None = None) -> pa.Array:
    """The records byte for byte: those at `rows` with the others null, or all of them."""
    if rows is not None:
        if not rows:
            return pa.nulls(len(batch), arrow_type(AS_READ))
        taken = np.full(len(batch), -1)
        taken[rows] = np.arange(len(rows))
        return as_read(batch.take(rows), topic_id).take(pa.array(taken, mask=taken < 0))
    place = _place(batch, offsets_of(batch), topic_id)
    content = [
        pa.array(batch.keys, pa.binary()),
        pa.array(batch.values, pa.binary()),
        pa.array(batch.headers, arrow_type(HEADERS)),
    ]
    return pa.StructArray.from_arrays([*place, *content], list(AS_READ.fields))


def _place(batch: Batch, offsets: pa.Array, topic_id: str | None) -> list[pa.Array]:
    millis = np.fromiter(batch.timestamps, np.int64, len(batch))
    unstamped = (millis < 0) | (millis > LAST_MILLISECOND)
    return [
        pa.repeat(pa.scalar(batch.source.topic, pa.string()), len(batch)),
        pa.repeat(pa.scalar(topic_id, pa.string()), len(batch)),
        pa.repeat(pa.scalar(batch.source.number, pa.int32()), len(batch)),
        offsets,
        pa.array(millis * 1000, pa.timestamp("us", "UTC"), mask=unstamped),
    ]
