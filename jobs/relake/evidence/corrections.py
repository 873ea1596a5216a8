"""Stored rows whose event has since been corrected to another key, or to another watermark."""

from collections.abc import Sequence

from pyspark.sql import DataFrame

from relake.changes import hashing, names, order
from relake.changes.outcomes import held
from relake.evidence import doubts
from relake.evidence.doubts import Earlier
from relake.evidence.related import EVENT
from relake.model import sql
from relake.model.receipt import Layout
from relake.model.records import RECORD
from relake.systems import frames
from relake.systems.frames import HASHED

Paths = Sequence[Sequence[str]]
MOVED = "_rl_moved"
"""The event now has another key."""


def contradicted(stored: DataFrame, events: DataFrame, ids: Paths, layout: Layout) -> DataFrame:
    """Each such row's key and watermark as `held`, beside the key and RECORD of its event now."""
    keys, marks = names.keys(layout), names.marks(layout)
    theirs = {held(column): column for column in [*keys, *marks]}
    stored = frames.select(_with_ids(stored, ids), {HASHED: EVENT, EVENT: EVENT} | theirs)
    ours = frames.as_they_are([*keys, *marks, RECORD])
    events = frames.select(_with_ids(events, ids), {HASHED: EVENT} | ours)
    moved = sql.any_of(f"not ({key} <=> {held(key)})" for key in keys)
    both = frames.extend(frames.matched(events, stored, [HASHED]), {MOVED: moved})
    remarked = sql.any_of(f"not ({mark} <=> {held(mark)})" for mark in marks)
    return both.where(f"{MOVED} or {remarked}").drop(HASHED)


def as_doubts(found: DataFrame, layout: Layout) -> list[DataFrame]:
    """The row's key and the event's. A row that is only behind may hold a later correction."""
    keys, marks = names.keys(layout), names.marks(layout)
    is_behind = f"not {MOVED} and {order.greater(marks, list(map(held, marks)))}"
    ours, theirs = frames.as_they_are([*keys, RECORD]), {key: held(key) for key in keys}
    others = found.where(f"not ({is_behind})")
    sides = frames.stacked(frames.select(others, ours), frames.select(others, ours | theirs))
    return [
        doubts.as_doubts(sides, Earlier.ALL, again=True),
        doubts.as_doubts(frames.select(found.where(is_behind), ours), Earlier.NONE, again=False),
    ]


def outdated(
    found: DataFrame, copies: DataFrame, ids: Paths, layout: Layout, are_all: bool
) -> DataFrame:
    """The keys whose row has to give way. A row that no copy gave is only unexplained.

    Unless `copies` `are_all`, the one that gave a row its key may have left the log.
    """
    keys, marks = names.keys(layout), names.marks(layout)
    as_held = {held(column): column for column in [*keys, *marks]}
    gave = frames.select(_with_ids(copies, ids), {EVENT: EVENT} | as_held).distinct()
    # An id that has had more than two keys is no correction: it is not unique.
    known = frames.stacked(
        *(frames.only(rows, [EVENT, *map(held, keys)]) for rows in (gave, found))
    )
    spread = frames.grouped(known.distinct(), [EVENT], {"keys": "count(*)"})
    found = frames.lacking(found, spread.where("keys > 2").select(EVENT))
    parts = [frames.having(found, gave), *([] if are_all else [found.where(MOVED)])]
    return frames.stacked(*(frames.select(p, {k: held(k) for k in keys}) for p in parts)).distinct()


def _with_ids(rows: DataFrame, ids: Paths) -> DataFrame:
    parts = {f"{EVENT}{n}": ".".join(map(sql.name, path)) for n, path in enumerate(ids)}
    rows = frames.extend(rows, parts).where(sql.all_of(f"{part} is not null" for part in parts))
    return frames.extend(rows, {EVENT: hashing.row_hash(frames.columns_of(rows), parts)})
