"""The job file's sections, each with the comments that a newcomer needs."""

import difflib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from relake.model import sql, types
from relake.model.errors import UsageError
from relake.model.records import ABSENT
from relake.model.sink import is_catalog_name
from relake.model.source import INCLUDE, Source
from relake.model.values import is_uri
from relake.starter import yaml_lines
from relake.starter.existing import Existing
from relake.starter.infer import REJECTED_BY_DELTA
from relake.starter.survey import Survey, event_id, expression_for, squashed
from relake.starter.yaml_lines import Noted

Section = dict[str, Any]
ORDERING = ("version", "seq", "sequence", "revision", "updatedat", "modifiedat")
ENVELOPE_NOTES = {
    "debezium": "event id and deletes come from `_cdc`, and Kafka's order decides",
    "cloudevents": "the attributes are in `_ce`; source and id identify an event",
}


@dataclass(frozen=True)
class Draft:
    name: str
    folder: str
    source: Source
    """How to reach and decode the topic."""
    survey: Survey
    existing: Existing | None
    key: Sequence[str]
    watermark: Sequence[str]

    def text(self) -> str:
        top = {
            "about": Noted(None, "Written by `relake init`. Relative paths start at this file."),
            "name": self.name,
            "workspace": Noted(f"var/{self.name}", "receipts, quarantine, and what `undo` needs"),
        }
        sections: list[Section] = [top, {"source": self._source()}, {"sinks": self._sinks()}]
        return "\n\n".join("\n".join(yaml_lines.lines(each)) for each in sections) + "\n"

    def _source(self) -> Section:
        source, left_out = self.source, ", ".join(self.survey.left_out)
        kafka = source.kafka if isinstance(source.kafka, dict) else {}
        settings = {key: value.get_secret_value() for key, value in kafka.items()}
        included = Noted(self._path(settings.get(INCLUDE)), "credentials stay in this file")
        registry = source.registry
        return {
            "topics": source.topics,
            "kafka": (settings | {INCLUDE: included} if INCLUDE in settings else settings) or None,
            "dump": self._path(source.dump),
            "format": source.format,
            "registry": registry and {"url": registry.url, INCLUDE: self._path(registry.include)},
            "envelope": Noted(source.envelope, ENVELOPE_NOTES.get(source.envelope or "")),
            "schema": Noted(
                self._schema(self.survey.fields, ()), "a record that does not fit is quarantined"
            ),
            "left out": Noted(None, left_out and f"Left out, as no column can hold it: {left_out}"),
            "event_id": self._event_id(),
        }

    def _event_id(self) -> Noted | None:
        if self.source.envelope:
            return None
        if found := event_id(self.survey):
            return Noted(found, "records that share this are one event")
        return Noted(None, "event_id: FIELD would drop resent events. Now each record is one.")

    def _schema(self, fields: Mapping[str, types.Type], path: tuple[str, ...]) -> Section:
        def entry(kind: types.Type, path: tuple[str, ...]) -> Any:
            match kind:
                case types.Struct(inner):
                    return self._schema(inner, path)
                case types.Array(types.Struct(inner)):
                    return [self._schema(inner, path)]
            return Noted(_spelled(kind), self.survey.notes.get(path))

        return {name: entry(kind, (*path, name)) for name, kind in fields.items()}

    def _sinks(self) -> Section:
        stem = self.name.removesuffix("-events").removesuffix("_events").removesuffix(".events")
        events, onto = f"{stem}_events", None if self.key else self.existing
        if onto:
            self._check_keeps_the_id(onto)
        kind = Noted("events", "one row for each event")
        sinks = {events: {"kind": kind, **self._table(events, onto)}}
        return sinks | ({stem: self._state(stem, events)} if self.key else {})

    def _state(self, name: str, events: str) -> Section:
        columns = self.existing.columns if self.existing else self._storable()
        is_debezium = self.source.envelope == "debezium"
        watermark = tuple(_stored(each, columns, "--watermark") for each in self.watermark)
        likely = next((c for word in ORDERING for c in columns if squashed(c) == word), "COLUMN")
        unordered = None if is_debezium else f"watermark: {likely} would decide, not Kafka's order."
        table = self._table(name, self.existing)
        if is_debezium and "columns" in table:
            # Its columns are read from the events sink, under the names that they have there.
            there = {field: expression_for(column) for column, field in self._storable().items()}
            table["columns"] = {
                c: there.get(field, field) for c, field in table["columns"].items() if c != ABSENT
            }
        return {
            "kind": Noted("state", "one row for each key: the newest"),
            "table": table.pop("table"),
            "of": Noted(events, "so that unchanged large values are kept") if is_debezium else None,
            "key": tuple(_stored(each, columns, "--key") for each in self.key),
            "watermark": Noted(watermark, "the highest wins")
            if watermark
            else Noted(None, unordered),
            "tombstones": None if is_debezium else Noted("ignore", "a null value deletes nothing"),
            **table,
        }

    def _table(self, name: str, existing: Existing | None) -> Section:
        if existing is None:
            columns = self._storable()
            is_renamed = not columns.keys() >= self.survey.fields.keys()
            return {"table": f"lake/{name}", **({"columns": columns} if is_renamed else {})}
        table, others = existing.location, ", ".join(existing.others)
        if not is_catalog_name(table):
            table = str(self._path(table))
            table = f"./{table}" if is_catalog_name(table) else table
        return {
            "table": table,
            "columns": dict(existing.columns),
            "others": Noted(None, others and f"No field fills these, so they are kept: {others}"),
        }

    def _storable(self) -> dict[str, str]:
        """Every column of an event, under a name that Delta takes."""
        fields = self.source.but(fields=types.Struct(self.survey.fields)).event_schema.fields
        columns: dict[str, str] = {}
        for field in fields:
            column = REJECTED_BY_DELTA.sub("_", field)
            while column != field and column.lower() in map(str.lower, (*fields, *columns)):
                column += "_"
            columns[column] = expression_for(field)
        return columns

    def _check_keeps_the_id(self, table: Existing) -> None:
        identity = self.source.identity if self.source.envelope else event_id(self.survey)
        stored = {*table.columns.values(), *(["_kafka"] if table.positioned else [])}
        if not all({part, part.partition(".")[0]} & stored for part in identity or ["_kafka"]):
            raise UsageError(
                f"{table.location} has no column for an event id, so it cannot hold one row for"
                " each event. Add --key COLUMN to keep one row for each key."
            )

    def _path(self, location: str | None) -> str | None:
        if location is None or is_uri(location) or is_uri(self.folder):
            return location
        relative = os.path.relpath(location, self.folder)
        return location if relative.startswith("../../") else relative


def _stored(given: str, columns: Mapping[str, str], option: str) -> str:
    """A column, by its own name or its field's. Anything more is SQL, and is left as it is."""
    exact = [c for c, field in columns.items() if c == given or field == expression_for(given)]
    alike = [c for c, field in columns.items() if squashed(given) in map(squashed, (c, field))]
    path = sql.path_of(given)
    if found := exact or (alike if path else []):
        return expression_for(found[0])
    if path is None or path[0].lower() in map(str.lower, columns):
        return given
    nearest = difflib.get_close_matches(given, columns, n=1)
    advice = f"Did you mean {nearest[0]}?" if nearest else f"There are: {', '.join(columns)}."
    raise UsageError(f"{option} names {given!r}, which is not a column. {advice}")


def _spelled(kind: types.Type) -> str:
    """As `str` does, but an epoch keeps its unit."""
    match kind:
        case types.Scalar(name):
            return name
        case types.Array(element):
            return f"array<{_spelled(element)}>"
        case types.Map(key, value):
            return f"map<{key},{_spelled(value)}>"
        case types.Struct(fields):
            return f"struct<{','.join(f'{sql.name(n)}:{_spelled(k)}' for n, k in fields.items())}>"
    return str(kind)
