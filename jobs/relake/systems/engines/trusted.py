"""The trusted list: the SQL in which the embedded engine is known to give Spark's answer.

An entry gets here only with a case in `tests/engines/test_trusted_list.py`.
"""

import re
from collections.abc import Callable, Iterator, Sequence

import sqlglot
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame
from sqlglot import exp

from relake.model import sql, types
from relake.model.errors import Untrusted
from relake.systems import frames

Kinds = Sequence[types.Type]
Rule = Callable[[types.Type, Kinds], bool]
"""Given the result's type and the operands' types."""

FUNCTIONS = {
    *("coalesce", "nullif", "if", "greatest", "least", "cast", "try_cast", "abs"),
    *("lower", "upper", "trim", "length", "concat", "concat_ws", "substring", "substr", "replace"),
    *("startswith", "endswith", "md5", "to_date", "year", "month", "day", "hour", "date_trunc"),
    *("size", "current_timestamp", "now", "count", "count_if", "sum", "min", "max"),
}
KEYWORDS = {
    "in",
    "and",
    "or",
    "not",
    "when",
    "then",
    "else",
    "case",
    "between",
    "decimal",
    "distinct",
}
ORDERED = {"string", "number", "boolean", "date", "timestamp", "timestamp_ntz"}


def family(kind: types.Type) -> str:
    if isinstance(kind, types.Decimal) or str(kind) in types.INTEGER_BITS:
        return "number"
    return str(kind) if isinstance(kind, types.Scalar) else type(kind).__name__.lower()


def _alike(kinds: Kinds, among: set[str]) -> bool:
    families = set(map(family, kinds)) - {"void"}
    # Past 38 digits the engines give up precision in different ways.
    decimals = [kind for kind in kinds if isinstance(kind, types.Decimal)]
    whole = [kind.precision - kind.scale for kind in decimals] + [20] * (types.LONG in kinds)
    digits = max(whole, default=0) + max((kind.scale for kind in decimals), default=0)
    return len(families) <= 1 and families <= among and digits <= types.MAX_PRECISION


def _on(*families: str) -> Rule:
    return lambda _, operands: set(map(family, operands)) <= {*families, "void"}


def _always(result: types.Type, operands: Kinds) -> bool:
    return True


def _comparable(result: types.Type, operands: Kinds) -> bool:
    return _alike(operands, ORDERED)


def _one_result(result: types.Type, operands: Kinds) -> bool:
    values = [kind for kind in operands if kind != types.BOOLEAN or result == types.BOOLEAN]
    # Sail gives a conditional its first branch's type, so the other branches have to fit that.
    fits = all(types.widens(kind, result) for kind in values)
    return fits and (len({str(kind) for kind in values} - {"void"}) <= 1 or _alike(values, ORDERED))


def _exact(result: types.Type, operands: Kinds) -> bool:
    """Whole numbers wrap around where Spark fails, and wide decimals lose digits."""
    narrow = isinstance(result, types.Decimal) and result.precision < types.MAX_PRECISION
    return narrow and set(map(family, operands)) == {"number"}


def _summable(result: types.Type, operands: Kinds) -> bool:
    return str(operands[0]) in ("byte", "short", "integer") or _exact(result, operands)


def _castable(result: types.Type, operands: Kinds) -> bool:
    source = operands[0]
    pair = (family(source), family(result))
    if pair == ("number", "number"):
        return getattr(source, "scale", 0) <= getattr(result, "scale", 0)
    to_text = pair[1] == "string" and (str(source) in types.INTEGER_BITS or pair[0] == "boolean")
    widened = pair in (("timestamp", "date"), ("float", "double"))
    return str(source) in (str(result), "void") or to_text or widened


