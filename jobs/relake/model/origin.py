"""What a dead letter's headers say: where it first stood, why it failed, and how often."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from operator import itemgetter
from typing import NamedTuple
from zlib import crc32

Header = tuple[str, bytes | None]
Headers = Sequence[Header]

ORIGIN_PARTS = ("topic", "partition", "offset", "timestamp")
TOPIC, PARTITION, OFFSET, TIMESTAMP = (f"x-original-{part}" for part in ORIGIN_PARTS)
ERROR_CLASS, ERROR_MESSAGE = "x-error-class", "x-error-message"
ATTEMPT, FIRST_FAILED = "x-attempt", "x-first-failed-at"
COPY_OF = "x-copy-of"
"""The `topic:partition@offset` that relake copied a record from, by which it finds its sends."""
COPY_DIGEST = "x-copy-digest"
"""Ties a redrive's origin headers to the copy, since consumers pass headers on to other records."""

FAILURES = r"retry|retries|dlq|dlt|dead.?letters?|parking.?lot"
OF_FAILURES = rf"(?i)^({FAILURES})[._-]|[._-]({FAILURES})([._-].*|[0-9].*)?$"
"""What the name of a retry or dead-letter topic adds to its origin's."""

SHARE_GROUPS = "__dlq.errors."
KEEP_THE_TIMESTAMP = ("__connect.errors.", "__streams.errors.")
ORIGIN_PREFIXES = (
    *KEEP_THE_TIMESTAMP,
    SHARE_GROUPS,
    "kafka_dlt-original-",
    "kafka_original-",
    "x-original-",
)
FAMILY_OF = {f"{prefix}topic": prefix for prefix in ORIGIN_PREFIXES}
# A prefix, then how its exception, that one's cause, its message and its stack trace are named.
SPRING = ("fqcn", "cause-fqcn", "message", "stacktrace")
ERROR_FAMILIES = {
    "__connect.errors.exception.": ("class.name", "cause", "message", "stacktrace"),
    "__streams.errors.": ("exception", "cause", "message", "stacktrace"),
    SHARE_GROUPS: ("exception", "cause", "message", "stacktrace"),
    "kafka_dlt-exception-": SPRING,
    "kafka_dlt-key-exception-": SPRING,
    "kafka_exception-": SPRING,
    "x-exception-": SPRING,
    "x-error-": ("class", "cause", "message", "stacktrace"),
}
ERROR_NAMES = {
    prefix + part: tuple(prefix + each for each in parts)
    for prefix, parts in ERROR_FAMILIES.items()
    for part in parts
}
SPRING_ATTEMPTS = "retry_topic-attempts"
COUNTS = (ATTEMPT, SPRING_ATTEMPTS, f"{SHARE_GROUPS}delivery.count")
# Other `x-` headers, such as `x-original-url`, are the user's.
WRITERS_PREFIXES = (*ORIGIN_PREFIXES[:-1], "kafka_dlt-", "kafka_exception-", "retry_topic-")
WRITERS_NAMES = {*ERROR_NAMES, TOPIC, PARTITION, OFFSET, TIMESTAMP, f"{TIMESTAMP}-type"}
WRITERS_NAMES |= {ATTEMPT, FIRST_FAILED, COPY_OF, COPY_DIGEST}


class Origin(NamedTuple):
    topic: str
    partition: int
    offset: int
    timestamp: int | None
    attempt: int
    """At least 1, so that the record stands just after its origin."""


Values = Sequence[bytes | None]
"""A record's header values, and then a None that stands for every header that it lacks."""


@dataclass(frozen=True)
class Layout:
    """Where each fact lies in a list of headers. A topic has few of these, so they are cached.

    Where headers repeat, the first set is the true origin, and the last error is the newest.
    """

    origin: itemgetter[tuple[int, ...]]
    """Picks topic, partition, offset, timestamp and attempt."""
    error: itemgetter[tuple[int, ...]]
    """Picks exception, its cause, message and stack trace."""
    attempt: int
    count: int
    count_is_binary: bool
    first_failed: int
    copy_of: int
    copy_digest: int
    has_failed: bool
    users: tuple[int, ...]
    """The headers that no dead-letter writer added."""
    keeps_timestamp: bool
    may_be_pointer: bool

    def origin_in(self, values: Values, stamped: int | None = None) -> Origin | None:
        topic, partition, offset, timestamp, attempt = self.origin(values)
        if not (topic and partition and offset):
            return None
        # A binary partition number starts with a zero byte, which no text does.
        number = int if partition[0] else int.from_bytes
        try:
            origin = Origin(
                topic.decode(),
                number(partition),
                number(offset),
                number(timestamp) if timestamp else stamped,
                count_in(attempt) if attempt else 1,
            )
        except ValueError:
            return None
        is_a_place = 0 <= origin.partition < 2**31 and 0 <= origin.offset < 2**63
        return origin if is_a_place and abs(origin.timestamp or 0) <= 2**64 else None


