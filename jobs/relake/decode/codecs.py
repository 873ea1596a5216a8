"""From one record's bytes to plain values, by the schema that they were written with."""

import importlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, Protocol

from relake.decode import framing
from relake.decode.fault import Unreadable
from relake.decode.resolution import Reading
from relake.model import types
from relake.model.origin import Headers
from relake.model.schemas import SchemaId, Written

if TYPE_CHECKING:
    from relake.systems.registry import Registry


MODULES = {"json": "json_schema", "avro": "avro", "protobuf": "protobuf"}
Message = str | tuple[int, ...] | None
"""One of a Protobuf file's messages: by name, by path, or the first."""
AS_WRITTEN = Reading()


class Codec(Protocol):
    """Pickles. Both methods raise `Unreadable`."""

    def read(self, data: bytes, headers: Headers | None) -> Any: ...

    def kind(self, data: bytes, headers: Headers | None) -> types.Type | None:
        """The type that the record's writer gave it, if any."""


class Reader(NamedTuple):
    kind: types.Type | None
    read: Callable[[bytes], Any]
    defaults: Mapping[str, Any] = {}
    """For a job that tracks absence: the row's fields that only the reader's schema has."""


@lru_cache(maxsize=1024)
def reader_of(written: Written, message: Message = None, reading: Reading = AS_WRITTEN) -> Reader:
    """Imports a format's library only when a schema needs it. Raises ValueError."""
    try:
        made: Reader = _module(written).reader(written, message, reading)
    except (LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(f"it is malformed ({type(error).__name__}: {error})") from None
    return made


def _module(written: Written) -> Any:
    return importlib.import_module(f"relake.decode.{MODULES[written.format]}")


class Local(dict[Any, Any]):
    """A cache that stays behind when its owner is sent to another process."""

    def once[T](self, make: Callable[..., T], *arguments: Any) -> T:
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
    reading: Reading = AS_WRITTEN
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
        return self._readers.once(reader_of, self.written, self.message, self.reading)


@dataclass(frozen=True)
class Registered:
    """Each record names its schema in the registry."""

    registry: Registry
    format: str | None
    """None takes any."""
    header: str
    unframed: Codec | None = None
    """For records that name no schema."""
    subjects: tuple[str, ...] = ()
    """Where the writers' schemas are looked for. That subject's latest version is the reader's."""
    reading: Reading = AS_WRITTEN
    """A schema here is the reader's in its place."""
    _readers: Local = field(default_factory=Local, compare=False)

    def read(self, data: bytes, headers: Headers | None) -> Any:
        if framed := framing.unframed(data, headers, self.header):
            frame, body = framed
            return (self._readers.get(frame) or self._fetched(frame)).read(body)
        return self._without_schema().read(data, headers)

    def kind(self, data: bytes, headers: Headers | None) -> types.Type | None:
        reader = self._reader(data, headers)
        return reader.kind if reader else self._without_schema().kind(data, headers)

    def defaults(self, data: bytes, headers: Headers | None) -> Mapping[str, Any]:
        reader = self._reader(data, headers)
        return reader.defaults if reader else {}

    def _reader(self, data: bytes, headers: Headers | None) -> Reader | None:
        if not (framed := framing.unframed(data, headers, self.header)):
            return None
        frame, body = framed
        reader: Reader = self._readers.get(frame) or self._fetched(frame)
        if isinstance(reader.read, _Messages):
            return reader.read.reader(framing.message_path(body)[0])
        return reader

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
            reader = Reader(None, _Messages(written, self._reading(number, written), number))
        else:
            reader = _usable(written, None, self._reading(number, written), number)
        self._readers[frame] = reader
        return reader

    def _reading(self, number: SchemaId, written: Written) -> Reading:
        latest = self.registry.successor(number, self.subjects)
        if latest is None and (name := _record_name(written)):
            topics = (subject.rpartition("-")[0] for subject in self.subjects)
            latest = self.registry.successor(number, (name, *(f"{t}-{name}" for t in topics if t)))
        schema = self.reading.schema or latest
        fits = schema is not None and schema.format == written.format
        return replace(self.reading, schema=schema) if fits else AS_WRITTEN


def _record_name(written: Written) -> str | None:
    try:
        return None if written.format == "json" else _module(written).record_name(written)
    except ValueError:
        return None


class _Messages:
    """Reads whichever of a Protobuf file's messages a record says that it is."""

    def __init__(self, written: Written, reading: Reading, number: SchemaId) -> None:
        self.reader = lru_cache(lambda path: _usable(written, path, reading, number))

    def __call__(self, body: bytes) -> Any:
        path, rest = framing.message_path(body)
        return self.reader(path).read(rest)


def _usable(written: Written, message: Message, reading: Reading, number: SchemaId) -> Reader:
    try:
        return reader_of(written, message, reading)
    except ValueError as error:
        return _failing(f"schema {number} cannot be used: {error}")


def _failing(reason: str) -> Reader:
    def fail(_: bytes) -> NoReturn:
        raise Unreadable("schema", reason)

    return Reader(None, fail)
