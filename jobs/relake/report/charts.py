"""The geometry of a receipt's charts. The template draws it."""

from dataclasses import dataclass
from itertools import accumulate

from relake.model.receipt import Records
from relake.model.timeline import Timeline
from relake.report.ages import age, stamp

MEANINGS = {
    "accepted": "became an event",
    "duplicates": "repeated an event id",
    "quarantined": "could not be decoded, or broke a rule",
    "tombstones": "had a null value",
    "filtered": "left out by a condition",
    "after_window": "scanned past the window's end",
    "no_record": "markers, aborted or compacted",
}


@dataclass(frozen=True)
class Share:
    """One bucket's stretch of the bar, in percent."""

    bucket: str
    meaning: str
    count: int
    left: float
    width: float


def shares(records: Records) -> list[Share]:
    counts = {bucket: count for bucket in MEANINGS if (count := getattr(records, bucket))}
    percent = 100 / max(records.offsets, 1)
    return [
        Share(bucket, MEANINGS[bucket], count, before * percent, count * percent)
        for (bucket, count), before in zip(
            counts.items(), accumulate(counts.values(), initial=0), strict=False
        )
    ]


@dataclass(frozen=True)
class Bar:
    """One slot of time, in percent of the chart."""

    when: str
    count: int
    left: float
    width: float
    height: float


def bars(timeline: Timeline, counts: tuple[int, ...]) -> list[Bar]:
    width, tallest = 100 / len(timeline.records), max(counts, default=0)
    return [
        # One wrong row beside a million must still show.
        Bar(moment(begins), count, number * width, width * 0.88, max(100 * count / tallest, 3))
        for number, (begins, count) in enumerate(zip(timeline.slots, counts, strict=True))
        if count
    ]


def axis(timeline: Timeline) -> tuple[str, str, str]:
    each = f"each bar is {age(timeline.seconds)}, by Kafka's timestamp"
    return moment(timeline.start), each, moment(timeline.slots.stop)


def moment(seconds: int) -> str:
    return stamp(seconds * 1000) or "after the year 9999"
