"""The quick way through plain JSON: straight into slots, with no dict for a record."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import msgspec

from relake.decode.codecs import Local
from relake.decode.documents import Documents
from relake.decode.fault import Faults, Unreadable
from relake.decode.framing import MAGIC, PREFIX_BYTES
from relake.decode.json_text import MAX_DEPTH, check_limits, parse_one
from relake.decode.parsed import Parsed, sampled
from relake.decode.slots import Slots, Typing, native, native_or_quoted, untyped
from relake.model import types
from relake.model.batch import Batch
from relake.model.records import ABSENT


@dataclass(frozen=True)
class Json:
    fields: types.Struct
    documents: Documents
    """The general way, which gives the same result, and takes the records in Connect's wrapper."""
    _made: Local = field(default_factory=Local, compare=False)

    def parse(self, batch: Batch) -> Parsed:
        faults: Faults = {}
        values: Sequence[Any] = batch.values
        if not all(values):
            values = [b"{}" if value is None else value for value in values]
        if usual := self._all_at_once(values):
            slots, events = usual
        else:
            slots = self._slots(untyped)
            events = [self._one(row, value, faults) for row, value in enumerate(values)]
        rows = list(map(msgspec.structs.astuple, events))
        if slots.is_any_wrapped(rows):
            return self.documents.parse(batch)
        sample = []
        for value in filter(None, sampled(batch.values)):
            with suppress(Unreadable):
                sample.append(parse_one(value))
        if self.documents.track_absent:
            return Parsed(_with_absence(dict(slots.columns(rows))), faults, sample)
        return Parsed(slots.columns(rows), faults, sample, converted=partial(slots.converted, rows))

    def _all_at_once(self, values: Sequence[bytes]) -> tuple[Slots, list[Any]] | None:
        """The usual batch, which needs no closer look, in the strictest slots that it fits."""
        with suppress(ValueError, RecursionError, msgspec.MsgspecError):
            texts = _checked(values)
            for slots in map(self._slots, (native_or_quoted, native, untyped)):
                with suppress(msgspec.ValidationError):
                    return slots, list(map(slots.decode, texts))
        return None

    def _one(self, row: int, value: bytes, faults: Faults) -> Any:
        try:
            return parse_one(value, self._either)
        except Unreadable as error:
            faults[row] = error.fault
            return self._slots(untyped).blank

    def _either(self, text: bytes) -> Any:
        """Typed slots skip an undeclared member that others would fail on, such as a vast number.

        A record that they take has to pass whatever its neighbours are.
        """
        try:
            return self._slots(untyped).decode(text)
        except msgspec.ValidationError:
            with suppress(msgspec.ValidationError):
                return self._slots(native).decode(text)
            raise

    def _slots(self, typed: Typing) -> Slots:
        if typed not in self._made:
            default = msgspec.UNSET if self.documents.track_absent else None
            self._made[typed] = Slots(self.fields, default, typed)
        slots: Slots = self._made[typed]
        return slots


def _checked(values: Sequence[bytes]) -> Sequence[bytes]:
    """Without a registry's prefix. Raises ValueError if any is past a limit or is not UTF-8."""
    if values[0][:1] == MAGIC:
        values = [value[PREFIX_BYTES:] if value[:1] == MAGIC else value for value in values]
    if max(map(len, values)) > 2 * MAX_DEPTH:
        for value in values:
            check_limits(value)
    if not all(map(bytes.isascii, values)):
        for value in values:
            value.decode()
    return values


def _with_absence(columns: dict[str, Sequence[Any]]) -> dict[str, list[Any]]:
    absent = [
        [name for name, value in zip(columns, row, strict=True) if value is msgspec.UNSET]
        for row in zip(*columns.values(), strict=True)
    ]
    given = {
        name: [None if value is msgspec.UNSET else value for value in values]
        for name, values in columns.items()
    }
    return {**given, ABSENT: absent}
