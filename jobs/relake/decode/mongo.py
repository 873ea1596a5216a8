"""MongoDB's documents, which Debezium carries as text in Extended JSON."""

from datetime import timedelta
from typing import Any

from relake.decode.fault import Unfit
from relake.decode.json_text import parse_one
from relake.model.times import EPOCH


def document(text: str) -> Any:
    return _plain(parse_one(text.encode()))


def _plain(value: Any) -> Any:
    match value:
        case list():
            return list(map(_plain, value))
        case (
            {"$oid": inner}
            | {"$numberDouble": inner}
            | {"$numberDecimal": inner}
            | {"$binary": {"base64": inner}}
            | {"$binary": inner}
        ):
            return inner
        case {"$numberLong": str(digits)} | {"$numberInt": str(digits)}:
            try:
                return int(digits)
            except ValueError:
                return Unfit("the writer's value is no valid long")
        case {"$date": moment}:
            return _moment(_plain(moment))
        case dict():
            return {field: _plain(inner) for field, inner in value.items()}
    return value


def _moment(moment: Any) -> Any:
    try:
        return EPOCH + timedelta(milliseconds=moment) if type(moment) is int else moment
    except OverflowError:
        return Unfit("the time is outside the years 1 to 9999")
