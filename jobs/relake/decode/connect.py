"""Kafka Connect's JSON wrapper, in which each record carries its schema beside its payload."""

from functools import lru_cache
from typing import Any

import msgspec

from relake.decode import logical, scalars, shapes
from relake.decode.fault import Unreadable
from relake.decode.shapes import Shape
from relake.model import types

PRIMITIVES = {
    "int8": types.Scalar("byte"),
    "int16": types.Scalar("short"),
    "int32": types.INTEGER,
    "int64": types.LONG,
    **dict.fromkeys(["float", "float32"], types.Scalar("float")),
    **dict.fromkeys(["double", "float64"], shapes.DOUBLE),
    "boolean": types.BOOLEAN,
    "string": types.STRING,
    "bytes": types.BINARY,
}


class Wrapper(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    schema: msgspec.Raw
    payload: Any


@lru_cache(maxsize=256)
def shape_of(schema: bytes) -> Shape | None:
    """None where `schema` is not one of Connect's, so that the record is no wrapper."""
    try:
        described = msgspec.json.decode(schema)
        if described is None:
            return Shape(None)
        if described["type"] not in ("struct", "array", "map", *PRIMITIVES):
            return None
    except LookupError, TypeError, msgspec.MsgspecError:
        return None
    try:
        return _shape(described)
    except LookupError, TypeError, ValueError, AttributeError:
        raise Unreadable("schema", "the schema in Connect's wrapper is malformed") from None


def _shape(schema: Any) -> Shape:
    if known := logical.named(schema.get("name"), schema.get("parameters")):
        return known
    match schema["type"]:
        case "struct":
            return shapes.record({field["field"]: _shape(field) for field in schema["fields"]})
        case "array":
            return shapes.array(_shape(schema["items"]))
        case "map":
            entries = shapes.mapping(_shape(schema["keys"]).kind, _shape(schema["values"]))
            return shapes.converted(entries.kind, lambda pairs: entries.plain(_by_text(pairs)))
    return Shape(PRIMITIVES[schema["type"]])


def _by_text(entries: Any) -> dict[str, Any]:
    """A map whose keys are not text is written as a list of pairs."""
    return {scalars.read(key, types.STRING, None): item for key, item in dict(entries).items()}
