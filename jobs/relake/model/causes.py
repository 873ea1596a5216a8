"""The `dead_letter_causes` section of a job file."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from relake.model.values import Frozen, Text

CauseClass = Literal["schema", "validation", "downstream", "code bug", "unknown"]


def _regular_expression(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"this is not a regular expression: {error}") from None
    return pattern


class CausePattern(Frozen):
    """Classifies dead letters that relake's own patterns would not, or would get wrong."""

    match: Annotated[Text, AfterValidator(_regular_expression)]
    """A regular expression, searched for in `exception: message`."""
    kind: CauseClass = Field(alias="class")
    """The class that a matching dead letter gets."""
    retry: bool | None = None
    """Whether retrying can help. By default, only for `downstream` and `unknown`."""
