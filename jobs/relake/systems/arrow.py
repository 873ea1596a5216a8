"""relake's types in Arrow."""

import pyarrow as pa

from relake.model import types

SCALARS = {
    "string": pa.string(),
    "boolean": pa.bool_(),
    "binary": pa.binary(),
    "byte": pa.int8(),
    "short": pa.int16(),
    "integer": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us", "UTC"),
    "timestamp_ntz": pa.timestamp("us"),
}


def arrow_type(kind: types.Type) -> pa.DataType:
    match kind:
        case types.Decimal(precision, scale):
            return pa.decimal128(precision, scale)
        case types.Array(element):
            return pa.list_(pa.field("element", arrow_type(element)))
        case types.Map(key, value):
            return pa.map_(arrow_type(key), arrow_type(value))
        case types.Struct(fields):
            return pa.struct({name: arrow_type(field) for name, field in fields.items()})
    return SCALARS[str(kind)]


def arrow_schema(columns: types.Struct) -> pa.Schema:
    return pa.schema(arrow_type(columns))
