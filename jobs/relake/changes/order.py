"""Which of two records is the later.

Within a partition it is the higher offset. Between partitions, each one's last record competes
by (timestamp, topic, partition).
"""

from collections.abc import Sequence

from pyspark.sql import DataFrame

from relake.changes import hashing
from relake.model import sql
from relake.systems import frames
from relake.systems.frames import HASHED
from relake.systems.shelf import Shelf

RANK = "_rl_rank"
IS_FIRST = f"{RANK} = 1"
PARTITION = ("topic", "partition", "topic_id")


def ranked(
    rows: DataFrame,
    by: Sequence[str],
    at: str,
    marks: Sequence[str] = (),
    ties: Sequence[str] = (),
    *,
    direction: str = "desc",
    rank: str = RANK,
) -> DataFrame:
    """Numbers each group's rows from 1: the newest first, or with `asc` the oldest."""
    partition, offset = _partition(at), _offset(at)
    # Two redrives of one record can share its offset, and differ in their timestamps.
    last_first = _window([*by, *marks, *partition], [*offset, f"{at}.timestamp"], direction)
    leader = f"first_value({at}.timestamp) {last_first}"
    order = [*marks, "_rl_leader", *partition, *offset, *ties]
    numbered = frames.extend(
        frames.extend(rows, {"_rl_leader": leader}),
        {rank: f"row_number() {_window(by, order, direction)}"},
    )
    return numbered.drop("_rl_leader")


def saved_ranks(
    rows: DataFrame,
    by: Sequence[str],
    at: str,
    marks: Sequence[str],
    ties: Sequence[str],
    shelf: Shelf,
) -> DataFrame:
    """As `ranked`, for many rows. Most groups keep to one partition, and need far less sorting."""
    spread = frames.grouped(rows, by, {"_rl_together": in_one_partition(at)})
    scattered = shelf.save("scattered", frames.only(spread.where("not _rl_together"), by))
    by_offset = {RANK: f"row_number() {_window(by, [*marks, *_offset(at), *ties])}"}
    if not scattered.count:
        return shelf.save("ranked", frames.extend(rows, by_offset)).rows
    together = frames.extend(frames.lacking(rows, scattered.rows), by_offset)
    others = ranked(frames.having(rows, scattered.rows), by, at, marks, ties)
    return shelf.save("ranked", together, others).rows


def in_one_partition(at: str) -> str:
    """An aggregate."""
    partition = f"xxhash64({', '.join(_partition(at))})"
    return f"min({partition}) = max({partition})"


def _partition(at: str) -> list[str]:
    return [f"{at}.{part}" for part in PARTITION]


def _offset(at: str) -> list[str]:
    return [f"{at}.offset", f"{at}.attempt"]


def _window(groups: Sequence[str], order: Sequence[str], direction: str = "desc") -> str:
    terms = ", ".join(f"{term} {direction} nulls last" for term in order)
    return f"over (partition by {', '.join(groups)} order by {terms})"


def newest(
    rows: DataFrame, by: Sequence[str], at: str, marks: Sequence[str], ties: Sequence[str] = ()
) -> DataFrame:
    """Each group's winner: the highest watermark, and on a tie the later record."""
    return ranked(rows, by, at, marks, ties).where(IS_FIRST).drop(RANK)


def contenders(rows: DataFrame, by: Sequence[str], at: str, marks: Sequence[str]) -> DataFrame:
    """Without most rows that cannot win. An aggregate finds them far sooner than ranking does."""
    place = {} if marks else {f"_rl_{part}": f"{at}.{part}" for part in (*PARTITION, "offset")}
    *groups, highest = [*by, *marks[:1], *place]
    rows = frames.extend(rows, place)
    # Joining on a hash is quicker, and at worst it lets in one more row to be ranked.
    hashed = {HASHED: hashing.row_hash(frames.columns_of(rows), [*groups, highest])}
    best = frames.select(frames.grouped(rows, groups, {highest: f"max({highest})"}), hashed)
    return frames.having(frames.extend(rows, hashed), best).drop(*place, *hashed)


def greater(ones: Sequence[str], others: Sequence[str], on_a_tie: str = "false") -> str:
    """Compares in order, with null lowest. Never null."""
    cases = [
        (f"not ({one} <=> {other})", f"coalesce({one} > {other}, {other} is null)")
        for one, other in zip(ones, others, strict=True)
    ]
    return sql.enclosed(sql.first_of(cases, on_a_tie))


def later(one: str, other: str) -> str:
    """Whether position `one` is after `other`. False where either is unknown."""

    def by(*parts: str) -> str:
        return greater([f"{one}.{part}" for part in parts], [f"{other}.{part}" for part in parts])

    # A dump does not know its topic's id.
    same_partition = (
        f"{one}.topic = {other}.topic and {one}.partition = {other}.partition"
        f" and coalesce({one}.topic_id = {other}.topic_id, true)"
    )
    unknown = f"{one}.offset is null or {other}.offset is null"
    cases = [(unknown, "false"), (same_partition, by("offset", "attempt"))]
    return sql.enclosed(sql.first_of(cases, by("timestamp", *PARTITION)))
