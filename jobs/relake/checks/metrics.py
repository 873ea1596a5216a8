"""A sink's `metrics`: aggregates over the table, before and after."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from pyspark.sql import DataFrame

from relake.model import sql, types
from relake.model.receipt import Layout
from relake.systems import frames

MASKED = "(masked)"


def exactly(metric: str, rows: DataFrame) -> str:
    """A plain sum of longs is taken in decimals, which no engine lets wrap around."""
    found = re.fullmatch(r"sum\s*\((.*)\)", metric, re.IGNORECASE)
    columns = frames.columns_of(rows)
    column = found and columns.spelling_of(sql.plain_name(found[1].strip()) or "")
    if column and columns.fields[column] == types.LONG:
        return f"sum(cast({sql.name(column)} as decimal(20,0)))"
    return metric


def measure(metrics: Mapping[str, str], rows: DataFrame, layout: Layout) -> dict[str, str | None]:
    if not metrics:
        return {}
    found = frames.measured(rows, {name: exactly(value, rows) for name, value in metrics.items()})
    masked = {column.lower() for column in layout.masked}
    return {
        name: MASKED
        if masked & sql.names_in(value) and not value.lower().startswith("count")
        else shown(found[name])
        for name, value in metrics.items()
    }


def shown(value: Any) -> str | None:
    """A value as text, the same on both engines and in every zone."""
    if isinstance(value, datetime):
        return value.astimezone(UTC).isoformat()
    if isinstance(value, Decimal):
        return format(value, "f")
    return None if value is None else str(value)
