"""Saving DataFrames in the workspace, and opening them again."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame

from relake.model import sql, types
from relake.model.batch import Slice
from relake.systems import files, frames, parquet
from relake.systems.engines.engine import Engine
from relake.systems.engines.workers import Work
from relake.systems.parquet import NO_TWINS, Extent, Twins


@dataclass(frozen=True)
class Saved:
    location: str
    rows: DataFrame
    count: int
    bytes: int
    """Uncompressed."""


@dataclass(frozen=True)
class Shelf:
    engine: Engine
    root: str
    folder: str = ""

    def within(self, folder: str) -> Shelf:
        return Shelf(self.engine, self.root, self.name_of(folder))

    def at(self, folder: str) -> Shelf:
        return Shelf(self.engine, self.root, folder)

    def name_of(self, name: str) -> str:
        return f"{self.folder}/{name}".strip("/")

    def save(self, name: str, rows: DataFrame, *more: DataFrame, twins: Twins = NO_TWINS) -> Saved:
        """Several frames are computed one after another, in the first one's columns."""
        rows = rows.drop(*twins) if twins else rows

        def write(to: str) -> None:
            for part in (rows, *(frames.like(rows, other) for other in more)):
                self.engine.write(part, to)

        return self._fill(name, frames.columns_of(rows), write, twins)

    def spill(self, name: str, slices: Sequence[Slice], work: Work, columns: types.Struct) -> Saved:
        return self._fill(name, columns, lambda to: self.engine.spill(slices, work, columns, to))

    def save_nothing(self, name: str, columns: types.Struct) -> Saved:
        return self._fill(name, columns, lambda to: None)

    def open(self, name: str) -> Saved:
        location = self.location(name)
        return self._saved(location, *parquet.sealed(location))

    def drop(self, name: str) -> None:
        files.remove(self.location(name))

    def drop_all_but(self, *kept: str) -> None:
        for name in set(files.names_in(self.location(""))) - set(kept):
            self.drop(name)

    def location(self, name: str) -> str:
        return f"{self.root}/{self.name_of(name)}"

    def _fill(
        self,
        name: str,
        columns: types.Struct,
        write: Callable[[str], None],
        twins: Twins = NO_TWINS,
    ) -> Saved:
        location = self.location(name)
        files.remove(location)  # what an attempt that failed left behind
        files.make_folder(self.root)
        files.make_folder(location)
        write(location)
        return self._saved(location, columns, twins, parquet.seal(location, columns, twins))

    def _saved(self, location: str, columns: types.Struct, twins: Twins, extent: Extent) -> Saved:
        if extent.rows:
            rows = self.engine.read(location, columns, extent)
        else:
            rows = frames.empty(self.engine.spark, columns)
        rows = frames.extend(rows, {twin: sql.name(column) for twin, column in twins.items()})
        return Saved(location, rows, extent.rows, extent.bytes)
