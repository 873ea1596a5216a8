"""The columns that an envelope adds to its events, and the defaults that follow from them."""

from typing import Any

from relake.model import sql
from relake.model.sink import HistorySink, Sink, StateSink
from relake.model.types import STRING, TIMESTAMP, Struct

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
NEVER_NULL = {f"{CDC}.position", *IDENTITY["debezium"], *IDENTITY["cloudevents"]}
"""A record that lacks one of these is quarantined as it is decoded."""
CHANGE_TIME = f"{CDC}.time"
IS_DELETE = f"{CDC}.op = 'd'"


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


def for_changes(sink: Sink) -> Sink:
    """A sink of Debezium's events, with what it left unsaid filled in."""
    defaults: dict[str, Any] = {}
    if isinstance(sink, StateSink | HistorySink):
        defaults["delete_when"] = IS_DELETE
    if isinstance(sink, StateSink) and sink.tombstones != "delete":
        # Each tombstone follows a delete that has already said it all.
        defaults |= {"tombstones": "ignore", "watermark": _stored_position(sink)}
    return sink.but(**{key: defaults[key] for key in defaults.keys() - sink.model_fields_set})


def _stored_position(sink: StateSink) -> tuple[str, ...]:
    """Where the table does not keep the position, Kafka's order decides, as Debezium intends."""
    position = f"{CDC}.position"
    if not (sink.columns or sink.transform):
        return (position,)
    for column, expression in sink.columns.items():
        if expression in (CDC, position):
            return (sql.name(column) + position.removeprefix(expression),)
    return ()
