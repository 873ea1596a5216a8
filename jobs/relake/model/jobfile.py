"""From the bytes of a job file to a job, or to an error that gives the key and the fix."""

import difflib
import re
import typing
from collections.abc import Iterator, Mapping
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from relake.model.errors import UsageError
from relake.model.job import Job

VARIABLE = re.compile(r"\$(\$)(?=\{)|\$\{(\w+)(?::-([^}]*))?\}")
QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")
MAX_VALUES = 100_000
PLAINER = {
    "dict_type": "expected `key: value` lines",
    "model_type": "expected `key: value` lines",
    "model_attributes_type": "expected `key: value` lines",
    "string_type": "expected one value. Quote text that holds `: ` or starts with [ or {",
    "string_too_short": "give it a value",
    "too_short": "give at least one",
    "missing": "this key is required",
    "bool_parsing": "write true or false",
    "union_tag_not_found": "add `kind`: events, state, history or totals",
    "union_tag_invalid": "`kind` is one of events, state, history and totals",
}
NAME_RULE = "a name may hold letters, digits and `_`, and after its first character `.` and `-`"
PATTERNS = {"transform": "write `module:function`, such as `pipeline:to_orders`"}


class RepeatedKey(yaml.MarkedYAMLError):
    pass


class TextLoader(yaml.SafeLoader):
    """Leaves scalars as typed: YAML would read a field named `no` as false, and 010 as 8."""

    yaml_implicit_resolvers = {
        first: [(tag, form) for tag, form in resolvers if tag.endswith(("merge", "null"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                problem = f"the key {key.value!r} appears twice"
                raise RepeatedKey(problem=problem, problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def parse_job(content: bytes, location: str, environment: Mapping[str, str]) -> Job:
    try:
        written = _substituted(_yaml(content), environment, "", iter(range(MAX_VALUES)))
        return Job.model_validate(written, context={"folder": location.rpartition("/")[0] or "/"})
    except ValidationError as error:
        faults = dict.fromkeys(_explained(fault, written) for fault in error.errors())
        raise UsageError("\n".join(f"{location}: {fault}" for fault in faults)) from None
    except ValueError as error:
        raise UsageError(f"{location}: {error}") from None
    except RecursionError:
        raise UsageError(f"{location}: it nests too deeply, or an anchor holds itself") from None


def _yaml(content: bytes) -> Any:
    # No message quotes the line, which may hold a password.
    try:
        return yaml.load(content, TextLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ValueError(
            f"line {line}: {_without_values(error)}. Indent with spaces, and quote a value that"
            " starts with a quote, backtick, %, *, &, ! or @, or that holds `: `"
        ) from None
    except yaml.YAMLError:
        raise ValueError("this is not UTF-8 text. Save the file as UTF-8") from None
    except ValueError, LookupError:
        raise ValueError("a value starts with `!!`, and is not of that type. Quote it") from None


def _without_values(error: yaml.MarkedYAMLError) -> str:
    """PyYAML quotes an alias, a tag or a stray character, which may be all or part of a secret."""
    problem = error.problem or ""
    quotes_syntax = isinstance(error, yaml.parser.ParserError) and "handle" not in problem
    is_safe = quotes_syntax or isinstance(error, RepeatedKey)
    return problem if is_safe else QUOTED.sub("(not shown)", problem)


def _substituted(value: Any, environment: Mapping[str, str], key: str, room: Iterator[int]) -> Any:
    """Variables are filled in after parsing, so that their content is never read as YAML."""

    def fill(found: re.Match[str]) -> str:
        escaped, variable, default = found.groups()
        if escaped:
            return "$"
        if variable not in environment and default is None:
            raise ValueError(
                f"{key}: ${{{variable}}} is not set. Set it, or write ${{{variable}:-default}}"
            )
        return environment.get(variable) or default or ""

    if next(room, None) is None:
        raise ValueError(f"it holds more than {MAX_VALUES:,} values")
    match value:
        case str():
            return VARIABLE.sub(fill, value)
        case list():
            return [_substituted(item, environment, key, room) for item in value]
        case dict():
            return {
                inner: _substituted(item, environment, f"{key}.{inner}".lstrip("."), room)
                for inner, item in value.items()
            }
    return value


def _explained(fault: ErrorDetails, written: Any) -> str:
    path, section = _place(fault, written)
    problem = PLAINER.get(fault["type"], fault["msg"].removeprefix("Value error, "))
    if fault["type"] == "string_pattern_mismatch":
        problem = PATTERNS.get(path[-1] if "[key]" not in fault["loc"] else "", NAME_RULE)
    if fault["type"] == "extra_forbidden":
        known = [field.alias or key for key, field in section.model_fields.items()]
        nearest = difflib.get_close_matches(path[-1], known, n=1)
        advice = f"Did you mean `{nearest[0]}`?" if nearest else f"Known: {', '.join(known)}"
        problem = f"unknown key. {advice}"
    return f"{'.'.join(path)}: {problem}" if path else problem


def _place(fault: ErrorDetails, written: Any) -> tuple[list[str], type[BaseModel]]:
    """The keys that lead to a fault, without pydantic's union labels, and the section it is in."""
    path: list[str] = []
    section: type[BaseModel] = Job
    for step in fault["loc"]:
        if not isinstance(written, dict):
            break
        if step in written or (fault["type"] == "missing" and step == fault["loc"][-1]):
            path.append(str(step))
            written = written.get(step)
            if step != fault["loc"][-1] and (field := section.model_fields.get(str(step))):
                section = next(_models_in(field.annotation), section)
        elif step == written.get("kind"):
            kinds = _models_in(Job.model_fields["sinks"].annotation)
            section = next(kind for kind in kinds if kind.__name__.lower().startswith(str(step)))
    return path, section


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from _models_in(argument)
