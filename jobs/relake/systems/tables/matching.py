"""A MERGE's conditions, in SQL that Spark and DataFusion both read."""

from collections.abc import Sequence

from relake.model import sql
from relake.systems.tables.table import ACTION, COPIES, KEYLESS, Merge

SAME = "(({}) is not distinct from {})"


def same_key(merge: Merge, target_keys: Sequence[str]) -> str:
    nullable = merge.effect.null_keys
    parts = [
        SAME.format(target, f"s.{source}") if number in nullable else f"({target}) = s.{source}"
        for number, (target, source) in enumerate(zip(target_keys, merge.keys, strict=True))
    ]
    if len(nullable) == len(target_keys):
        # Otherwise a `reinsert`, whose key is all nulls, would match a row whose key is too.
        keyless = sql.all_of(f"({target}) is null" for target in target_keys)
        parts.append(SAME.format(keyless, f"s.{KEYLESS}"))
    return " and ".join(parts)


def does(action: str, merge: Merge) -> str:
    """The watermark condition: a row is only replaced at the watermark that the plan judged."""
    as_planned = sql.all_of(
        SAME.format(f"t.{sql.name(column)}", f"s.{planned}")
        for column, planned in merge.planned_marks.items()
    )
    return f"s.{ACTION} = '{action}' and (s.{COPIES} > 1 or {as_planned})"


INSERTS = f"s.{ACTION} in ('insert', 'reinsert')"
