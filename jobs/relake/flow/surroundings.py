"""The log around a run's range: what it still has, and which parts of it the doubts need."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from math import ceil
from typing import NamedTuple

from pyspark.sql import DataFrame

from relake.evidence.doubts import Earlier
from relake.flow import intake
from relake.flow.run import Run
from relake.model.consumer import LIVE_LAG
from relake.model.horizon import Horizon
from relake.model.position import Offsets, parse_position
from relake.model.range import Partition, Range, Span, Window
from relake.model.receipt import Receipt
from relake.model.records import BUCKET, RECORD
from relake.model.times import from_millis
from relake.read.locator import Locator
from relake.read.log import Log, log_of
from relake.sinks.binding import Binding
from relake.systems import frames, progress
from relake.systems.shelf import Saved, Shelf

LOOK_BACK = 10_000
"""How many offsets before its range a job's own table looks for the first copy of an event."""
STRETCH_OFFSETS = 4_000_000
"""How many are read at once, before all but the evidence among them is dropped."""


class Oldest(NamedTuple):
    """Of the winners in doubt in one partition."""

    offset: int
    timestamp: datetime | None


@dataclass(frozen=True)
class Reach:
    earlier: Earlier
    later: bool
    oldest: Mapping[Partition, Oldest]
    tells_pending: bool
    """Whether it matters how far the live consumer has come."""


class Stretch(NamedTuple):
    spans: tuple[Span, ...]
    is_earlier: bool = False
    is_pending: bool = False


@dataclass(frozen=True)
class Read:
    """Some records, judged by the job alone."""

    records: Saved
    rejected: Saved
    has_quarantined: bool

    @property
    def passed(self) -> DataFrame:
        return intake.passing(self.records.rows, self.rejected)

    def in_bucket(self, bucket: str) -> DataFrame:
        """Those that decoded keep a null BUCKET."""
        verdicts = self.rejected.rows.where(f"{BUCKET} = '{bucket}'").select(RECORD)
        undecoded = self.records.rows.where(f"{BUCKET} = '{bucket}' and {RECORD} is not null")
        return frames.stacked(undecoded, frames.having(self.records.rows, verdicts))


@dataclass(frozen=True)
class Surroundings:
    """Asked only once the tables have been opened, so the log holds all that they were given."""

    run: Run
    receipt: Receipt
    bindings: Mapping[str, Binding]

    @property
    def _is_apart(self) -> bool:
        """Beyond a quarantine's entries lies the whole of the job's own source."""
        return bool(self.receipt.request and self.receipt.request.quarantine)

    @cached_property
    def log(self) -> Log:
        return log_of(self.run.job) if self._is_apart else self.run.log

    @property
    def in_range(self) -> tuple[Span, ...]:
        return () if self._is_apart else self.receipt.range

    @cached_property
    def horizon(self) -> Horizon:
        horizon = Horizon(self.log.retained(self.run.job.source.topics))
        trimmed = [key for key, kept in horizon.retained.items() if kept.start]
        if horizon.is_compacted or not trimmed:
            return horizon
        stamps = self.log.oldest_stamps(trimmed)
        is_known = len(stamps) == len(trimmed) and min(stamps.values()) >= 0
        return Horizon(horizon.retained, from_millis(max(stamps.values())) if is_known else None)

    def stretches(self, reach: Reach) -> Iterator[Stretch]:
        """Oldest first, since a correction is found by the id of the event before it."""
        horizon, ours = self.horizon, {(s.source, s.topic_id): s for s in self.in_range}
        consumer = self._consumer() if reach.tells_pending else {}
        earlier, later, pending = list[Span](), list[Span](), list[Span]()
        since = self._first_rivals(reach)
        for source, kept in horizon.retained.items():
            span = ours.get((source, kept.topic_id))
            first, last = (span.start, span.arrived) if span else (kept.start, kept.start)
            back = {Earlier.ALL: kept.start, Earlier.RECENT: first - LOOK_BACK}
            start = min(back.get(reach.earlier, first), since.get(source, first))
            earlier.append(horizon.span(source, max(start, kept.start), min(first, kept.end)))
            if reach.later:
                last = max(last, kept.start)
                applied = min(max(consumer.get(source, kept.end), last), kept.end)
                later.append(horizon.span(source, last, applied))
                pending.append(horizon.span(source, applied, kept.end))
        yield from (Stretch(spans, is_earlier=True) for spans in _cut(earlier))
        yield from (Stretch(spans) for spans in _cut(later))
        yield from (Stretch(spans, is_pending=True) for spans in _cut(pending))

    def whole_log(self) -> Iterator[Stretch]:
        return (Stretch(spans, is_earlier=True) for spans in _cut(self.horizon.spans))

    def read(self, stretches: Iterable[Stretch], shelf: Shelf) -> Iterator[tuple[Stretch, Read]]:
        """One at a time: each one's records are dropped when the next is asked for."""
        request, first = self.receipt.request, self.receipt.records.offsets
        for stretch in stretches:
            job, own = self.run.job, shelf.within(f"stretch-{first}")
            if stretch.is_earlier:  # the advice for a TRUNCATE is to replay from after it
                job = job.but(source=job.source.but(truncates="ignore"))
            fixed, rate = (
                Range(spans=stretch.spans, window=Window()),
                request.rate if request else None,
            )
            try:
                with progress.step(f"Looking for evidence in {fixed.offsets:,} offsets"):
                    records = intake.read(
                        job, fixed, self.log, self.bindings, own, rate, first=first
                    )
                    rejected = intake.reject(records, job, self.bindings, None, own)
                    yield stretch, Read(records, rejected, intake.may_hold_faults(records))
            finally:
                own.drop("")
            first += fixed.offsets

    def _first_rivals(self, reach: Reach) -> Offsets:
        """Where records begin that may be later than a winner, although they precede the range.

        A redriven winner stands at its origin, and between partitions the timestamps decide.
        """
        found = {source: oldest.offset for source, oldest in reach.oldest.items()}
        stamped = sorted((o.timestamp, source) for source, o in reach.oldest.items() if o.timestamp)
        starts = {span.source: span.start for span in self.in_range}
        waiting = [
            key for key, kept in self.horizon.retained.items() if starts.get(key, 0) > kept.start
        ]
        for timestamp, own in stamped[:2] if reach.earlier != Earlier.ALL else ():
            if asked := [source for source in waiting if source != own]:
                for source, offset in self.log.first_stamped(asked, timestamp).items():
                    found[source] = min(offset, found.get(source, offset))
            waiting = [source for source in waiting if source == own]
        return found

    def _consumer(self) -> Offsets:
        job, now, retained = self.run.job, datetime.now(UTC), dict(self.horizon.retained)
        if job.source.consumer is None:
            return self.log.first_stamped(retained, now - LIVE_LAG)
        position = parse_position(job.source.consumer, now, job.timezone)
        return Locator(self.log, retained, self.run.workspace).offsets(position)


def _cut(spans: Iterable[Span]) -> Iterator[tuple[Span, ...]]:
    """Each part takes the same share of every partition, and so about the same time."""
    spans = [span for span in spans if span.offsets > 0]
    parts = ceil(sum(span.offsets for span in spans) / STRETCH_OFFSETS)
    for part in range(parts):
        cut = []
        for span in spans:
            start, end = (span.start + span.offsets * n // parts for n in (part, part + 1))
            cut.append(span.but(start=start, end=end, arrived=end))
        yield tuple(span for span in cut if span.offsets)
