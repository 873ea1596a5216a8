"""Debezium's change events: the row, and under `_cdc` what happened to it and where in the log."""

import base64
import hashlib
import re
import uuid
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from functools import cache
from typing import Any

import msgspec

from relake.decode import logical, mongo, shapes
from relake.decode.codecs import Codec, Local
from relake.decode.documents import Row, as_row
from relake.decode.fault import Unfit, Unreadable
from relake.decode.keys import read_key
from relake.decode.log_positions import is_own_position, is_scan, position_of, statement_of
from relake.decode.scalars import NUMBER
from relake.decode.shapes import Shape
from relake.model import types
from relake.model.envelopes import CDC, DELIVERY
from relake.model.errors import Refused
from relake.model.origin import Headers

CHANGES = ("c", "r", "u", "d")
TRUNCATE, MESSAGE = "t", "m"
NAMING = ("name", "db", "schema", "table", "collection", "rs_id", "ssn")
"""With the position and the rows, these fields of `source` tell one change from every other."""
CHANGE_TIME = logical.NAMED["timestamp-millis"]
NO_SCALE = Unfit(
    "expected a decimal, found other text. If it is Debezium's base64, declare the source"
    " column's own scale and set `decimals: base64`"
)
FIRST_TIME, LAST_TIME = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)
INFINITE = re.compile(r"-?infinity|[+-]\d{6,9}-\d\d-\d\d.*", re.ASCII)
"""Postgres's own word, or the far year that Debezium's ISO text has for it."""
_encode = msgspec.json.Encoder(enc_hook=str).encode


@dataclass(frozen=True)
class Debezium:
    values: Codec
    keys: Codec
    fields: types.Struct
    ignores_truncates: bool
    base64_decimals: bool
    unavailable_value: str
    rows_have_keys: bool
    """The job says so, even if a dump has left out Kafka's keys."""
    _shape: Local = field(default_factory=Local, compare=False)

    def open(self, key: bytes | None, value: bytes, headers: Headers | None) -> Row | None:
        change = as_row(self.values.read(value, headers))
        op, source = change.get("op"), change.get("source")
        if type(source) is not dict or op not in (*CHANGES, TRUNCATE, MESSAGE):
            raise Unreadable("envelope", "the value is no Debezium change: see `op` and `source`")
        table = source.get("table") or source.get("collection")
        if op == TRUNCATE and not self.ignores_truncates:
            raise Refused(
                f"The range holds a TRUNCATE of {table!r}, which names no rows to delete. Empty"
                " the state tables and replay from after it, or set `source.truncates: ignore`."
            )
        if op not in CHANGES:
            return None
        row = self._row(change, key, headers)
        position = position_of(source, op)
        # Debezium gives no id, and the rows of a snapshot or a bulk load share one position.
        naming = map(source.get, NAMING) if position else [source]
        identity = _encode([op, *naming, change.get("before"), row])
        placeholders = _placeholders(self.unavailable_value)
        given = {name: value for name, value in row.items() if value not in placeholders}
        row, lacks_values = given, len(given) < len(row) and self._reads_any(row.keys() - given)
        self._shape.once(_undescribed, self.fields, self.base64_decimals).plain(row)
        row[CDC] = {
            "op": op,
            "position": position,
            "time": CHANGE_TIME.plain(source.get("ts_ms")),
            "table": table,
            "id": f"{position or ''}-{hashlib.blake2b(identity, digest_size=12).hexdigest()}",
        }
        has_key = bool(key) or self.rows_have_keys
        if not is_own_position(source, op, has_key):
            sent = change.get("ts_ms")
            row[DELIVERY] = {
                "statement": _digest(_encode(statement_of(source, position))),
                "row": _digest(key or b"") if has_key else None,
                "sent": sent if type(sent) is int and 0 <= sent < 2**62 else None,
                "is_scan": is_scan(source, op),
            }
        if lacks_values:
            row.setdefault(DELIVERY, {})["lacks_values"] = True
        return row

    def _reads_any(self, names: set[str]) -> bool:
        return not names.isdisjoint(self.fields.fields)

    def kind(self, value: bytes, headers: Headers | None) -> types.Type | None:
        return row_type(self.values.kind(value, headers))

    def _row(self, change: Row, key: bytes | None, headers: Headers | None) -> Row:
        image = "before" if change["op"] == "d" else "after"
        row = change.get(image)
        from_mongo = "collection" in change["source"]
        if row is None and image == "before" and key:
            row = read_key(self.keys, key, headers)
            if from_mongo and type(row) is dict and type(row.get("id")) is str:
                row = {"_id": mongo.document(row["id"])}
        elif from_mongo and type(row) is str:
            row = mongo.document(row)
        if type(row) is not dict:
            hint = ": set capture.mode to change_streams_update_full" if from_mongo else ""
            raise Unreadable("envelope", f"the change has no row in `{image}`{hint}")
        return row


def row_type(change: types.Type | None) -> types.Type | None:
    after = change.fields.get("after") if isinstance(change, types.Struct) else None
    return after if isinstance(after, types.Struct) else None


def _digest(data: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(data, digest_size=8).digest(), signed=True)


@cache
def _placeholders(text: str) -> list[Any]:
    """How Postgres's connector spells a large value that did not change, by the column's type."""
    raw = text.encode()
    single = [text, raw, base64.b64encode(raw).decode()]
    as_uuid = str(uuid.UUID(bytes=hashlib.md5(raw, usedforsecurity=False).digest(), version=3))
    as_map = {text: text}
    arrays = [[each] for each in (*single, as_uuid)]
    return [*single, *arrays, list(raw), as_map, _encode(as_map).decode()]


def _undescribed(kind: types.Type, base64_decimals: bool) -> Shape:
    """With no writer's schema, the job's type must say what a number or a text stands for."""
    match kind:
        case types.Struct(fields):
            inner = {name: _undescribed(each, base64_decimals) for name, each in fields.items()}
            return shapes.record(inner)
        case types.Array(element):
            return shapes.array(_undescribed(element, base64_decimals))
        case types.Decimal(_, scale):
            return shapes.converted(kind, lambda value: _decimal(value, scale, base64_decimals))
        case logical.DATE:
            return shapes.converted(kind, _day)
        case logical.TIMESTAMP_NTZ:
            first, last = FIRST_TIME.replace(tzinfo=None), LAST_TIME.replace(tzinfo=None)
            return Shape(kind, lambda value: _finite(value, first, last))
        case types.Scalar(name) if kind == types.TIMESTAMP or name in types.EPOCH_MICROS:
            return Shape(kind, lambda value: _finite(value, FIRST_TIME, LAST_TIME))
    return Shape(kind)


def _day(value: Any) -> Any:
    return _finite(logical.day(value) if type(value) is int else value, date.min, date.max)


def _finite(value: Any, first: date, last: date) -> Any:
    """No column holds Postgres's infinities, so they become the first and the last that it does."""
    if type(value) is str and INFINITE.fullmatch(value):
        return first if value.startswith("-") else last
    if type(value) is int and abs(value) >= logical.INFINITE_COUNT:
        return first if value < 0 else last
    if isinstance(value, logical.Infinity):
        return first if isinstance(value, logical.MinusInfinity) else last
    return value


def _decimal(value: Any, scale: int, is_base64: bool) -> Any:
    if type(value) is dict:
        return logical.VARIABLE_DECIMAL.plain(value)
    if type(value) is str and is_base64:
        return logical.unscaled(value, scale)
    return NO_SCALE if type(value) is str and not NUMBER.fullmatch(value) else value
