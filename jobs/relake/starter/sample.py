"""A sample from both ends of every partition, so that it holds the oldest and newest shapes."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import NamedTuple

from relake.model.batch import Batch
from relake.model.origin import Headers
from relake.model.range import Partition, Span
from relake.read.log import Log

SAMPLE_RECORDS, FEWEST_AT_AN_END = 4000, 20
READERS = 8
LONGEST_STEP = 100_000


class Sampled(NamedTuple):
    key: bytes | None
    value: bytes
    headers: Headers | None


def sample_of(log: Log, topic: str) -> list[Batch]:
    retained = log.retained([topic])
    count = max(SAMPLE_RECORDS // (2 * len(retained)), FEWEST_AT_AN_END)

    def ends(partition: Partition) -> list[Batch]:
        kept = retained[partition]
        first = _first(log, partition, kept.start, kept.end, count)
        after = first[-1].offsets[-1] + 1 if first else kept.end
        return first + _last(log, partition, after, kept.end, count)

    with ThreadPoolExecutor(READERS) as pool:
        return list(chain.from_iterable(pool.map(ends, retained)))


def with_values(batches: list[Batch]) -> list[Sampled]:
    return [
        Sampled(key, value, headers)
        for batch in batches
        for key, value, headers in zip(batch.keys, batch.values, batch.headers, strict=True)
        if value is not None
    ]


def _first(log: Log, partition: Partition, start: int, end: int, count: int) -> list[Batch]:
    taken: list[Batch] = []
    for batch in _batches(log, partition, start, end):
        taken.append(batch.take(range(min(count, len(batch)))))
        if not (count := count - len(taken[-1])):
            break
    return taken


def _last(log: Log, partition: Partition, start: int, end: int, count: int) -> list[Batch]:
    """The last offsets may all be markers or aborted records, so it steps further back."""
    taken: list[Batch] = []
    reach = count
    while count and end > start:
        earlier = max(end - reach, start)
        for batch in reversed(list(_batches(log, partition, earlier, end))):
            if count:
                taken.insert(0, batch.take(range(len(batch))[-count:]))
                count -= len(taken[0])
        end, reach = earlier, min(reach * 2, LONGEST_STEP)
    return taken


def _batches(log: Log, partition: Partition, start: int, end: int) -> Iterator[Batch]:
    if start < end:
        topic, number = partition
        span = Span(topic=topic, partition=number, start=start, end=end, arrived=end)
        for part in log.slices([span], 1, None):
            yield from part.batches()
