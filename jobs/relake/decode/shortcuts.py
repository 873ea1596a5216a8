"""Whole columns of ordinary values, read at once.

A shortcut never decides anything: it gives what `scalars.read` would, or null to leave the value
to it. A property test holds the two equal.
"""

from collections.abc import Sequence
from datetime import UTC, date, datetime, tzinfo
from types import NoneType
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from relake.decode.scalars import Number
from relake.model import types
from relake.systems.arrow import arrow_type

DAY = r"(19|2[0-9])[0-9]{2}-[0-9]{2}-[0-9]{2}"
TIME = r"[T ]([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](\.[0-9]{1,6})?"
CLOCK = DAY + TIME
RECENT_CLOCK = r"20[0-2][0-9]-[0-9]{2}-[0-9]{2}" + TIME  # Arrow's zone rules end in 2037
ZONED = CLOCK + r"(Z|[+-]([01][0-9]|2[0-3]):?[0-5][0-9])"
SPELLINGS = {
    "date": DAY,
    "timestamp": ZONED,
    "timestamp_ntz": CLOCK,
    "double": r"-?[0-9]{1,30}(\.[0-9]{1,30})?",
    "float": r"-?[0-9]{1,30}(\.[0-9]{1,30})?",
    **dict.fromkeys(types.INTEGER_BITS, r"-?[0-9]{1,18}"),
}
NATIVE: dict[str, set[type]] = {
    "string": {str, Number},
    "boolean": {bool},
    "binary": {bytes},
    **{name: {int} for name in types.INTEGER_BITS},
}
NATIVE_TIMES = {"date": date, "timestamp": datetime, "timestamp_ntz": datetime}
LAST_MICROSECOND = 253_402_300_799_999_999


def read_ordinary(
    values: Sequence[Any], kind: types.Scalar | types.Decimal, zone: tzinfo | None
) -> pa.Array:
    try:
        return _read(values, set(map(type, values)) - {NoneType}, kind, zone)
    except pa.ArrowInvalid, OverflowError, UnicodeError:
        return pa.nulls(len(values), arrow_type(kind))


def read_text(text: pa.Array, kind: types.Type, zone: tzinfo | None) -> pa.Array:
    """For a number or a time."""
    target = arrow_type(kind)
    try:
        spelled = _spelled(text, _spelling(kind))
        column = (spelled.cast(pa.float64()) if str(kind) in types.FLOATS else spelled).cast(target)
        if kind == types.TIMESTAMP and zone and column.null_count > text.null_count:
            clock = _spelled(text, RECENT_CLOCK).cast(pa.timestamp("us"))
            return pc.coalesce(column, pc.assume_timezone(clock, str(zone)).cast(target))
    except pa.ArrowInvalid:
        return pa.nulls(len(text), target)
    return column


def _read(
    values: Sequence[Any], seen: set[type], kind: types.Scalar | types.Decimal, zone: tzinfo | None
) -> pa.Array:
    target = arrow_type(kind)
    if isinstance(kind, types.Decimal) or kind.name in types.FLOATS:
        return read_text(_as_text(values, seen), kind, zone)
    if micros := types.EPOCH_MICROS.get(kind.name):
        numbers = pa.array(_only(values, seen, {int}), pa.int64())
        in_range = pc.less_equal(pc.abs_checked(numbers), LAST_MICROSECOND // 5 // micros)
        return pc.multiply(pc.if_else(in_range, numbers, None), micros).cast(target)
    if kind.name in NATIVE and (seen & NATIVE[kind.name] or kind.name not in SPELLINGS):
        return pa.array(_only(values, seen, NATIVE[kind.name]), target)
    if seen == {NATIVE_TIMES.get(kind.name)} and _zones_fit(values, kind.name):
        return pa.array(values, target)
    return read_text(pa.array(_only(values, seen, {str}), pa.string()), kind, zone)


def _spelling(kind: types.Type) -> str:
    if not isinstance(kind, types.Decimal):
        return SPELLINGS[str(kind)]
    whole = kind.precision - kind.scale
    fraction = rf"(\.[0-9]{{1,{kind.scale}}})?" if kind.scale else ""
    digits = f"[0-9]{{1,{whole}}}" if whole else "0"
    return f"-?{digits}{fraction}"


def _zones_fit(times: Sequence[Any], name: str) -> bool:
    zone = UTC if name == "timestamp" else None
    return name == "date" or all(time is None or time.tzinfo is zone for time in times)


def _only(values: Sequence[Any], seen: set[type], wanted: set[type]) -> Sequence[Any]:
    if seen <= wanted:
        return values
    return [value if type(value) in wanted else None for value in values]


def _as_text(values: Sequence[Any], seen: set[type]) -> pa.Array:
    if not seen <= {str, Number}:
        values = [None if value is None else str(value) for value in values]
    return pa.array(values, pa.string())


def _spelled(text: pa.Array, pattern: str) -> pa.Array:
    matches = pc.match_substring_regex(text, f"^(?:{pattern})$")
    return text if pc.all(matches).as_py() else pc.if_else(matches, text, None)
