"""From one record's bytes to plain values, by the schema that they were written with."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, Protocol, TypeVar

from relake.decode import framing
from relake.decode.fault import Unreadable
from relake.model import types
from relake.model.origin import Headers
from relake.model.schemas import Written

if TYPE_CHECKING:
    from relake.systems.registry import Registry

T = TypeVar("T")

MODULES = {"json": "json_schema", "avro": "avro", "protobuf": "protobuf"}
Message = str | tuple[int, ...] | None
"""One of a Protobuf file's messages: by name, by path, or the first."""


class Codec(Protocol):
    """Pickles. Both methods raise `Unreadable`."""

    def read(self, data: bytes, headers: Headers | None) -> Any: ...

    def kind(self, data: bytes, headers: Headers | None) -> types.Type | None:
        """The type that the record's writer gave it, if any."""


class Reader(NamedTuple):
    kind: types.Type | None
    read: Callable[[bytes], Any]


@lru_cache(maxsize=1024)
def reader_of(written: Written, message: Message = None) -> Reader:
    """Imports a format's library only when a schema needs it. Raises ValueError."""
    try:
        module = importlib.import_module(f"relake.decode.{MODULES[written.format]}")
        made: Reader = module.reader(written, *([message] if message else []))
    except (LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(f"it is malformed ({type(error).__name__}: {error})") from None
    return made


class Local(dict[Any, Any]):
    """A cache that stays behind when its owner is sent to another process."""

    def once(self, make: Callable[..., T], *arguments: Any) -> T:
        if make not in self:
            self[make] = make(*arguments)
        made: T = self[make]
        return made

    def __reduce__(self) -> tuple[Any, ...]:
        return Local, ()


@dataclass(frozen=True)
class Bare:
    """Every record has the one schema, and no prefix."""

    written: Written
    message: Message = None
    _readers: Local = field(default_factory=Local, compare=False)

    def read(self, data: bytes, headers: Headers | None) -> Any:
        try:
            return self._reader().read(data)
        except Unreadable as error:
            if not data.startswith(framing.MAGIC) or self.written.format == "json":
                raise
            hint = "; if it starts with a schema id, add `registry`"
            raise Unreadable(error.fault.kind, error.fault.reason + hint) from None

    def kind(self, data: bytes, headers: Headers | None) -> types.Type | None:
        return self._reader().kind

    def _reader(self) -> Reader:
        return self._readers.once(reader_of, self.written, self.message)


@dataclass(frozen=True)
class Registered:
    """Each record names its schema in the registry."""

    registry: "Registry"
    format: str | None
    """None takes any."""
    header: str
    unframed: Codec | None = None
    """For records that name no schema."""
    _readers: Local = field(default_factory=Local, compare=False)

    def read(self, data: bytes, headers: Headers | None) -> Any:
        if framed := framing.unframed(data, headers, self.header):
            frame, body = framed
            return (self._readers.get(frame) or self._fetched(frame)).read(body)
        return self._without_schema().read(data, headers)

    def kind(self, data: bytes, headers: Headers | None) -> types.Type | None:
        if not (framed := framing.unframed(data, headers, self.header)):
            return self._without_schema().kind(data, headers)
        frame, body = framed
        reader: Reader = self._readers.get(frame) or self._fetched(frame)
        if isinstance(reader.read, _Messages):
            return reader.read.reader(framing.message_path(body)[0]).kind
        return reader.kind

    def _without_schema(self) -> Codec:
        if self.unframed is None:
            raise Unreadable("syntax", "the value has no schema id, in a prefix or in a header")
        return self.unframed

    def _fetched(self, frame: bytes) -> Reader:
        number = framing.schema_id(frame)
        written = self.registry.by_id(number)
        if written is None:
            reader = _failing(f"the registry has no schema {number}")
        elif self.format not in (None, written.format):
            reader = _failing(f"schema {number} is {written.format}, not {self.format}")
        elif written.format == "protobuf":
            reader = Reader(None, _Messages(written, f"schema {number}"))
        else:
            reader = _usable(written, None, f"schema {number}")
        self._readers[frame] = reader
        return reader


class _Messages:
    """Reads whichever of a Protobuf file's messages a record says that it is."""

    def __init__(self, written: Written, name: str) -> None:
        self.reader = lru_cache(lambda path: _usable(written, path, name))

    def __call__(self, body: bytes) -> Any:
        path, rest = framing.message_path(body)
        return self.reader(path).read(rest)


def _usable(written: Written, message: Message, name: str) -> Reader:
    try:
        return reader_of(written, message)
    except ValueError as error:
        return _failing(f"{name} cannot be used: {error}")


def _failing(reason: str) -> Reader:
    def fail(_: bytes) -> NoReturn:
        raise Unreadable("schema", reason)

    return Reader(None, fail)
