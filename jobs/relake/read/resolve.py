"""From a range as it was asked for to fixed offsets, or to a refusal."""

from datetime import datetime, timedelta

from relake.model.errors import PassingTrouble, Refused, UsageError
from relake.model.position import Offsets, Position, parse_partitions, parse_position
from relake.model.range import Partition, Range, Request, Retained, Span, Window
from relake.model.times import from_millis, to_millis
from relake.model.values import Frozen
from relake.read import stamps
from relake.read.locator import Locator
from relake.read.log import Log
from relake.systems.workspace import Workspace


class Setting(Frozen):
    """What a range's meaning depends on, besides the log."""

    topics: tuple[str, ...]
    timezone: str | None = None
    late: timedelta | None = None
    consumer: str | None = None


def resolve(
    request: Request, setting: Setting, log: Log, workspace: Workspace | None, now: datetime
) -> Range:
    start = parse_position(request.start, now, setting.timezone)
    end = parse_position(request.end or setting.consumer or "latest", now, setting.timezone)
    window = _window(start, end, setting.late, now)
    retained = log.retained(setting.topics)
    if request.partitions is not None:
        chosen = parse_partitions(request.partitions, list(retained))
        retained = {key: kept for key, kept in retained.items() if key in chosen}
    locator = Locator(log, retained, workspace)

    starts = locator.offsets(start)
    losses: list[str] = []
    before = _window_before(window.start, locator) if window.start else {}
    ended = {key: span.arrived for key, span in before.items()}
    if window.start and window.end:
        starts = _on_time(window.start, window.end, starts, ended, locator, now)
    if window.start:
        # Late records may have arrived after that run, and before the first one of this window.
        starts |= {key: min(offset, starts[key]) for key, offset in ended.items()}
        losses += _older_than_kept(window.start, starts, locator)
    arrivals = locator.offsets(end)
    if window.end:
        arrivals = _on_time(window.end, window.end, arrivals, starts, locator, now)
    starts, arrivals = _in_order(starts, arrivals, retained, window)
    ends = _scan_ends(arrivals, window, locator)
    if setting.consumer and request.end and not request.past_consumer:
        consumer = locator.offsets(parse_position(setting.consumer, now, setting.timezone))
        ends = _behind_consumer(arrivals, ends, consumer, setting.consumer)

    spans = [_span(key, starts[key], arrivals[key], ends[key], retained[key]) for key in retained]
    spans = [s.but(unread=before[s.source].end) if s.source in before else s for s in spans]
    losses += [
        f"{span.source} offsets {span.start - span.missing:,} to {span.start - 1:,}"
        for span in spans
        if span.missing
    ]
    if losses and not request.allow_gaps:
        raise Refused(
            f"The log no longer has part of this range: {'; '.join(losses[:10])}. Start later,"
            " or pass --allow-gaps to go on without it."
        )
    if request.limit is not None:
        spans = _limited(spans, request.limit)
    return Range(spans=tuple(spans), window=window, cluster_id=log.id, gaps=tuple(losses))


def _window(start: Position, end: Position, late: timedelta | None, now: datetime) -> Window:
    since = start if isinstance(start, datetime) else None
    until = end if isinstance(end, datetime) else None
    if since and until and since >= until:
        raise UsageError(
            f"The window from {since} to {until} is empty: --to must be later than --from. If a"
            " scheduler gave both, give the task a data interval."
        )
    if future := next((time for time in (until, since) if time and time > now), None):
        raise PassingTrouble(f"{future} is in the future. Run again once it has passed.")
    late_until = until + late if until and late is not None else None
    return Window(start=since, end=until, late_until=late_until)


def _window_before(since: datetime, locator: Locator) -> dict[Partition, Span]:
    """What the applied run that ended at `since` read. It read nothing of a newer partition."""
    for receipt in locator.workspace.applied() if locator.workspace else ():
        if receipt.window.end == since and receipt.request and not receipt.request.narrowed:
            read = {(span.source, span.topic_id): span for span in receipt.range}
            topic_ids = {(span.topic, span.topic_id) for span in receipt.range}
            return {
                key: read.get((key, kept.topic_id))
                or Span(topic=key.topic, partition=key.number, start=0, end=0, arrived=0)
                for key, kept in locator.retained.items()
                if (key.topic, kept.topic_id) in topic_ids
            }
    return {}


