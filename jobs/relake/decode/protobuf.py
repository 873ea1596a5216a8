"""Protobuf messages as plain values."""

import json
from collections.abc import Callable
from contextlib import suppress
from datetime import date, timedelta
from decimal import Decimal
from operator import attrgetter
from typing import Any

from google.protobuf import json_format, message_factory
from google.protobuf.descriptor import Descriptor, FieldDescriptor, FileDescriptor
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from relake.decode import descriptors, logical, shapes
from relake.decode.codecs import Message, Reader
from relake.decode.fault import Unfit, Unreadable
from relake.decode.resolution import ReaderField, Reading, Resolver
from relake.decode.shapes import Shape, converted
from relake.model import types
from relake.model.schemas import Written
from relake.model.times import EPOCH

SCALARS: dict[int, types.Type] = {
    FieldDescriptor.CPPTYPE_INT32: types.INTEGER,
    FieldDescriptor.CPPTYPE_INT64: types.LONG,
    FieldDescriptor.CPPTYPE_UINT32: types.LONG,
    FieldDescriptor.CPPTYPE_UINT64: types.Decimal(20, 0),
    FieldDescriptor.CPPTYPE_FLOAT: types.Scalar("float"),
    FieldDescriptor.CPPTYPE_DOUBLE: shapes.DOUBLE,
    FieldDescriptor.CPPTYPE_BOOL: types.BOOLEAN,
    FieldDescriptor.CPPTYPE_STRING: types.STRING,
}
AS_JSON = converted(
    types.STRING, lambda m: json.dumps(json_format.MessageToDict(m), sort_keys=True)
)
WELL_KNOWN = {
    "google.protobuf.Timestamp": converted(
        types.TIMESTAMP, lambda m: EPOCH + timedelta(0, m.seconds, m.nanos // 1000)
    ),
    "google.protobuf.Duration": converted(
        types.Decimal(21, 9), lambda m: Decimal(f"{m.seconds * logical.SECONDS + m.nanos}E-9")
    ),
    **{f"google.protobuf.{name}": AS_JSON for name in ("Struct", "Value", "ListValue")},
    "google.type.Date": converted(logical.DATE, lambda m: date(m.year, m.month, m.day)),
    "google.type.TimeOfDay": converted(
        types.STRING,
        lambda m: logical.time_of_day(
            (m.hours * 3600 + m.minutes * 60 + m.seconds) * logical.SECONDS + m.nanos
        ),
    ),
    "google.type.Decimal": converted(shapes.ANY_DECIMAL, lambda m: m.value or "0"),
    "confluent.type.Decimal": converted(
        shapes.ANY_DECIMAL, lambda m: logical.unscaled(m.value or b"\0", m.scale)
    ),
}


class Known:
    """The messages met so far in a writer's schema, and the reader's versions of them."""

    def __init__(self, reading: Reading) -> None:
        self.shapes = dict(WELL_KNOWN)
        self.resolver = Resolver(reading)
        self.readers: Any = reading.schema and descriptors.file_of(reading.schema).pool


def reader(written: Written, message: Message, reading: Reading) -> Reader:
    descriptor = _chosen(descriptors.file_of(written), message or (0,))
    parse = message_factory.GetMessageClass(descriptor).FromString
    known = Known(reading)
    shape = _message(descriptor, known)

    def read(data: bytes) -> Any:
        try:
            parsed: Any = parse(data)
        except DecodeError:
            raise Unreadable("syntax", f"the value is not a Protobuf {descriptor.name}") from None
        if not parsed.IsInitialized():
            missing = parsed.FindInitializationErrors()[0]
            raise Unreadable("type", f"{missing}: this required field is missing")
        return shape.plain(parsed)

    return Reader(shape.kind, read)


def record_name(written: Written) -> str | None:
    """The first message's full name, which some producers take for the subject."""
    messages = descriptors.file_of(written).message_types_by_name.values()
    return next((message.full_name for message in messages), None)


def _chosen(file: FileDescriptor, message: str | tuple[int, ...]) -> Any:
    try:
        if isinstance(message, str):
            in_package = file.package and not message.startswith(f"{file.package}.")
            name = f"{file.package}.{message}" if in_package else message
            return file.pool.FindMessageTypeByName(name)
        found = list(file.message_types_by_name.values())[message[0]]
        for index in message[1:]:
            found = found.nested_types[index]
    except LookupError:
        known = ", ".join(file.message_types_by_name) or "none"
        raise ValueError(f"it has no message {message}, only {known}") from None
    return found


def _message(descriptor: Descriptor, known: Known) -> Shape:
    name = descriptor.full_name
    if descriptor.file.name == "google/protobuf/wrappers.proto":
        return Shape(_single(descriptor.fields[0], known).kind, attrgetter("value"))
    if name not in known.shapes:
        # Until it is complete, only the message itself can refer to it.
        known.shapes[name] = Shape(None, lambda message: known.shapes[name].plain(message))
        fields = {field.name: _field(field, known) for field in descriptor.fields}
        record = known.resolver.record(fields, _reader_fields(descriptor, known))
        known.shapes[name] = Shape(record.kind, _as_dict(descriptor, record))
    return known.shapes[name]


def _reader_fields(written: Any, known: Known) -> list[ReaderField]:
    """A field is known by its number, whatever each version calls it."""
    try:
        read = known.readers and known.readers.FindMessageTypeByName(written.full_name)
    except KeyError:
        read = None
    if not read:
        return []
    fields = []
    for field in read.fields:
        old = written.fields_by_number.get(field.number)
        if old is None or _family(old) != _family(field):
            old = written.fields_by_name.get(field.name)
        names = (field.name, old.name) if old else (field.name,)
        fields.append(ReaderField(names, old and old.name))
    return fields


def _family(field: Any) -> tuple[bool, int]:
    """A number that is used again for another type is another field."""
    is_whole = field.cpp_type <= FieldDescriptor.CPPTYPE_UINT64
    return field.is_repeated, FieldDescriptor.CPPTYPE_INT64 if is_whole else field.cpp_type


def _as_dict(descriptor: Descriptor, record: Shape) -> Callable[[Any], dict[str, Any]]:
    """A zero is left off the wire, so only a field that tracks its presence can be absent."""
    names = {field.number: field.name for field in descriptor.fields}
    optional = [f.name for f in descriptor.fields if f.has_presence and not f.has_default_value]
    listed, convert = list(names.values()), record.convert

    def as_dict(message: Any) -> dict[str, Any]:
        fields = {name: getattr(message, name) for name in listed}
        for name in optional:
            if not message.HasField(name):
                del fields[name]
        # The parser sets aside what does not fit a field, and would leave a zero in its place.
        strays: Any = UnknownFieldSet(message)
        for stray in strays or ():
            if stray.field_number in names:
                fields[names[stray.field_number]] = Unfit("it was written as another type")
        return convert(fields) if convert else fields

    return as_dict


def _field(field: FieldDescriptor, known: Known) -> Shape:
    entry = field.message_type
    if entry and entry.GetOptions().map_entry:
        key, item = (_single(each, known) for each in entry.fields)
        # Sorted, because a map's order differs from one process to the next.
        return Shape(
            shapes.mapping(key.kind, item).kind,
            lambda entries: {_as_key(k): item.plain(entries[k]) for k in sorted(entries)},
        )
    single = _single(field, known)
    if field.is_repeated:
        return Shape(shapes.array(single).kind, lambda items: list(map(single.plain, items)))
    return single


def _single(field: FieldDescriptor, known: Known) -> Shape:
    if field.message_type:
        return _message(field.message_type, known)
    if field.enum_type:
        values = list(field.enum_type.values)
        if known.readers:
            with suppress(KeyError):
                values[:0] = known.readers.FindEnumTypeByName(field.enum_type.full_name).values
        names = {value.number: value.name for value in reversed(values)}
        return Shape(types.STRING, lambda number: names.get(number, number))
    return Shape(types.BINARY if field.type == field.TYPE_BYTES else SCALARS[field.cpp_type])


def _as_key(key: Any) -> Any:
    return str(key).lower() if isinstance(key, bool) else key
