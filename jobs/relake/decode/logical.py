"""Logical types: numbers and bytes that Avro, Connect and Debezium give a meaning by name."""

import base64
from collections.abc import Mapping
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

from relake.decode.fault import Unfit
from relake.decode.shapes import ANY_DECIMAL, Shape, converted, no_valid
from relake.model import types
from relake.model.times import EPOCH

DATE, TIMESTAMP_NTZ = types.Scalar("date"), types.Scalar("timestamp_ntz")
NANOS, MICROS, MILLIS, SECONDS = 1, 1000, 1_000_000, 1_000_000_000
"""Units, in nanoseconds."""
FIRST_DAY = EPOCH.toordinal()
LARGEST_SCALE = 20_000
CONNECT, DEBEZIUM = "org.apache.kafka.connect.data.", "io.debezium.time."
INFINITE_COUNT = 2**63 - 10**11
"""Debezium writes an infinite time as a count within about a day of a long's end, in any unit."""


class Infinity(Unfit):
    """Postgres's `infinity`. A change's id is a digest of this, so it has no fields of its own."""


class MinusInfinity(Infinity):
    pass


INFINITE_DAYS = {
    **dict.fromkeys([2_146_033_979, -2_147_472_692], Infinity),
    -2_147_472_691: MinusInfinity,
}
"""Debezium's counts of days for them, which overflow, and have changed between its releases."""


def day(days: int) -> date | Unfit:
    if days in INFINITE_DAYS:
        return INFINITE_DAYS[days](no_valid(DATE))
    return date.fromordinal(FIRST_DAY + days)


def time_of_day(nanos: int) -> str:
    """Text, because Delta has no such type, and MySQL's goes past 24 hours and below zero."""
    seconds, fraction = divmod(abs(nanos), SECONDS)
    clock = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return "-" * (nanos < 0) + clock + f".{fraction:09}".rstrip("0").rstrip(".")


def unscaled(digits: bytes | str, scale: int) -> Decimal:
    """Big-endian two's complement, which JSON carries as base64."""
    raw = digits if isinstance(digits, bytes) else base64.b64decode(digits, validate=True)
    if not raw or abs(scale) > LARGEST_SCALE:
        raise ValueError
    return Decimal(f"{int.from_bytes(raw, signed=True)}E{-scale}")


def decimal(precision: int, scale: int) -> Shape:
    def convert(value: Any) -> Any:
        return unscaled(value, scale) if type(value) in (bytes, str) else value

    kept = min(max(scale, 0), types.MAX_PRECISION)
    digits = min(max(precision - min(scale, 0), kept, 1), types.MAX_PRECISION)
    return converted(types.Decimal(digits, kept), convert)


def _moments(kind: types.Type, unit: int) -> Shape:
    epoch: datetime = EPOCH if kind == types.TIMESTAMP else EPOCH.replace(tzinfo=None)
    microsecond = timedelta(microseconds=1)

    def moment(count: Any) -> datetime | Unfit:
        if abs(_whole(count)) >= INFINITE_COUNT and unit != NANOS:
            return (Infinity if count > 0 else MinusInfinity)(no_valid(kind))
        return epoch + microsecond * (_whole(count) * unit // MICROS)

    return converted(kind, moment)


def _times(unit: int) -> Shape:
    return converted(types.STRING, lambda count: time_of_day(_whole(count) * unit))


def _whole(count: Any) -> int:
    if type(count) is not int:
        raise TypeError
    return count


VARIABLE_DECIMAL = converted(ANY_DECIMAL, lambda parts: unscaled(parts["value"], parts["scale"]))
NAMED: dict[object, Shape] = {
    **dict.fromkeys(["date", f"{CONNECT}Date", f"{DEBEZIUM}Date"], converted(DATE, day)),
    **dict.fromkeys(["time-millis", f"{CONNECT}Time", f"{DEBEZIUM}Time"], _times(MILLIS)),
    **dict.fromkeys(["time-micros", f"{DEBEZIUM}MicroTime"], _times(MICROS)),
    "timestamp-millis": _moments(types.TIMESTAMP, MILLIS),
    "timestamp-micros": _moments(types.TIMESTAMP, MICROS),
    "timestamp-nanos": _moments(types.TIMESTAMP, NANOS),
    "local-timestamp-millis": _moments(TIMESTAMP_NTZ, MILLIS),
    "local-timestamp-micros": _moments(TIMESTAMP_NTZ, MICROS),
    "local-timestamp-nanos": _moments(TIMESTAMP_NTZ, NANOS),
    f"{CONNECT}Timestamp": _moments(types.TIMESTAMP, MILLIS),
    f"{DEBEZIUM}NanoTime": _times(NANOS),
    f"{DEBEZIUM}Timestamp": _moments(TIMESTAMP_NTZ, MILLIS),
    f"{DEBEZIUM}MicroTimestamp": _moments(TIMESTAMP_NTZ, MICROS),
    f"{DEBEZIUM}NanoTimestamp": _moments(TIMESTAMP_NTZ, NANOS),
    f"{DEBEZIUM}ZonedTimestamp": Shape(types.TIMESTAMP),
    f"{DEBEZIUM}IsoTimestamp": Shape(types.TIMESTAMP),
    f"{DEBEZIUM}IsoDate": converted(DATE, lambda text: str.removesuffix(text, "Z")),
    "io.debezium.data.VariableScaleDecimal": VARIABLE_DECIMAL,
}


def named(name: object, parameters: Mapping[str, Any] | None = None) -> Shape | None:
    """The type that has this name, where `parameters` are as Connect gives them."""
    if name == f"{CONNECT}Decimal" and parameters:
        precision = parameters.get("connect.decimal.precision", types.MAX_PRECISION)
        return decimal(int(precision), int(parameters["scale"]))
    return NAMED.get(name)