def count_in(value: bytes, binary: bool = False) -> int:
    """A count that cannot be read is one: the record has failed at least that often."""
    if binary or not value[0]:
        return min(max(int.from_bytes(value), 1), 2**30)
    return max(int(value), 1) if value.strip().isdigit() and len(value) < 10 else 1


@lru_cache(4096)
def _layout(names: tuple[str, ...]) -> Layout:
    last = {name: at for at, name in enumerate(names)}
    first = {name: names.index(name) for name in last}
    family = next((FAMILY_OF[name] for name in names if name in FAMILY_OF), "x-original-")
    error = next((ERROR_NAMES[n] for n in reversed(names) if n in ERROR_NAMES), None)
    count = next((name for name in reversed(names) if name in COUNTS), ATTEMPT)
    return Layout(
        origin=itemgetter(
            *(first.get(family + p, -1) for p in ORIGIN_PARTS), last.get(ATTEMPT, -1)
        ),
        error=itemgetter(*(last.get(name, -1) for name in error or ERROR_NAMES[ERROR_CLASS])),
        attempt=last.get(ATTEMPT, -1),
        count=last.get(count, -1),
        count_is_binary=count == SPRING_ATTEMPTS,
        first_failed=first.get(FIRST_FAILED, -1),
        copy_of=last.get(COPY_OF, -1),
        copy_digest=last.get(COPY_DIGEST, -1),
        has_failed=error is not None,
        users=tuple(
            at
            for at, name in enumerate(names)
            if name not in WRITERS_NAMES and not name.startswith(WRITERS_PREFIXES)
        ),
        keeps_timestamp=family in KEEP_THE_TIMESTAMP,
        may_be_pointer=family == SHARE_GROUPS,
    )


def laid_out(headers: Headers | None) -> tuple[Layout, Values]:
    names, values = zip(*headers or (), ("", None), strict=False)
    return _layout(names[:-1]), values


def origin_of(headers: Headers) -> Origin | None:
    layout, values = laid_out(headers)
    return layout.origin_in(values)


def copy_digest(origin: Origin, topic: str, key: bytes | None, value: bytes | None) -> bytes:
    """One part for each, because a dead letter of the copy keeps only some of them."""
    parts = (f"{origin.topic}:{origin.partition}@{origin.offset}".encode(), topic.encode())
    return b".".join(b"%08x" % crc32(part or b"") for part in (*parts, key, value))


def own_origin(
    headers: Headers, topic: str, partition: int, key: bytes | None, value: bytes | None
) -> Origin | None:
    """The origin of a record that was read there, unless it only inherited those headers."""
    layout, values = laid_out(headers)
    if (origin := layout.origin_in(values)) is None:
        return None
    if not (written := values[layout.copy_digest]):
        # A redrive to the origin's topic goes to its partition.
        is_astray = topic == origin.topic and partition != origin.partition
        return None if is_astray and values[layout.copy_of] and not layout.has_failed else origin
    if written == (own := copy_digest(origin, topic, key, value)):
        return origin
    if written.split(b".")[0] != own.split(b".")[0]:
        return origin  # a later writer has put its own origin in place of relake's
    failed_at = origin_of(_without_the_redrive(headers))
    if not (layout.has_failed or failed_at):
        # By default Kafka Connect adds no header, so only its topic's name shows a dead letter.
        is_unchanged = written.split(b".")[2:] == own.split(b".")[2:]
        return origin if is_unchanged and re.search(OF_FAILURES, topic) else None
    # The copy failed in turn, and the writer of its dead letter may have encoded the value anew.
    own = copy_digest(origin, failed_at.topic if failed_at else topic, key, value)
    compared = slice(1, 3) if failed_at else slice(2, 3)
    return origin if written.split(b".")[compared] == own.split(b".")[compared] else failed_at


def _without_the_redrive(headers: Headers) -> Headers:
    """What later writers added, which comes after the redrive's last header."""
    return headers[[name for name, _ in headers].index(COPY_DIGEST) + 1 :]


def origin_headers(origin: Origin) -> list[Header]:
    headers: list[Header] = [
        (TOPIC, origin.topic.encode()),
        (PARTITION, b"%d" % origin.partition),
        (OFFSET, b"%d" % origin.offset),
    ]
    if origin.timestamp is not None:
        headers.append((TIMESTAMP, b"%d" % origin.timestamp))
    return headers


def dead_letter_headers(headers: Headers, origin: Origin, kind: str, reason: str) -> list[Header]:
    """relake's own family, in place of what earlier failures left."""
    layout, _ = laid_out(headers)
    return [
        *(headers[at] for at in layout.users),
        *origin_headers(origin),
        (ERROR_CLASS, kind.encode()),
        (ERROR_MESSAGE, reason.encode()),
        (ATTEMPT, b"%d" % origin.attempt),
    ]