RULES: dict[tuple[type[exp.Expr], ...], Rule] = {
    (exp.Paren, exp.Is, exp.Count, exp.CurrentTimestamp): _always,
    (exp.And, exp.Or, exp.Not, exp.CountIf): _on("boolean"),
    (exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE, exp.In, exp.Between): _comparable,
    (exp.NullSafeEQ, exp.NullSafeNEQ, exp.Nullif, exp.Greatest, exp.Least): _comparable,
    (exp.Min, exp.Max): _comparable,
    (exp.Coalesce, exp.If, exp.Case): _one_result,
    (exp.Add, exp.Sub, exp.Mul, exp.Neg, exp.Abs): _exact,
    (exp.Sum,): _summable,
    (exp.TryCast,): _castable,  # sqlglot reads both of Spark's casts as this
    (exp.Lower, exp.Upper, exp.Trim, exp.Length, exp.Concat, exp.ConcatWs, exp.DPipe): _on(
        "string"
    ),
    (exp.Like, exp.StartsWith, exp.EndsWith, exp.Replace, exp.MD5): _on("string"),
    (exp.Substring,): lambda _, operands: operands[0] == types.STRING,
    (exp.TsOrDsToDate, exp.Year, exp.Month, exp.Day): _on("timestamp", "date"),
    (exp.Hour, exp.TimestampTrunc): _on("timestamp"),
    (exp.ArraySize,): _on("array"),
}
RULE_OF = {node: rule for nodes, rule in RULES.items() for node in nodes}


def require(expression: str, over: DataFrame) -> None:
    """Raises Untrusted unless every step of the expression, on these types, is on the list."""
    if sql.path_of(expression) and not sql.is_volatile(expression):
        return
    bare = re.sub(sql.QUOTED, "''", expression)
    called = {name.lower() for name in re.findall(r"(\w+)\s*\(", bare)}
    if unknown := called - FUNCTIONS - KEYWORDS:
        raise Untrusted(f"`{min(unknown)}` is not on the trusted list")
    try:
        steps = _steps(sqlglot.parse_one(expression, dialect="spark"))
        nodes = {node.sql("spark") for step, operands in steps for node in (step, *operands)}
        kinds = {node: _type_of(node, over) for node in nodes}
    except sqlglot.errors.SqlglotError, PySparkException:
        raise Untrusted(f"the embedded engine cannot analyse `{expression}`") from None
    for step, operands in steps:
        written, rule = step.sql("spark"), RULE_OF.get(type(step))
        given = [kinds[operand.sql("spark")] for operand in operands]
        if not (rule and _has_a_plain_form(step) and rule(kinds[written], given)):
            on = f" on {', '.join(map(str, given))}" if given else ""
            raise Untrusted(f"`{written}`{on} is not on the trusted list")


def _type_of(expression: str, over: DataFrame) -> types.Type:
    return frames.columns_of(frames.select(over, {"value": expression})).fields["value"]


def _steps(node: exp.Expr) -> list[tuple[exp.Expr, list[exp.Expr]]]:
    """Each operation in the tree, with its operands."""
    if isinstance(node, exp.Literal) and "\\" in node.name:
        raise Untrusted("a backslash in a text literal is not on the trusted list")
    negative = isinstance(node, exp.Neg) and isinstance(node.this, exp.Literal)
    is_now = isinstance(node, exp.Anonymous) and node.name.lower() == "now"
    if negative or is_now or isinstance(node, exp.Column | exp.Literal | exp.Null | exp.Boolean):
        return []
    operands = list(_operands(node))
    return [(node, operands), *(step for operand in operands for step in _steps(operand))]


def _operands(node: exp.Expr) -> Iterator[exp.Expr]:
    for child in node.iter_expressions():
        is_branch = isinstance(node, exp.Case) and child.arg_key == "ifs"
        if is_branch or isinstance(child, exp.Distinct):
            yield from _operands(child)
        elif not isinstance(child, exp.DataType | exp.Star | exp.Var):
            yield child


def _has_a_plain_form(step: exp.Expr) -> bool:
    match step:
        case exp.Case():
            return step.this is None
        case exp.Substring():
            ends = filter(None, (step.args.get("start"), step.args.get("length")))
            return all(
                isinstance(end, exp.Literal) and end.is_int and int(end.name) > 0 for end in ends
            )
        case exp.Like() | exp.Replace():
            return isinstance(step.expression, exp.Literal) and bool(step.expression.name)
        case exp.TimestampTrunc():
            return step.text("unit").upper() in ("YEAR", "MONTH", "DAY")
        case exp.Trim():
            return step.expression is None
        case exp.TsOrDsToDate():
            return not step.args.get("format")
        case exp.Count():
            return not step.find(exp.Distinct) or len(step.this.expressions) == 1
    return True
