"""msgspec structs with a slot for each field, which JSON is parsed straight into."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, TypedDict

import msgspec

from relake.decode.scalars import Number
from relake.model import types

WRAPPER_FIELDS = ("schema", "payload")


@dataclass(frozen=True)
class Slots:
    blank: msgspec.Struct
    """What a record that has no fields gives. Connect's wrapper may fill one more, at the end."""
    decode: Callable[[bytes], Any]
    exact: frozenset[str]
    """The fields in which `decode` fails on all but the one spelling that Arrow takes as it is."""

    @classmethod
    def of(cls, fields: types.Struct, default: object, typed: bool) -> "Slots":
        exact = {
            field: annotation
            for field, kind in fields.fields.items()
            if typed and (annotation := _annotation(kind))
        }
        names = {f"f{number}": field for number, field in enumerate(fields.fields)}
        slots: list[Any] = [(slot, exact.get(field, Any), default) for slot, field in names.items()]
        if telltale := next(
            (field for field in WRAPPER_FIELDS if field not in fields.fields), None
        ):
            names["wrapper"] = telltale
            slots.append(("wrapper", msgspec.Raw, None))
        shape = msgspec.defstruct("Event", slots, rename=names, gc=False)
        return cls(shape(), msgspec.json.Decoder(shape, float_hook=Number).decode, frozenset(exact))


def fit_slots(fields: types.Struct) -> bool:
    """msgspec has no slot for a name that JSON must escape."""
    return not re.search(r'["\\\x00-\x1f]', "".join(fields.fields))


def _annotation(kind: types.Type) -> Any:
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
