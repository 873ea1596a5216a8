"""Why a record cannot be an event."""

from typing import NamedTuple


class Fault(NamedTuple):
    kind: str
    """`syntax`, `type` or `limit`."""
    reason: str
    """Names the field, and never holds its value, which may be masked."""


Faults = dict[int, Fault]
"""By row. A row keeps the first fault found in it."""
