"""What became of each record of one key, and why."""

import heapq
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pyspark.sql import DataFrame

from relake.changes import names, order
from relake.changes.names import AT, DELETE
from relake.checks.examples import showable
from relake.checks.metrics import shown
from relake.model import sql
from relake.model.errors import UsageError
from relake.model.explanation import Seen, Values
from relake.model.receipt import Layout
from relake.model.records import BUCKET, KAFKA, RAW, REASON, RECORD
from relake.model.sink import HistorySink
from relake.sinks.binding import Binding
from relake.systems import frames

MOST_ROWS = 200
Row = dict[str, Any]


@dataclass(frozen=True)
class Key:
    parts: Mapping[str, str]
    """Each expression of the sink's key, and the value that was asked for."""
    matches: str
    """SQL for the key's rows, in any frame that carries the key."""


def key_of(binding: Binding, values: Sequence[str]) -> Key:
    parts = list(names.keyed(binding.layout).items())
    parts = parts[:-1] if isinstance(binding.sink, HistorySink) else parts
    if len(values) != len(parts):
        listed = ", ".join(part.replace("`", "") for _, part in parts)
        raise UsageError(f"The key of {binding.name} is ({listed}). Give --key once for each part.")
    kinds = frames.columns_of(binding.target.rows()).fields
    given = list(zip(parts, values, strict=True))
    same = (f"{alias} = try_cast({sql.text(v)} as {kinds[alias]})" for (alias, _), v in given)
    return Key({part: value for (_, part), value in given}, sql.all_of(same))


def few(rows: DataFrame) -> list[Row]:
    return list(rows.limit(MOST_ROWS).toArrow().to_pylist())


def values_of(row: Row, columns: Iterable[str], layout: Layout) -> Values:
    return {c: showable(sql.name(c), row[c], layout) for c in columns if c in row}


def contenders(rows: DataFrame, duplicates: DataFrame, winner: Row | None) -> list[Row]:
    """Of a busy key: the winner, wherever it stands, and the newest of the others."""
    repeats = frames.select(duplicates, {RECORD: RECORD, BUCKET: "'duplicate'"})
    rank = f"if({RECORD} = {winner[RECORD] if winner else -1}, 0, {order.RANK})"
    ranked = order.ranked(frames.beside(rows, repeats, [RECORD]), ["_rl_key0"], AT)
    return few(frames.extend(ranked, {order.RANK: rank}).orderBy(order.RANK))


def undecoded(records: DataFrame, key: Key) -> DataFrame:
    """A record that could not be decoded has only Kafka's key to go by."""
    value, *other_parts = key.parts.values()
    same = "false" if other_parts else f"{RAW}.key = unhex('{value.encode().hex()}')"
    found = records.where(f"{BUCKET} = 'quarantined' and {same}")
    return frames.select(found, {AT: KAFKA} | frames.as_they_are([RECORD, BUCKET, REASON]))


def fates(rows: list[Row], winner: Row | None, key: Key, layout: Layout) -> Iterator[Seen]:
    in_the_key = set(map(sql.plain_name, key.parts))
    events = [row for row in rows if not row[BUCKET]]
    for row in _in_order(rows):
        fate, why = row[BUCKET], row.get(REASON) or ""
        if not fate:
            fate, why = _judged(row, winner, events, layout) if winner else ("counted", "")
        yield Seen(
            record="{topic}:{partition}@{offset}".format(**row[AT]),
            timestamp=shown(row[AT]["timestamp"]),
            fate=fate,
            why=why,
            values=values_of(row, (c for c in layout.compared if c not in in_the_key), layout),
        )


def _in_order(rows: list[Row]) -> Iterable[Row]:
    """By offset within a partition, and by timestamp between partitions."""
    partitions: dict[tuple[str, int], list[Row]] = {}
    for row in sorted(rows, key=lambda row: row[AT]["offset"]):
        partitions.setdefault((row[AT]["topic"], row[AT]["partition"]), []).append(row)
    in_turn = (records for _, records in sorted(partitions.items()))
    return heapq.merge(*in_turn, key=lambda row: shown(row[AT]["timestamp"]) or "")


def _judged(row: Row, winner: Row, events: list[Row], layout: Layout) -> tuple[str, str]:
    watermark = ", ".join(layout.watermark)

    def ties(other: Row) -> bool:
        return all(other[mark] == winner[mark] for mark in names.marks(layout))

    if row[RECORD] != winner[RECORD]:
        if not ties(row):
            return "lost", f"lower {watermark}"
        return "lost", f"same {watermark}, and earlier" if watermark else "earlier"
    if len(events) == 1:
        why = "the only event"
    elif not watermark:
        why = "the latest record"
    elif sum(map(ties, events)) > 1:
        why = f"the latest with the highest {watermark}"
    else:
        why = f"highest {watermark}"
    return "won", f"{why}; it deletes the key" if row[DELETE] else why
