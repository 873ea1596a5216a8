"""Giving a value its column's type, by field name, and noticing when that loses something."""

from relake.changes import hashing
from relake.model import sql, types


class Misfit(ValueError):
    """No value of the one type can be stored as the other."""


def conformed(value: str, kind: types.Type, target: types.Type, depth: int = 0) -> str:
    """Null where the value does not fit. A cast would match struct fields by position."""
    if str(kind) == str(target):
        return value
    item = f"c{depth}"
    match kind, target:
        case types.Scalar("void"), _:
            return f"cast(null as {target})"
        case types.Struct(), types.Struct():
            if sorted(map(str.lower, kind.fields)) != sorted(map(str.lower, target.fields)):
                raise Misfit
            fields = ", ".join(
                f"{sql.text(name)}, "
                + conformed(f"{value}.{sql.name(own)}", kind.fields[own], field, depth)
                for name, field in target.fields.items()
                if (own := kind.spelling_of(name))
            )
            return f"if({value} is null, null, named_struct({fields}))"
        case types.Array(), types.Array():
            inner = conformed(item, kind.element, target.element, depth + 1)
            return f"transform({value}, {item} -> {inner})"
        case types.Map(), types.Map() if kind.key == target.key:
            inner = conformed(item, kind.value, target.value, depth + 1)
            return f"transform_values({value}, (k{depth}, {item}) -> {inner})"
        case types.Scalar() | types.Decimal(), types.Scalar() | types.Decimal():
            return f"{'cast' if types.widens(kind, target) else 'try_cast'}({value} as {target})"
    raise Misfit


def loses(value: str, kind: types.Type, target: types.Type) -> str | None:
    """SQL for the values that would not come back from the column. None if every value does."""
    if types.widens(kind, target):
        return None
    there_and_back = conformed(sql.enclosed(conformed(value, kind, target)), target, kind)
    return hashing.differs(value, sql.enclosed(there_and_back), kind)
