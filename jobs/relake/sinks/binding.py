"""A sink bound to its table: how the job's columns, key and stamps fit the table as it is."""

from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from functools import cached_property

from pyspark.sql import DataFrame

from relake.changes import names
from relake.changes.target import Target
from relake.model import sql, types
from relake.model.errors import Refused, UsageError
from relake.model.receipt import Layout
from relake.model.records import KAFKA, POSITION, RECORD
from relake.model.sink import HistorySink, Sink, StateSink, TotalsSink
from relake.model.source import Source
from relake.sinks import conform, shape, topic_ids
from relake.sinks.keys import key_of
from relake.systems import frames
from relake.systems.tables.table import Snapshot, Table

GENERATED, IDENTITY = "delta.generationExpression", "delta.identity.start"
DEFAULT = "CURRENT_DEFAULT"


@dataclass(frozen=True)
class Binding:
    name: str
    sink: Sink
    target: Target
    casts: Mapping[str, str]
    """From the shaped columns to the table's own spellings and types."""
    generated: Mapping[str, str]
    lossy: Mapping[str, str]
    """For each column whose cast can lose something, SQL for the shaped rows in which it does."""
    source: Source
    produced: types.Struct
    """The compared columns, without the struct fields that only the table has."""

    @property
    def layout(self) -> Layout:
        return self.target.layout

    def rows(self, events: DataFrame) -> DataFrame:
        """A row for each event that the sink takes, with its key and watermark."""
        rows = shape.shaped(events, self.sink)
        if self.lossy:
            # Such a row refuses the run, and must not first pass for one with a null key.
            rows = rows.where(f"not {sql.holds(sql.any_of(self.lossy.values()))}")
        carried = (names.AT, names.DELETE, names.FLAGGED, RECORD)
        rows = frames.select(rows, {**self.casts, **frames.as_they_are(carried)})
        stored = self._read_otherwise
        return self.keyed(rows if stored is None else topic_ids.as_stored(rows, stored))

    @cached_property
    def _read_otherwise(self) -> DataFrame | None:
        return topic_ids.read_otherwise(self.target, self.source)

    def as_events(self, rows: DataFrame) -> DataFrame:
        """An events sink's rows, as the sinks that are built from it see them."""
        own = {KAFKA: names.AT, RECORD: RECORD if RECORD in rows.columns else "0L"}
        fields = {
            column: conform.narrowed(sql.name(column), self.layout.columns.fields[column], kind)
            for column, kind in self.produced.fields.items()
        }
        return frames.select(rows, fields | own)

    def keyed(self, rows: DataFrame) -> DataFrame:
        position = {KAFKA: names.AT} if self.layout.positioned else {}
        rows = frames.extend(rows, {**position, **self.generated})
        return frames.extend(rows, names.keyed(self.layout) | names.marked(self.layout))


def bind(
    name: str,
    sink: Sink,
    events: DataFrame,
    table: Table,
    source: Source,
    masked: Set[str],
) -> Binding:
    """`masked` names the events' columns that may not be shown, in lower case."""
    snapshot = table.snapshot()
    shaped = shape.shaped(events, sink)
    kinds = frames.columns_of(shaped).fields
    produced = dict(shape.own_columns(shaped).fields) | _made_later(name, sink, kinds)
    stamps = {"insert": sink.on_insert, "update": sink.on_update}
    stamped = {c: kinds[names.stamp(when, c)] for when, given in stamps.items() for c in given}
    if both := set(map(str.lower, produced)) & set(map(str.lower, stamped)):
        raise UsageError(
            f"sinks.{name}: {min(both)!r} is both a column and in on_insert or on_update."
        )
    columns, added = _table_columns(name, sink, produced | stamped, snapshot)
    spelled = {own: columns.spelling_of(own) or own for own in produced | stamped}
    generation = snapshot.annotated(GENERATED) if snapshot else {}
    generated = [*generation, *(snapshot.annotated(IDENTITY) if snapshot else ())]

    stored = {own: column for own, column in spelled.items() if column not in generated}
    casts, lossy = _casts(name, kinds, stored, stamps, columns)
    for column, default in (snapshot.annotated(DEFAULT) if snapshot else {}).items():
        if column not in spelled.values():
            stamps["insert"] = {**stamps["insert"], column: default}
            casts[names.stamp("insert", column)] = f"cast(({default}) as {columns.fields[column]})"

    layout = Layout(
        columns=columns,
        key=key_of(name, sink, source.identity, columns),
        watermark=tuple(sink.watermark) if isinstance(sink, StateSink) else (),
        compared=tuple(spelled[own] for own in produced if spelled[own] not in generated),
        generated=tuple(generated),
        clocked={
            when: {
                spelled.get(c, c): value for c, value in given.items() if _is_clock(value, events)
            }
            for when, given in stamps.items()
        },
        masked=tuple(spelled[own] for own in shape.revealing(sink, events, masked, spelled)),
        added=added,
        partition_by=snapshot.partition_by
        if snapshot
        else _listed(name, sink.partition_by, columns),
        cluster_by=() if snapshot else _listed(name, sink.cluster_by, columns),
    )
    known = {column.lower() for column in (*casts, KAFKA)}
    computed = {
        column: f"cast(({expression}) as {columns.fields[column]})"
        for column, expression in generation.items()
        if sql.names_in(expression) & set(map(str.lower, columns.fields)) <= known
    }
    target = Target(events.sparkSession, table, snapshot, layout)
    filled = {
        spelled[own]: conform.filled_by(kind, columns.fields[spelled[own]])
        for own, kind in produced.items()
        if spelled[own] in layout.compared
    }
    return Binding(name, sink, target, casts, computed, lossy, source, types.Struct(filled))