def _on_time(
    at: datetime, until: datetime, firsts: Offsets, floors: Offsets, locator: Locator, now: datetime
) -> Offsets:
    """`firsts`, for the time `at`, moved past records wrongly stamped far after `until`."""
    beyond = until + stamps.FAR_AHEAD
    by_producers = [key for key in firsts if not locator.retained[key].stamped_on_arrival]
    moved = dict(firsts)
    for key, far in locator.log.first_stamped(by_producers, beyond).items():
        if far == firsts[key]:
            kept = locator.retained[key]
            offsets = range(max(far, floors.get(key, far)), kept.end)
            first = stamps.first_on_time(locator.log, key, offsets, at, beyond, now)
            moved[key] = max(far, kept.end) if first is None else first
    return moved


def _older_than_kept(since: datetime, starts: Offsets, locator: Locator) -> list[str]:
    """Offsets cannot show that a time is past retention: it just maps to the oldest record."""
    trimmed = {key: kept for key, kept in locator.retained.items() if 0 < kept.start <= starts[key]}
    oldest = locator.log.oldest_stamps(trimmed)
    doubtful = {key for key in trimmed if oldest.get(key, 2**63) > to_millis(since)}
    for receipt in locator.workspace.applied() if locator.workspace and doubtful else ():
        doubtful -= {
            span.source
            for span in receipt.range
            if (kept := trimmed.get(span.source))
            and span.topic_id == kept.topic_id
            and span.arrived >= kept.start
        }
        if not doubtful:
            break
    return [
        f"{key} before offset {trimmed[key].start:,}"
        + (f" (stamped {from_millis(oldest[key]):%Y-%m-%dT%H:%M:%SZ})" if key in oldest else "")
        for key in sorted(doubtful)
    ]


def _in_order(
    starts: Offsets, arrivals: Offsets, retained: dict[Partition, Retained], window: Window
) -> tuple[Offsets, Offsets]:
    starts, arrivals = dict(starts), dict(arrivals)
    for key, kept in retained.items():
        if kept.end < arrivals[key] <= kept.written:
            raise PassingTrouble(
                f"An open transaction holds {key} at offset {kept.end:,}, before the range's end."
                " Run again once it has ended."
            )
        if arrivals[key] > kept.written:
            raise PassingTrouble(
                f"{key} ends at offset {kept.end:,}, before {arrivals[key]:,}. Run again later,"
                " or give each partition its own end."
            )
        # A time may fall on either side of the other end in a quiet partition.
        if window.start:
            starts[key] = min(starts[key], arrivals[key])
        elif window.end and starts[key] <= kept.end:
            arrivals[key] = max(starts[key], arrivals[key])
        if starts[key] > arrivals[key]:
            raise UsageError(
                f"In {key} the range starts at offset {starts[key]:,}, after its end at"
                f" {arrivals[key]:,}. Check --from and --to, or narrow with --partitions."
            )
    return starts, arrivals


def _scan_ends(arrivals: Offsets, window: Window, locator: Locator) -> Offsets:
    """Where producers set the time, a record stamped in the window may arrive at any later one."""
    if window.end is None:
        return arrivals
    limits = locator.offsets(window.late_until) if window.late_until else {}

    def end(key: Partition, kept: Retained) -> int:
        if kept.stamped_on_arrival:
            return arrivals[key]
        if window.late_until is None:
            return max(arrivals[key], kept.end)
        rest = range(max(limits[key], arrivals[key]), kept.end)
        return max(arrivals[key], stamps.past(locator.log, key, rest, window.late_until))

    return {key: end(key, kept) for key, kept in locator.retained.items()}


def _behind_consumer(arrivals: Offsets, ends: Offsets, consumer: Offsets, name: str) -> Offsets:
    for key, arrived in arrivals.items():
        if arrived > consumer[key]:
            raise Refused(
                f"The range ends at offset {arrived:,} of {key}, and the live consumer ({name}) is"
                f" at {consumer[key]:,}. Leave out --to, or pass --past-consumer."
            )
    return {key: min(end, consumer[key]) for key, end in ends.items()}


def _span(key: Partition, start: int, arrived: int, end: int, kept: Retained) -> Span:
    first = max(start, min(kept.start, end))
    return Span(
        topic=key.topic,
        partition=key.number,
        start=first,
        end=end,
        arrived=max(arrived, first),
        missing=first - start,
        topic_id=kept.topic_id,
        compacted=kept.compacted,
    )


def _limited(spans: list[Span], limit: int) -> list[Span]:
    """The first `limit` offsets, shared evenly among the partitions that have any."""
    ends = {}
    for done, span in enumerate(sorted(spans, key=lambda each: each.offsets)):
        taken = min(span.offsets, limit // (len(spans) - done))
        ends[span.source], limit = span.start + taken, limit - taken
    return [
        span.but(end=ends[span.source], arrived=min(span.arrived, ends[span.source]))
        for span in spans
    ]
