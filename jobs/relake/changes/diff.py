"""The one diff: the rows that a sink wants, against the rows that its table holds.

`compare` gives each key a first outcome. Evidence may amend that, and `change_set` saves it.
"""

from dataclasses import dataclass, replace

from pyspark.sql import DataFrame

from relake.changes import hashing, names, outcomes
from relake.changes.changeset import BEFORE, DECIDED, ChangeSet, nothing_before, save_side
from relake.changes.names import AT, DELETE, HASH, PREDATES, VETO, WRITES
from relake.changes.survivors import survivors
from relake.changes.target import Target
from relake.model import sql, types
from relake.model.receipt import Bound, Layout
from relake.model.records import POSITION
from relake.systems import frames
from relake.systems.frames import HASHED
from relake.systems.shelf import Saved, Shelf

HASHED_KEY_BYTES = 16
WANTED_WEIGHT = 2**40
"""A stored row weighs 1, so one sum says how many rows a key has on each side."""


@dataclass(frozen=True)
class Wanted:
    rows: DataFrame
    """One for each key, with the compared columns, stamps, key, watermark, AT and DELETE."""
    count: int
    moves_forward: bool = False
    """An unchanged row still takes its winner's position."""
    never_stale: bool = False
    remembered: DataFrame | None = None
    """Deletes from earlier runs: key, watermark and AT."""
    replacing: str | None = None
    """SQL for the table's rows about which `rows` is the whole truth."""
    doubting: str | None = None
    """Given when `rows` come from the whole log: SQL for the rows that are older than it."""
    superseded: str = "false"
    """SQL for the stored positions that say nothing, since `rows` were chosen with them in view."""

    @property
    def claimed(self) -> str | None:
        """SQL for the table's rows that some record should give."""
        return self.replacing or (self.doubting and "true")


@dataclass(frozen=True)
class Comparison:
    wanted: Wanted
    pairs: tuple[DataFrame, ...]
    """The wanted rows that need a closer look, each beside its stored row, with an outcome."""
    held: DataFrame | None
    """Every stored row of those keys. None for a table with no rows."""
    strays: DataFrame | None
    """Every row of each key that has a claimed row, and that no record gives."""


def diff(wanted: Wanted, target: Target, shelf: Shelf) -> ChangeSet:
    return change_set(compare(wanted, target, shelf), target, shelf)


def compare(wanted: Wanted, target: Target, shelf: Shelf) -> Comparison:
    layout, rows = target.layout, _hashed(wanted.rows, target.layout)
    if not target.inventory.rows:
        pairs = outcomes.judged(rows, None, wanted.remembered, layout)
        return Comparison(wanted, (pairs,), None, None)
    table = target.rows(_region(wanted, target, shelf))
    suspects = shelf.save("suspects", _suspects(rows, table, wanted, layout))
    rows = _among(rows, suspects, layout, shelf, "ours").rows
    theirs = _among(table, suspects, layout, shelf, "theirs")
    strays = None
    if wanted.claimed:
        strays = shelf.save("strays", _strays(target, wanted.rows, wanted.claimed)).rows
    return Comparison(wanted, _paired(wanted, rows, theirs, layout, shelf), theirs.rows, strays)


def amended(
    first: Comparison, groups: DataFrame, again: Wanted, stored: Saved, layout: Layout, shelf: Shelf
) -> Comparison:
    """With the rows of `again` in place of those that `groups` had. `stored` holds theirs."""
    keys = names.keys(layout)
    second = _paired(again, _hashed(again.rows, layout), stored, layout, shelf)
    outdated = frames.having(first.wanted.rows, groups).count()
    wanted = replace(
        first.wanted,
        rows=frames.stacked(frames.lacking(first.wanted.rows, groups), again.rows),
        count=first.wanted.count - outdated + again.count,
    )
    held, strays, given = first.held, first.strays, frames.only(again.rows, keys)
    if held is not None:
        held = frames.stacked(frames.lacking(held, groups), frames.having(stored.rows, given))
    if strays is not None:
        strays = frames.lacking(strays, _explained(again.rows, layout))
    pairs = (*(frames.lacking(part, groups) for part in first.pairs), *second)
    return Comparison(wanted, pairs, held, strays)


def overruled(comparison: Comparison, vetoes: Saved) -> Comparison:
    """`vetoes` has one row for each key or group that is to stay as it is, with its VETO."""
    if not vetoes.count:
        return comparison
    by = [column for column in vetoes.rows.columns if column != VETO]
    given = frames.select(vetoes.rows, frames.as_they_are(by) | {outcomes.NEW_VETO: VETO})
    pairs = (outcomes.vetoed(frames.beside(part, given, by)) for part in comparison.pairs)
    strays = comparison.strays
    if strays is not None:
        strays = outcomes.with_veto(frames.beside(strays, given, by))
    return replace(comparison, pairs=tuple(pairs), strays=strays)


