"""Avro's binary encoding.

fastavro reads the bytes, by a stripped schema with the same wire format. Logical types are left
to `logical`, since fastavro's own round a decimal that is too long, and know nothing of Connect's.
Its schema resolution needs those types, so that is left to `resolution`.
"""

import json
import uuid
from collections.abc import Container, Iterator
from io import BytesIO
from itertools import count
from typing import Any, NamedTuple

import fastavro
from fastavro.schema import SchemaParseException

from relake.decode import connect, logical, shapes
from relake.decode.codecs import Reader
from relake.decode.fault import Unreadable
from relake.decode.resolution import ReaderField, Reading, Resolver
from relake.decode.shapes import Shape
from relake.model import types
from relake.model.schemas import Written

PRIMITIVES = {
    "null": None,
    "int": types.INTEGER,
    "long": types.LONG,
    **{
        name: connect.PRIMITIVES[name] for name in ("boolean", "float", "double", "bytes", "string")
    },
}
MISREADS = (EOFError, LookupError, ValueError, OverflowError, MemoryError)
Stripped = tuple[Any, Shape]
"""A schema for fastavro, and the shape of what it will read."""


class Definition(NamedTuple):
    """A named type, as its schema gives it."""

    schema: Any
    space: str
    fields: dict[str, Shape]


def reader(written: Written, message: None, reading: Reading) -> Reader:
    resolver, readers = Resolver(reading), _Stripper(Resolver(Reading()))
    stripper, named = _Stripper(resolver, readers), dict[str, Any]()
    try:
        for each in _referred_first(reading.schema) if reading.schema else ():
            readers.strip(json.loads(each.text), "")
        for each in _referred_first(written):
            stripped, shape = stripper.strip(json.loads(each.text), "")
            schema = fastavro.parse_schema(stripper.holder("value", stripped), named)
    except SchemaParseException as error:
        raise ValueError(str(error)) from None

    def read(data: bytes) -> Any:
        stream = BytesIO(data)
        try:
            held: Any = fastavro.schemaless_reader(stream, schema)
            value = shape.plain(held["value"])
        except RecursionError:
            raise Unreadable("limit", "the value nests too deeply") from None
        except MISREADS as error:
            cause = "it is cut short" if isinstance(error, EOFError) else "it is damaged"
            raise Unreadable("syntax", f"the value does not fit its Avro schema: {cause}") from None
        if stream.tell() < len(data):
            raise Unreadable("syntax", "the value goes on after its Avro record ends")
        return value

    return Reader(shape.kind, read, resolver.row_defaults)


def record_name(written: Written) -> str | None:
    """The full name, which some producers take for the subject."""
    schema = json.loads(written.text)
    is_named = isinstance(schema, dict) and "name" in schema
    return _full(schema["name"], schema.get("namespace")) if is_named else None


def _referred_first(written: Written) -> Iterator[Written]:
    for _, referred in written.references:
        yield from _referred_first(referred)
    yield written


