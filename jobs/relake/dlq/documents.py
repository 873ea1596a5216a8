"""A letter's value as JSON data, with every number exact."""

import codecs
from decimal import Decimal
from typing import Any

import msgspec

_decode = msgspec.json.Decoder(float_hook=Decimal).decode
_encode = msgspec.json.Encoder(decimal_format="number").encode
MAX_DEPTH = 200


def json_object(value: bytes | None) -> dict[str, Any] | None:
    """None where the value is anything else."""
    try:
        document = _decode((value or b"").removeprefix(codecs.BOM_UTF8))
    except ValueError, ArithmeticError, RecursionError, msgspec.MsgspecError:
        return None
    return document if isinstance(document, dict) and not _too_deep(document, value) else None


def json_text(data: Any) -> str:
    return _encode(data).decode()


def _too_deep(document: Any, value: bytes | None) -> bool:
    """Deeper than the code that walks a document can follow."""
    if value is None or value.count(b"{") + value.count(b"[") <= MAX_DEPTH:
        return False
    level = [document]
    for _ in range(MAX_DEPTH):
        containers = (each for each in level if isinstance(each, dict | list))
        level = [
            v for each in containers for v in (each.values() if isinstance(each, dict) else each)
        ]
    return bool(level)
