"""Parsed values to Arrow, a column at a time, whatever format they came from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import tzinfo
from itertools import accumulate, chain, repeat
from types import NoneType
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from relake.decode import scalars
from relake.decode.fault import Fault, Faults
from relake.decode.shortcuts import read_ordinary, read_text
from relake.model import types
from relake.systems.arrow import arrow_type


@dataclass(frozen=True)
class Column:
    """Converts one field. A value that cannot be read becomes null, and a fault of its record."""

    path: str
    rows: Sequence[int]
    """The record that each value belongs to."""
    zone: tzinfo | None
    faults: Faults

    def read(self, values: Sequence[Any], kind: types.Type) -> pa.Array:
        match kind:
            case types.Struct():
                return self._struct(self._of_shape(values, dict, "an object"), kind)
            case types.Array():
                return self._array(self._of_shape(values, list, "an array"), kind)
            case types.Map():
                return self._map(self._of_shape(values, dict, "an object"), kind)
        column = read_ordinary(values, kind, self.zone)
        is_whole = not column.null_count or column.null_count == values.count(None)
        return column if is_whole else self._completed(column, values, kind)

    def read_spelled(
        self, text: pa.Array, values: Callable[[], Sequence[Any]], kind: types.Type
    ) -> pa.Array:
        """Numbers or times from their text. Their `values` are only needed if one is odd."""
        column = read_text(text, kind, self.zone)
        is_whole = column.null_count == text.null_count
        return column if is_whole else self._completed(column, values(), kind)

    def _completed(self, column: pa.Array, values: Sequence[Any], kind: Any) -> pa.Array:
        """By the rules, where a shortcut left a null."""
        left = column.is_null()
        rest = [self._one(at, values[at], kind) for at in pc.indices_nonzero(left).to_pylist()]
        return pc.replace_with_mask(column, left, pa.array(rest, column.type))

    def _one(self, at: int, value: Any, kind: types.Scalar | types.Decimal) -> Any:
        try:
            return None if value is None else scalars.read(value, kind, self.zone)
        except ValueError as error:
            self._fail(at, error)
            return None

    def _struct(self, objects: Sequence[Any], kind: types.Struct) -> pa.Array:
        filled = [each or {} for each in objects]
        children = [
            self._inner(f".{name}", self.rows).read(
                list(map(dict.get, filled, repeat(name))), field
            )
            for name, field in kind.fields.items()
        ]
        return pa.StructArray.from_arrays(children, list(kind.fields), mask=_nulls(objects))

    def _array(self, lists: Sequence[Any], kind: types.Array) -> pa.Array:
        offsets, inner = self._flattened(lists)
        elements = inner.read(list(chain.from_iterable(filter(None, lists))), kind.element)
        return pa.ListArray.from_arrays(offsets, elements, arrow_type(kind), mask=_nulls(lists))

    def _map(self, objects: Sequence[Any], kind: types.Map) -> pa.Array:
        if kind.key != types.STRING:
            objects = [self._numbered(at, each, kind.key) for at, each in enumerate(objects)]
        offsets, inner = self._flattened(objects)
        keys = inner.read([key for each in objects for key in each or ()], kind.key)
        items = inner.read([each[key] for each in objects for key in each or ()], kind.value)
        return pa.MapArray.from_arrays(offsets, keys, items, arrow_type(kind), mask=_nulls(objects))

    def _numbered(self, at: int, entries: Any, key_type: Any) -> Any:
        """A map's keys may be neither null nor repeated, and "1" and "01" are one number."""
        if not entries:
            return entries
        numbered = {self._one(at, key, key_type): value for key, value in entries.items()}
        if None in numbered or len(numbered) < len(entries):
            self._fail(at, ValueError("two keys are the same number"))
            return None
        return numbered

    def _flattened(self, containers: Sequence[Any]) -> tuple[pa.Array, Column]:
        sizes = [len(each or ()) for each in containers]
        rows = list(chain.from_iterable(map(repeat, self.rows, sizes, strict=False)))
        return pa.array(list(accumulate(sizes, initial=0)), pa.int32()), self._inner("[]", rows)

    def _of_shape(self, values: Sequence[Any], shape: type, expected: str) -> Sequence[Any]:
        if set(map(type, values)) <= {shape, NoneType}:
            return values
        for at, value in enumerate(values):
            if not isinstance(value, shape | NoneType):
                self._fail(at, scalars.mismatch(value, expected))
        return [value if isinstance(value, shape) else None for value in values]

    def _inner(self, step: str, rows: Sequence[int]) -> Column:
        return Column(self.path + step, rows, self.zone, self.faults)

    def _fail(self, at: int, error: ValueError) -> None:
        self.faults.setdefault(self.rows[at], Fault("type", f"{self.path}: {error}"))


def _nulls(values: Sequence[Any]) -> pa.Array:
    return pa.array([value is None for value in values], pa.bool_())
