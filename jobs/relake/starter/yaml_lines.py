"""YAML with comments, which no dumper writes. Names and values stay text."""

import re
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import yaml

from relake.report.plain import printable

PLAIN = re.compile(r"(?!(null|Null|NULL)$)[\w./]([\w./,<>()=-]|[: ](?=\w))*")
COMMENT_COLUMN = 36


@dataclass(frozen=True)
class Noted:
    value: Any
    """With None, the note is a line of its own."""
    note: str | None


def lines(section: Mapping[str, Any], indent: str = "") -> Iterator[str]:
    """A value is text, a tuple of texts, a section, or a list of one section. None is left out."""
    for key, entry in section.items():
        value, note = (entry.value, entry.note) if isinstance(entry, Noted) else (entry, None)
        comment = f"# {' '.join(printable(note).split())}" if note else ""
        if value is None:
            yield from [indent + comment] if comment else []
            continue
        head = f"{indent}{_scalar(key)}: {_inline(value)}".rstrip()
        yield f"{head.ljust(COMMENT_COLUMN - 2)}  {comment}".rstrip()
        if isinstance(value, list):
            first, *rest = lines(value[0], indent + "    ")
            yield from (f"{indent}  - {first.lstrip()}", *rest)
        elif isinstance(value, dict):
            yield from lines(value, indent + "  ")


def _inline(value: Any) -> str:
    if isinstance(value, tuple):
        items = (_quoted(text) if "," in text else _scalar(text) for text in map(_literal, value))
        return f"[{', '.join(items)}]"
    return _scalar(_literal(value)) if isinstance(value, str) else ""


def _literal(text: str) -> str:
    return text.replace("${", "$${")


def _scalar(text: str) -> str:
    return text if PLAIN.fullmatch(text) else _quoted(text)


def _quoted(text: str) -> str:
    return yaml.dump(text, default_style='"', allow_unicode=True, width=sys.maxsize).strip()
