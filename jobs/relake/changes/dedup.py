"""One event for each event id."""

from collections.abc import Sequence

from pyspark.sql import DataFrame

from relake.changes import hashing, order
from relake.model import types
from relake.model.records import KAFKA, RECORD
from relake.systems import frames

CORRECTED = "_rl_corrected"
"""True for one loser of each id whose copies differ."""
POSITION_AS_ID = tuple(f"{KAFKA}.{part}" for part in ("topic", "topic_id", "partition", "offset"))


def duplicates(events: DataFrame, identity: Sequence[str], fields: types.Struct) -> DataFrame:
    """The copies that lose. If all of an id's copies are alike the first stands, else the last."""
    ids = {f"_rl_id{number}": part for number, part in enumerate(identity or POSITION_AS_ID)}
    by = list(ids)
    events = frames.extend(events, ids)
    # Few ids repeat, and a hash finds them sooner than the ids would. Ranking is by the ids.
    events = frames.extend(events, {"_rl_id": hashing.row_hash(frames.columns_of(events), by)})
    counts = frames.grouped(events, ["_rl_id"], {"copies": "count(*)"})
    copies = frames.select(
        frames.having(events, counts.where("copies > 1").select("_rl_id")),
        frames.as_they_are([*by, RECORD, KAFKA]) | {"content": hashing.row_hash(fields)},
    )
    of_id = f"over (partition by {', '.join(by)})"
    copies = frames.extend(copies, {"alike": f"min(content) {of_id} = max(content) {of_id}"})
    for direction, rank in (("asc", "from_first"), ("desc", "from_last")):
        copies = order.ranked(copies, by, KAFKA, direction=direction, rank=rank, ties=[RECORD])
    losers = copies.where("if(alike, from_first, from_last) > 1")
    return frames.select(losers, {RECORD: RECORD, CORRECTED: "not alike and from_last = 2"})
