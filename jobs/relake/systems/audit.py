"""Who did what, in write-once JSON files that carry their format's version."""

import getpass
import os
import socket
from datetime import UTC, datetime

import msgspec

from relake.model.errors import Refused
from relake.systems import files

FORMAT = 1


def _who() -> str:
    try:
        user = getpass.getuser()
    except KeyError, OSError:  # a container may run under an id that has no name
        user = f"uid {os.getuid()}"
    return os.environ.get("RELAKE_USER") or f"{user}@{socket.gethostname()}"


class Versioned(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT


class Signed(Versioned, frozen=True, kw_only=True):
    who: str = msgspec.field(default_factory=_who)
    when: datetime = msgspec.field(default_factory=lambda: datetime.now(UTC).replace(microsecond=0))


def save(location: str, content: Versioned) -> None:
    files.write(location, msgspec.json.encode(content))


def load[V: Versioned](location: str, kind: type[V]) -> V:
    stored = files.read(location)
    try:
        if msgspec.json.decode(stored, type=Versioned).format > FORMAT:
            raise Refused(f"A newer relake wrote {location}. Upgrade relake to open it.")
        return msgspec.json.decode(stored, type=kind)
    except msgspec.DecodeError:
        raise Refused(
            f"{location} is damaged. Restore it, or move it away to forget what it recorded."
        ) from None
