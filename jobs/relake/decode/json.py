"""Strict JSON: RFC 8259 in UTF-8, one object a record."""

import codecs
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from relake.decode.fault import Fault, Faults
from relake.decode.parsed import Parsed, sampled
from relake.decode.scalars import Number, mismatch
from relake.model.batch import Batch
from relake.model.records import ABSENT

MAX_BYTES = 64 << 20
MAX_DEPTH = 256
STRINGS = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
loads = msgspec.json.Decoder(float_hook=Number).decode


class Unreadable(ValueError):
    def __init__(self, kind: str, reason: str) -> None:
        super().__init__(reason)
        self.fault = Fault(kind, reason)


@dataclass(frozen=True)
class Json:
    fields: tuple[str, ...]
    track_absent: bool = False

    def parse(self, batch: Batch) -> Parsed:
        shape, decode = _decoder(self.fields, self.track_absent)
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
        columns = {
            field: list(map(attrgetter(slot), events))
            for field, slot in zip(self.fields, shape.__struct_fields__, strict=True)
        }
        sample = [_whole(value) for value in sampled(batch.values) if value]
        return Parsed(_with_absence(columns) if self.track_absent else columns, faults, sample)

    def parse_key(self, key: bytes) -> Any:
        """A key is bare text far more often than JSON."""
        return parse_one(key) if key.lstrip().startswith((b"{", b'"')) else key.decode()


@cache
def _decoder(fields: tuple[str, ...], track_absent: bool) -> tuple[Any, Callable[[bytes], Any]]:
    """Decoding into slots skips the fields that the schema lacks, and builds no dict."""
    slots = {f"f{number}": field for number, field in enumerate(fields)}
    default = msgspec.UNSET if track_absent else None
    shape = msgspec.defstruct("Event", [(s, Any, default) for s in slots], rename=slots, gc=False)
    return shape, msgspec.json.Decoder(shape, float_hook=Number).decode


def _all_or_none(values: Sequence[Any], decode: Callable[[bytes], Any]) -> list[Any] | None:
    """The usual batch, in which nothing needs a closer look."""
    try:
        if max(map(len, values), default=0) > 2 * MAX_DEPTH:
            for value in values:
                _check_limits(value)
        if not all(map(bytes.isascii, values)):
            for value in values:
                value.decode()
        return list(map(decode, values))
    except (TypeError, ValueError, RecursionError, msgspec.MsgspecError):
        return None


def parse_one(value: bytes, decode: Callable[[bytes], Any] = loads) -> Any:
    _check_limits(value)
    value = value.removeprefix(codecs.BOM_UTF8)
    try:
        # msgspec does not check the text in a field that it skips.
        value.decode()
        return decode(value)
    except UnicodeDecodeError:
        hint = ": it starts with a schema registry's prefix" if value.startswith(b"\0") else ""
        raise Unreadable("syntax", f"the value is not UTF-8{hint}") from None
    except msgspec.ValidationError as error:
        whole = _whole(value)
        if isinstance(whole, str) and whole.lstrip().startswith("{"):
            reason = "the value was serialised twice: it is a JSON string that holds JSON"
        elif whole is None:
            reason = f"the value is not a JSON object that can be read: {error}"
        else:
            reason = f"the value: {mismatch(whole, 'a JSON object')}"
        raise Unreadable("syntax", reason) from None
    except msgspec.DecodeError as error:
        reason = re.sub(r"^JSON is malformed: | \(byte \d+\)", "", str(error))
        raise Unreadable("syntax", f"the value is not JSON: {reason}") from None


def _whole(value: bytes) -> Any:
    try:
        return loads(value.removeprefix(codecs.BOM_UTF8)) if len(value) <= MAX_BYTES else None
    except (ValueError, RecursionError, msgspec.MsgspecError):
        return None


def _check_limits(value: bytes) -> None:
    if len(value) > MAX_BYTES:
        raise Unreadable("limit", f"the value is larger than {MAX_BYTES >> 20} MiB")
    if len(value) > MAX_DEPTH and value.count(b"{") + value.count(b"[") > MAX_DEPTH:
        others = bytes(set(range(256)) - set(b"[]{}"))
        brackets = np.frombuffer(STRINGS.sub(b"", value).translate(None, others), np.uint8)
        steps = np.where(np.isin(brackets, list(b"[{")), np.int8(1), np.int8(-1))
        if steps.cumsum(dtype=np.int32).max(initial=0) > MAX_DEPTH:
            raise Unreadable("limit", f"the value nests deeper than {MAX_DEPTH} levels")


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
