"""A change set: for each changed key, the rows before, the rows after, and the reason."""

from collections.abc import Iterable
from dataclasses import dataclass

from pyspark.sql import DataFrame

from relake.changes import hashing, names
from relake.changes.names import AT, CHANGED, OUTCOME, STAYS, WRITES
from relake.model import sql, types
from relake.model.receipt import Layout
from relake.model.records import KAFKA
from relake.systems import frames
from relake.systems.parquet import Twins
from relake.systems.shelf import Saved, Shelf

BEFORE, DECIDED = "before", "decided"
IN_THE_TABLE_AFTER = (WRITES, STAYS)
PROVEN = "_rl_proven"
"""The row's term in its table's checksum."""
KEY_BYTES = 100


@dataclass(frozen=True)
class Changes:
    layout: Layout
    before: DataFrame
    """Every row that the table holds for the keys that the merge touches."""
    decided: DataFrame
    """For each key that needed a closer look: its outcome, and the row that it should have."""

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
        shown = self.decided.where(f"{WRITES} or {OUTCOME} in ('unexplained', 'unsure')")
        return frames.select(
            frames.beside(shown, was, keys),
            frames.as_they_are(columns)
            | {"_outcome": OUTCOME, "_changed": CHANGED, "_before": "_before"},
        )


@dataclass(frozen=True)
class ChangeSet(Changes):
    """All of one sink's changes, saved."""

    shelf: Shelf
    parts: int
    """In how many it must be split for a join on its keys to fit in memory."""
    bytes: int

    @classmethod
    def of(cls, before: Saved, decided: Saved, layout: Layout, shelf: Shelf) -> ChangeSet:
        parts = shelf.engine.parts_for(before.count * KEY_BYTES)
        return cls(layout, before.rows, decided.rows, shelf, parts, before.bytes + decided.bytes)

    @classmethod
    def open(cls, shelf: Shelf, layout: Layout) -> ChangeSet:
        return cls.of(shelf.open(BEFORE), shelf.open(DECIDED), layout, shelf)

    def split(self) -> list[Changes]:
        keys = names.keys(self.layout)
        sides = (hashing.split(side, keys, self.parts) for side in (self.before, self.decided))
        return [Changes(self.layout, *part) for part in zip(*sides, strict=True)]


def save_side(
    side: str, parts: Iterable[DataFrame], layout: Layout, shelf: Shelf, twins: Twins
) -> Saved:
    """BEFORE or DECIDED. Hashing the rows on their way spares the prediction a scan of them."""
    proven = {PROVEN: hashing.row_hash(layout.columns, layout.proven)}
    return shelf.save(side, *(frames.extend(part, proven) for part in parts), twins=twins)


def nothing_before(like: DataFrame, shelf: Shelf) -> Saved:
    columns = {**frames.columns_of(like).fields, PROVEN: types.LONG}
    return shelf.save_nothing(BEFORE, types.Struct(columns))
