"""Reading Kafka's key."""

from collections import ChainMap
from dataclasses import dataclass, replace
from typing import Any, Protocol, cast

from relake.decode import framing
from relake.decode.codecs import Codec
from relake.decode.fault import Fault, Unreadable
from relake.decode.json_text import JsonText
from relake.decode.parsed import Parsed
from relake.model import types
from relake.model.batch import Batch
from relake.model.origin import Headers
from relake.model.records import KEY

LONG_BYTES = 8


class TextKey:
    def read(self, data: bytes, headers: Headers | None) -> Any:
        try:
            return data.decode()
        except UnicodeDecodeError:
            raise Unreadable("syntax", "the value is not UTF-8") from None

    def kind(self, data: bytes, headers: Headers | None) -> types.Type | None:
        return types.STRING


class LongKey:
    """As Java's LongSerializer writes it."""

    def read(self, data: bytes, headers: Headers | None) -> Any:
        if len(data) != LONG_BYTES:
            raise Unreadable("syntax", f"the value is not {LONG_BYTES} bytes long")
        return int.from_bytes(data, signed=True)

    def kind(self, data: bytes, headers: Headers | None) -> types.Type | None:
        return types.LONG


class UnnamedKey:
    """With no `key_format`, a key is JSON if it starts like it, and otherwise text."""

    def read(self, data: bytes, headers: Headers | None) -> Any:
        return self._codec(data).read(data, headers)

    def kind(self, data: bytes, headers: Headers | None) -> types.Type | None:
        return self._codec(data).kind(data, headers)

    def _codec(self, data: bytes) -> Codec:
        return JsonText() if data.lstrip().startswith((b"{", b'"', framing.MAGIC)) else TextKey()


def read_key(codec: Codec, key: bytes, headers: Headers | None) -> Any:
    try:
        return codec.read(key, headers)
    except Unreadable as error:
        reason = error.fault.reason.removeprefix("the value ")
        raise Unreadable(error.fault.kind, f"the key cannot be read: {reason}") from None


class Values(Protocol):
    def parse(self, batch: Batch) -> Parsed: ...


@dataclass(frozen=True)
class Keyed:
    """A whole format: one for values, and a codec for keys."""

    values: Values
    keys: Codec
    adds_column: bool

    def parse(self, batch: Batch) -> Parsed:
        parsed = self.values.parse(batch)
        if not self.adds_column:
            return parsed
        column: list[Any] = [None] * len(batch)
        faults: dict[int, Fault] = {}
        for at, (key, headers) in enumerate(zip(batch.keys, batch.headers, strict=True)):
            try:
                column[at] = None if key is None else self.parse_key(key, headers)
            except Unreadable as error:
                faults[at] = error.fault
        columns = ChainMap[str, Any]({KEY: column}, cast(Any, parsed.columns))
        return replace(parsed, columns=columns, faults=faults | parsed.faults)

    def parse_key(self, key: bytes, headers: Headers | None = None) -> Any:
        return read_key(self.keys, key, headers)
