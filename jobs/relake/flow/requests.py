"""A caller's arguments, as a request that can be saved."""

import json
from collections.abc import Mapping
from datetime import datetime
from typing import TypedDict, Unpack

from relake.model.errors import Refused, UsageError
from relake.model.job import Job
from relake.model.range import Request
from relake.model.sink import EventsSink, StateSink

Where = str | int | datetime | Mapping[str, Mapping[str, int] | Mapping[int, int]]
"""A position: as on the command line, or as the Python value that it spells."""


class Narrowing(TypedDict, total=False):
    partitions: str | list[int] | None
    where: str | None
    limit: int | None
    rate: float | None
    allow_gaps: bool
    past_consumer: bool
    quarantine: bool


def request_of(
    start: Where, end: Where | None, full: bool = False, **narrowing: Unpack[Narrowing]
) -> Request:
    if unknown := narrowing.keys() - Narrowing.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    if isinstance(partitions := narrowing.get("partitions"), list | tuple):
        narrowing["partitions"] = ",".join(map(str, partitions))
    request = Request.model_validate(
        {"start": _spelled(start), "end": None if end is None else _spelled(end), **narrowing}
    )
    if (request.limit is not None and request.limit < 1) or not (request.rate or 0) >= 0:
        raise UsageError("--limit must be 1 or more, and --rate 0 or more.")
    if full and (request.narrowed or request.start != "earliest" or end is not None):
        raise UsageError("--full reads the whole topic. Leave out the range and its narrowing.")
    return request


def _spelled(position: Where) -> str:
    if isinstance(position, datetime):
        return position.isoformat()
    return json.dumps(position) if isinstance(position, Mapping) else str(position)


def replacements(given: Mapping[str, str | None], job: Job, request: Request) -> dict[str, str]:
    """Each sink to replace, with its SQL, or with "" for the rows that came from the range."""
    for name in given:
        if not isinstance(job.sinks.get(name), EventsSink | StateSink):
            known = [n for n, sink in job.sinks.items() if isinstance(sink, EventsSink | StateSink)]
            raise UsageError(
                f"--replace {name}: name an events or state sink ({', '.join(known)})."
            )
    if given and request.narrowed:
        raise Refused(
            "--replace says that the range is the whole truth, but --limit, --partitions, --where"
            " and a replay of the quarantine leave records out, whose rows would go. Run it over a"
            " whole range, and choose the rows with --replace SINK=SQL."
        )
    return {name: (condition or "").strip() for name, condition in given.items()}
