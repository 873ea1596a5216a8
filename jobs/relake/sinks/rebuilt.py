"""What the sinks that are built from an events sink share."""

from dataclasses import dataclass

from pyspark.sql import DataFrame

from relake.changes import hashing, names
from relake.changes.changeset import ChangeSet
from relake.changes.names import AT, DELETE, GAVE
from relake.model import sql
from relake.model.receipt import Layout
from relake.sinks.binding import Binding
from relake.systems import frames


@dataclass(frozen=True)
class Upstream:
    """An events sink around this run's change to it."""

    binding: Binding
    changes: ChangeSet
    committed: bool
    """Whether the bound version of the table has the change in it."""
    in_range: DataFrame | None = None
    """The rows that the range gives it, changed or not."""

    @property
    def before(self) -> DataFrame:
        held = self.binding.target.rows()
        return self.changes.reverted_in(held) if self.committed else held

    @property
    def after(self) -> DataFrame:
        held = self.binding.target.rows()
        return held if self.committed else self.changes.applied_to(held)

    def rows_for(self, sink: Binding, events: DataFrame) -> DataFrame:
        rows = sink.rows(self.binding.as_events(events))
        parts = [*names.keys(sink.layout), *names.marks(sink.layout)]
        return rows.where(sql.all_of(f"{part} is not null" for part in parts))

    def touched(self, sink: Binding, keys: list[str]) -> DataFrame:
        """The range's keys, and a changed event's old key. An empty table takes every key."""
        if not sink.target.inventory.rows:
            return self._keys_in([self.after], sink, keys)
        return self._keys_in([self.changes.before, self.changes.after, self.in_range], sink, keys)

    def moved(self, sink: Binding, keys: list[str]) -> DataFrame:
        """The keys whose events this run changes. The others give what they gave before."""
        return self._keys_in([self.changes.before, self.changes.after], sink, keys)

    def _keys_in(self, events: list[DataFrame | None], sink: Binding, keys: list[str]) -> DataFrame:
        found = (
            frames.only(self.rows_for(sink, each), keys) for each in events if each is not None
        )
        return frames.stacked(*found).distinct()

    def placed_rows(self, sink: Binding, events: DataFrame) -> DataFrame:
        """As `rows_for`. Events that were stored with no position take the range's."""
        if self.in_range is None:
            return self.rows_for(sink, events)
        keys = names.keys(self.binding.layout)
        places = frames.select(self.in_range, frames.as_they_are(keys) | {"_rl_place": AT})
        # A position that the table will not store must not count, or the next run would differ.
        first, second = (AT, "_rl_place") if self.binding.layout.positioned else ("_rl_place", AT)
        filled = frames.as_they_are(events.columns) | {AT: f"coalesce({first}, {second})"}
        return self.rows_for(sink, frames.select(frames.beside(events, places, keys), filled))


def superseding(before: DataFrame, after: DataFrame, layout: Layout) -> DataFrame:
    """The rows that the events now give, and a delete for each key that they no longer give."""
    keys = names.keys(layout)
    before = before.where(f"not {DELETE}")
    vanished = frames.extend(frames.lacking(before, frames.only(after, keys)), {DELETE: "true"})
    gave = {GAVE: hashing.row_hash(layout.columns, layout.compared)}
    hashes = frames.select(before, frames.as_they_are(keys) | gave)
    return frames.beside(frames.stacked(after, vanished), hashes, keys)


def completed(before: DataFrame, after: DataFrame, moved: DataFrame) -> DataFrame:
    """What every touched key gave, where `before` has it for the `moved` ones alone."""
    return frames.stacked(before, frames.lacking(after, moved))


def blind_ties(rows: DataFrame, by: list[str]) -> DataFrame:
    """The values of `by` at which rows tie, and lack the positions that would settle it."""
    groups = frames.grouped(rows, by, {"rows": "count(*)", "placed": f"count({AT}.offset)"})
    return groups.where("rows > 1 and placed < rows")
