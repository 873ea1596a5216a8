"""Guessing a field's type from its name and its sampled values."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import chain
from typing import Any

from relake.decode.columns import Column
from relake.decode.fault import Faults
from relake.decode.logical import DATE, INFINITE_DAYS, TIMESTAMP_NTZ
from relake.decode.scalars import NUMBER, Number
from relake.decode.shapes import ANY_DECIMAL, DOUBLE
from relake.model import types

MONEY = {
    *("amount", "amt", "balance", "charge", "cost", "credit", "debit", "discount", "fare", "fee"),
    *("gross", "income", "net", "payment", "price", "refund", "revenue", "salary", "subtotal"),
    *("tax", "tip", "total"),
}
COUNTS = {
    "cents",
    "code",
    "count",
    "id",
    "items",
    "minor",
    "no",
    "num",
    "number",
    "qty",
    "quantity",
}
TIMES = {
    "at",
    "created",
    "date",
    "datetime",
    "epoch",
    "modified",
    "on",
    "time",
    "timestamp",
    "ts",
    "updated",
}
DAYS = {"date", "day", "dob", "on", "birthday"}
EPOCH_SECONDS = range(315_532_800, 4_102_444_800)
"""1980 to 2100: narrow enough that the unit can be told from the size."""
EPOCH_DAYS = range(-40_000, 50_000)
SMALL_NUMBERS = range(-730, 730)
STRAYS = 0.005
"""The share of values that a guess may leave to quarantine."""
MONEY_DIGITS, MONEY_SCALES = 16, range(2, 10)
MOST_FIELDS, DEEPEST_FIELD = 200, 16
REJECTED_BY_DELTA = re.compile(r"[ ,;{}()\n\t=]|^$")


def fits(values: Sequence[Any], kind: types.Type) -> bool:
    faults: Faults = {}
    Column("", range(len(values)), None, faults).read(values, kind)
    return len(faults) <= STRAYS * len(values)


@dataclass
class Inference:
    from_debezium: bool
    notes: dict[tuple[str, ...], str] = field(default_factory=dict)
    """By a field's path: what the user should know of its guess. Never a sampled value."""

    def fields(self, rows: Sequence[Any], path: tuple[str, ...] = ()) -> dict[str, types.Type]:
        counts = Counter(chain.from_iterable(rows))
        # Spark ignores letter case, so of two spellings the commoner is kept.
        spelling = {name.lower(): name for name, _ in reversed(counts.most_common())}
        kinds = {
            name: self._kind([row.get(name) for row in rows], (*path, name))
            for name in counts
            if name and spelling[name.lower()] == name
        }
        return {name: kind for name, kind in kinds.items() if kind}

    def _kind(self, sampled: Sequence[Any], path: tuple[str, ...]) -> types.Type | None:
        values = [value for value in sampled if value is not None]
        if not values:
            return self._noted(path, types.STRING, "a guess: the sample has no value")
        if len(path) > DEEPEST_FIELD:
            return None
        shapes: dict[type, list[Any]] = {}
        for value in values:
            shapes.setdefault(type(value) if type(value) in (dict, list) else str, []).append(value)
        shape, usual = max(shapes.items(), key=lambda each: len(each[1]))
        if len(values) - len(usual) > STRAYS * len(values):
            return None
        if shape is list:
            element = self._kind(list(chain.from_iterable(usual)), path)
            return element and types.Array(element)
        return self._object(usual, path) if shape is dict else self._scalar(usual, path)

    def _object(self, objects: Sequence[Any], path: tuple[str, ...]) -> types.Type | None:
        names = set(chain.from_iterable(objects))
        if self.from_debezium and names == {"scale", "value"}:
            return ANY_DECIMAL
        names_are_data = len(names) > MOST_FIELDS or all(name[:1].isdigit() for name in names)
        if names_are_data or any(map(REJECTED_BY_DELTA.search, names)):
            item = self._kind([item for each in objects for item in each.values()], path)
            return item and types.Map(types.STRING, item)
        fields = self.fields(objects, path)
        return types.Struct(fields) if fields else None

    def _scalar(self, values: Sequence[Any], path: tuple[str, ...]) -> types.Type:
        named = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", path[-1])]
        words = set(named)
        is_money = bool(words & MONEY and not words & (COUNTS | TIMES))
        numbers = [Decimal(str(value)) for value in values if NUMBER.fullmatch(str(value))]
        unquoted = any(type(value) in (int, Number) for value in values)
        guesses: list[types.Type] = []
        if any(type(value) is bool for value in values):
            guesses.append(types.BOOLEAN)
        if numbers and words & TIMES:
            guesses += _epochs(numbers)
        if self.from_debezium and unquoted and _names_a_day(named) and _are_days(numbers):
            return self._noted(path, DATE, "a guess: Debezium writes a date as days since 1970")
        if numbers and is_money:
            guesses += _money(numbers)
        if unquoted:
            whole: list[types.Type] = [types.LONG, types.Decimal(types.MAX_PRECISION, 0)]
            guesses += [DOUBLE] if any(type(value) is Number for value in values) else whole
        if all(len(str(value)) <= len("2027-01-01") for value in values):
            guesses.append(DATE)
        guesses += [types.TIMESTAMP, TIMESTAMP_NTZ]
        kind = next((guess for guess in guesses if fits(values, guess)), types.STRING)
        if kind == TIMESTAMP_NTZ:
            return self._noted(path, kind, "no zone given: or say timestamp, and set `timezone`")
        if is_money and kind == types.STRING and self.from_debezium:
            return self._noted(
                path, kind, "if base64, give its decimal type and `decimals: base64`"
            )
        if is_money and kind == DOUBLE:
            return self._noted(path, kind, "not a decimal, because its digits show float rounding")
        return kind

    def _noted(self, path: tuple[str, ...], kind: types.Type, note: str) -> types.Type:
        self.notes[path] = note
        return kind


def _names_a_day(words: Sequence[str]) -> bool:
    """As `paid_on` and `date_of_birth` do, and `qty_on_hand` and `orders_per_day` do not."""
    is_a_measure = set(words) & {*COUNTS, "per", "to"}
    return bool(words and not is_a_measure and (words[-1] in DAYS or words[0] == "date"))


def _are_days(numbers: Sequence[Decimal]) -> bool:
    """Small numbers are counts or flags far more often than they are days of 1970 or 1971."""
    finite = [number for number in numbers if number not in INFINITE_DAYS]
    is_whole = all(number == number.to_integral_value() for number in finite)
    return is_whole and _within(finite, EPOCH_DAYS) and not _within(numbers, SMALL_NUMBERS)


def _epochs(numbers: Sequence[Decimal]) -> list[types.Type]:
    """Zero is a common way to say "never", and tells nothing of the unit."""
    given = [number for number in numbers if number]
    return [
        types.Scalar(name)
        for name, micros in types.EPOCH_MICROS.items()
        if given and _within(given, EPOCH_SECONDS, per=1_000_000 // micros)
    ]


def _within(numbers: Sequence[Decimal], span: range, per: int = 1) -> bool:
    return all(span.start * per <= number < span.stop * per for number in numbers)


def _money(numbers: Sequence[Decimal]) -> list[types.Type]:
    """As fine as the finest amount was written, with room to spare before the point."""
    scale = max(MONEY_SCALES.start, *(-int(number.as_tuple().exponent) for number in numbers))
    widths = (MONEY_DIGITS + scale, types.MAX_PRECISION)
    return [types.Decimal(width, scale) for width in widths if scale in MONEY_SCALES]
