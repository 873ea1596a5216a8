"""Finding a time in a log whose producers' clocks may be wrong.

Kafka gives the first offset stamped at or after a time, so one record that is stamped ahead
answers for every time up to its own. The records after it show that the time had not yet come.
"""

from collections.abc import Iterator
from datetime import datetime, timedelta

from relake.model.range import Partition, Span
from relake.model.times import to_millis
from relake.read.log import Log

WITNESSES = 1_000
"""How many offsets in a row must agree that a time has passed."""
FAR_AHEAD = timedelta(days=7)
"""More than any producer's delay explains."""


def first_on_time(
    log: Log, source: Partition, offsets: range, at: datetime, beyond: datetime, now: datetime
) -> int | None:
    """The first offset stamped at or after `at`, passing over wrong stamps from `beyond` on."""
    wanted, doubted, future = to_millis(at), to_millis(beyond), to_millis(now + FAR_AHEAD)
    margin = FAR_AHEAD // timedelta(milliseconds=1)
    first, its_stamp = None, 0
    for offset, stamp in _stamps(log, source, offsets):
        if first is not None and offset > first + WITNESSES:
            break
        if 0 <= stamp < its_stamp - margin:
            first, its_stamp = None, 0
        if first is None and wanted <= stamp < future:
            first, its_stamp = offset, stamp
            if stamp < doubted:
                break
    return first


def past(log: Log, source: Partition, offsets: range, at: datetime) -> int:
    """An offset from which WITNESSES offsets in a row hold no record stamped before `at`."""
    offset, stride, until = offsets.start, 0, to_millis(at)
    while offset < offsets.stop:
        probed = _stamps(log, source, range(offset, min(offset + WITNESSES, offsets.stop)))
        last_early = max((each for each, stamp in probed if 0 <= stamp < until), default=None)
        if last_early is None:
            return offset
        # Going too far costs only reading, so the steps grow.
        offset, stride = last_early + 1 + stride, 2 * stride + WITNESSES
    return offsets.stop


def _stamps(log: Log, source: Partition, offsets: range) -> Iterator[tuple[int, int]]:
    """Each offset with its timestamp, in order. A dump's slices come in any order."""
    start, size = offsets.start, WITNESSES + 1
    while start < offsets.stop:
        end = min(start + size, offsets.stop)
        span = Span(topic=source.topic, partition=source.number, start=start, end=end, arrived=end)
        batches = (batch for part in log.slices([span], 1, None) for batch in part.batches())
        yield from sorted(
            pair for batch in batches for pair in zip(batch.offsets, batch.timestamps, strict=True)
        )
        start, size = end, min(10 * size, 1_000_000)
