"""The small values that job files and options are made of."""

import re
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar
from urllib.parse import unquote, urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    PlainValidator,
    StringConstraints,
    TypeAdapter,
    ValidationInfo,
)

T = TypeVar("T")

SECONDS_IN = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
FEW = 10


class Frozen(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        defer_build=True,
        hide_input_in_errors=True,
        use_attribute_docstrings=True,
        coerce_numbers_to_str=True,
        serialize_by_alias=True,
    )

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


def duration(text: str | timedelta) -> timedelta:
    """Reads `30s`, `2h` or `1d12h`."""
    if isinstance(text, timedelta):
        return text
    compact = str(text).replace(" ", "").lower()
    if not re.fullmatch(r"0|(\d{1,5}(\.\d+)?[smhdw]){1,5}", compact):
        raise ValueError(f"{text!r} is not a duration: write one such as 30s, 15m, 2h or 7d")
    parts = re.findall(r"([\d.]+)([smhdw])", compact)
    return timedelta(seconds=sum(float(count) * SECONDS_IN[unit] for count, unit in parts))


def size(text: str | int) -> int:
    """Reads `4GB`, `4g` or `2500MiB`, as bytes."""
    try:
        count = int(TypeAdapter(ByteSize).validate_python(text))
    except ValueError:
        count = 0
    if count < 2 * 10**9:
        raise ValueError(f"{text!r} is not a memory limit: write one of 2GB or more, such as 4GB")
    return count


def is_uri(location: str) -> bool:
    return bool(re.match(r"[a-z][a-z0-9+.-]+:/", location))


def located(location: str, folder: str) -> str:
    """`location` as an absolute path or URI, where a relative path starts at `folder`."""
    if location.startswith("file:"):
        location = unquote(urlsplit(location).path)
    if is_uri(location):
        return location.rstrip("/")
    if is_uri(folder) and not location.startswith("/"):
        scheme, _, path = folder.partition("://")
        return f"{scheme}:/{Path('/', path, location).resolve()}"
    return str(Path(folder, Path(location).expanduser()).resolve())


def beside_the_job(location: str, info: ValidationInfo) -> str:
    return located(location, (info.context or {}).get("folder", "."))


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _limit(text: Any) -> str:
    limit = str(text).replace(" ", "").replace("_", "")
    if not re.fullmatch(r"\d+|(\d{1,2}(\.\d+)?|100)%", limit):
        raise ValueError(f"{text!r} is not a limit: write a share such as 1%, or a whole count")
    return limit


def exceeds(limit: str, count: int, of: int, few: int = FEW) -> bool:
    """A share says nothing about a handful, so only a count can refuse that `few`."""
    if limit.endswith("%"):
        return count > few and count * 100 > float(limit[:-1]) * of
    return count > int(limit)


Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Sql = Text
Name = Annotated[str, StringConstraints(pattern=r"^\w[\w.-]*$", max_length=100)]
Location = Annotated[Text, AfterValidator(beside_the_job)]
Duration = Annotated[timedelta, PlainValidator(duration, json_schema_input_type=str)]
Size = Annotated[int, PlainValidator(size, json_schema_input_type=str)]
Limit = Annotated[str, PlainValidator(_limit, json_schema_input_type=str | int)]
OneOrMore = Annotated[tuple[T, ...], BeforeValidator(_as_list)]
