"""Where a dead letter or a redriven record first stood, from its headers."""

from collections.abc import Sequence
from dataclasses import dataclass

Headers = Sequence[tuple[str, bytes | None]]

TEXT_FAMILIES = ("__connect.errors.", "__streams.errors.", "__dlq.errors.", "x-original-")
BINARY_FAMILIES = ("kafka_dlt-original-", "kafka_original-")
FAMILY_OF = {f"{prefix}topic": prefix for prefix in TEXT_FAMILIES + BINARY_FAMILIES}


@dataclass(frozen=True)
class Origin:
    topic: str
    partition: int
    offset: int
    timestamp: int | None
    attempt: int
    """At least 1, so that the record stands just after its origin."""


def origin_of(headers: Headers) -> Origin | None:
    """When origin headers repeat, the first set is the true origin."""
    prefix = next((FAMILY_OF[key] for key, _ in headers if key in FAMILY_OF), None)
    if prefix is None:
        return None
    first = dict(reversed(headers))
    topic, partition, offset, timestamp = (
        first.get(prefix + part) for part in ("topic", "partition", "offset", "timestamp")
    )
    if not (topic and partition and offset):
        return None
    # A binary partition number starts with a zero byte, which no text does.
    number = int.from_bytes if partition.startswith(b"\0") else int
    try:
        attempt = int(dict(headers).get("x-attempt") or 1)
        origin = Origin(
            topic.decode(),
            number(partition),
            number(offset),
            number(timestamp) if timestamp else None,
            max(attempt, 1),
        )
    except ValueError:
        return None
    fits = max(origin.partition, origin.attempt) < 2**31 and origin.offset < 2**63
    return origin if fits and min(origin.partition, origin.offset) >= 0 else None
