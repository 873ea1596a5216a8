"""Putting names and values into SQL so that they stay text."""

import re
from collections.abc import Iterable

QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`(?:[^`]|``)+`"""
VOLATILE = re.compile(
    r"(?<![.\w])(current_(timestamp|date|time|user)\b|unix_timestamp\s*\(\s*\)"
    r"|(now|curdate|localtimestamp|rand|randn|random|randstr|uniform|uuid|shuffle|user|session_user"
    r"|monotonically_increasing_id|spark_partition_id|input_file_name|(try_)?reflect|java_method)\s*\()",
    re.IGNORECASE,
)


def name(identifier: str) -> str:
    return "`" + identifier.replace("`", "``") + "`"


def text(value: str) -> str:
    # Spark substitutes ${...} anywhere in a statement, quoted or not.
    escaped = value.replace("\\", "\\\\").replace("'", "\\'").replace("${", "\\u0024{")
    return f"'{escaped}'"


def plain_name(expression: str) -> str | None:
    """The column that an expression names, if it does no more than that."""
    if re.fullmatch(r"`(?:[^`]|``)+`", expression):
        return expression[1:-1].replace("``", "`")
    return expression if expression.isidentifier() else None


def path_of(expression: str) -> list[str] | None:
    """The column and struct fields that an expression names, if it does no more than that."""
    step = r"`(?:[^`]|``)+`|[^\W\d]\w*"
    if not re.fullmatch(rf"({step})(\.({step}))*", expression):
        return None
    return [plain_name(part) or part for part in re.findall(step, expression)]


def column_or_expression(written: str, columns: Iterable[str]) -> str:
    """A column's exact name needs no backquotes, even with a space or a dot in it."""
    return name(written) if written in columns else written


def names_in(expression: str) -> set[str]:
    """Every word that could be a column, in lower case."""
    tokens = re.findall(rf"{QUOTED}|\w+", expression)
    return {word.lower() for word in map(plain_name, tokens) if word}


def is_volatile(expression: str) -> bool:
    """Whether two runs could get two values. Neither engine's analyser says so of `now()`."""
    return bool(VOLATILE.search(re.sub(QUOTED, "''", expression)))


def enclosed(expression: str) -> str:
    """A user's expression as one operand. The line break ends any comment in it."""
    return f"({expression}\n)" if "--" in expression else f"({expression})"


def holds(condition: str) -> str:
    """True only where `condition` is: never null."""
    return f"coalesce({enclosed(condition)}, false)"


def all_of(conditions: Iterable[str]) -> str:
    return _joined(list(conditions), "and") or "true"


def any_of(conditions: Iterable[str]) -> str:
    return _joined(list(conditions), "or") or "false"


def _joined(conditions: list[str], operator: str) -> str:
    # A balanced tree, because a chain over hundreds of columns overflows the planners' stacks.
    if len(conditions) <= 1:
        return "".join(map(enclosed, conditions))
    half = len(conditions) // 2
    left, right = _joined(conditions[:half], operator), _joined(conditions[half:], operator)
    return f"({left} {operator} {right})"


def first_of(cases: Iterable[tuple[str, str]], otherwise: str) -> str:
    """The value of the first (condition, value) pair whose condition holds."""
    branches = " ".join(f"when {condition} then {value}" for condition, value in cases)
    return f"case {branches} else {otherwise} end" if branches else otherwise
