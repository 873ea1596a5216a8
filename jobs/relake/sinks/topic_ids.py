"""One record, read once with its topic's id and once without, as from Kafka and from a dump.

An event with no id is known by its position. That holds the topic's id, so that a topic which is
made again gives new events. Where one side has no id, the record's timestamp stands in for it.
"""

from pyspark.sql import DataFrame

from relake.changes.dedup import POSITION_AS_ID
from relake.changes.names import AT
from relake.changes.target import Target
from relake.model import sql
from relake.model.records import POSITION
from relake.model.source import Source
from relake.systems import frames

PLACE = {f"_rl_{part}": f"{AT}.{part}" for part in ("topic", "partition", "offset")}
STAMP = {"_rl_stamp": f"{AT}.timestamp"}
UNSTAMPED = f"({AT}.timestamp is null or {AT}.attempt > 0)"
"""A redriven record may have lost its origin's timestamp."""


def read_otherwise(target: Target, source: Source) -> DataFrame | None:
    """The stored rows that may have a topic id where this source has none, or the reverse."""
    key = tuple(".".join(sql.path_of(part) or ()) for part in target.layout.key)
    if key != POSITION_AS_ID or target.snapshot is None:
        return None
    topics = ", ".join(map(sql.text, source.topics))
    unknown = f"{AT}.topic_id is null or {AT}.topic not in ({topics})"
    rows = frames.only(target.rows(), [AT]).where(f"{AT}.offset is not null")
    rows = rows.where(f"{AT}.topic_id is not null" if source.dump else unknown)
    return None if rows.isEmpty() else rows


def as_stored(rows: DataFrame, stored: DataFrame) -> DataFrame:
    """Rows take the topic id, or the lack of one, under which the table has their record."""
    held = frames.select(
        stored, PLACE | STAMP | {"id": f"coalesce({AT}.topic_id, '')", "unstamped": UNSTAMPED}
    )
    by_stamp = frames.grouped(held, [*PLACE, *STAMP], {"_rl_stamped_id": "max(id)"})
    alone = {"_rl_only_id": "if(count(*) = 1, max(id), null)", "_rl_unstamped": "max(unstamped)"}
    found = frames.beside(frames.extend(rows, PLACE | STAMP), by_stamp, [*PLACE, *STAMP])
    found = frames.beside(found, frames.grouped(held, list(PLACE), alone), list(PLACE))
    theirs = f"coalesce(_rl_stamped_id, if({UNSTAMPED} or _rl_unstamped, _rl_only_id, null))"
    one_has_none = f"{theirs} = '' or ({theirs} is not null and {AT}.topic_id is null)"
    parts = {part: f"{AT}.{part}" for part in POSITION.fields}
    parts["topic_id"] = f"if({one_has_none}, nullif({theirs}, ''), {AT}.topic_id)"
    listed = ", ".join(f"'{part}', {value}" for part, value in parts.items())
    return frames.select(found, frames.as_they_are(rows.columns) | {AT: f"named_struct({listed})"})
