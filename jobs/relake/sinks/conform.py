"""Giving a value its column's type, by field name, and noticing when that loses something."""

from collections.abc import Iterator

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
            ours, theirs = (set(map(str.lower, each.fields)) for each in (kind, target))
            # In an array or a map, nothing says which stored element a field should be kept from.
            if not ours <= theirs or (depth and ours != theirs):
                raise Misfit
            fields = ", ".join(
                f"{sql.text(name)}, "
                + (
                    conformed(f"{value}.{sql.name(own)}", kind.fields[own], field, depth)
                    if (own := kind.spelling_of(name))
                    else f"cast(null as {field})"
                )
                for name, field in target.fields.items()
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


def fields_of(
    value: str, kind: types.Type, target: types.Type
) -> Iterator[tuple[str, types.Type, types.Type]]:
    """The value, or each innermost field of a struct, with its own type and the table's."""
    if not (isinstance(kind, types.Struct) and isinstance(target, types.Struct)):
        yield value, kind, target
        return
    for name, field in target.fields.items():
        if own := kind.spelling_of(name):
            yield from fields_of(f"{value}.{sql.name(own)}", kind.fields[own], field)


def filled_by(kind: types.Type, target: types.Type) -> types.Type:
    """`target` without the struct fields that `kind` lacks."""
    if not (isinstance(kind, types.Struct) and isinstance(target, types.Struct)):
        return target
    return types.Struct(
        {
            name: filled_by(kind.fields[own], field)
            for name, field in target.fields.items()
            if (own := kind.spelling_of(name))
        }
    )


def narrowed(value: str, kind: types.Type, part: types.Type) -> str:
    """The value with only the struct fields that `part` has."""
    if kind == part or not (isinstance(kind, types.Struct) and isinstance(part, types.Struct)):
        return value
    fields = ", ".join(
        f"{sql.text(name)}, {narrowed(f'{value}.{sql.name(name)}', kind.fields[name], field)}"
        for name, field in part.fields.items()
    )
    return f"if({value} is null, null, named_struct({fields}))"


def loses(value: str, kind: types.Type, target: types.Type) -> str | None:
    """SQL for the values that would not come back from the column. None if every value does."""
    losses = [
        hashing.differs(field, _there_and_back(field, own, stored), own)
        for field, own, stored in fields_of(value, kind, target)
        if not types.widens(own, stored)
    ]
    return sql.any_of(losses) if losses else None


def _there_and_back(value: str, kind: types.Type, target: types.Type) -> str:
    return sql.enclosed(conformed(sql.enclosed(conformed(value, kind, target)), target, kind))
