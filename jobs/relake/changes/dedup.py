"""One event for each event id."""

from collections.abc import Sequence

from pyspark.sql import DataFrame

from relake.changes import hashing, order
from relake.changes.names import AT
from relake.model import types
from relake.model.records import KAFKA, PLACE, RECORD
from relake.systems import frames
from relake.systems.frames import HASHED

ID = "_rl_id"
CORRECTED = "_rl_corrected"
"""True for one loser of each id whose copies differ."""
POSITION_AS_ID = tuple(f"{KAFKA}.{part}" for part in ("topic", "topic_id", "partition", "offset"))


def copies(events: DataFrame, identity: Sequence[str], fields: types.Struct) -> DataFrame:
    """Each event whose id repeats: its id, position, and a hash of its content."""
    ids = {f"{ID}{number}": part for number, part in enumerate(identity or POSITION_AS_ID)}
    events = frames.extend(events, ids)
    # Few ids repeat, and a hash finds them sooner than the ids would. Ranking is by the ids.
    events = frames.extend(events, {HASHED: hashing.row_hash(frames.columns_of(events), ids)})
    return frames.select(
        frames.having(events, frames.repeated(events, [HASHED])),
        frames.as_they_are([*ids, RECORD]) | {AT: PLACE, "content": hashing.row_hash(fields)},
    )


def losers(copies: DataFrame) -> DataFrame:
    """If all of an id's copies are alike the first stands, and otherwise the last."""
    by = [column for column in copies.columns if column.startswith(ID)]
    summary = {
        "alike": "min(content) = max(content)",
        "in_order": f"{order.in_one_partition(AT)} and max({AT}.attempt) = 0",
        "first": f"min_by({RECORD}, {AT}.offset)",
        "last": f"max_by({RECORD}, {AT}.offset)",
    }
    copies = frames.beside(copies, frames.grouped(copies, by, summary), by)
    # Ranking is slow, and copies that were read in order from one partition need none.
    plain = copies.where(f"in_order and {RECORD} != if(alike, `first`, `last`)")
    plain = frames.extend(plain, {CORRECTED: f"not alike and {RECORD} = `first`"})
    ranked = copies.where("not in_order")
    for direction, rank in (("asc", "from_first"), ("desc", "from_last")):
        ranked = order.ranked(ranked, by, AT, direction=direction, rank=rank, ties=[RECORD])
    ranked = ranked.where("if(alike, from_first, from_last) > 1")
    ranked = frames.extend(ranked, {CORRECTED: "not alike and from_last = 2"})
    return frames.stacked(*(frames.only(rows, [RECORD, CORRECTED]) for rows in (plain, ranked)))
