"""A range: as it was asked for, and as the fixed offsets that it became."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from relake.model.values import Frozen


class Partition(NamedTuple):
    topic: str
    number: int

    def __str__(self) -> str:
        return f"{self.topic}:{self.number}"


@dataclass(frozen=True)
class Retained:
    """What the log holds of one partition."""

    start: int
    end: int
    """The last stable offset: a committed read goes no further."""
    written: int
    """The high watermark, which an open transaction keeps above `end`."""
    topic_id: str | None = None
    compacted: bool = False
    stamped_on_arrival: bool = False


class Request(Frozen):
    """A range in the user's words."""

    start: str
    end: str | None = None
    partitions: str | None = None
    where: str | None = None
    limit: int | None = None
    rate: float | None = None
    allow_gaps: bool = False
    past_consumer: bool = False
    quarantine: bool = False
    """The records are quarantine entries, and not all that the source has at those offsets."""

    @property
    def narrowed(self) -> bool:
        is_whole = self.partitions is None and self.where is None and self.limit is None
        return self.quarantine or not is_whole


class Span(Frozen):
    """The offsets to read in one partition: `start` included, `end` excluded."""

    topic: str
    partition: int
    start: int
    end: int
    arrived: int
    """Where a window's arrivals end. From here on, only records stamped inside it are taken."""
    missing: int = 0
    """How many offsets just before `start` were asked for, and are no longer kept."""
    topic_id: str | None = None
    compacted: bool = False
    unread: int | None = None
    """Where the window before stopped reading. From here on, earlier stamps are taken too."""

    @property
    def source(self) -> Partition:
        return Partition(self.topic, self.partition)

    @property
    def offsets(self) -> int:
        return self.end - self.start


class Window(Frozen):
    """The times at a range's ends, where they were given as times."""

    start: datetime | None = None
    end: datetime | None = None
    late_until: datetime | None = None
    """Where `source.late` stopped the search for records stamped inside the window."""


class Range(Frozen):
    spans: tuple[Span, ...]
    window: Window
    cluster_id: str | None = None
    gaps: tuple[str, ...] = ()
    """What was asked for and is no longer kept, where `--allow-gaps` let that pass."""

    @property
    def offsets(self) -> int:
        return sum(span.offsets for span in self.spans)
