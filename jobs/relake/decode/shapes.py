"""What a writer's schema says of a value: which column holds it, and how it gets there."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from relake.decode.fault import Unfit
from relake.model import types

Convert = Callable[[Any], Any]
WIDENING = [types.Scalar(name) for name in types.INTEGER_BITS]
DOUBLE = types.Scalar("double")
ANY_DECIMAL = types.Decimal(types.MAX_PRECISION, 18)


@dataclass(frozen=True)
class Shape:
    kind: types.Type | None
    """None where no column can hold it, as with a type that contains itself."""
    convert: Convert | None = None
    """From a value on the wire to a plain one, perhaps in place. None where it is plain already."""

    def plain(self, value: Any) -> Any:
        return self.convert(value) if self.convert and value is not None else value


def converted(kind: types.Type | None, convert: Convert) -> Shape:
    """A value whose conversion may fail, which spoils no other field."""

    def guarded(value: Any) -> Any:
        try:
            return convert(value)
        except ValueError, TypeError, LookupError, ArithmeticError:
            return Unfit(no_valid(kind))

    return Shape(kind, guarded)


def no_valid(kind: types.Type | None) -> str:
    return f"the writer's value is no valid {kind}"


def record(fields: Mapping[str, Shape]) -> Shape:
    kinds = {name: field.kind for name, field in fields.items() if field.kind}
    converts = [(name, field.convert) for name, field in fields.items() if field.convert]

    def convert(value: Any) -> Any:
        if type(value) is dict:
            for name, convert_field in converts:
                if (field := value.get(name)) is not None and type(field) is not Unfit:
                    value[name] = convert_field(field)
        return value

    return Shape(types.Struct(kinds) if kinds else None, convert if converts else None)


def array(element: Shape) -> Shape:
    def convert(value: Any) -> Any:
        return list(map(element.plain, value)) if type(value) is list else value

    return Shape(element.kind and types.Array(element.kind), element.convert and convert)


def mapping(key: types.Type | None, item: Shape) -> Shape:
    def convert(value: Any) -> Any:
        return {k: item.plain(v) for k, v in value.items()} if type(value) is dict else value

    key = key if key and key in WIDENING else types.STRING
    return Shape(item.kind and types.Map(key, item.kind), item.convert and convert)


def widest(kinds: Iterable[types.Type | None]) -> types.Type | None:
    """A type that holds a value of any of these, if there is one."""
    given: list[Any] = [kind for kind in kinds if kind]
    if all(kind == given[0] for kind in given):
        return given[0] if given else None
    if all(isinstance(kind, types.Struct) for kind in given):
        names = dict.fromkeys(name for kind in given for name in kind.fields)
        fields = {name: Shape(widest(kind.fields.get(name) for kind in given)) for name in names}
        return record(fields).kind
    if all(isinstance(kind, types.Array) for kind in given):
        return array(Shape(widest(kind.element for kind in given))).kind
    if all(isinstance(kind, types.Map) for kind in given):
        key, item = widest(kind.key for kind in given), widest(kind.value for kind in given)
        return mapping(key, Shape(item)).kind
    if all(kind in WIDENING for kind in given):
        return WIDENING[max(map(WIDENING.index, given))]
    if all(isinstance(kind, types.Decimal) for kind in given):
        scale = max(kind.scale for kind in given)
        whole = max(kind.precision - kind.scale for kind in given)
        return types.Decimal(min(whole + scale, types.MAX_PRECISION), scale)
    if all(str(kind) in types.FLOATS for kind in given):
        return DOUBLE
    return types.STRING if all(isinstance(k, types.Scalar | types.Decimal) for k in given) else None
