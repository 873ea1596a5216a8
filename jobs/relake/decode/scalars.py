"""The rules for one value: read exactly, or a ValueError that says why not."""

import base64
import decimal
import math
import re
import struct
from datetime import UTC, date, datetime, timedelta, tzinfo
from types import NoneType
from typing import Any

from relake.decode.fault import Unfit
from relake.model import types
from relake.model.times import EPOCH, clock_time, in_zone

NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,9})?", re.ASCII)
NOT_FINITE = ("NaN", "Infinity", "-Infinity")
WIDE = decimal.Context(prec=100, traps=[decimal.Inexact, decimal.InvalidOperation])


class Number(str):
    """A JSON number with a fraction or an exponent, as it was spelled."""

    __slots__ = ()


def read(value: Any, kind: types.Scalar | types.Decimal, zone: tzinfo | None) -> Any:
    if isinstance(kind, types.Decimal):
        return _decimal(value, kind)
    if bits := types.INTEGER_BITS.get(kind.name):
        return _integer(value, bits, kind.name)
    if micros := types.EPOCH_MICROS.get(kind.name):
        return _epoch(value, micros, kind.name, zone)
    match kind.name:
        case "string":
            return _string(value)
        case "boolean":
            return _boolean(value)
        case "float" | "double":
            return _floating(value, kind.name)
        case "binary":
            return _binary(value)
        case "date":
            return _date(value)
        case "timestamp":
            return _timestamp(value, zone)
    return _timestamp_ntz(value)


def mismatch(value: Any, expected: str) -> ValueError:
    if isinstance(value, Unfit):
        return ValueError(value.reason)
    names: list[tuple[Any, str]] = [
        (NoneType, "null"),
        (datetime, "a timestamp"),
        (date, "a date"),
        (bool, "a boolean"),
        (Number | int | float | decimal.Decimal, "a number"),
        (str, "other text" if value else "an empty string"),
        (dict, "an object"),
        (list, "an array"),
    ]
    found = next((name for kind, name in names if isinstance(value, kind)), type(value).__name__)
    return ValueError(f"expected {expected}, found {found}")


def _number(value: Any, expected: str) -> decimal.Decimal:
    if isinstance(value, str | int | float | decimal.Decimal) and NUMBER.fullmatch(str(value)):
        return decimal.Decimal(str(value))
    raise mismatch(value, expected)


def _integer(value: Any, bits: int, name: str) -> int:
    number = _number(value, f"a {name}")
    if not -(2 ** (bits - 1)) <= number < 2 ** (bits - 1):
        raise ValueError(f"the number does not fit a {name}")
    if number != number.to_integral_value():
        raise ValueError(f"the number has a fraction, and a {name} would round it")
    return int(number)


def _decimal(value: Any, kind: types.Decimal) -> decimal.Decimal:
    number = _number(value, "a decimal")
    if number.copy_abs() >= 10 ** (kind.precision - kind.scale):
        raise ValueError(f"the number does not fit {kind}")
    try:
        return number.quantize(decimal.Decimal(1).scaleb(-kind.scale), context=WIDE)
    except decimal.DecimalException:
        raise ValueError(f"{kind} would round the number") from None


def _floating(value: Any, name: str) -> float:
    if isinstance(value, float) and not math.isfinite(value):
        return value if math.isinf(value) else math.nan
    if isinstance(value, str) and value in NOT_FINITE:
        return float(value)
    number = _number(value, f"a {name}")
    try:
        code = "<f" if name == "float" else "<d"
        nearest: float = struct.unpack(code, struct.pack(code, float(number)))[0]
    except OverflowError:
        nearest = math.inf
    if math.isinf(nearest) or (number and not nearest):
        raise ValueError(f"the number does not fit a {name}")
    return nearest


def _string(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str | int | float):
        return str(value)
    if isinstance(value, decimal.Decimal):
        return f"{value:f}"
    if isinstance(value, date):
        return value.isoformat()
    raise mismatch(value, "a string")


def _boolean(value: Any) -> bool:
    if isinstance(value, bool | str) and str(value).lower() in ("true", "false"):
        return str(value).lower() == "true"
    raise mismatch(value, "true or false")


def _binary(value: Any) -> bytes:
    if isinstance(value, bytes):
        return value
    if type(value) is not str:
        raise mismatch(value, "base64 text")
    try:
        return base64.b64decode(value, validate=True)
    except ValueError:
        raise mismatch(value, "base64 text") from None


def _date(value: Any) -> date:
    if type(value) is date:
        return value
    if not (type(value) is str and re.fullmatch(r"\d{4}-\d\d-\d\d", value, re.ASCII)):
        raise mismatch(value, "a date such as 2027-01-01")
    return clock_time(value).date()


def _written_time(value: Any) -> datetime:
    if isinstance(value, datetime):
        return value
    if isinstance(value, str | int | float) and NUMBER.fullmatch(str(value)):
        raise ValueError(
            "a bare number is not a timestamp: declare the field epoch_millis, epoch_seconds or"
            " epoch_micros"
        )
    if not isinstance(value, str):
        raise mismatch(value, "a time")
    return clock_time(value)


def _timestamp(value: Any, zone: tzinfo | None) -> datetime:
    written = _written_time(value)
    try:
        return (written if written.tzinfo else in_zone(written, zone)).astimezone(UTC)
    except OverflowError:
        raise ValueError("the time is outside the years 1 to 9999") from None


def _timestamp_ntz(value: Any) -> datetime:
    written = _written_time(value)
    if written.tzinfo:
        raise ValueError("the time names a zone, which timestamp_ntz would drop")
    return written


def _epoch(value: Any, micros: int, name: str, zone: tzinfo | None) -> datetime:
    if isinstance(value, datetime):
        return _timestamp(value, zone)
    number = _number(value, f"a number for {name}")
    try:
        if number.copy_abs() > 2**63:
            raise OverflowError
        with decimal.localcontext(prec=40, rounding=decimal.ROUND_FLOOR):
            return EPOCH + timedelta(microseconds=math.floor(number * micros))
    except OverflowError:
        raise ValueError(f"as {name} the number is outside the years 1 to 9999") from None
