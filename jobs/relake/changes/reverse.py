"""A change set backwards, for the keys that nobody has touched since."""

from dataclasses import dataclass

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


@dataclass(frozen=True)
class Reversal:
    """What taking a saved change set back would do to each of its keys."""

    done: ChangeSet
    held: DataFrame
    """The rows that the table has for them now."""
    restored: DataFrame
    """The rows that they get."""
    kept: DataFrame
    """The keys that are left alone."""


def reversal(done: ChangeSet, target: Target, shelf: Shelf) -> Reversal:
    """Each key gets its old rows, unless it is no longer as the run left it."""
    layout = target.layout
    now = frames.having(target.rows(), done.keys)
    held = shelf.save("held", now, twins=names.twins(layout)).rows
    touched = differing_keys(frames.like(held, done.after), held, done.layout, layout)
    return Reversal(done, held, frames.like(held, done.before), shelf.save("touched", touched).rows)


def reversed_changes(back: Reversal, layout: Layout, shelf: Shelf) -> ChangeSet:
    done, keys, twins = back.done, names.keys(layout), names.twins(layout)
    before = save_side(BEFORE, [frames.lacking(back.held, back.kept)], layout, shelf, twins)
    restored = frames.lacking(back.restored, back.kept)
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
    return ChangeSet.of(before, saved, layout, shelf)


def differing_keys(one: DataFrame, other: DataFrame, was: Layout, layout: Layout) -> DataFrame:
    keys = names.keys(layout)
    # A column that was added since was null when the run left its rows.
    columns = [*was.proven, *(c for c in layout.columns.fields if c not in was.columns.fields)]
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
