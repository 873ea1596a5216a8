"""Column types, as a job file spells them and as Spark and Delta describe them."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from relake.model.sql import name

MAX_PRECISION = 38
INTEGER_BITS = {"byte": 8, "short": 16, "integer": 32, "long": 64}
DIGITS = {"byte": 3, "short": 5, "integer": 10, "long": 19}
FLOATS = ("float", "double")
EPOCH_MICROS = {"epoch_seconds": 1_000_000, "epoch_millis": 1000, "epoch_micros": 1}
SCALARS = (
    *("string", "boolean", "binary", "date", "timestamp", "timestamp_ntz"),
    *(*INTEGER_BITS, *FLOATS, *EPOCH_MICROS),
)
SYNONYMS = {
    "tinyint": "byte",
    "smallint": "short",
    "int": "integer",
    "bigint": "long",
    "real": "float",
    "bool": "boolean",
    "timestamp_ltz": "timestamp",
    "numeric": "decimal",
}


@dataclass(frozen=True)
class Scalar:
    name: str

    def __str__(self) -> str:
        return "timestamp" if self.name in EPOCH_MICROS else self.name


@dataclass(frozen=True)
class Decimal:
    precision: int
    scale: int

    def __str__(self) -> str:
        return f"decimal({self.precision},{self.scale})"


@dataclass(frozen=True)
class Array:
    element: Type

    def __str__(self) -> str:
        return f"array<{self.element}>"


@dataclass(frozen=True)
class Map:
    key: Type
    value: Type

    def __str__(self) -> str:
        return f"map<{self.key},{self.value}>"


@dataclass(frozen=True)
class Struct:
    fields: Mapping[str, Type]

    def __str__(self) -> str:
        return f"struct<{','.join(f'{name(key)}:{kind}' for key, kind in self.fields.items())}>"

    def spelling_of(self, field: str) -> str | None:
        """Spark ignores letter case in names, but the stored spelling is the one to write."""
        return next((own for own in self.fields if own.lower() == field.lower()), None)


Type = Scalar | Decimal | Array | Map | Struct
"""`str` gives a type in Spark SQL."""

STRING, LONG, INTEGER = Scalar("string"), Scalar("long"), Scalar("integer")
BOOLEAN, BINARY, TIMESTAMP = Scalar("boolean"), Scalar("binary"), Scalar("timestamp")
VOID = Scalar("void")


def within(kind: Type) -> Iterator[Type]:
    """The type itself, and every type nested in it."""
    yield kind
    match kind:
        case Array(element):
            yield from within(element)
        case Map(key, value):
            yield from (*within(key), *within(value))
        case Struct(fields):
            for field in fields.values():
                yield from within(field)


def widens(kind: Type, target: Type) -> bool:
    """Whether every value of `kind` is also a value of `target`."""
    if str(kind) in (str(target), "void") or (str(kind), str(target)) == ("float", "double"):
        return True
    if str(kind) in DIGITS and str(target) in DIGITS:
        return DIGITS[str(kind)] <= DIGITS[str(target)]
    if str(kind) in DIGITS:
        kind = Decimal(DIGITS[str(kind)], 0)
    if isinstance(kind, Decimal) and isinstance(target, Decimal):
        room = target.precision - target.scale >= kind.precision - kind.scale
        return room and target.scale >= kind.scale
    return False


def field_names(kind: Type) -> list[str]:
    return [field for inner in within(kind) if isinstance(inner, Struct) for field in inner.fields]


def from_json(described: Any) -> Type:
    """Reads the JSON form of a type, which Spark and the Delta log share."""
    match described:
        case {"type": "struct", "fields": fields}:
            return Struct({field["name"]: from_json(field["type"]) for field in fields})
        case {"type": "array", "elementType": element}:
            return Array(from_json(element))
        case {"type": "map", "keyType": key, "valueType": value}:
            return Map(from_json(key), from_json(value))
    if described.startswith("decimal"):
        return parse(described)
    return STRING if described.startswith(("varchar", "char")) else Scalar(described)


def to_json(kind: Type) -> Any:
    match kind:
        case Struct(fields):
            listed = [
                {"name": key, "type": to_json(field), "nullable": True, "metadata": {}}
                for key, field in fields.items()
            ]
            return {"type": "struct", "fields": listed}
        case Array(element):
            return {"type": "array", "elementType": to_json(element), "containsNull": True}
        case Map(key, value):
            parts = {"keyType": to_json(key), "valueType": to_json(value)}
            return {"type": "map", **parts, "valueContainsNull": True}
    return str(kind)


def parse(written: Any) -> Type:
    """Reads a type in Spark SQL, a mapping of fields, or a list that holds an element's type."""
    match written:
        case Scalar() | Decimal() | Array() | Map() | Struct():
            return written
        case dict() if written:
            return _struct([(str(key), parse(field)) for key, field in written.items()])
        case [element]:
            return Array(parse(element))
        case str():
            words = re.findall(r"`(?:[^`]|``)+`|\w+|\S", written)[::-1]
            try:
                kind = _next_type(words)
            except IndexError:
                raise ValueError(
                    f"the type {written!r} is cut short. Inside {{...}}, quote a type with a comma"
                ) from None
            if words:
                raise ValueError(f"the type {written!r} goes on after its end, at {words[-1]!r}")
            return kind
    raise ValueError("expected a type such as string, decimal(18,2) or array<long>")


