"""Where a group stands, how far behind that is, and what it is about to lose."""

import difflib
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime, timedelta

from msgspec import Struct

from relake.model.errors import Refused
from relake.model.position import Offsets
from relake.model.range import Partition, Retained
from relake.model.times import to_millis
from relake.report.ages import age
from relake.systems.kafka import Cluster
from relake.systems.kafka_groups import Group, group_names, offsets_retention
from relake.systems.kafka_reader import KafkaSlice

NEARLY = 0.8
"""The share of a retention period after which its end is worth a warning."""
READERS = 16
MARKERS = 8
"""How far back to look for a record, where the last offsets read are transaction markers."""


class Place(Struct, frozen=True):
    topic: str
    partition: int
    offset: int | None
    start: int
    end: int
    lag: int | None
    lag_seconds: int | None
    """The age of the oldest record that the group has not read."""


class Standing(Struct, frozen=True):
    group: str
    state: str
    members: tuple[str, ...]
    lag: int
    partitions: list[Place]
    warnings: list[str]


def unknown_group(cluster: Cluster, name: str, advice: str = "") -> Refused:
    nearest = difflib.get_close_matches(name, group_names(cluster), n=1)
    hint = f"Did you mean {nearest[0]!r}?" if nearest else "Check its name."
    return Refused(f"Kafka knows no group {name!r}. {hint}{advice}")


def standing(cluster: Cluster, group: Group, now: datetime) -> Standing:
    retained = cluster.retained(sorted({partition.topic for partition in group.offsets}))

    def place(partition: Partition) -> Place:
        kept, offset = retained[partition], group.offsets.get(partition)
        if offset is None:
            return Place(*partition, None, kept.start, kept.end, None, None)
        unread = max(offset, kept.start)
        waited = _age_of_first(cluster, partition, unread, kept.end, now)
        return Place(*partition, offset, kept.start, kept.end, max(kept.end - unread, 0), waited)

    with ThreadPoolExecutor(READERS) as pool:
        places = list(pool.map(place, retained))
    retention = {topic: cluster.retention(topic) for topic in {each.topic for each in places}}
    warnings = [_danger(each, retention[each.topic]) for each in places]
    warnings.append(None if group.live else _expiry(cluster, group, retained, now))
    lag = sum(each.lag or 0 for each in places)
    return Standing(group.name, group.state, group.members, lag, places, [*filter(None, warnings)])


def as_csv(offsets: Offsets) -> str:
    """What `kafka-consumer-groups --from-file` reads. A topic's name never needs quotes."""
    return "\n".join(f"{at.topic},{at.number},{offset}" for at, offset in sorted(offsets.items()))


def as_spark_json(found: Standing) -> str:
    """Spark wants every partition: one with no offset starts at the earliest, which is -2."""
    topics: dict[str, dict[int, int]] = {}
    for place in found.partitions:
        offset = -2 if place.offset is None else place.offset
        topics.setdefault(place.topic, {})[place.partition] = offset
    return json.dumps(topics, separators=(",", ":"))


def _age_of_first(
    cluster: Cluster, partition: Partition, start: int, end: int, now: datetime
) -> int | None:
    stretch = KafkaSlice(cluster.settings, partition, min(start, end), end, cluster.patience)
    with closing(stretch.batches()) as batches:  # type: ignore[type-var]
        first = next(batches, None)
    if first is None or first.timestamps[0] < 0:
        return None
    return max(to_millis(now) - first.timestamps[0], 0) // 1000


def _danger(place: Place, retention: timedelta | None) -> str | None:
    name = Partition(place.topic, place.partition)
    if place.offset is not None and place.offset < place.start:
        return (
            f"{name} is at {place.offset:,}, below the log's start: offsets up to"
            f" {place.start - 1:,} were dropped unread, and auto.offset.reset will place the group."
        )
    if retention and (place.lag_seconds or 0) > NEARLY * retention.total_seconds():
        left = retention.total_seconds() - (place.lag_seconds or 0)
        return f"The oldest unread record of {name} may expire {_soon(left)}."
    return None


def _expiry(
    cluster: Cluster, group: Group, retained: dict[Partition, Retained], now: datetime
) -> str | None:
    """Kafka does not say when a group stopped, but it ran after the last record that it read."""

    def since_last_read(partition: Partition) -> int | None:
        kept = retained[partition]
        end = min(group.offsets[partition], kept.end)
        for start in (end - 1, end - MARKERS):
            seconds = _age_of_first(cluster, partition, max(start, kept.start), end, now)
            if seconds is not None:
                return seconds
        return None

    with ThreadPoolExecutor(READERS) as pool:
        ages = pool.map(since_last_read, group.offsets.keys() & retained.keys())
        idle = min((seconds for seconds in ages if seconds is not None), default=0)
    kept_for = offsets_retention(cluster).total_seconds()
    if idle <= NEARLY * kept_for:
        return None
    return (
        f"The group's offsets may expire {_soon(kept_for - idle)}: Kafka keeps them for"
        f" {age(kept_for)} after the last member leaves, and the newest record that it read is"
        f" {age(idle)} old. Save them with --export csv."
    )


def _soon(seconds: float) -> str:
    return f"in {age(seconds)}" if seconds > 0 else "at any moment"
