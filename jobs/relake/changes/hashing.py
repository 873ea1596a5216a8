"""Row hashes and checksums that miss nothing, and are the same on both engines."""

from collections.abc import Iterable, Sequence

from pyspark.sql import DataFrame

from relake.model import sql, types
from relake.systems import frames

WIDEST_PLAIN_DECIMAL = 18


def row_hash(columns: types.Struct, of: Iterable[str] | None = None, alias: str = "") -> str:
    names = columns.fields if of is None else of
    return _hash(part for n in names for part in _parts(alias + sql.name(n), columns.fields[n], 0))


def value_hash(expression: str, kind: types.Type) -> str:
    return _hash(_parts(sql.enclosed(expression), kind, 0))


def differs(one: str, other: str, kind: types.Type) -> str:
    if isinstance(kind, types.Scalar | types.Decimal) and str(kind) not in (
        *types.FLOATS,
        "variant",
    ):
        return f"not ({one} <=> {other})"
    return f"{value_hash(one, kind)} != {value_hash(other, kind)}"


def checksum(hashes: str) -> str:
    """A sum ignores order, sees a doubled row, and lets a change be added to it beforehand."""
    return f"coalesce(sum(cast({hashes} as decimal(38,0))), 0)"


def differing(
    one: DataFrame, other: DataFrame, by: Sequence[str], columns: types.Struct, of: Iterable[str]
) -> DataFrame:
    """The values of `by` for which the two frames do not hold the same rows, as often."""
    content = f"cast({row_hash(columns, of)} as decimal(38,0))"
    signed = [
        frames.select(rows, frames.as_they_are(by) | {"rows": f"{sign}1", "sum": sign + content})
        for rows, sign in ((one, "+"), (other, "-"))
    ]
    balance = frames.grouped(frames.stacked(*signed), by, {"rows": "sum(rows)", "sum": "sum(sum)"})
    return frames.only(balance.where("rows != 0 or sum != 0"), by)


def split(rows: DataFrame, by: Sequence[str], parts: int) -> list[DataFrame]:
    """Rows that agree on `by` are in the same part."""
    if parts == 1:
        return [rows]
    which = f"pmod({row_hash(frames.columns_of(rows), by)}, {parts})"
    return [rows.where(f"{which} = {part}") for part in range(parts)]


def _hash(parts: Iterable[str]) -> str:
    return f"xxhash64({', '.join(parts)})"


def _parts(value: str, kind: types.Type, depth: int) -> list[str]:
    """xxhash64 skips nulls and flattens arrays, so each value says whether it is null."""
    item = f"x{depth}"
    match kind:
        case types.Struct(fields):
            inner = [
                part
                for name, field in fields.items()
                for part in _parts(f"{value}.{sql.name(name)}", field, depth)
            ]
        case types.Array(element):
            inner = [f"transform({value}, {item} -> {_hash(_parts(item, element, depth + 1))})"]
        case types.Map(key, mapped):
            entry = _parts(f"{item}.key", key, depth + 1) + _parts(
                f"{item}.value", mapped, depth + 1
            )
            inner = [f"sort_array(transform(map_entries({value}), {item} -> {_hash(entry)}))"]
        case types.Decimal(precision) if precision > WIDEST_PLAIN_DECIMAL:
            inner = [f"cast({value} as string)"]
        case types.Scalar("float" | "double"):
            inner = [
                f"nanvl(cast({value} as double) + 0d, cast('NaN' as double))"
            ]  # one 0, one NaN
        case types.Scalar("variant"):
            inner = [f"to_json({value})"]
        case _:
            inner = [value]
    return [f"{value} is null", *inner]