class _Stripper:
    def __init__(self, resolver: Resolver, readers: _Stripper | None = None) -> None:
        """`readers` has been through the reader's schema."""
        self._resolver, self._readers = resolver, readers
        self._definitions: dict[str, Definition] = {}
        self._named: dict[str, Stripped] = {}
        self._empty: set[str] = {"null"}
        self._numbers = count()

    def holder(self, field: str, schema: Any) -> dict[str, Any]:
        """A record of one field takes the same bytes as the field alone."""
        return {"type": "record", "name": self._name(), "fields": [{"name": field, "type": schema}]}

    def strip(self, schema: Any, space: str) -> Stripped:
        if isinstance(schema, list):
            return self._union([self.strip(branch, space) for branch in schema])
        if isinstance(schema, str):
            if schema in PRIMITIVES:
                return schema, Shape(PRIMITIVES[schema])
            if found := self._named.get(_full(schema, space)) or self._named.get(schema):
                return found
            raise ValueError(f"it does not define the type {schema!r}")
        if schema["type"] in ("record", "error", "enum", "fixed"):
            return self._definition(schema, _full(schema["name"], schema.get("namespace", space)))
        if schema["type"] == "array":
            items, shape = self.strip(schema["items"], space)
            if self._is_empty(items):
                raise ValueError("an array of items that take no bytes could be of any length")
            return {"type": "array", "items": items}, shapes.array(shape)
        if schema["type"] == "map":
            values, shape = self.strip(schema["values"], space)
            return {"type": "map", "values": values}, shapes.mapping(None, shape)
        stripped, shape = self.strip(schema["type"], space)
        return stripped, _logical(schema) or shape

    def _definition(self, schema: Any, full_name: str) -> Stripped:
        if full_name in self._named:
            return self._named[full_name]
        name = self._name()
        # Until it is complete, only the type itself can refer to it.
        self._named[full_name] = name, Shape(None, lambda value: shape.plain(value))
        own = self._definitions[full_name] = Definition(schema, full_name.rpartition(".")[0], {})
        stripped: dict[str, Any]
        if schema["type"] == "enum":
            stripped = {"type": "enum", "symbols": schema["symbols"]}
            theirs = self._readers._version_of(full_name) if self._readers else None
            shape = _enum(schema["symbols"], theirs)
        elif schema["type"] == "fixed":
            stripped, shape = {"type": "fixed", "size": schema["size"]}, Shape(types.BINARY)
        else:
            fields = {field["name"]: self._field(field, own.space) for field in schema["fields"]}
            listed = [{"name": field, "type": each} for field, (each, _) in fields.items()]
            stripped = {"type": "record", "fields": listed}
            own.fields.update({field: each for field, (_, each) in fields.items()})
            read = self._readers._fields_of(full_name, own.fields) if self._readers else []
            shape = self._resolver.record(own.fields, read)
            if all(self._is_empty(each) for each, _ in fields.values()):
                self._empty.add(name)
        if stripped.get("size") == 0:
            self._empty.add(name)
        self._named[full_name] = name, _logical(schema) or shape
        return {**stripped, "name": name}, self._named[full_name][1]

    def _field(self, field: Any, space: str) -> Stripped:
        with self._resolver.inside(field["name"]):
            return self.strip(field["type"], space)

    def _version_of(self, full_name: str) -> Definition | None:
        """The type that stands for a writer's: by its full name, an alias, or its short name."""
        defined, short = self._definitions, full_name.rpartition(".")[2]
        aliased = (
            each
            for each in defined.values()
            if full_name in (_full(alias, each.space) for alias in each.schema.get("aliases", ()))
        )
        alike = (each for name, each in defined.items() if name.rpartition(".")[2] == short)
        return defined.get(full_name) or next(aliased, None) or next(alike, None)

    def _fields_of(self, full_name: str, written: Container[str]) -> list[ReaderField]:
        if (own := self._version_of(full_name)) is None:
            return []
        fields = []
        for field in own.schema.get("fields", ()):
            names = (field["name"], *field.get("aliases", ()))
            source = next((name for name in names if name in written), None)
            default = self._default(field.get("default"), field["type"], own.space)
            fields.append(ReaderField(names, source, own.fields[names[0]].kind, default))
        return fields

    def _default(self, value: Any, schema: Any, space: str) -> Any:
        """A default as a plain value, or None where it is not of this type."""
        if value is None:
            return None
        if isinstance(schema, list):
            fitting = (self._default(value, branch, space) for branch in schema)
            return next((each for each in fitting if each is not None), None)
        if isinstance(schema, str) and schema not in PRIMITIVES:
            defined = self._definitions
            schema, space, _ = defined.get(_full(schema, space)) or defined[schema]
        elif isinstance(schema, dict) and "name" in schema:
            space = _full(schema["name"], schema.get("namespace", space)).rpartition(".")[0]
        schema = {"type": schema} if isinstance(schema, str) else schema
        plain: Any
        match schema["type"], value:
            case "array", list():
                plain = [self._default(item, schema["items"], space) for item in value]
            case "map", dict():
                plain = {k: self._default(v, schema["values"], space) for k, v in value.items()}
            case "record" | "error", dict():
                plain = {
                    f["name"]: self._default(
                        value.get(f["name"], f.get("default")), f["type"], space
                    )
                    for f in schema["fields"]
                }
            case "bytes" | "fixed", str():
                plain = value.encode("latin-1", "replace")
            case ("boolean", bool()) | ("string" | "enum", str()):
                plain = value
            case "int" | "long", int() if not isinstance(value, bool):
                plain = value
            case "float" | "double", int() | float() | "NaN" | "Infinity" | "-Infinity":
                plain = float(value)
            case _:
                return None
        return (_logical(schema) or Shape(None)).plain(plain)

    def _union(self, branches: list[Stripped]) -> Stripped:
        given = [shape for schema, shape in branches if schema != "null"]
        if len(given) == 1:
            return [schema for schema, _ in branches], given[0]

        def convert(held: dict[str, Any]) -> Any:
            ((branch, value),) = held.items()
            return branches[int(branch)][1].plain(value)

        # fastavro does not say which branch it read, so each is held under its number.
        numbered = [self.holder(str(at), schema) for at, (schema, _) in enumerate(branches)]
        return numbered, Shape(shapes.widest(shape.kind for shape in given), convert)

    def _is_empty(self, schema: Any) -> bool:
        name = schema.get("name") if isinstance(schema, dict) else schema
        return isinstance(name, str) and name in self._empty

    def _name(self) -> str:
        return f"type{next(self._numbers)}"


def _enum(symbols: list[str], read: Definition | None) -> Shape:
    """A symbol that the reader's enum lacks becomes its default, if it has one."""
    if read is None or "default" not in read.schema:
        return Shape(types.STRING)
    gone = dict.fromkeys(set(symbols) - set(read.schema["symbols"]), read.schema["default"])
    return Shape(types.STRING, (lambda symbol: gone.get(symbol, symbol)) if gone else None)


def _full(name: str, space: str | None) -> str:
    return f"{space}.{name}" if space and "." not in name else name


def _logical(schema: Any) -> Shape | None:
    name = schema.get("logicalType")
    if name == "decimal" and schema["type"] in ("bytes", "fixed"):
        return logical.decimal(schema.get("precision", types.MAX_PRECISION), schema.get("scale", 0))
    if name == "uuid" and schema["type"] == "fixed":
        return shapes.converted(types.STRING, lambda raw: str(uuid.UUID(bytes=raw)))
    if schema.get("connect.type") in ("int8", "int16"):
        return Shape(connect.PRIMITIVES[schema["connect.type"]])
    by_connect = logical.named(schema.get("connect.name"), schema.get("connect.parameters"))
    return logical.named(name) or by_connect
