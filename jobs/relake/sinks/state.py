"""One row for each key: what a state sink wants, and an events sink too."""

from dataclasses import replace

from pyspark.sql import DataFrame

from relake.changes import hashing, names, order
from relake.changes.names import AT, DELETE, FLAGGED, WHOLE
from relake.model import sql
from relake.model.sink import EventsSink, StateSink
from relake.sinks.binding import Binding
from relake.sinks.shape import GIVEN
from relake.systems import frames
from relake.systems.shelf import Saved, Shelf


def is_one_for_each_key(binding: Binding) -> bool:
    """Events are already one for each id, unless the job makes or keys them in its own way."""
    sink = binding.sink
    return isinstance(sink, EventsSink) and not (sink.key or sink.transform)


def winners(rows: DataFrame, binding: Binding, shelf: Shelf | None = None) -> DataFrame:
    """A shelf makes patches quicker, where there are many."""
    layout = binding.layout
    # One record may give a key two rows, and the same one must win on every run.
    ties = [hashing.row_hash(layout.columns, layout.compared)]
    ordering = (names.keys(layout), AT, names.marks(layout), ties)

    def ranked(rows: DataFrame, name: str) -> DataFrame:
        if shelf is None:
            return order.ranked(rows, *ordering)
        return order.saved_ranks(rows, *ordering, shelf.within(name))

    if not (columns := _patchable(rows, binding)):
        return _flagged(order.newest(rows, *ordering), binding)
    patches = ranked(rows, "patches")
    touched = frames.only(rows, names.keys(layout)).distinct()
    stored = ranked(frames.having(binding.target.rows(), touched), "stored")
    patched = _patched(patches, stored.where(order.IS_FIRST), columns, names.keys(layout))
    whole = {WHOLE: f"{gives_all(rows, binding)} or {DELETE}"}
    return _flagged(frames.select(patched, frames.as_they_are(rows.columns) | whole), binding)


def gives_all(rows: DataFrame, binding: Binding) -> str:
    """SQL for the events that leave no column out."""
    return sql.all_of(sql.holds(sql.name(GIVEN + c)) for c in _patchable(rows, binding))


def newest_stored(stored: DataFrame, binding: Binding) -> DataFrame:
    layout = binding.layout
    ties = [hashing.row_hash(layout.columns)]
    return order.newest(stored, names.keys(layout), AT, names.marks(layout), ties)


def saved_winners(rows: DataFrame, binding: Binding, shelf: Shelf) -> Saved:
    """The same rows, for a whole range. Ranking is slow, so only the keys that tie are ranked."""
    if _patchable(rows, binding):
        return shelf.save("wanted", winners(rows, binding, shelf))
    keys, marks = names.keys(binding.layout), names.marks(binding.layout)
    twins = names.twins(binding.layout)
    contenders = shelf.save("contenders", order.contenders(rows, keys, AT, marks), twins=twins)
    tied = shelf.save("tied", frames.repeated(contenders.rows, keys))
    if not tied.count:
        return replace(contenders, rows=_flagged(contenders.rows, binding))
    unrivalled = _flagged(frames.lacking(contenders.rows, tied.rows), binding)
    # Saved with no twins, over which Sail fails to plan a window.
    rivals = shelf.save("rivals", frames.having(contenders.rows, tied.rows)).rows
    return shelf.save("wanted", unrivalled, winners(rivals, binding), twins=twins)


def _flagged(rows: DataFrame, binding: Binding) -> DataFrame:
    keeps_deletes = isinstance(binding.sink, StateSink) and binding.sink.deleted_column
    return frames.extend(rows, {FLAGGED: DELETE, DELETE: "false"}) if keeps_deletes else rows


def _patchable(rows: DataFrame, binding: Binding) -> list[str]:
    layout = binding.layout
    ordering = names.in_key_or_watermark(layout)
    return [c for c in layout.compared if GIVEN + c in rows.columns and c.lower() not in ordering]


def _patched(
    patches: DataFrame, stored: DataFrame, columns: list[str], keys: list[str]
) -> DataFrame:
    """Each column takes its newest given value since the last delete, or else keeps the table's."""
    last_delete = frames.grouped(patches.where(DELETE), keys, {"_rl_cut": f"min({order.RANK})"})
    ranked = frames.beside(patches, last_delete, keys)

    newest_given: dict[str, str] = {}
    in_the_table = frames.as_they_are(keys)
    values = {}
    for number, column in enumerate(columns):
        gives = f"{sql.name(GIVEN + column)} and coalesce({order.RANK} < _rl_cut, true)"
        newest_given[f"_rl_has{number}"] = f"max({gives})"
        newest_given[f"_rl_new{number}"] = (
            f"min_by({sql.name(column)}, if({gives}, {order.RANK}, null))"
        )
        in_the_table[f"_rl_old{number}"] = sql.name(column)
        cases = [
            (DELETE, sql.name(column)),
            (f"_rl_has{number}", f"_rl_new{number}"),
            ("_rl_cut is null", f"_rl_old{number}"),
        ]
        values[column] = sql.first_of(cases, "null")
    winner = ranked.where(order.IS_FIRST)
    for extra in (frames.grouped(ranked, keys, newest_given), frames.select(stored, in_the_table)):
        winner = frames.beside(winner, extra, keys)
    return frames.select(winner, frames.as_they_are(patches.columns) | values)
