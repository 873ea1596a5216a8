"""Schema resolution: a record that an older version wrote, as the reader's version sees it.

A renamed field goes by its new name, and an added one has its default. A field that the reader's
schema has dropped is kept, since the job may still declare it.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from relake.decode import shapes
from relake.decode.shapes import Shape, converted
from relake.model import types
from relake.model.schemas import Written


@dataclass(frozen=True)
class Reading:
    """How a job reads records."""

    schema: Written | None = None
    """The reader's schema."""
    declared: frozenset[str] = frozenset()
    """The names of the job's fields, at any depth."""
    row_depth: int | None = None
    """For a job that tracks absence: how many records lie around the one that is its row."""


@dataclass(frozen=True)
class ReaderField:
    names: Sequence[str]
    """Its own, and then those that it had before."""
    source: str | None
    """The writer's name for it, if the writer had it."""
    kind: types.Type | None = None
    default: Any = None


class Resolver:
    """Resolves the records of one writer's schema."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._path: list[str] = []
        self._rows: list[dict[str, Any]] = []

    @property
    def row_defaults(self) -> Mapping[str, Any]:
        """Kept out of the row, where they would pass for values that the writer gave."""
        return self._rows[0] if len(self._rows) == 1 else {}

    @contextmanager
    def inside(self, field: str) -> Iterator[None]:
        self._path.append(field)
        yield
        self._path.pop()

    def record(self, written: Mapping[str, Shape], read: Sequence[ReaderField]) -> Shape:
        """The shape of a record with these fields, where the reader's version of it has those."""
        fields, sources, defaults = dict(written), dict[str, str](), dict[str, Any]()
        own = {field.names[0] for field in read}
        for field in read:
            names = [field.names[0], *(name for name in field.names[1:] if name not in own)]
            # A job that still declares the old name would otherwise lose the field.
            targets = [name for name in names if name in self._reading.declared] or names[:1]
            if source := field.source:
                fields[source] = _promoted(written[source], field.kind)
                sources |= dict.fromkeys(targets, source)
            elif field.default is not None:
                defaults |= dict.fromkeys(targets, (field.kind, field.default))
        if self._is_held_back(defaults):
            defaults = {}
        as_written = shapes.record(fields)
        if not defaults and all(target == source for target, source in sources.items()):
            return as_written
        sources |= {name: name for name in written if name not in sources.values()}
        kinds = {target: Shape(fields[source].kind) for target, source in sources.items()}
        kinds |= {name: Shape(kind) for name, (kind, _) in defaults.items()}
        filled = {name: default for name, (_, default) in defaults.items()}

        def convert(value: Any) -> Any:
            given = as_written.plain(value)
            return filled | {new: given[old] for new, old in sources.items() if old in given}

        return Shape(shapes.record(kinds).kind, convert)

    def _is_held_back(self, defaults: Mapping[str, tuple[Any, Any]]) -> bool:
        depth = self._reading.row_depth
        if len(self._path) == depth and self._path in ([], ["before"], ["after"]):
            self._rows.append({name: default for name, (_, default) in defaults.items()})
        return depth is not None and len(self._path) <= depth


def _promoted(written: Shape, read: types.Type | None) -> Shape:
    """Text and bytes stand for each other. A column widens numbers by itself."""
    change = _between(written.kind, read)
    if change is None:
        return written
    return Shape(change.kind, lambda value: change.plain(written.plain(value)))


def _between(written: types.Type | None, read: types.Type | None) -> Shape | None:
    match written, read:
        case types.BINARY, types.STRING:
            return converted(read, bytes.decode)
        case types.STRING, types.BINARY:
            return converted(read, str.encode)
        case types.Array(old), types.Array(new) if inner := _between(old, new):
            return shapes.array(inner)
        case types.Map(key, old), types.Map(_, new) if inner := _between(old, new):
            return shapes.mapping(key, inner)
    return None
