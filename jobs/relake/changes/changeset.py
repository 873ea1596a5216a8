"""A change set: for each changed key, the rows before, the rows after, and the reason."""

from dataclasses import dataclass

from pyspark.sql import DataFrame

from relake.changes import hashing, names
from relake.changes.names import AT, CHANGED, OUTCOME, STAYS, WRITES
from relake.model import sql
from relake.model.receipt import Effect, Layout
from relake.model.records import KAFKA
from relake.systems import frames
from relake.systems.shelf import Saved, Shelf
from relake.systems.tables import bounds

BEFORE, DECIDED = "before", "decided"
IN_THE_TABLE_AFTER = (WRITES, STAYS)
KEY_BYTES = 100
PLAIN_PARTITION = "^[A-Za-z0-9_.-]+$"


@dataclass(frozen=True)
class ChangeSet:
    layout: Layout
    before: DataFrame
    """Every row that the table holds for the keys that the merge touches."""
    decided: DataFrame
    """For each key that needed a closer look: its outcome, and the row that it should have."""
    parts: int = 1
    """In how many it must be split for a join on its keys to fit in memory."""
    folder: str | None = None
    """Where `decided` is saved, unless this is only a part of it."""
    bytes: int = 0

    @classmethod
    def of(cls, before: Saved, decided: Saved, layout: Layout, shelf: Shelf) -> "ChangeSet":
        parts = shelf.engine.parts_for(before.count * KEY_BYTES)
        return cls(
            layout,
            before.rows,
            decided.rows,
            parts,
            shelf.location(DECIDED),
            before.bytes + decided.bytes,
        )

    @classmethod
    def open(cls, shelf: Shelf, layout: Layout) -> "ChangeSet":
        return cls.of(shelf.open(BEFORE), shelf.open(DECIDED), layout, shelf)

    def split(self) -> list["ChangeSet"]:
        keys = names.keys(self.layout)
        sides = (hashing.split(side, keys, self.parts) for side in (self.before, self.decided))
        return [ChangeSet(self.layout, *part) for part in zip(*sides, strict=True)]

    @property
    def after(self) -> DataFrame:
        """A row that only loses its copies keeps its own position, not a stale winner's."""
        rows = self.decided.where(sql.all_of(IN_THE_TABLE_AFTER))
        return frames.extend(rows, {AT: sql.name(KAFKA)} if self.layout.positioned else {})

    @property
    def keys(self) -> DataFrame:
        return frames.only(self.decided.where(WRITES), names.keys(self.layout)).distinct()

    def applied_to(self, held: DataFrame) -> DataFrame:
        """The table as it will be. `held` is the table as it is, with its keys."""
        replaced = frames.only(self.before, names.keys(self.layout))
        return frames.stacked(frames.lacking(held, replaced), self.after)

    def reverted_in(self, held: DataFrame) -> DataFrame:
        """The table as it was, from the table with the change in it."""
        return frames.stacked(frames.lacking(held, self.keys), self.before)

    def for_people(self) -> DataFrame:
        """A row for each key that differs, with `_outcome`, `_changed` and the rows `_before`."""
        columns, keys = list(self.layout.columns.fields), names.keys(self.layout)
        row = ", ".join(f"{sql.text(column)}, {sql.name(column)}" for column in columns)
        was = frames.grouped(self.before, keys, {"_before": f"collect_list(named_struct({row}))"})
        shown = self.decided.where(f"{WRITES} or {OUTCOME} = 'unexplained'")
        return frames.select(
            frames.beside(shown, was, keys),
            frames.as_they_are(columns)
            | {"_outcome": OUTCOME, "_changed": CHANGED, "_before": "_before"},
        )

    def effect(self, folder: str) -> Effect:
        layout, keys = self.layout, names.keys(self.layout)
        columns = bounds.boundable(layout)
        odd = (
            f"not cast({sql.name(c)} as string) rlike '{PLAIN_PARTITION}'"
            for c in layout.partition_by
        )
        aggregates = {
            "rows": "count(*)",
            "checksum": hashing.checksum(hashing.row_hash(layout.columns, layout.proven)),
            "odd": f"count_if({sql.holds(sql.any_of(odd))})",
            **{key: f"count(*) - count({key})" for key in keys},
            **bounds.measures(columns),
        }
        sides = {"before": self.before, "after": self.after}
        before, after = frames.measured_apart(sides, aggregates).values()
        regions = [bounds.from_measures(columns, side) for side in (before, after) if side["rows"]]
        return Effect(
            folder=folder,
            removes=before["rows"],
            adds=after["rows"],
            removed_checksum=str(before["checksum"]),
            added_checksum=str(after["checksum"]),
            region=regions[0] if before["rows"] else (),
            reach=bounds.covering(*regions) if regions else (),
            null_keys=tuple(n for n, key in enumerate(keys) if before[key] or after[key]),
            odd_partitions=bool(before["odd"] or after["odd"]),
        )
