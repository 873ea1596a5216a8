"""msgspec structs with a slot for each field, which JSON is parsed straight into."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from operator import itemgetter
from typing import Annotated, Any, TypedDict

import msgspec
import pyarrow as pa

from relake.decode.scalars import Number
from relake.model import types
from relake.systems.arrow import arrow_type

WRAPPER_FIELDS = ("schema", "payload")
Rows = Sequence[tuple[Any, ...]]
"""The values in each record's slots."""
Typing = Callable[[types.Type], types.Type | None]


def untyped(kind: types.Type) -> None:
    return None


def native(kind: types.Type) -> types.Type | None:
    """For the fields that JSON has values of."""
    return kind if _annotation(kind) else None


def native_or_quoted(kind: types.Type) -> types.Type | None:
    """Also takes decimals and times, as the text that they are usually written in."""
    match kind:
        case types.Decimal() | types.Scalar("date" | "timestamp" | "timestamp_ntz"):
            return types.STRING
    return native(kind)


class Slots:
    """A typed slot takes only one spelling, and `decode` fails on any other.

    `typed` gives each field the type of its slot, or None for a slot that takes anything.
    """

    def __init__(self, fields: types.Struct, default: object, typed: Typing) -> None:
        self._places = {field: number for number, field in enumerate(fields.fields)}
        kinds = {field: typed(kind) for field, kind in fields.fields.items()}
        self._typed = {field: kind for field, kind in kinds.items() if kind}
        names = {f"f{number}": field for field, number in self._places.items()}
        slots = [(slot, _annotation(kinds[field]) or Any, default) for slot, field in names.items()]
        members = list(arrow_type(types.Struct(self._typed)))
        self._all_typed = len(self._typed) == len(kinds)
        if telltale := next((field for field in WRAPPER_FIELDS if field not in kinds), None):
            names["wrapper"] = telltale
            slots.append(("wrapper", msgspec.Raw, None))
            if self._all_typed:  # whole rows are then converted, with this slot in them
                members.append(pa.field("", pa.null()))
        self._row_type = pa.struct(members)
        shape = msgspec.defstruct("Event", slots, rename=names, gc=False)
        self.blank = shape()
        self.decode = msgspec.json.Decoder(shape, float_hook=Number).decode

    def is_any_wrapped(self, rows: Rows) -> bool:
        """In Connect's wrapper, which the slot after the fields gives away."""
        return len(rows[0]) > len(self._places) and any(map(itemgetter(-1), rows))

    def columns(self, rows: Rows) -> Mapping[str, Sequence[Any]]:
        return _Columns(rows, self._places)

    def converted(self, rows: Rows) -> dict[str, pa.Array]:
        """The typed fields. Taking them a record at a time keeps to the processor's cache."""
        if len(self._typed) < 2:  # for one, itemgetter gives no tuple
            return {}
        if not self._all_typed:
            rows = list(map(itemgetter(*map(self._places.get, self._typed)), rows))
        return dict(zip(self._typed, pa.array(rows, self._row_type).flatten(), strict=False))


class _Columns(Mapping[str, Sequence[Any]]):
    """Each is only picked out of the rows if it is asked for."""

    def __init__(self, rows: Rows, places: Mapping[str, int]) -> None:
        self._rows, self._places = rows, places
        self._picked: dict[str, list[Any]] = {}

    def __getitem__(self, field: str) -> Sequence[Any]:
        if field not in self._picked:
            self._picked[field] = list(map(itemgetter(self._places[field]), self._rows))
        return self._picked[field]

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)


def fit_slots(fields: types.Struct) -> bool:
    """msgspec has no slot for a name that JSON must escape."""
    return not re.search(r'["\\\x00-\x1f]', "".join(fields.fields))


def _annotation(kind: types.Type | None) -> Any:
    """None for a type that JSON has no values of, such as a decimal, and for any that holds one."""
    match kind:
        case types.Scalar("string"):
            return str | None
        case types.Scalar("boolean"):
            return bool | None
        case types.Scalar(name) if bits := types.INTEGER_BITS.get(name):
            limit = 2 ** (bits - 1)
            return Annotated[int, msgspec.Meta(ge=-limit, le=limit - 1)] | None
        case types.Array(element) if inner := _annotation(element):
            return list[inner] | None  # type: ignore[valid-type]
        case types.Struct(fields) if fit_slots(kind):
            members = {name: _annotation(field) for name, field in fields.items()}
            if all(members.values()):
                return TypedDict("Members", members, total=False) | None  # type: ignore[operator]
    return None
