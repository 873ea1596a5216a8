"""Literal bounds on columns, which let Delta skip files by their statistics."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, date, datetime, timedelta
from functools import partial
from typing import Any

from relake.model import sql, types
from relake.model.receipt import Bound, Layout
from relake.model.times import EPOCH

MAX_BOUNDS = 6
STATISTICS_CHARACTERS = 32
"""Delta's statistics cut text short here."""
PLAIN_TEXT = re.compile(r"[A-Za-z0-9_.:-]{1,32}")


def boundable(layout: Layout) -> dict[str, str]:
    """The columns most likely to follow the files, and their types.

    Never a float or a decimal, whose statistics are rounded, and never a masked column,
    because bounds stand in the receipt.
    """
    kinds = {
        column: str(layout.columns.fields[column])
        for column in layout.proven
        if column not in layout.masked
    }
    keys = [sql.plain_name(key) for key in layout.key]
    ordered = [c for c in [*layout.partition_by, *keys] if c and kinds.get(c) == "string"]
    for wanted in (("timestamp", "date"), types.INTEGER_BITS):
        ordered += [column for column, kind in kinds.items() if kind in wanted]
    ordered.sort(key=lambda column: column not in layout.partition_by)
    return {column: kinds[column] for column in ordered[:MAX_BOUNDS]}


def measures(columns: Mapping[str, str]) -> dict[str, str]:
    """The aggregates that `from_measures` reads."""
    aggregates = {}
    for column, kind in columns.items():
        # A timestamp would come back in this machine's zone.
        convert = {"timestamp": "unix_micros({})", "date": "unix_date({})"}.get(kind, "{}")
        aggregates[f"low {column}"] = convert.format(f"min({sql.name(column)})")
        aggregates[f"high {column}"] = convert.format(f"max({sql.name(column)})")
        aggregates[f"nulls {column}"] = f"count(*) - count({sql.name(column)})"
    return aggregates


def remeasures(columns: Mapping[str, str]) -> dict[str, str]:
    """The same aggregates, over rows that each hold them for a part."""
    functions = {"low": "min", "high": "max", "nulls": "sum"}
    return {
        name: f"{functions[name.partition(' ')[0]]}({sql.name(name)})" for name in measures(columns)
    }


def from_measures(columns: Mapping[str, str], found: Mapping[str, Any]) -> tuple[Bound, ...]:
    return tuple(
        bound
        for column, kind in columns.items()
        if not found[f"nulls {column}"]
        and (bound := between(column, kind, found[f"low {column}"], found[f"high {column}"]))
    )


def between(column: str, kind: str, low: Any, high: Any) -> Bound | None:
    """None where an end cannot be written as a literal that every engine reads alike."""
    ends = [_as_text(end, kind) for end in (low, high)]
    return Bound(column=column, type=kind, low=ends[0], high=ends[1]) if all(ends) else None


def of_file(statistics: Mapping[str, Any], columns: types.Struct) -> Iterator[Bound]:
    """Bounds on text and whole numbers that hold every row of a file."""
    for column, kind in columns.fields.items():
        low, high = statistics.get(f"min.{column}"), statistics.get(f"max.{column}")
        is_whole_text = kind == types.STRING and len(str(high)) < STATISTICS_CHARACTERS
        is_exact = is_whole_text or str(kind) in types.INTEGER_BITS
        has_no_null = statistics.get(f"null_count.{column}") == 0
        if is_exact and has_no_null and (bound := between(column, str(kind), low, high)):
            yield bound


def nowhere(columns: Mapping[str, str]) -> tuple[Bound, ...]:
    """Bounds that no row is in."""
    return tuple(filter(None, (between(name, kind, 1, 0) for name, kind in columns.items())))[:1]


def _as_text(end: Any, kind: str) -> str:
    if end is None:
        return ""
    if kind in ("timestamp", "date"):
        try:
            if isinstance(end, int):
                end = EPOCH + (timedelta(end) if kind == "date" else timedelta(microseconds=end))
        except OverflowError:
            return ""
        if not 1900 <= end.year <= 2200:
            return ""
        if isinstance(end, datetime) and kind == "timestamp":
            return end.astimezone(UTC).isoformat(timespec="microseconds")
        return date.isoformat(end)
    return str(end) if PLAIN_TEXT.fullmatch(str(end)) and end != -(2**63) else ""


def _in_order(bound: Bound, end: str) -> Any:
    return int(end) if bound.type in types.INTEGER_BITS else end


def covering(*regions: Sequence[Bound]) -> tuple[Bound, ...]:
    """Bounds that hold every row that any of the regions holds."""
    by_column = [{bound.column: bound for bound in region} for region in regions]
    return tuple(
        bound.but(
            low=min((each[column].low for each in by_column), key=partial(_in_order, bound)),
            high=max((each[column].high for each in by_column), key=partial(_in_order, bound)),
        )
        for column, bound in by_column[0].items()
        if all(column in each for each in by_column)
    )


def overlap(one: Sequence[Bound], other: Sequence[Bound]) -> bool:
    return all(
        _in_order(a, a.low) <= _in_order(a, b.high) and _in_order(a, b.low) <= _in_order(a, a.high)
        for a in one
        for b in other
        if a.column == b.column
    )


def condition(bounds: Iterable[Bound], alias: str = "", typed: bool = True) -> str:
    """delta-rs wants times untyped: it gives them the column's own type."""

    def literal(bound: Bound, end: str) -> str:
        if bound.type in types.INTEGER_BITS:
            return end
        return f"{bound.type} '{end}'" if typed and bound.type != "string" else f"'{end}'"

    return sql.all_of(
        f"{alias}{sql.name(bound.column)} {operator} {literal(bound, end)}"
        for bound in bounds
        for operator, end in ((">=", bound.low), ("<=", bound.high))
    )
