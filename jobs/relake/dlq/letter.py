"""One dead letter, whichever framework wrote it."""

from collections.abc import Sequence
from hashlib import blake2b

from msgspec import Struct

from relake.dlq.causes import Cause, cause_of, root_error
from relake.model.batch import Batch
from relake.model.causes import CausePattern
from relake.model.origin import Header, Origin, count_in, laid_out
from relake.model.range import Partition


class Letter(Struct, gc=False):
    place: str
    """`topic:partition@offset`, which names it in the ledger and in every output."""
    source: Partition
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: list[Header]
    """The user's own, without what a dead-letter writer added."""
    origin: Origin | None
    cause: Cause
    message: bytes
    attempts: int
    """How often it was sent and failed. A framework's quick retries in between are one attempt."""
    deliveries: int
    """The newest count in its headers, which may be of those quick retries."""
    first_failed: bytes | None
    copy_of: bytes | None
    pointer: bool
    """It only points at its origin, and that record's key and value have not been fetched."""
    returned_from: str | None = None
    """The place of the letter whose redrive came back as this one."""

    @property
    def rank(self) -> tuple[str, int, int]:
        """Sorts letters into origin order."""
        return self.origin[:3] if self.origin else ("", self.source.number, self.offset)


def letters_in(batch: Batch, patterns: Sequence[CausePattern]) -> list[Letter]:
    source, letters = batch.source, []
    prefix = f"{source}@"
    rows = zip(
        batch.offsets, batch.timestamps, batch.keys, batch.values, batch.headers, strict=True
    )
    for offset, timestamp, key, value, headers in rows:
        layout, values = laid_out(headers)
        origin = layout.origin_in(values, timestamp if layout.keeps_timestamp else None)
        exception, message = root_error(*layout.error(values))
        count, attempt = values[layout.count], values[layout.attempt]
        letter = Letter(
            f"{prefix}{offset}",
            source,
            offset,
            timestamp,
            key,
            value,
            [headers[at] for at in layout.users] if headers else [],
            origin,
            cause_of(exception, message, value, patterns),
            message,
            count_in(attempt) if attempt else 1,
            count_in(count, layout.count_is_binary) if count else 1,
            values[layout.first_failed],
            values[layout.copy_of],
            layout.may_be_pointer and key is None and value is None and origin is not None,
        )
        letters.append(letter)
    return letters


def fingerprint(key: bytes | None, value: bytes | None) -> bytes:
    """Recognises a record that comes back with no headers."""
    key = key or b""
    return blake2b(b"%d %b%b" % (len(key), key, value or b""), digest_size=12).digest()
