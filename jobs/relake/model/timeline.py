"""How many records bear each time, in a few slots however long the range is."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Self

from relake.model.values import Frozen

MOST_SLOTS = 96
ROUND_SECONDS = (1, 5, 15, 30, 60, 300, 900, 1800, 3600, 10_800, 21_600, 43_200, 86_400)


def slot_width(first: int, last: int, at_least: int = 1) -> int:
    """The finest width that spans these seconds."""
    return next(w for w in _widths() if w >= at_least and last // w - first // w < MOST_SLOTS)


def _widths() -> Iterator[int]:
    """Each divides the next, so that fine slots add up to coarse ones exactly."""
    yield from ROUND_SECONDS
    width = ROUND_SECONDS[-1]
    while True:
        yield (width := width * 2)


class Timeline(Frozen):
    start: int
    """Where the first slot begins, in seconds since 1970."""
    seconds: int
    """The width of a slot."""
    records: tuple[int, ...]

    @property
    def slots(self) -> range:
        """Where each slot begins."""
        return range(self.start, self.start + self.seconds * len(self.records), self.seconds)

    @classmethod
    def merged(cls, parts: Iterable[Self]) -> Self | None:
        if not (parts := list(parts)):
            return None
        first, last = min(part.start for part in parts), max(part.slots[-1] for part in parts)
        width = slot_width(first, last, max(part.seconds for part in parts))
        counts: Counter[int] = Counter()
        for part in parts:
            for begins, count in zip(part.slots, part.records, strict=True):
                counts[begins // width] += count
        numbers = range(first // width, last // width + 1)
        return cls(
            start=numbers[0] * width, seconds=width, records=tuple(counts[n] for n in numbers)
        )