def _next_type(words: list[str]) -> Type:
    word = words.pop().lower()
    word = SYNONYMS.get(word, word)
    if word == "array":
        _expect(words, "<")
        return Array(_type_before(words, ">"))
    if word == "map":
        _expect(words, "<")
        key = _type_before(words, ",")
        if str(key) not in ("string", *INTEGER_BITS):
            raise ValueError(f"a map's keys are strings or whole numbers, not {key}")
        return Map(key, _type_before(words, ">"))
    if word == "struct":
        return _next_struct(words)
    if word == "decimal":
        return _next_decimal(words)
    if word not in SCALARS:
        raise ValueError(
            f"{word!r} is not a type. Use one of {', '.join(SCALARS)}, decimal(p,s),"
            " array<...>, map<...,...> or struct<name: ...>"
        )
    return Scalar(word)


def _next_struct(words: list[str]) -> Struct:
    _expect(words, "<")
    fields: list[tuple[str, Type]] = []
    while words[-1] != ">":
        if fields:
            _expect(words, ",")
        field = words.pop()
        if words[-1] == ":":
            words.pop()
        unquoted = field[1:-1].replace("``", "`") if field.startswith("`") else field
        fields.append((unquoted, _next_type(words)))
    words.pop()
    return _struct(fields)


def _struct(fields: list[tuple[str, Type]]) -> Struct:
    lowered = [field.lower() for field, _ in fields]
    if repeated := next((field for field in lowered if lowered.count(field) > 1), None):
        raise ValueError(f"{repeated!r} is declared twice, and Spark ignores letter case")
    if not fields:
        raise ValueError("a struct needs at least one field")
    return Struct(dict(fields))


def _next_decimal(words: list[str]) -> Decimal:
    if words[-1:] != ["("]:
        raise ValueError("give the decimal its precision and scale, as in decimal(18,2)")
    digits = ""
    while not digits.endswith(")"):
        digits += words.pop()
    found = re.fullmatch(r"\((\d+)(?:,(\d+))?\)", digits)
    precision, scale = (int(found[1]), int(found[2] or 0)) if found else (0, 0)
    if not (1 <= precision <= MAX_PRECISION and scale <= precision):
        raise ValueError(f"decimal{digits} needs a precision of 1 to 38, and no larger a scale")
    return Decimal(precision, scale)


def _type_before(words: list[str], closing: str) -> Type:
    kind = _next_type(words)
    _expect(words, closing)
    return kind


def _expect(words: list[str], wanted: str) -> None:
    if (word := words.pop()) != wanted:
        raise ValueError(f"expected {wanted!r} in the type, and found {word!r}")
