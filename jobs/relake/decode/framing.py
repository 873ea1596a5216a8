"""How a record names its writer's schema: in a prefix, or in a header."""

import uuid

from relake.decode.fault import Unreadable
from relake.model.origin import Headers

MAGIC = b"\0"
PREFIX_BYTES = 5
VALUE_HEADER, KEY_HEADER = "__value_schema_id", "__key_schema_id"
ID_BYTES = {b"\0": PREFIX_BYTES, b"\1": 17}
"""By first byte: a number follows it, or a GUID."""


def unframed(data: bytes, headers: Headers | None, header: str) -> tuple[bytes, bytes] | None:
    """The schema's id and the rest, which for Protobuf starts with the message's path."""
    if headers and (named := dict(headers).get(header)):
        data = named + data
    size = ID_BYTES.get(data[:1])
    return (data[:size], data[size:]) if size and len(data) >= size else None


def schema_id(frame: bytes) -> int | uuid.UUID:
    return int.from_bytes(frame[1:]) if len(frame) == PREFIX_BYTES else uuid.UUID(bytes=frame[1:])


def message_path(body: bytes) -> tuple[tuple[int, ...], bytes]:
    """Which message of a Protobuf file this is, as indexes into its nested lists, and the rest."""
    if body[:1] == b"\0":
        return (0,), body[1:]
    count, at = _count(body, 0)
    path = []
    for _ in range(count):
        index, at = _count(body, at)
        path.append(index)
    return tuple(path), body[at:]


def _count(body: bytes, start: int) -> tuple[int, int]:
    """A zigzag varint that is not negative, and where it ends."""
    number = 0
    for step, byte in enumerate(body[start : start + 3]):
        number |= (byte & 0x7F) << 7 * step
        if byte < 0x80 and not number & 1:
            return number >> 1, start + step + 1
    raise Unreadable("syntax", "the value has no Protobuf message path after its schema id")
