"""Which rows a DELETE may have matched, from the predicate that its commit recorded.

That text is not SQL: Spark logs `((k#12 = it's) AND v#13L IN (1,2))`, and delta-rs its own dialect.
So it is never run. Plain comparisons are rewritten, and anything else is taken to match.
"""

import json
import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta

from relake.model import sql, types

COMPARISON = re.compile(r"(?P<column>[^()=<>']+?) (?P<operator>[<>]=?|=|IN) (?P<value>.+)", re.S)
SPARKS_ID = re.compile(r"#\d+L?")
QUOTED = r"'((?:[^']|'')*)'"
DELTA_RS_VALUE = re.compile(rf"(-?\d+)|{QUOTED}(?:::\w+)?|arrow_cast\({QUOTED}, '[^']*'\)")
SPARKS_VALUE = re.compile(r"cast\(([^()#]*) as \w+\)|([^()#]*)")
ANY_ZONE = timedelta(days=1)
"""A time is logged without the zone of the session that wrote it."""


def may_match(logged: str | None, columns: types.Struct) -> str:
    """SQL that holds for every row that the predicate matches, and names only `columns`."""
    parts = [logged] if logged else []
    if logged and logged.startswith("["):
        with suppress(ValueError):
            parts = [str(part) for part in json.loads(logged)]
    # Delta cuts a long predicate short, and Spark a long list.
    whole = (part for part in parts if "..." not in part)
    return sql.all_of(_condition(part, columns, bool(SPARKS_ID.search(part))) for part in whole)


def _condition(text: str, columns: types.Struct, by_spark: bool) -> str:
    outline = _outline(text, by_spark)
    if outline is None:
        return "true"
    if re.fullmatch(r"\(_*\)", outline):
        return _condition(text[1:-1], columns, by_spark)
    found = COMPARISON.fullmatch(text)
    # Spark puts a comparison in brackets of its own, so an AND after its operator is in the value.
    if not (by_spark and found and found["operator"] != "IN"):
        for word, joined in ((" OR ", sql.any_of), (" AND ", sql.all_of)):
            if cuts := [each.start() for each in re.finditer(word, outline)]:
                starts = [0, *(cut + len(word) for cut in cuts)]
                parts = (text[start:end] for start, end in zip(starts, [*cuts, None], strict=True))
                return joined(_condition(part, columns, by_spark) for part in parts)
    if found:
        with suppress(ValueError, OverflowError):
            return _comparison(found, columns, by_spark)
    return "true"


def _outline(text: str, by_spark: bool) -> str | None:
    """The text with what is in brackets or quotes blanked. None if the brackets do not pair."""
    if not by_spark:
        text = re.sub(rf'{QUOTED}|"[^"]*"', lambda quoted: "_" * len(quoted[0]), text)
    depth, shown = 0, []
    for character in text:
        if (depth := depth - (character == ")")) < 0:
            return None
        shown.append("_" if depth else character)
        depth += character == "("
    return None if depth else "".join(shown)


def _comparison(found: re.Match[str], columns: types.Struct, by_spark: bool) -> str:
    """Raises ValueError for one that cannot be told."""
    column, kind = _column(SPARKS_ID.sub("", found["column"]), columns)
    operator, value = found["operator"], found["value"]
    if operator != "IN":
        return _compared(column, kind, operator, _literal(value, by_spark))
    listed = value.removeprefix("(").removesuffix(")")
    if by_spark and kind == "string" and not re.search("[(#]", listed):
        # A comma may be part of a value.
        return f"contains({sql.text(f',{listed},')}, concat(',', {column}, ','))"
    values = (_literal(each.strip(), by_spark) for each in listed.split(","))
    return sql.any_of(_compared(column, kind, "=", each) for each in values)


def _column(written: str, columns: types.Struct) -> tuple[str, str]:
    kind: types.Type = columns
    steps = []
    for step in written.split("."):
        if not (isinstance(kind, types.Struct) and (own := kind.spelling_of(step.strip('"`')))):
            raise ValueError
        steps.append(sql.name(own))
        kind = kind.fields[own]
    return ".".join(steps), str(kind)


def _literal(written: str, by_spark: bool) -> str:
    if not (found := (SPARKS_VALUE if by_spark else DELTA_RS_VALUE).fullmatch(written)):
        raise ValueError
    value = next(group for group in found.groups() if group is not None)
    return value if by_spark else value.replace("''", "'")


def _compared(column: str, kind: str, operator: str, value: str) -> str:
    if kind == "string":
        return f"{column} {operator} {sql.text(value)}"
    if kind in types.INTEGER_BITS:
        return f"{column} {operator} {int(value)}"
    if kind == "date" and "-" in value:
        return f"{column} {operator} date '{date.fromisoformat(value)}'"
    if kind == "timestamp" and "-" in value:
        time = datetime.fromisoformat(value).replace(tzinfo=UTC)
        low = f"{column} >= timestamp '{(time - ANY_ZONE).isoformat()}'"
        high = f"{column} <= timestamp '{(time + ANY_ZONE).isoformat()}'"
        return {"<": high, ">": low}.get(operator[0], f"{low} and {high}")
    raise ValueError
