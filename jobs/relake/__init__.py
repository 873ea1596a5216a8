"""Replay a bounded range of Kafka into Delta tables, and prove the result.

>>> job = relake.load("orders.yaml")
>>> job.verify("-2h").changes("orders").show()
>>> job.run("-2h")
"""

import importlib
from typing import TYPE_CHECKING, Any

from relake.model.errors import PassingTrouble, Refused, RelakeError, Unfinished, UsageError

if TYPE_CHECKING:
    from relake.flow.replay import Replay, load
    from relake.flow.result import Result

__all__ = [
    "PassingTrouble",
    "Refused",
    "RelakeError",
    "Replay",
    "Result",
    "Unfinished",
    "UsageError",
    "load",
]


def __getattr__(name: str) -> Any:
    """The rest is imported on first use, so that `relake --help` and the workers start quickly."""
    if name not in __all__:
        raise AttributeError(f"module 'relake' has no attribute {name!r}")
    return getattr(importlib.import_module("relake.flow.replay"), name)
