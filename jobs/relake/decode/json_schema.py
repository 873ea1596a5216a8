"""The types that a JSON Schema describes. Records are not validated against it."""

import json
from typing import Any

from relake.decode import connect, logical, shapes
from relake.decode.codecs import Reader
from relake.decode.json_text import parse_one
from relake.decode.resolution import Reading
from relake.decode.shapes import Shape
from relake.model import types
from relake.model.schemas import Written

PRIMITIVES = {
    "string": types.STRING,
    "integer": types.LONG,
    "number": shapes.DOUBLE,
    "boolean": types.BOOLEAN,
}
FORMATS = {"date-time": types.TIMESTAMP, "date": logical.DATE}
Trail = tuple[tuple[Written, str], ...]


def reader(written: Written, message: None, reading: Reading) -> Reader:
    shape = _referred("#", written, ())
    return Reader(shape.kind, lambda data: shape.plain(parse_one(data)))


def _referred(reference: str, document: Written, trail: Trail) -> Shape:
    name, _, pointer = reference.partition("#")
    target = dict(document.references).get(name) if name else document
    if target is None or (target, pointer) in trail:
        return Shape(None)
    schema = json.loads(target.text)
    for step in pointer.split("/")[1:]:
        key = step.replace("~1", "/").replace("~0", "~")
        schema = schema[int(key) if isinstance(schema, list) else key]
    return _shape(schema, target, (*trail, (target, pointer)))


def _shape(schema: Any, document: Written, trail: Trail) -> Shape:
    if not isinstance(schema, dict):
        return Shape(None)
    if "$ref" in schema:
        return _referred(schema["$ref"], document, trail)
    # Connect's converter keeps a logical type's name in the title.
    if "." in (title := schema.get("title", "")) and (
        known := logical.named(title, schema.get("connect.parameters"))
    ):
        return known
    listed = schema.get("type", ["object", "string"] if "enum" in schema else "object")
    options = [
        *(_typed(each, schema, document, trail) for each in _as_list(listed)),
        *(
            _shape(each, document, trail)
            for keyword in ("oneOf", "anyOf", "allOf")
            for each in schema.get(keyword, ())
        ),
    ]
    known_options = [option for option in options if option.kind]
    if len(known_options) == 1:
        return known_options[0]
    return Shape(shapes.widest(option.kind for option in known_options))


def _typed(name: str, schema: Any, document: Written, trail: Trail) -> Shape:
    if name == "array":
        return shapes.array(_shape(schema.get("items"), document, trail))
    if name == "object" and (fields := schema.get("properties")):
        return shapes.record({key: _shape(each, document, trail) for key, each in fields.items()})
    if name == "object":
        return shapes.mapping(None, _shape(schema.get("additionalProperties"), document, trail))
    if name == "string" and schema.get("format") in FORMATS:
        return Shape(FORMATS[schema["format"]])
    return Shape(connect.PRIMITIVES.get(schema.get("connect.type")) or PRIMITIVES.get(name))


def _as_list(names: str | list[str]) -> list[str]:
    return [names] if isinstance(names, str) else names
