"""Where a change stands in its database's log, as text that sorts in the log's order.

That is not the order of commits, and a new server starts it again.
"""

import re
from collections.abc import Mapping
from typing import Any

from relake.decode.fault import Unreadable


def position_of(source: Mapping[str, Any], op: str) -> str | None:
    """None for a connector whose position is not known here.

    A snapshot reads at the position that the next change may take, so it comes first.
    """
    try:
        numbers = _numbers(source)
    except ValueError, TypeError, LookupError, AttributeError:
        raise Unreadable("envelope", "source: its log position cannot be read") from None
    if numbers is None:
        return None
    return ".".join([*map(_sortable, numbers), "0" if op == "r" else "1"])


def statement_of(source: Mapping[str, Any], position: str | None) -> object:
    """What the changes of one statement share. A compressed transaction counts as one."""
    if "file" in source:
        return [source.get(field) for field in ("file", "pos", "gtid", "commit_ts")]
    return position or source


def is_own_position(source: Mapping[str, Any], op: str, has_key: bool) -> bool:
    """Whether an equal change at this position can only be this one, sent again."""
    if "lsn" in source or "commit_lsn" in source:
        # Each change has a log record of its own, but for the rows of a snapshot or a COPY.
        return has_key or op in ("u", "d")
    return has_key and is_scan(source, op)


def is_scan(source: Mapping[str, Any], op: str) -> bool:
    """An incremental snapshot is no scan: it comes in chunks, with changes in between."""
    return op == "r" and source.get("snapshot") != "incremental"


def _numbers(source: Mapping[str, Any]) -> list[int] | None:
    """By the fields that a connector writes, so that its forks are read too."""
    if "commit_lsn" in source:
        lsns = (source["commit_lsn"], source.get("change_lsn"))
        serial = int(source.get("event_serial_no") or 0)
        return [*(int((lsn or "0").replace(":", ""), 16) for lsn in lsns), serial]
    if "scn" in source:
        return [int(source.get("commit_scn") or source["scn"] or 0), int(source["scn"] or 0)]
    if "file" in source:
        return [int(source["file"].rpartition(".")[2] or 0), int(source["pos"]), int(source["row"])]
    if "ord" in source:
        return [int(source["ts_ms"]), int(source["ord"])]
    if "lsn" in source:
        # An incremental snapshot has no lsn, but its sequence ends in the last one seen.
        seen = re.findall(r"\d+", source.get("sequence") or "") if source["lsn"] is None else []
        return [int(seen[-1] if seen else source["lsn"] or 0)]
    return None


def _sortable(number: int) -> str:
    """Its length comes first, so that 9 sorts before 10."""
    digits = str(max(number, 0))
    return f"{len(digits):02}{digits}"
