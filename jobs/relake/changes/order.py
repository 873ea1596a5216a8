"""Which of two records is the later.

Within a partition it is the higher offset. Between partitions, each one's last record competes
by (timestamp, topic, partition).
"""

from collections.abc import Sequence

from pyspark.sql import DataFrame

from relake.model import sql
from relake.systems import frames

RANK = "_rl_rank"
PARTITION = ("topic", "partition", "topic_id")


def ranked(
    rows: DataFrame,
    by: Sequence[str],
    at: str,
    marks: Sequence[str] = (),
    *,
    direction: str = "desc",
    rank: str = RANK,
    ties: Sequence[str] = (),
) -> DataFrame:
    """Numbers each group's rows from 1: the newest first, or with `asc` the oldest."""
    partition = [f"{at}.{part}" for part in PARTITION]
    offset = [f"{at}.offset", f"{at}.attempt"]

    def window(groups: Sequence[str], order: Sequence[str]) -> str:
        terms = ", ".join(f"{term} {direction} nulls last" for term in order)
        return f"over (partition by {', '.join(groups)} order by {terms})"

    leader = f"first_value({at}.timestamp) {window([*by, *marks, *partition], offset)}"
    order = [*marks, "_rl_leader", *partition, *offset, *ties]
    numbered = frames.extend(
        frames.extend(rows, {"_rl_leader": leader}), {rank: f"row_number() {window(by, order)}"}
    )
    return numbered.drop("_rl_leader")


def newest(
    rows: DataFrame, by: Sequence[str], at: str, marks: Sequence[str], ties: Sequence[str] = ()
) -> DataFrame:
    """Each group's winner: the highest watermark, and on a tie the later record."""
    return ranked(rows, by, at, marks, ties=ties).where(f"{RANK} = 1").drop(RANK)


def contenders(rows: DataFrame, by: Sequence[str], at: str, marks: Sequence[str]) -> DataFrame:
    """Without most rows that cannot win. An aggregate finds them far sooner than ranking does."""
    if marks:
        return frames.having(rows, frames.grouped(rows, by, {marks[0]: f"max({marks[0]})"}))
    place = {f"_rl_{part}": f"{at}.{part}" for part in (*PARTITION, "offset")}
    placed = frames.extend(rows, place)
    last = frames.grouped(placed, [*by, *list(place)[:-1]], {"_rl_offset": "max(_rl_offset)"})
    return frames.having(placed, last).drop(*place)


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
