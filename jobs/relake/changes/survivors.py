"""Of the rows that a table holds for one key, the one that counts."""

from pyspark.sql import DataFrame

from relake.changes import hashing, names, order
from relake.changes.names import AT, HASH
from relake.model import sql
from relake.model.receipt import Layout
from relake.systems import frames
from relake.systems.shelf import Shelf
from relake.systems.tables.table import COPIES

DIFFERING = "_rl_differing"
"""How many of the key's other rows differ from this one."""
FORCED = "_rl_forced"
"""The row gives way whatever its watermark."""


def survivors(
    held: DataFrame, wanted: DataFrame, forcing: str | None, layout: Layout, shelf: Shelf
) -> DataFrame:
    """Ranking is slow, so only the keys with several rows are ranked."""
    content = hashing.row_hash(layout.columns, layout.compared)
    rows = frames.extend(held, {HASH: content, FORCED: sql.holds(forcing or "false")})
    alone = {COPIES: "1L", DIFFERING: "0L"}
    doubled = shelf.save("doubled", frames.repeated(held, names.keys(layout)))
    if not doubled.count:
        return frames.extend(rows, alone)
    rivals, wanted = (frames.having(side, doubled.rows) for side in (rows, wanted))
    best = shelf.save("best", _best(rivals, wanted, layout)).rows
    return frames.stacked(frames.extend(frames.lacking(rows, doubled.rows), alone), best)


def _best(rows: DataFrame, wanted: DataFrame, layout: Layout) -> DataFrame:
    """The newest, and among equals the one that is right."""
    keys, marks = names.keys(layout), names.marks(layout)
    right = frames.select(wanted, frames.as_they_are(keys) | {"_rl_right": HASH})
    preference = [f"not {FORCED}", *marks, f"{HASH} <=> _rl_right", f"{AT}.offset", HASH]
    preference.append(hashing.row_hash(layout.columns))
    of_key = f"partition by {', '.join(keys)}"
    best_first = f"{of_key} order by {', '.join(f'({p}) desc nulls last' for p in preference)}"
    counts = {
        order.RANK: f"row_number() over ({best_first})",
        COPIES: f"count(*) over ({of_key})",
        DIFFERING: f"count(*) over ({of_key}) - count(*) over ({of_key}, {HASH})",
    }
    return frames.extend(frames.beside(rows, right, keys), counts).where(order.IS_FIRST)
