"""A change set backwards, for the keys that nobody has touched since."""

from pyspark.sql import DataFrame

from relake.changes import hashing, names
from relake.changes.changeset import BEFORE, DECIDED, ChangeSet, save_side
from relake.changes.names import CHANGED, OUTCOME, STAYS, WRITES
from relake.changes.outcomes import REMEMBER, REPOSITIONED
from relake.changes.survivors import DIFFERING
from relake.changes.target import Target
from relake.model.receipt import Layout
from relake.systems import frames
from relake.systems.shelf import Shelf
from relake.systems.tables.table import COPIES


def reversed_changes(
    done: ChangeSet, proven: list[str], target: Target, shelf: Shelf
) -> tuple[ChangeSet, int]:
    """The changes that take `done` back, and how many keys it has to leave alone."""
    layout, keys = target.layout, names.keys(target.layout)
    twins = names.twins(layout)
    now = shelf.save("held", frames.having(target.rows(), done.keys), twins=twins).rows
    # A column that was added since was null when the run left its rows.
    left = frames.like(now, done.after)
    watched = [*proven, *(c for c in layout.columns.fields if c not in done.layout.columns.fields)]
    touched = shelf.save("touched", _differing_keys(left, now, watched, layout))

    before = save_side(BEFORE, [frames.lacking(now, touched.rows)], layout, shelf, twins)
    restored = frames.like(now, frames.lacking(done.before, touched.rows))
    rewritten = done.decided.where(f"{WRITES} and {CHANGED} is not null")
    what_changed = frames.grouped(rewritten, keys, {CHANGED: f"first({CHANGED})"})
    present = frames.grouped(before.rows, keys, {"_rl_present": "count(*)"})
    returning = frames.extend(
        frames.beside(frames.beside(restored, present, keys), what_changed, keys),
        {OUTCOME: "if(_rl_present is null, 'inserted', 'updated')", STAYS: "true"},
    )
    leaving = frames.extend(
        frames.lacking(before.rows, frames.only(restored, keys)),
        {OUTCOME: "'deleted'", STAYS: "false"},
    )
    flags = {WRITES: "true", REMEMBER: "false", REPOSITIONED: "false", DIFFERING: "0L"}
    decided = frames.extend(
        frames.stacked(returning, leaving), flags | {COPIES: "cast(null as long)"}
    )
    saved = save_side(DECIDED, [decided], layout, shelf, twins)
    return ChangeSet.of(before, saved, layout, shelf), touched.count


def _differing_keys(
    one: DataFrame, other: DataFrame, columns: list[str], layout: Layout
) -> DataFrame:
    keys = names.keys(layout)
    content = f"cast({hashing.row_hash(layout.columns, columns)} as decimal(38,0))"
    signed = [
        frames.select(
            rows, frames.as_they_are(keys) | {"rows": sign, "content": f"{sign[0]}{content}"}
        )
        for rows, sign in ((one, "+1"), (other, "-1"))
    ]
    balance = frames.grouped(
        frames.stacked(*signed), keys, {"rows": "sum(rows)", "content": "sum(content)"}
    )
    return frames.only(balance.where("rows != 0 or content != 0"), keys)
