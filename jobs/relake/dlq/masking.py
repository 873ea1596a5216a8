"""Showing a letter without the values of its masked fields."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from relake.dlq.causes import Cause
from relake.dlq.documents import json_object, json_text
from relake.dlq.letter import Letter
from relake.dlq.splice import field_text

WORD = re.compile(r"\w+")
SHORTEST_SOUGHT = 4
"""A shorter masked value turns up in other fields by chance, and hiding it there would tell it."""


class Mask:
    """A field is masked at any depth, and by any case. The name `key` masks the Kafka key too."""

    HIDDEN = "***"

    def __init__(self, fields: Iterable[str]) -> None:
        self._paths = [tuple(field.casefold().split(".")) for field in fields]

    def value(self, value: bytes | None) -> str | None:
        if value is None or not self._paths:
            return shown(value)
        document = json_object(value)
        if document is None:
            return f"{self.HIDDEN} ({len(value):,} bytes that are not a JSON object)"
        sought = [s for s in self._secrets(document, ()) if len(s) >= SHORTEST_SOUGHT]
        return json_text(self._hidden(document, (), sought))

    def field(self, path: Sequence[str], value: bytes) -> str | None:
        """One field of a JSON value, as it is written."""
        if any(self._masks(path[:depth]) for depth in range(1, len(path) + 1)):
            return self.HIDDEN
        return field_text(self.value(value) or "", path)

    def key(self, letter: Letter) -> str | None:
        if letter.key is None or not self._paths:
            return shown(letter.key)
        # With no value to compare it with, the key may be a masked field's.
        if self._masks(["key"]) or json_object(letter.value) is None:
            return self.HIDDEN
        is_json = json_object(letter.key) is not None
        return self._scrubbed((self.value if is_json else shown)(letter.key) or "", letter)

    def headers(self, letter: Letter) -> list[tuple[str, str | None]]:
        return [
            (name, self.HIDDEN if self._masks([name]) else self._scrubbed(shown(content), letter))
            for name, content in letter.headers
        ]

    def message(self, letter: Letter) -> str:
        """An error may quote a value in any form, so under a mask only its fixed words show."""
        if self._paths or not letter.message:
            return self.cause(letter).message
        return letter.message.decode(errors="replace").strip()

    def cause(self, letter: Letter) -> Cause:
        cause = letter.cause
        message = self._scrubbed(cause.message, letter) or ""
        return Cause(cause.id, cause.exception, message, cause.kind, cause.retry_helps)

    def named_in(self, sql: str) -> bool:
        words = set(WORD.findall(sql.casefold()))
        return any(words.issuperset(WORD.findall(path[-1])) for path in self._paths) or any(
            path[0] in words for path in self._paths
        )

    def _masks(self, path: Sequence[str]) -> bool:
        folded = tuple(part for name in path for part in name.casefold().split("."))
        return any(folded[-len(masked) :] == masked for masked in self._paths)

    def _scrubbed(self, text: str | None, letter: Letter) -> str | None:
        if not (text and self._paths):
            return text
        document = json_object(letter.value)
        whole = (letter.value or b"").decode(errors="replace")
        secrets = [whole] if document is None else list(self._secrets(document, ()))
        secrets += [shown(content) or "" for name, content in letter.headers if self._masks([name])]
        if self._masks(["key"]):
            secrets.append(shown(letter.key) or "")
        words = set(WORD.findall(" ".join(secrets).casefold()))
        return WORD.sub(lambda word: self.HIDDEN if word[0].casefold() in words else word[0], text)

    def _secrets(self, value: Any, path: tuple[str, ...], masked: bool = False) -> Iterator[str]:
        if isinstance(value, dict):
            for name, inner in value.items():
                yield from self._secrets(inner, (*path, name), masked or self._masks((*path, name)))
        elif isinstance(value, list):
            for inner in value:
                yield from self._secrets(inner, path, masked)
        elif masked and value is not None:
            yield str(value)

    def _hidden(self, value: Any, path: tuple[str, ...], sought: list[str]) -> Any:
        if path and self._masks(path):
            return self.HIDDEN
        if isinstance(value, dict):
            return {name: self._hidden(v, (*path, name), sought) for name, v in value.items()}
        if isinstance(value, list):
            return [self._hidden(inner, path, sought) for inner in value]
        if isinstance(value, str) and json_object(inner := value.encode()) is not None:
            return self.value(inner)
        return self.HIDDEN if any(secret in str(value) for secret in sought) else value


def shown(content: bytes | None) -> str | None:
    return None if content is None else content.decode(errors="backslashreplace")
