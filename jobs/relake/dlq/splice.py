"""Changing one field of a JSON text, and not a byte besides."""

import json
import re
from collections.abc import Iterator, Sequence

GAP = re.compile(r"[ \t\r\n\ufeff]*")
_scan = json.JSONDecoder(parse_int=str, parse_float=str).raw_decode


def field_text(document: str, path: Sequence[str]) -> str | None:
    """The field as it is written, or None where it is absent."""
    for name in path:
        spans = _spans(document, name) if _is_object(document) else []
        if not spans:
            return None
        document = document[slice(*spans[-1])]
    return document


def with_field(document: str, path: Sequence[str], text: str) -> str:
    """Adds the field where it is absent. Raises ValueError where there is no object to hold it."""
    if not path:
        return text
    if document == "null":
        document = "{}"
    if not _is_object(document):
        raise ValueError("not a JSON object")
    name, *rest = path
    spans = _spans(document, name)
    # Readers disagree on which of two copies of a key counts, so every one is changed.
    for start, end in reversed(spans):
        document = document[:start] + with_field(document[start:end], rest, text) + document[end:]
    if spans:
        return document
    ends = [end for _, _, end in _members(document)]
    at = ends[-1] if ends else document.index("{") + 1
    member = f"{json.dumps(name, ensure_ascii=False)}:{with_field('{}', rest, text)}"
    return f"{document[:at]}{',' if ends else ''}{member}{document[at:]}"


def _is_object(document: str) -> bool:
    return document.startswith("{", _after_gap(document, 0))


def _spans(document: str, name: str) -> list[tuple[int, int]]:
    return [(start, end) for key, start, end in _members(document) if key == name]


def _members(document: str) -> Iterator[tuple[str, int, int]]:
    """Each key of a well-formed object, and where its value starts and ends."""
    at = _after_gap(document, 0)
    while document[at] != "}" and document[at := _after_gap(document, at + 1)] != "}":
        key, at = _scan(document, at)
        start = _after_gap(document, _after_gap(document, at) + 1)
        _, end = _scan(document, start)
        yield key, start, end
        at = _after_gap(document, end)


def _after_gap(document: str, at: int) -> int:
    return GAP.match(document, at).end()  # type: ignore[union-attr]
