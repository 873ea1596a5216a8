"""The columns that an envelope adds to its events, and the defaults that follow from them."""

from collections.abc import Mapping
from itertools import takewhile
from typing import Any

from relake.model import sql
from relake.model.sink import HistorySink, ShapedSink, Sink, StateSink, upstream_of
from relake.model.types import BOOLEAN, LONG, STRING, TIMESTAMP, Struct

CDC, CLOUD_EVENT = "_cdc", "_ce"
COLUMNS = {
    "debezium": {
        CDC: Struct(
            {"op": STRING, "position": STRING, "time": TIMESTAMP, "table": STRING, "id": STRING}
        )
    },
    "cloudevents": {
        CLOUD_EVENT: Struct(
            {"id": STRING, "source": STRING, "type": STRING, "subject": STRING, "time": TIMESTAMP}
        )
    },
}
IDENTITY = {
    "debezium": (f"{CDC}.id",),
    "cloudevents": (f"{CLOUD_EVENT}.source", f"{CLOUD_EVENT}.id"),
}
NEVER_NULL = {*IDENTITY["debezium"], *IDENTITY["cloudevents"]}
"""A record that lacks one of these is quarantined as it is decoded."""
CHANGE_TIME = f"{CDC}.time"
IS_DELETE = f"{CDC}.op = 'd'"
DELIVERY = "_rl_delivery"
"""How a change was sent, where that matters to its id or its values. No table stores it."""
STATEMENT, LACKS_VALUES = f"{DELIVERY}.statement", f"{DELIVERY}.lacks_values"
DELIVERY_TYPE = Struct(
    {"statement": LONG, "row": LONG, "sent": LONG, "is_scan": BOOLEAN, "lacks_values": BOOLEAN}
)
"""Digests of the statement's position and of the row's key, the connector's clock, whether the
change is from a snapshot that reads its table in one go, and whether it had a placeholder."""


def decoded(events: Struct) -> Struct:
    """The columns that the decoder fills, for events that have these."""
    is_a_change = events.fields.get(CDC) == COLUMNS["debezium"][CDC]
    return Struct({**events.fields, DELIVERY: DELIVERY_TYPE}) if is_a_change else events


def timed(sinks: Any) -> Any:
    """Sinks as written, where a history that names no `effective_at` takes the change's time."""
    if not isinstance(sinks, dict):
        return sinks
    return {
        name: {"effective_at": CHANGE_TIME, **sink}
        if isinstance(sink, dict) and sink.get("kind") == "history"
        else sink
        for name, sink in sinks.items()
    }


def for_changes(sinks: Mapping[str, Sink]) -> dict[str, Sink]:
    """Sinks of Debezium's events, with what they left unsaid filled in."""
    return {
        name: _in_kafkas_order(_with_defaults(sink), sinks.get(upstream_of(sink) or ""))
        for name, sink in sinks.items()
    }


def stored_position(sink: Sink, upstream: Sink | None = None) -> str | None:
    return stored("position", sink, upstream)


def stored(field: str, sink: Sink, upstream: Sink | None = None) -> str | None:
    """SQL over a sink's stored columns that gives this field of `_cdc`, if they keep it.

    `upstream` is the events sink that it is built from, which may have renamed the field.
    """
    for steps in _copies_of([CDC, field], sink, upstream):
        return ".".join(map(sql.name, steps))
    return None


def _with_defaults(sink: Sink) -> Sink:
    defaults: dict[str, Any] = {}
    if isinstance(sink, StateSink | HistorySink):
        defaults["delete_when"] = IS_DELETE
    if isinstance(sink, StateSink):
        # Each tombstone follows a delete that has already said it all.
        defaults["tombstones"] = "ignore"
    return sink.but(**{key: defaults[key] for key in defaults.keys() - sink.model_fields_set})


def _in_kafkas_order(sink: Sink, upstream: Sink | None) -> Sink:
    """A log position is not commit order, and starts again on a new server, so it never decides.

    What follows it in a watermark only broke its ties, and goes with it.
    """
    if not isinstance(sink, StateSink):
        return sink
    own = [[CDC], [CDC, "position"], [CDC, "id"]]
    copies = [steps for path in own for steps in _copies_of(path, sink, upstream)]
    positions = [_lower(steps) for steps in (*own, *copies)]
    kept = takewhile(lambda part: _lower(_steps(part)) not in positions, sink.watermark)
    return sink.but(watermark=tuple(kept))


def _copies_of(path: list[str], sink: Sink, upstream: Sink | None) -> list[list[str]]:
    """Where a sink's table holds an event's field as it is. A transform could put it anywhere."""
    paths = _copies_of(path, upstream, None) if upstream else [path]
    if not isinstance(sink, ShapedSink) or sink.transform:
        return []
    if not sink.columns:
        return paths
    return [
        [column, *each[len(steps) :]]
        for column, expression in sink.columns.items()
        for each in paths
        if (steps := _steps(expression)) and _lower(steps) == _lower(each[: len(steps)])
    ]


def _steps(expression: str) -> list[str]:
    return sql.path_of(expression.strip("() ")) or []


def _lower(steps: list[str]) -> list[str]:
    return [step.lower() for step in steps]
