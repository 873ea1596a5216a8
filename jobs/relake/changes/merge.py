"""The one merge: a change set as a single commit."""

from pyspark.sql import DataFrame

from relake.changes import hashing, names
from relake.changes.changeset import DECIDED, IN_THE_TABLE_AFTER, Changes, ChangeSet
from relake.changes.names import OUTCOME
from relake.changes.target import Target
from relake.model import sql, types
from relake.model.receipt import Effect, Layout
from relake.systems import frames
from relake.systems.parquet import Flagged
from relake.systems.tables.table import ACTION, COPIES, KEYLESS, PLANNED_HASHES, Merge, Written


def commit(changes: ChangeSet, effect: Effect, target: Target, marker: str) -> None:
    layout, written = changes.layout, _written(changes)
    if target.snapshot is None:
        target.table.create(written, layout, marker)
        return
    marks = _watermark_columns(layout)
    merge = Merge(
        sources=lambda: [_source(part, effect, marks) for part in changes.split()],
        written=written,
        layout=layout,
        effect=effect,
        keys=names.keys(layout),
        planned_marks=marks,
        row_hash=hashing.row_hash(layout.columns, alias="t."),
        marker=marker,
        bytes=changes.bytes,
    )
    target.table.merge(merge, target.snapshot)


def still_fits(changes: ChangeSet, target: Target) -> bool:
    """Whether a newer version still has the planned rows, and no others, for the changed keys."""
    whole_rows = hashing.checksum(hashing.row_hash(changes.layout.columns))

    def fits(part: Changes) -> bool:
        sides = {"planned": part.before, "now": frames.having(target.rows(), part.keys)}
        planned, now = frames.measured_apart(
            sides, {"rows": "count(*)", "sum": whole_rows}
        ).values()
        return planned == now

    return all(map(fits, changes.split()))


def _written(changes: ChangeSet) -> Written:
    if any(changes.layout.clocked.values()):
        return Written(_with_the_clock(changes))
    return Written(changes.after, Flagged(changes.shelf.location(DECIDED), IN_THE_TABLE_AFTER))


def _with_the_clock(changes: Changes) -> DataFrame:
    """A plan may be hours old, and whoever reads by `updated_at` needs the time of the commit."""
    layout = changes.layout
    applies = {
        "insert": f"{COPIES} = 0",
        "update": f"{COPIES} > 0 and {OUTCOME} not in ('unchanged', 'stale')",
    }
    stamped = {
        column: sql.first_of(
            (
                (
                    applies[when],
                    f"cast({sql.enclosed(stamps[column])} as {layout.columns.fields[column]})",
                )
                for when, stamps in layout.clocked.items()
                if column in stamps
            ),
            sql.name(column),
        )
        for column in set().union(*layout.clocked.values())
    }
    kept = frames.as_they_are([*layout.columns.fields, *names.keys(layout)])
    return frames.select(changes.after, kept | stamped)


def _watermark_columns(layout: Layout) -> dict[str, str]:
    words = set().union(*map(sql.names_in, layout.watermark))
    columns = [
        column
        for column, kind in layout.columns.fields.items()
        if column.lower() in words
        and isinstance(kind, types.Scalar)
        and kind.name not in types.FLOATS
    ]
    return {column: f"_rl_planned_mark{number}" for number, column in enumerate(columns)}


def _source(changes: Changes, effect: Effect, marks: dict[str, str]) -> DataFrame:
    """A key that has one row and keeps one is updated. Any other has its rows replaced."""
    layout, keys, after = changes.layout, names.keys(changes.layout), _with_the_clock(changes)
    planned = frames.grouped(
        changes.before,
        keys,
        {COPIES: "count(*)", PLANNED_HASHES: f"collect_set({hashing.row_hash(layout.columns)})"}
        | {alias: f"max({sql.name(column)})" for column, alias in marks.items()},
    )
    keyless = sql.all_of(f"{key} is null" for key in keys)
    if not effect.removes:
        nothing = {
            c: f"cast(null as {t})"
            for c, t in frames.columns_of(planned).fields.items()
            if c not in keys
        }
        return frames.extend(after, nothing | {ACTION: "'insert'", KEYLESS: keyless})
    rows_after = frames.grouped(
        frames.having(after, frames.only(planned, keys)), keys, {"_rl_rows": "count(*)"}
    )
    planned = frames.beside(planned, rows_after, keys)
    in_place = f"{COPIES} = 1 and _rl_rows <=> 1"
    action = sql.first_of([(f"{COPIES} is null", "'insert'"), (in_place, "'update'")], "'reinsert'")
    matching = f"{ACTION} != 'reinsert'"
    writes = frames.extend(frames.beside(after, planned, keys), {ACTION: action})
    writes = frames.extend(
        writes,
        {key: f"if({matching}, {key}, null)" for key in keys}
        | {KEYLESS: f"{matching} and {keyless}"},
    )
    removals = frames.extend(
        planned.where(f"not ({in_place})"), {ACTION: "'delete'", KEYLESS: keyless}
    )
    return frames.stacked(writes, removals)
