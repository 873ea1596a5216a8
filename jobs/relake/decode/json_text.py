"""Strict JSON: RFC 8259 in UTF-8, within limits of size and depth."""

import codecs
import re
from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np

from relake.decode import connect
from relake.decode.fault import MAX_BYTES, Unreadable, check_size
from relake.decode.framing import MAGIC, PREFIX_BYTES
from relake.decode.scalars import Number, mismatch
from relake.decode.shapes import Shape
from relake.model import types
from relake.model.origin import Headers

MAX_DEPTH = 256
STRINGS = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
UNDESCRIBED = Shape(None)
loads = msgspec.json.Decoder(float_hook=Number).decode
_load_wrapper = msgspec.json.Decoder(connect.Wrapper, float_hook=Number).decode


class JsonText:
    """The codec for JSON with no schema but the one that Connect's wrapper may carry."""

    def __init__(self, unwraps: bool = True) -> None:
        self.unwraps = unwraps

    def read(self, data: bytes, headers: Headers | None) -> Any:
        shape, document = parse_one(data, self._shaped)
        return shape.plain(document)

    def kind(self, data: bytes, headers: Headers | None) -> types.Type | None:
        shape: Shape = parse_one(data, self._shaped)[0]
        return shape.kind

    def _shaped(self, text: bytes) -> tuple[Shape, Any]:
        if self.unwraps and b'"payload"' in text:
            try:
                wrapper = _load_wrapper(text)
                if shape := connect.shape_of(bytes(wrapper.schema)):
                    return shape, wrapper.payload
            except msgspec.ValidationError:
                pass
        return UNDESCRIBED, loads(text)


def parse_one(data: bytes, decode: Callable[[bytes], Any] = loads) -> Any:
    # No JSON starts with a zero byte, so a registry's prefix needs no announcing.
    prefixed = data.startswith(MAGIC)
    text = data[PREFIX_BYTES:] if prefixed else data
    check_limits(text)
    text = text.removeprefix(codecs.BOM_UTF8)
    try:
        # msgspec does not check the text in a field that it skips.
        text.decode()
        return decode(text)
    except UnicodeDecodeError:
        reason = "is not UTF-8"
    except msgspec.ValidationError as error:
        if (document := leniently(text)) is not None:
            raise not_an_object(document) from None
        reason = f"is not a JSON object that can be read: {error}"
    except msgspec.DecodeError as error:
        reason = "is not JSON: " + re.sub(r"^JSON is malformed: | \(byte \d+\)", "", str(error))
    if prefixed:
        reason = "starts as a schema registry's do, but is not JSON: is it avro or protobuf?"
    raise Unreadable("syntax", f"the value {reason}")


def not_an_object(document: Any) -> Unreadable:
    if isinstance(document, str) and document.lstrip().startswith("{"):
        return Unreadable(
            "syntax", "the value was serialised twice: it is a string that holds JSON"
        )
    return Unreadable("syntax", f"the value: {mismatch(document, 'an object')}")


def leniently(data: bytes) -> Any:
    """The document, or None if there is none."""
    try:
        return loads(data) if len(data) <= MAX_BYTES else None
    except ValueError, RecursionError, msgspec.MsgspecError:
        return None


def check_limits(value: bytes) -> None:
    check_size(value)
    if len(value) > MAX_DEPTH and value.count(b"{") + value.count(b"[") > MAX_DEPTH:
        others = bytes(set(range(256)) - set(b"[]{}"))
        brackets = np.frombuffer(STRINGS.sub(b"", value).translate(None, others), np.uint8)
        steps = np.where(np.isin(brackets, list(b"[{")), np.int8(1), np.int8(-1))
        if steps.cumsum(dtype=np.int32).max(initial=0) > MAX_DEPTH:
            raise Unreadable("limit", f"the value nests deeper than {MAX_DEPTH} levels")
