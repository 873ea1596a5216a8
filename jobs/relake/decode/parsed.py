"""What a format hands over: plain Python values, not yet checked against their types."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import pyarrow as pa

from relake.decode.fault import Faults
from relake.model import types
from relake.model.batch import Batch
from relake.model.origin import Headers

SAMPLE_RECORDS = 32


@dataclass(frozen=True)
class Parsed:
    columns: Mapping[str, Sequence[Any]]
    """A value for each record, in each column of the source's `event_schema`."""
    faults: Faults
    sample: Sequence[Any]
    """A few whole events, to find fields that the schema lacks."""
    ignored: Sequence[int] = ()
    """The rows that are sound, but are no events."""
    converted: Callable[[], Mapping[str, pa.Array]] = dict
    """Gives the columns that the format has checked itself: in their types, or else as text."""


class Format(Protocol):
    """Pickles, so that it can be sent to where records are read."""

    def parse(self, batch: Batch) -> Parsed:
        """A record with a null value or a fault has None in each of its value's columns."""

    def parse_key(self, key: bytes, headers: Headers | None = None) -> Any:
        """The key's fields as a dict, or its one value. Raises `Unreadable`."""


def sampled(values: Sequence[Any]) -> Sequence[Any]:
    return values[:: len(values) // SAMPLE_RECORDS + 1]


def unknown_fields(values: Sequence[Any], kind: types.Type, path: str = "") -> Iterator[str]:
    if isinstance(kind, types.Struct):
        objects = [value for value in values if isinstance(value, dict)]
        yield from (f"{path}{name}" for name in set().union(*objects) - kind.fields.keys())
        for name, member in kind.fields.items():
            if isinstance(member, types.Struct | types.Array):
                inner = [each.get(name) for each in objects]
                yield from unknown_fields(inner, member, f"{path}{name}.")
    elif isinstance(kind, types.Array):
        items = [item for value in values if isinstance(value, list) for item in sampled(value)]
        yield from unknown_fields(items, kind.element, f"{path[:-1]}[].")
