"""A sink's key, as expressions over its table's columns."""

from relake.changes.dedup import POSITION_AS_ID
from relake.model import sql, types
from relake.model.errors import UsageError
from relake.model.records import KAFKA, POSITION
from relake.model.sink import EventsSink, HistorySink, Sink


def key_of(
    name: str, sink: Sink, identity: tuple[str, ...], columns: types.Struct
) -> tuple[str, ...]:
    return tuple(_respelled(part, columns) for part in _key(name, sink, identity, columns))


def _key(
    name: str, sink: Sink, identity: tuple[str, ...], columns: types.Struct
) -> tuple[str, ...]:
    if isinstance(sink, HistorySink):
        return (*sink.key, sql.name(sink.valid_from))
    if not isinstance(sink, EventsSink) or sink.key:
        return sink.key
    if not identity and columns.fields.get(KAFKA) == POSITION:
        return POSITION_AS_ID
    stored_as = {_bare(value): sql.name(column) for column, value in sink.columns.items()}
    words = set().union(*map(sql.names_in, identity))
    renamed = {c.lower() for c, value in sink.columns.items() if _bare(value) != c.lower()}
    if columns.fields.get(KAFKA) == POSITION:
        stored_as = {part: part for part in POSITION_AS_ID} | stored_as
    if identity and all(_bare(part) in stored_as for part in identity):
        return tuple(stored_as[_bare(part)] for part in identity)
    held = set(map(str.lower, columns.fields))
    if identity and not words & renamed and words & held and words & {KAFKA} <= held:
        return identity
    raise UsageError(
        f"sinks.{name}: the table does not store the event id. Add it to `columns`, set"
        " `source.event_id`, or name the columns that identify an event in the sink's `key`."
    )


def _bare(expression: str) -> str:
    return (sql.plain_name(expression) or expression).lower()


def _respelled(expression: str, columns: types.Struct) -> str:
    """A column's path as the table spells it. A whole name wins over a path, as in `a.b`."""
    kind: types.Type = columns
    steps = []
    for step in [expression] if columns.spelling_of(expression) else sql.path_of(expression) or []:
        if not (isinstance(kind, types.Struct) and (own := kind.spelling_of(step))):
            return expression
        steps.append(sql.name(own))
        kind = kind.fields[own]
    return ".".join(steps) or expression
