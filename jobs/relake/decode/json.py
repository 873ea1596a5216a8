"""The quick way through plain JSON: straight into slots, with no dict for a record."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from operator import attrgetter
from typing import Any

import msgspec

from relake.decode.documents import Documents
from relake.decode.fault import Faults, Unreadable
from relake.decode.framing import MAGIC, PREFIX_BYTES
from relake.decode.json_text import MAX_DEPTH, check_limits, parse_one
from relake.decode.parsed import Parsed, sampled
from relake.decode.scalars import Number
from relake.model.batch import Batch
from relake.model.records import ABSENT

WRAPPER_FIELDS = ("schema", "payload")


def fits_slots(fields: Sequence[str]) -> bool:
    """msgspec has no slot for a name that JSON must escape."""
    return not re.search(r'["\\\x00-\x1f]', "".join(fields))


@dataclass(frozen=True)
class Json:
    documents: Documents
    """The general way, which gives the same result, and takes the records in Connect's wrapper."""

    def parse(self, batch: Batch) -> Parsed:
        fields, track_absent = self.documents.fields, self.documents.track_absent
        shape, decode = _decoder(fields, track_absent)
        faults: Faults = {}
        events = _all_or_none(batch.values, decode)
        if events is None:
            events = [shape()] * len(batch)
            for row, value in enumerate(batch.values):
                try:
                    if value is not None:
                        events[row] = parse_one(value, decode)
                except Unreadable as error:
                    faults[row] = error.fault
        if hasattr(shape, "wrapper") and any(map(attrgetter("wrapper"), events)):
            return self.documents.parse(batch)
        columns = {
            field: list(map(attrgetter(slot), events))
            for field, slot in zip(fields, shape.__struct_fields__, strict=False)
        }
        sample = []
        for value in filter(None, sampled(batch.values)):
            with suppress(Unreadable):
                sample.append(parse_one(value))
        return Parsed(_with_absence(columns) if track_absent else columns, faults, sample)


@cache
def _decoder(fields: tuple[str, ...], track_absent: bool) -> tuple[Any, Callable[[bytes], Any]]:
    names = {f"f{number}": field for number, field in enumerate(fields)}
    default = msgspec.UNSET if track_absent else None
    slots: list[Any] = [(slot, Any, default) for slot in names]
    if telltale := next((field for field in WRAPPER_FIELDS if field not in fields), None):
        names["wrapper"] = telltale
        slots.append(("wrapper", msgspec.Raw, None))
    shape = msgspec.defstruct("Event", slots, rename=names, gc=False)
    return shape, msgspec.json.Decoder(shape, float_hook=Number).decode


def _all_or_none(values: Sequence[Any], decode: Callable[[bytes], Any]) -> list[Any] | None:
    """The usual batch, in which nothing needs a closer look."""
    try:
        if values[0][:1] == MAGIC:
            values = [value[PREFIX_BYTES:] if value[:1] == MAGIC else value for value in values]
        if max(map(len, values)) > 2 * MAX_DEPTH:
            for value in values:
                check_limits(value)
        if not all(map(bytes.isascii, values)):
            for value in values:
                value.decode()
        return list(map(decode, values))
    except (TypeError, ValueError, RecursionError, msgspec.MsgspecError):
        return None


def _with_absence(columns: dict[str, list[Any]]) -> dict[str, list[Any]]:
    absent = [
        [field for field, value in zip(columns, row, strict=True) if value is msgspec.UNSET]
        for row in zip(*columns.values(), strict=True)
    ]
    given = {
        field: [None if value is msgspec.UNSET else value for value in values]
        for field, values in columns.items()
    }
    return {**given, ABSENT: absent}
