"""The quick way through plain JSON: straight into slots, with no dict for a record."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec

from relake.decode.documents import Documents
from relake.decode.fault import Faults, Unreadable
from relake.decode.framing import MAGIC, PREFIX_BYTES
from relake.decode.json_text import MAX_DEPTH, check_limits, parse_one
from relake.decode.parsed import Parsed, sampled
from relake.decode.slots import Slots
from relake.model import types
from relake.model.batch import Batch
from relake.model.records import ABSENT


@dataclass(frozen=True)
class Json:
    fields: types.Struct
    documents: Documents
    """The general way, which gives the same result, and takes the records in Connect's wrapper."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Json, (self.fields, self.documents)  # msgspec's decoders do not pickle

    def parse(self, batch: Batch) -> Parsed:
        faults: Faults = {}
        values = [b"{}" if value is None else value for value in batch.values]
        for slots in (self._typed, self._untyped):
            if events := _all_or_none(values, slots.decode):
                break
        else:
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
        return Parsed(slots.columns(rows), faults, sample, converted=slots.converted(rows))

    def _one(self, row: int, value: bytes, faults: Faults) -> Any:
        try:
            return parse_one(value, self._either)
        except Unreadable as error:
            faults[row] = error.fault
            return self._untyped.blank

    def _either(self, text: bytes) -> Any:
        """Typed slots skip an undeclared member that others would fail on, such as a vast number.

        A record that they take has to pass whatever its neighbours are.
        """
        try:
            return self._untyped.decode(text)
        except msgspec.ValidationError:
            with suppress(msgspec.ValidationError):
                return self._typed.decode(text)
            raise

    @cached_property
    def _typed(self) -> Slots:
        return Slots(self.fields, self._default, typed=True)

    @cached_property
    def _untyped(self) -> Slots:
        return Slots(self.fields, self._default, typed=False)

    @property
    def _default(self) -> object:
        return msgspec.UNSET if self.documents.track_absent else None


def _all_or_none(values: Sequence[bytes], decode: Callable[[bytes], Any]) -> list[Any] | None:
    """The usual batch, in which nothing needs a closer look."""
    try:
        if values[0][:1] == MAGIC:
            values = [value[PREFIX_BYTES:] if value[:1] == MAGIC else value for value in values]
        if max(map(len, values)) > 2 * MAX_DEPTH:
            for value in values:
                check_limits(value)
        events = list(map(decode, values))
        if not all(map(bytes.isascii, values)):
            for value in values:
                value.decode()
    except (ValueError, RecursionError, msgspec.MsgspecError):
        return None
    return events


def _with_absence(columns: dict[str, Sequence[Any]]) -> dict[str, list[Any]]:
    absent = [
        [field for field, value in zip(columns, row, strict=True) if value is msgspec.UNSET]
        for row in zip(*columns.values(), strict=True)
    ]
    given = {
        field: [None if value is msgspec.UNSET else value for value in values]
        for field, values in columns.items()
    }
    return {**given, ABSENT: absent}
