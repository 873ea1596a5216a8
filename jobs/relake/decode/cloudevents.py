"""CloudEvents: attributes in headers (binary mode), or around the data (structured mode)."""

import base64
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from relake.decode.codecs import Codec
from relake.decode.documents import Row, as_row
from relake.decode.fault import Unreadable
from relake.decode.json_text import parse_one
from relake.model import types
from relake.model.envelopes import CLOUD_EVENT, COLUMNS
from relake.model.origin import Headers

ATTRIBUTES = tuple(COLUMNS["cloudevents"][CLOUD_EVENT].fields)
REQUIRED = ("id", "source", "type")
STRUCTURED = b"application/cloudevents"


def is_binary(headers: Headers | None) -> bool:
    named = dict(headers or ())
    content_type = named.get("content-type") or b""
    return "ce_id" in named and not content_type.lower().startswith(STRUCTURED)


@dataclass(frozen=True)
class CloudEvents:
    codec: Codec
    """For the data."""

    def open(self, key: bytes | None, value: bytes, headers: Headers | None) -> Row:
        if is_binary(headers):
            attributes = _from_headers(dict(headers or ()))
            data = self.codec.read(value, headers) if value else None
        else:
            attributes = as_row(parse_one(value))
            encoded = _encoded_data(attributes)
            data = self.codec.read(encoded, headers) if encoded else attributes.get("data")
        for name in REQUIRED:
            if not attributes.get(name):
                raise Unreadable("envelope", f"the record is no CloudEvent: it has no `{name}`")
        row = {} if data is None else as_row(data)
        row[CLOUD_EVENT] = {name: attributes.get(name) for name in ATTRIBUTES}
        return row

    def kind(self, value: bytes, headers: Headers | None) -> types.Type | None:
        data = value if is_binary(headers) else _encoded_data(as_row(parse_one(value)))
        return self.codec.kind(data, headers) if data else None


def _from_headers(headers: Mapping[str, bytes | None]) -> dict[str, Any]:
    try:
        return {name: raw.decode() for name in ATTRIBUTES if (raw := headers.get(f"ce_{name}"))}
    except UnicodeDecodeError:
        raise Unreadable("envelope", "a ce_ header is not UTF-8") from None


def _encoded_data(event: Row) -> bytes:
    try:
        return base64.b64decode(event.get("data_base64") or "", validate=True)
    except ValueError, TypeError:
        raise Unreadable("envelope", "data_base64: expected base64 text") from None