def unfilled_partitions(snapshot: Snapshot, filled: Iterable[str]) -> list[str]:
    """The partition columns that would be null in a new row."""
    by_delta = (column for key in (GENERATED, DEFAULT) for column in snapshot.annotated(key))
    known = {column.lower() for column in (*filled, *by_delta)}
    return [column for column in snapshot.partition_by if column.lower() not in known]


def _casts(
    name: str,
    kinds: Mapping[str, types.Type],
    stored: Mapping[str, str],
    stamps: Mapping[str, Mapping[str, str]],
    columns: types.Struct,
) -> tuple[dict[str, str], dict[str, str]]:
    """A binding's `casts` and `lossy`. `stored` has the table's spelling of the job's columns."""
    sources = [(own, own, column) for own, column in stored.items() if own in kinds]
    sources += [
        (own, names.stamp(when, own), names.stamp(when, stored[own]))
        for when, given in stamps.items()
        for own in given
        if own in stored
    ]
    casts, lossy = {}, {}
    for own, source, alias in sources:
        column = stored[own]
        kind, target = kinds[source], columns.fields[column]
        try:
            casts[alias] = conform.conformed(sql.name(source), kind, target)
            if lost := conform.loses(sql.name(source), kind, target):
                lossy[column] = lost
        except conform.Misfit:
            raise Refused(
                f"sinks.{name}: the job gives {own!r} as {kind}, and the table has {target}."
                " Make them agree in `schema` or `columns`."
            ) from None
        if shape.GIVEN + own in kinds:
            casts[shape.GIVEN + column] = sql.name(shape.GIVEN + own)
    return casts, lossy


def _made_later(name: str, sink: Sink, kinds: Mapping[str, types.Type]) -> dict[str, types.Type]:
    """The columns that come from many events, not from one."""
    if isinstance(sink, HistorySink):
        return {sink.valid_to: kinds[sink.valid_from], sink.is_current: types.BOOLEAN}
    if not isinstance(sink, TotalsSink):
        return {}
    sums: dict[str, types.Type] = {}
    for column in sink.sums:
        match kinds[column]:
            case types.Decimal(precision, scale):
                sums[column] = types.Decimal(min(precision + 10, types.MAX_PRECISION), scale)
            case kind if str(kind) in types.INTEGER_BITS:
                sums[column] = types.LONG
            case kind:
                raise UsageError(
                    f"sinks.{name}.sums.{column}: a sum of {kind} is not exact, and depends on the"
                    " order of the rows. Cast it to a decimal."
                )
    return sums


def _table_columns(
    name: str, sink: Sink, produced: Mapping[str, types.Type], snapshot: Snapshot | None
) -> tuple[types.Struct, tuple[str, ...]]:
    stored = snapshot.columns if snapshot else types.Struct({})
    lacking = {own: kind for own, kind in produced.items() if not stored.spelling_of(own)}
    if untyped := [own for own, kind in lacking.items() if types.VOID in types.within(kind)]:
        raise UsageError(f"sinks.{name}: {untyped[0]!r} has no type. Write cast(null as TYPE).")
    if snapshot is None:
        position = {} if isinstance(sink, TotalsSink) else {KAFKA: POSITION}
        return types.Struct(lacking | position), ()
    if lacking and not sink.evolve:
        raise Refused(
            f"sinks.{name}: the table has no column {', '.join(map(repr, lacking))}. List the"
            " sink's `columns`, or say `evolve: true` to add what it lacks."
        )
    return types.Struct({**stored.fields, **lacking}), tuple(lacking)


def _listed(name: str, listed: tuple[str, ...], columns: types.Struct) -> tuple[str, ...]:
    if unknown := [column for column in listed if not columns.spelling_of(column)]:
        raise UsageError(f"sinks.{name}: the layout names {unknown[0]!r}, which is not a column.")
    return tuple(columns.spelling_of(column) or column for column in listed)


def _is_clock(expression: str, events: DataFrame) -> bool:
    uses_the_event = sql.names_in(expression) & {column.lower() for column in events.columns}
    return sql.is_volatile(expression) and not uses_the_event
