"""A sink's table at one version, seen through the sink's layout."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from pyspark.sql import DataFrame, SparkSession

from relake.changes import hashing, names
from relake.model import sql
from relake.model.receipt import Bound, Effect, Layout, TableState
from relake.model.records import KAFKA, POSITION
from relake.systems import frames
from relake.systems.frames import HASHED
from relake.systems.tables import bounds
from relake.systems.tables.table import Inventory, Snapshot, Table

SMALL_TABLE_ROWS = 200_000
"""Up to here, reading the whole table is quicker than working out which part to read."""


@dataclass(frozen=True)
class Target:
    spark: SparkSession
    table: Table
    snapshot: Snapshot | None
    layout: Layout

    @property
    def version(self) -> int | None:
        return self.snapshot.version if self.snapshot else None

    @cached_property
    def inventory(self) -> Inventory:
        return self.table.inventory(self.snapshot) if self.snapshot else Inventory(0, 0)

    def at(self, version: int) -> Target:
        return replace(self, snapshot=self.table.snapshot(version))

    def rows(self, within: Sequence[Bound] = ()) -> DataFrame:
        """The table's rows, each with its key, watermark and position."""
        nothing = frames.empty(self.spark, self.layout.columns)
        if self.snapshot is None:
            return annotated(nothing, self.layout)
        stored = self.snapshot.columns.fields
        rows = self.table.rows(self.snapshot, [bound for bound in within if bound.column in stored])
        lacking = {c: f"cast(null as {t})" for c, t in self.layout.columns.fields.items()}
        present = frames.as_they_are(column for column in lacking if column in stored)
        return annotated(frames.select(rows, lacking | present), self.layout)

    def region_of(self, keys: DataFrame, size: int) -> tuple[Bound, ...]:
        """Bounds that hold every row with one of these keys, from a pass over a few columns.

        `size` is the bytes that the keys take once they are hashed.
        """
        columns = bounds.boundable(self.layout)
        if self.inventory.rows <= SMALL_TABLE_ROWS or not columns:
            return ()
        hashed = {HASHED: hashing.row_hash(frames.columns_of(keys), names.keys(self.layout))}
        rows = frames.select(self.rows(), hashed | frames.as_they_are(columns))
        matched = frames.having(rows, frames.sized(frames.select(keys, hashed), size))
        found = frames.measured(matched, bounds.measures(columns) | {"rows": "count(*)"})
        return bounds.from_measures(columns, found) if found["rows"] else bounds.nowhere(columns)

    def covering(self, effect: Effect) -> tuple[Bound, ...]:
        """What a checksum must cover: all that a merge writes, and every file that it rewrites."""
        if self.snapshot is None or self.inventory.rows <= SMALL_TABLE_ROWS:
            return ()
        if not effect.removes:
            return effect.reach if effect.adds else bounds.nowhere(bounds.boundable(self.layout))
        return bounds.covering(effect.reach, self.table.whole_files(self.snapshot, effect.region))

    def state(self, within: Sequence[Bound]) -> TableState:
        if self.snapshot is None:
            return TableState(version=None, rows=0, covered=0, checksum="0")
        # Beside a sum the count comes from the files, where alone it would come from the log.
        total = hashing.checksum(hashing.row_hash(self.layout.columns, self.layout.proven))
        found = frames.measured(self.rows(within), {"rows": "count(*)", "checksum": total})
        return TableState(
            version=self.version,
            rows=self.inventory.rows,
            files=self.inventory.files,
            covered=found["rows"],
            checksum=str(found["checksum"]),
        )


def annotated(rows: DataFrame, layout: Layout) -> DataFrame:
    position = sql.name(KAFKA) if layout.positioned else f"cast(null as {POSITION})"
    return frames.extend(rows, names.keyed(layout) | names.marked(layout) | {names.AT: position})
