"""The one diff: the rows that a sink wants, against the rows that its table holds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame

from relake.changes import hashing, names, outcomes
from relake.changes.changeset import BEFORE, DECIDED, ChangeSet, nothing_before, save_side
from relake.changes.names import AT, DELETE, HASH, WRITES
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
    second_opinion: Callable[[Sequence[DataFrame]], DataFrame | None] | None = None
    """Given the keys that the table cannot settle, finds those that are stale."""
    replacing: str | None = None
    """SQL for the table's rows about which `rows` is the whole truth."""
    doubting: str | None = None
    """Given when `rows` come from the whole log: SQL for the rows that are older than it."""


def diff(wanted: Wanted, target: Target, shelf: Shelf) -> ChangeSet:
    layout, keys = target.layout, names.keys(target.layout)
    rows = frames.extend(wanted.rows, {HASH: hashing.row_hash(layout.columns, layout.compared)})
    if not target.inventory.rows:
        verdicts = _decided(wanted, rows, None, 1, layout)
        decided = save_side(DECIDED, verdicts, layout, shelf, names.twins(layout))
        return ChangeSet.of(nothing_before(target.rows(), shelf), decided, layout, shelf)

    table = target.rows(_region(wanted, target, shelf))
    suspects = shelf.save("suspects", _suspects(rows, table, wanted, layout))
    rows = _among(rows, suspects, layout, shelf, "ours").rows
    theirs = _among(table, suspects, layout, shelf, "theirs")
    held, forcing = theirs.rows, "true" if wanted.never_stale else wanted.replacing
    best = survivors(held, rows, forcing, layout, shelf) if theirs.count else None
    parts = shelf.engine.parts_for(theirs.bytes)
    verdicts = _decided(wanted, rows, best, parts, layout)

    if claimed := wanted.replacing or (wanted.doubting and "true"):
        strays = shelf.save("strays", _strays(target, wanted.rows, claimed)).rows
        verdicts.append(outcomes.of_strays(strays, claimed, wanted.doubting))
        held = frames.stacked(held, frames.lacking(strays, frames.only(held, keys)))
    # A key that keeps its row still has its winner's watermark and position.
    decided = save_side(DECIDED, verdicts, layout, shelf, names.key_twins(layout))
    touched = hashing.split(frames.only(decided.rows.where(WRITES), keys), keys, parts)
    replaced = (frames.having(held, part.distinct()) for part in touched)
    before = save_side(BEFORE, replaced, layout, shelf, names.twins(layout))
    return ChangeSet.of(before, decided, layout, shelf)


def _region(wanted: Wanted, target: Target, shelf: Shelf) -> tuple[Bound, ...]:
    """Finding it takes a pass, which must have a good part of the table to spare."""
    is_most, size = 2 * wanted.count > target.inventory.rows, wanted.count * HASHED_KEY_BYTES
    if is_most or shelf.engine.parts_for(size) > 1:
        return ()
    return target.region_of(frames.only(wanted.rows, names.keys(target.layout)), size)


def _decided(
    wanted: Wanted, rows: DataFrame, held: DataFrame | None, parts: int, layout: Layout
) -> list[DataFrame]:
    """In parts, where the stored rows would not fit in memory at once."""
    keys = names.keys(layout)
    ours = hashing.split(rows, keys, parts)
    theirs = [None] * parts if held is None else hashing.split(held, keys, parts)
    pairs = [
        outcomes.judged(*sides, wanted.remembered, layout)
        for sides in zip(ours, theirs, strict=True)
    ]
    if wanted.second_opinion and (stale := wanted.second_opinion(pairs)) is not None:
        pairs = [outcomes.overruled(each, stale, layout) for each in pairs]
    return [outcomes.decided(each, layout, wanted.moves_forward, wanted.doubting) for each in pairs]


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
    """Every row of each key that has a claimed row, and that no record gives."""
    keys = names.keys(target.layout)
    claimed_keys = frames.only(target.rows().where(sql.holds(claimed)), keys).distinct()
    return frames.having(target.rows(), frames.lacking(claimed_keys, frames.only(wanted, keys)))