def change_set(comparison: Comparison, target: Target, shelf: Shelf) -> ChangeSet:
    wanted, held, layout = comparison.wanted, comparison.held, target.layout
    keys = names.keys(layout)
    verdicts = [
        outcomes.decided(part, layout, wanted.moves_forward, wanted.doubting)
        for part in comparison.pairs
    ]
    if held is None:
        decided = save_side(DECIDED, verdicts, layout, shelf, names.twins(layout))
        return ChangeSet.of(nothing_before(target.rows(), shelf), decided, layout, shelf)
    if wanted.claimed and (strays := comparison.strays) is not None:
        verdicts.append(outcomes.of_strays(strays, wanted.claimed, wanted.doubting))
        held = frames.stacked(held, frames.lacking(strays, frames.only(held, keys)))
    # A key that keeps its row still has its winner's watermark and position.
    decided = save_side(DECIDED, verdicts, layout, shelf, names.key_twins(layout))
    written = frames.only(decided.rows.where(WRITES), keys)
    touched = hashing.split(written, keys, shelf.engine.parts_for(decided.bytes))
    replaced = (frames.having(held, part.distinct()) for part in touched)
    before = save_side(BEFORE, replaced, layout, shelf, names.twins(layout))
    return ChangeSet.of(before, decided, layout, shelf)


def _hashed(rows: DataFrame, layout: Layout) -> DataFrame:
    return frames.extend(rows, {HASH: hashing.row_hash(layout.columns, layout.compared)})


def _region(wanted: Wanted, target: Target, shelf: Shelf) -> tuple[Bound, ...]:
    """Finding it takes a pass, which must have a good part of the table to spare."""
    is_most, size = 2 * wanted.count > target.inventory.rows, wanted.count * HASHED_KEY_BYTES
    if is_most or shelf.engine.parts_for(size) > 1:
        return ()
    return target.region_of(frames.only(wanted.rows, names.keys(target.layout)), size)


def _paired(
    wanted: Wanted, rows: DataFrame, stored: Saved, layout: Layout, shelf: Shelf
) -> tuple[DataFrame, ...]:
    """In parts, where the stored rows would not fit in memory at once."""
    keys, parts = names.keys(layout), shelf.engine.parts_for(stored.bytes)
    theirs: list[DataFrame] | list[None] = [None] * parts
    if stored.count:
        forcing = "true" if wanted.never_stale else wanted.replacing
        theirs = hashing.split(survivors(stored.rows, rows, forcing, layout, shelf), keys, parts)
    return tuple(
        outcomes.judged(ours, held, wanted.remembered, layout, wanted.superseded)
        for ours, held in zip(hashing.split(rows, keys, parts), theirs, strict=True)
    )


def _suspects(rows: DataFrame, table: DataFrame, wanted: Wanted, layout: Layout) -> DataFrame:
    """The hashed keys that do not have exactly the wanted row. Only these are looked at closely.

    Most of a replay is usually in the table already, and this pass carries two numbers a row.
    """
    key_hash = _key_hash(rows, layout)
    compared = {**layout.columns.fields, AT: POSITION}
    with_position = wanted.moves_forward and layout.positioned
    content = hashing.row_hash(types.Struct(compared), [*layout.compared, *[AT] * with_position])
    weight = f"if({DELETE}, {2 * WANTED_WEIGHT}, {WANTED_WEIGHT})"
    wanted_side = {HASHED: key_hash, "content": content, "weight": weight}
    held_side = {HASHED: key_hash, "content": content, "weight": "1L"}
    both = frames.select(rows, wanted_side).union(frames.select(table, held_side))
    keys = frames.grouped(both, [HASHED], {"weight": "sum(weight)", "content": "bit_xor(content)"})
    settled = f"weight = {WANTED_WEIGHT + 1} and content = 0"
    return keys.where(f"weight >= {WANTED_WEIGHT} and not ({settled})").select(HASHED)


def _among(rows: DataFrame, suspects: Saved, layout: Layout, shelf: Shelf, name: str) -> Saved:
    """Saved, since every later step would otherwise scan the whole side again."""
    if not suspects.count:
        return shelf.save_nothing(name, frames.columns_of(rows))
    hashed = frames.extend(rows, {HASHED: _key_hash(rows, layout)})
    return shelf.save(name, frames.having(hashed, suspects.rows).drop(HASHED))


def _key_hash(rows: DataFrame, layout: Layout) -> str:
    return hashing.row_hash(frames.columns_of(rows), names.keys(layout))


def _strays(target: Target, wanted: DataFrame, claimed: str) -> DataFrame:
    keys = names.keys(target.layout)
    claimed_keys = frames.only(target.rows().where(sql.holds(claimed)), keys).distinct()
    strays = frames.having(
        target.rows(), frames.lacking(claimed_keys, _explained(wanted, target.layout))
    )
    return frames.extend(strays, {VETO: outcomes.NO_VETO})


def _explained(wanted: DataFrame, layout: Layout) -> DataFrame:
    """The keys that some record gives."""
    given = wanted.where(f"not {PREDATES}") if PREDATES in wanted.columns else wanted
    return frames.only(given, names.keys(layout))
