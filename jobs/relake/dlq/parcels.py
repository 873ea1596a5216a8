"""From letters to the records that carry them, each checked before any is sent."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from relake.dlq.inbox import Inbox
from relake.dlq.letter import Letter
from relake.model.errors import Refused, UsageError
from relake.model.origin import (
    ATTEMPT,
    COPY_DIGEST,
    COPY_OF,
    FIRST_FAILED,
    copy_digest,
    origin_headers,
    origin_of,
)
from relake.report.ages import stamp
from relake.systems.kafka_writer import Destination, Outgoing, destination


@dataclass
class Parcels:
    """`records[n]` carries `letters[n]`."""

    letters: Sequence[Letter]
    records: list[Outgoing] = field(default_factory=list)
    destinations: dict[str, Destination] = field(default_factory=dict)


def for_redrive(
    inbox: Inbox, letters: Sequence[Letter], values: Mapping[str, bytes], to_topic: str | None
) -> Parcels:
    """`values` holds the corrected ones, by place."""
    if not to_topic and (lost := [letter for letter in letters if letter.origin is None]):
        raise Refused(
            f"{len(lost):,} of these letters, such as {lost[0].place}, have no origin headers, so"
            " nothing was sent. Name their topic with --to-topic."
        )
    topics = {to_topic} if to_topic else {letter.rank[0] for letter in letters}
    parcels = Parcels(letters, destinations={each: _destination(inbox, each) for each in topics})
    for letter in letters:
        origin = letter.origin
        headers = [*letter.headers, *origin_headers(origin)] if origin else [*letter.headers]
        headers += (
            (ATTEMPT, b"%d" % (letter.attempts + 1)),
            (FIRST_FAILED, letter.first_failed or _stamp(letter.timestamp // 1000)),
            (COPY_OF, letter.place.encode()),
        )
        if origin and to_topic in (None, origin.topic):
            topic, partition = origin.topic, origin.partition
        else:
            topic = str(to_topic)
            partition = parcels.destinations[topic].partition_for(letter.key, letter.rank[1])
        value = values.get(letter.place, letter.value)
        if origin:
            headers.append((COPY_DIGEST, copy_digest(origin, topic, letter.key, value)))
        parcels.records.append((topic, partition, letter.key, value, headers))
    return _checked(parcels)


def for_parking(inbox: Inbox, letters: Sequence[Letter], topic: str) -> Parcels:
    """A parked letter keeps its error headers, so that the parking lot can be triaged in turn."""
    lot = _destination(inbox, topic)
    parcels = Parcels(letters, destinations={topic: lot})
    whole = inbox.whole_headers(letters)
    for letter in letters:
        written = whole.get(letter.place, letter.headers)
        headers = [header for header in written if header[0] not in (ATTEMPT, COPY_OF)]
        headers += [header for header in letter.headers if header not in headers]
        if letter.origin and not origin_of(headers):
            headers = [*origin_headers(letter.origin), *headers]
        headers += (ATTEMPT, b"%d" % letter.attempts), (COPY_OF, letter.place.encode())
        partition = lot.partition_for(letter.key, letter.rank[1])
        parcels.records.append((topic, partition, letter.key, letter.value, headers))
    return _checked(parcels)


def _destination(inbox: Inbox, topic: str) -> Destination:
    if topic == inbox.name:
        raise Refused(f"That would write {topic}'s letters back into it. Name another topic.")
    try:
        return destination(inbox.access.kafka, topic)
    except UsageError:
        raise Refused(
            f"There is no topic {topic!r}, and relake creates none, so nothing was sent. Create"
            " it, or name another."
        ) from None


def _checked(parcels: Parcels) -> Parcels:
    for letter, record in zip(parcels.letters, parcels.records, strict=True):
        if objection := parcels.destinations[record[0]].objection(record):
            raise Refused(
                f"{letter.place} cannot go to {record[0]}: {objection}. Nothing was sent. Change"
                " the topic, name another, or discard that letter."
            )
    return parcels


@lru_cache(4096)
def _stamp(seconds: int) -> bytes:
    return (stamp(seconds * 1000) or "").encode()
