"""A slowly changing dimension of type 2: a row for each stretch in which a key stood still."""

from pyspark.sql import DataFrame

from relake.changes import hashing, names, order
from relake.changes.names import AT, DELETE, FLAGGED, PREDATES, UNBACKED
from relake.model import sql
from relake.model.sink import HistorySink
from relake.sinks.binding import Binding
from relake.sinks.change_times import in_log_order
from relake.sinks.rebuilt import completed, superseding
from relake.sinks.shape import GIVEN
from relake.systems import frames
from relake.systems.shelf import Shelf

FIRST_KNOWN = "_rl_first_known"


def intervals(
    before: DataFrame | None,
    after: DataFrame,
    moved: DataFrame | None,
    binding: Binding,
    shelf: Shelf,
) -> DataFrame:
    """`after` holds a row for each event of the touched keys, and `before` of the moved ones."""
    layout = binding.layout
    *things, start = names.keys(layout)
    _, valid_to, is_current = _bounds(binding)
    events = after if before is None else frames.stacked(after, before)
    stamps = [column for column in events.columns if column.startswith(names.stamp("update", ""))]
    # A stored row that an event closes is stamped by that key's events.
    known = {FIRST_KNOWN: f"min({start})"} | {s: f"max({sql.name(s)})" for s in stamps}
    first_known = frames.grouped(events, things, known)
    stored = frames.having(binding.target.rows(), frames.only(first_known, things))
    stored = frames.extend(frames.beside(stored, first_known, things), {FLAGGED: "false"})
    stored = shelf.save("stored", stored).rows
    content = hashing.row_hash(layout.columns)
    opening = _highest(stored.where(f"{start} <= {FIRST_KNOWN}"), things, [start, content])

    # The row in effect until the first known event counts as one more, since it may go on.
    is_earlier = f"{start} < {FIRST_KNOWN}"
    running = stored.where(
        f"{is_earlier} and coalesce({sql.name(valid_to)} >= {FIRST_KNOWN}, true)"
    )
    given = {column: "true" for column in after.columns if column.startswith(GIVEN)}
    running = frames.extend(_highest(running, things, [start, content]), given | {DELETE: "false"})

    def side(name: str, rows: DataFrame, earlier: DataFrame) -> DataFrame:
        return _from_events(frames.stacked(rows, earlier), opening, binding, shelf.within(name))

    wanted = side("intervals-after", after, running)
    if before is not None and moved is not None:
        gave = side("intervals-before", before, frames.having(running, moved))
        wanted = superseding(completed(gave, wanted, moved), wanted, layout)

    # Other rows from before a key's first known event are only ever closed. Later ones must go.
    others = frames.lacking(stored, frames.only(wanted, names.keys(layout)))
    others = _highest(others, names.keys(layout), [content])
    others = frames.extend(
        others.where(
            f"not ({is_earlier} and coalesce({sql.name(valid_to)} <= {FIRST_KNOWN}, false))"
        ),
        {
            valid_to: FIRST_KNOWN,
            is_current: "false",
            DELETE: f"not ({is_earlier})",
            UNBACKED: "true",
            names.GAVE: hashing.row_hash(layout.columns, layout.compared),
        },
    )
    rows = frames.stacked(frames.extend(wanted, {UNBACKED: "false"}), others)
    since = frames.only(first_known, [*things, FIRST_KNOWN])
    return frames.extend(
        frames.beside(rows.drop(FIRST_KNOWN), since, things), {PREDATES: is_earlier}
    )


def instants(stored: DataFrame, binding: Binding) -> DataFrame:
    """The table's key, once for each row's start, and once with its end in place of that."""
    *_, start = keys = names.keys(binding.layout)
    end = sql.name(_bounds(binding)[1])
    ends = frames.select(
        stored.where(f"{end} is not null"), frames.as_they_are(keys) | {start: end}
    )
    return frames.stacked(frames.only(stored, keys), ends)


def _highest(rows: DataFrame, by: list[str], terms: list[str]) -> DataFrame:
    """As `order.newest`, for stored rows, whose positions do not count."""
    best_first = ", ".join(f"{term} desc" for term in terms)
    rank = f"row_number() over (partition by {', '.join(by)} order by {best_first})"
    return frames.extend(rows, {order.RANK: rank}).where(order.IS_FIRST).drop(order.RANK)


def _bounds(binding: Binding) -> list[str]:
    sink = binding.sink
    assert isinstance(sink, HistorySink)
    named = (sink.valid_from, sink.valid_to, sink.is_current)
    return [binding.layout.columns.spelling_of(column) or column for column in named]


def _from_events(rows: DataFrame, opening: DataFrame, binding: Binding, shelf: Shelf) -> DataFrame:
    sink, layout = binding.sink, binding.layout
    assert isinstance(sink, HistorySink)
    *things, start = names.keys(layout)
    valid_from, valid_to, is_current = _bounds(binding)
    values = [column for column in layout.compared if column not in _bounds(binding)]
    tracked = [layout.columns.spelling_of(column) or column for column in sink.track] or values
    of_thing = f"partition by {', '.join(things)}"
    in_time = f"over ({of_thing} order by {order.RANK} desc)"

    ties = [hashing.row_hash(layout.columns, values)]
    rows = in_log_order(rows, sink, things, start)
    rows = order.saved_ranks(rows, things, AT, [start], ties, shelf)
    rows = _carried_forward(rows, opening, values, things, in_time)
    # Of the events at one instant, only the last is ever in effect.
    rows = frames.extend(rows, {"_rl_next": f"lead({start}) {in_time}"})
    rows = rows.where(f"not (_rl_next <=> {start})")
    rows = frames.extend(rows, {"_rl_content": hashing.row_hash(layout.columns, tracked)})
    rows = frames.extend(rows, {"_rl_content": f"if({DELETE}, null, _rl_content)"})
    changes = f"not (lag(_rl_content) {in_time} <=> _rl_content)"
    rows = frames.extend(rows, {"_rl_starts": f"if({changes}, {start}, null)"})
    # A stretch shows its newest event, so that untracked columns stay up to date.
    is_last = f"not (lead(_rl_content) {in_time} <=> _rl_content)"
    stretch = {valid_from: f"max(_rl_starts) {in_time}", valid_to: "_rl_next", "_rl_last": is_last}
    rows = frames.extend(rows, stretch | {is_current: "_rl_next is null"})
    return shelf.save("rows", binding.keyed(rows.where(f"_rl_last and not {DELETE}"))).rows


def _carried_forward(
    rows: DataFrame, opening: DataFrame, values: list[str], things: list[str], in_time: str
) -> DataFrame:
    """A value that an event does not give is the one before it, and at first the table's."""
    columns = [column for column in values if GIVEN + column in rows.columns]
    if not columns:
        return rows
    stored = {f"_rl_old{number}": sql.name(column) for number, column in enumerate(columns)}
    rows = frames.beside(rows, frames.select(opening, frames.as_they_are(things) | stored), things)
    givers = {
        f"_rl_from{number}": f"min(if({given} or {DELETE}, {order.RANK}, null)) {in_time}"
        for number, given in enumerate(sql.name(GIVEN + column) for column in columns)
    }
    carried = {
        column: f"if({giver} is null, {old}, first_value(if({DELETE}, null, {sql.name(column)}))"
        f" over (partition by {', '.join(things)}, {giver} order by {order.RANK} desc))"
        for column, giver, old in zip(columns, givers, stored, strict=True)
    }
    return frames.extend(frames.extend(rows, givers), carried)
