"""Rows that are saved once, and read back whole or not at all."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pyarrow.parquet as pq
from pyspark.sql import DataFrame

from relake.model import types
from relake.model.batch import Slice
from relake.model.errors import Refused
from relake.model.receipt import FORMAT
from relake.systems import files, frames
from relake.systems.engines.engine import Engine
from relake.systems.engines.workers import Work

FEW_ROWS = 128_000
LABEL = "_rows.json"
"""Written last. It says what the folder holds, since a missing file reads as no rows."""


@dataclass(frozen=True)
class Saved:
    rows: DataFrame
    count: int

    @property
    def sized(self) -> DataFrame:
        """The same rows. A limit shows the planner that they are few, which spares a shuffle."""
        return self.rows.limit(self.count) if self.count <= FEW_ROWS else self.rows


@dataclass(frozen=True)
class Shelf:
    engine: Engine
    root: str
    folder: str = ""

    def within(self, folder: str) -> "Shelf":
        return Shelf(self.engine, self.root, self.name_of(folder))

    def at(self, folder: str) -> "Shelf":
        return Shelf(self.engine, self.root, folder)

    def name_of(self, name: str) -> str:
        return f"{self.folder}/{name}".strip("/")

    def save(self, name: str, rows: DataFrame) -> Saved:
        return self._fill(name, frames.columns_of(rows), lambda to: self.engine.write(rows, to))

    def spill(self, name: str, slices: Sequence[Slice], work: Work, columns: types.Struct) -> Saved:
        return self._fill(name, columns, lambda to: self.engine.spill(slices, work, columns, to))

    def save_nothing(self, name: str, columns: types.Struct) -> Saved:
        return self._fill(name, columns, lambda to: None)

    def open(self, name: str) -> Saved:
        location = self._location(name)
        label = f"{location}/{LABEL}"
        try:
            said = json.loads(files.read(label)) if files.exists(label) else None
            whole = said is not None and said["rows"] == _count(location)
        except ValueError:
            said, whole = None, False
        if not (said and whole):
            raise Refused(
                f"The saved rows in {location} are missing or damaged; `keep` drops old ones."
                " Restore the folder, or plan the range again."
            )
        columns = types.from_json(said["columns"])
        assert isinstance(columns, types.Struct)
        return self._saved(location, columns, said["rows"])

    def drop(self, name: str) -> None:
        files.remove(self._location(name))

    def drop_all_but(self, *kept: str) -> None:
        for folder in files.listing(self._location("")):
            if folder.base_name not in kept:
                self.drop(folder.base_name)

    def _location(self, name: str) -> str:
        return f"{self.root}/{self.name_of(name)}"

    def _fill(self, name: str, columns: types.Struct, write: Callable[[str], None]) -> Saved:
        location = self._location(name)
        files.remove(location)  # what an attempt that failed left behind
        files.make_folder(self.root)
        files.make_folder(location)
        write(location)
        count = _count(location)
        label = {"format": FORMAT, "rows": count, "columns": types.to_json(columns)}
        files.write(f"{location}/{LABEL}", json.dumps(label).encode())
        return self._saved(location, columns, count)

    def _saved(self, location: str, columns: types.Struct, count: int) -> Saved:
        if not count:
            return Saved(frames.empty(self.engine.spark, columns), 0)
        return Saved(self.engine.read(location, columns), count)


def _count(folder: str) -> int:
    system, _ = files.resolve(folder)
    parts = [file.path for file in files.listing(folder) if file.extension == "parquet"]
    with files.reaching(folder):
        return sum(pq.read_metadata(part, filesystem=system).num_rows for part in parts)
