"""Debezium's change events, made up or captured."""

from pathlib import Path

import pytest

CAPTURES = Path(__file__).parents[3] / "shared/data/debezium"
UNAVAILABLE = "__debezium_unavailable_value"


def change(op, row, /, **source):
    image = "before" if op == "d" else "after"
    source = {"table": "t", "ts_ms": 1000, **(source or {"lsn": 1})}
    return {"before": None, "after": None, image: row, "op": op, "source": source}


def captured(name):
    if not (CAPTURES / name).exists():
        pytest.skip(f"the Debezium captures are not at {CAPTURES}")
    return (CAPTURES / name).read_bytes().splitlines()
