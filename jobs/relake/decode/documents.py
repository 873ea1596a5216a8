"""The general way from records to columns: a codec reads each one, and an envelope opens it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any, Protocol

from relake.decode.codecs import Codec
from relake.decode.fault import Faults, Unreadable, check_size
from relake.decode.json_text import not_an_object
from relake.decode.parsed import Parsed, sampled
from relake.model import types
from relake.model.batch import Batch
from relake.model.envelopes import CDC, DELIVERY
from relake.model.origin import Headers
from relake.model.records import ABSENT

Row = dict[str, Any]


class Envelope(Protocol):
    """Pickles."""

    def open(self, key: bytes | None, value: bytes, headers: Headers | None) -> Row | None:
        """The event's fields, or None for a record that is no event. Raises `Unreadable`."""

    def kind(self, value: bytes, headers: Headers | None) -> types.Type | None:
        """The type that the record's writer gave those fields, if any."""


@dataclass(frozen=True)
class NoEnvelope:
    codec: Codec

    def open(self, key: bytes | None, value: bytes, headers: Headers | None) -> Row:
        return as_row(self.codec.read(value, headers))

    def kind(self, value: bytes, headers: Headers | None) -> types.Type | None:
        return self.codec.kind(value, headers)


def as_row(document: Any) -> Row:
    if type(document) is not dict:
        raise not_an_object(document)
    return document


@dataclass(frozen=True)
class Documents:
    envelope: Envelope
    fields: tuple[str, ...]
    track_absent: bool = False
    added: tuple[str, ...] = ()
    """The envelope's own columns."""
    defaults: Callable[[bytes, Headers | None], Mapping[str, Any]] | None = None
    """The values of fields that a record's writer did not know of. They stay in `_absent`."""

    def parse(self, batch: Batch) -> Parsed:
        rows: list[Row] = [{}] * len(batch)
        filled = rows.copy() if self.defaults else rows
        faults: Faults = {}
        ignored = []
        open_record = self.envelope.open
        records = zip(batch.keys, batch.values, batch.headers, strict=True)
        for at, (key, value, headers) in enumerate(records):
            if value is None:
                continue
            try:
                check_size(value)
                if (row := open_record(key, value, headers)) is None:
                    ignored.append(at)
                    continue
                rows[at] = row
                if self.defaults:
                    lacking = self.defaults(value, headers)
                    filled[at] = {**lacking, **row} if lacking else row
            except Unreadable as error:
                faults[at] = error.fault
        columns: dict[str, Sequence[Any]] = {
            field: list(map(dict.get, filled, repeat(field))) for field in self.fields + self.added
        }
        if CDC in self.added:
            columns[DELIVERY] = [row.pop(DELIVERY, None) for row in rows]
        if self.track_absent:
            columns[ABSENT] = [[field for field in self.fields if field not in row] for row in rows]
        return Parsed(columns, faults, sampled(rows), ignored)
