"""Each key's outcome, and the row that follows from it."""

from collections.abc import Callable

from pyspark.sql import DataFrame

from relake.changes import hashing, names, order
from relake.changes.names import AT, CHANGED, DELETE, FLAGGED, GAVE, HASH, OUTCOME, STAYS, WRITES
from relake.changes.survivors import DIFFERING, FORCED
from relake.model import sql
from relake.model.receipt import Layout
from relake.model.records import KAFKA
from relake.systems import frames
from relake.systems.tables.table import COPIES

TIED = "_rl_tied"
"""The watermarks are equal, so only the log can say whether the row is the newer."""
REMEMBER = "_rl_remember"
"""The winner is a delete that no earlier run has remembered."""
REPOSITIONED = "_rl_repositioned"


def held(column: str) -> str:
    return f"_rl_held_{column}"


def gone(column: str) -> str:
    return f"_rl_gone_{column}"


def judged(
    wanted: DataFrame, rows: DataFrame | None, remembered: DataFrame | None, layout: Layout
) -> DataFrame:
    """Each wanted row beside its key's surviving row, with the first outcome that fits."""
    keys, marks = names.keys(layout), names.marks(layout)
    kinds = frames.columns_of(wanted).fields
    pairs = wanted
    if rows is None:
        lacking = {**layout.columns.fields, **{c: kinds[c] for c in [*marks, AT, HASH]}}
        nothing = {held(column): f"cast(null as {kind})" for column, kind in lacking.items()}
        pairs = frames.extend(pairs, nothing | {COPIES: "0L", DIFFERING: "0L", FORCED: "false"})
    else:
        theirs = {held(c): sql.name(c) for c in [*layout.columns.fields, *marks, AT, HASH]}
        counts = frames.as_they_are([*keys, COPIES, DIFFERING, FORCED])
        pairs = frames.beside(pairs, frames.select(rows, counts | theirs), keys)
        pairs = frames.extend(pairs, {COPIES: f"coalesce({COPIES}, 0)"})

    def is_newer(other: Callable[[str], str]) -> str:
        return order.greater(list(map(other, marks)), marks, order.later(other(AT), AT))

    deleted_later = known = "false"
    if remembered is not None:
        latest = order.newest(frames.having(remembered, frames.only(wanted, keys)), keys, AT, marks)
        renamed = frames.as_they_are(keys) | {gone(column): column for column in [*marks, AT]}
        pairs = frames.beside(pairs, frames.select(latest, renamed).distinct(), keys)
        is_past_it = order.greater(marks, list(map(gone, marks)), order.later(AT, gone(AT)))
        deleted_later = f"{gone(AT)} is not null and {is_newer(gone)}"
        known = f"{gone(AT)} is not null and not {is_past_it}"

    # Told so in the expression itself, an engine leaves out every comparison with no table.
    has_row = "false" if rows is None else f"{COPIES} > 0"
    as_given = f"{held(HASH)} <=> {GAVE}" if GAVE in kinds else "false"
    forced = f"({has_row} and ({FORCED} or {as_given}))"
    is_behind = order.greater(marks, list(map(held, marks))) if marks else as_given
    unmarked = sql.any_of(f"{held(mark)} is null" for mark in marks)
    row_is_newer = f"{has_row} and not {unmarked} and {is_newer(held)}"
    cases = {
        "unchanged": f"if({DELETE}, not {has_row}, {has_row} and {HASH} <=> {held(HASH)})",
        "stale": f"not {forced} and ({row_is_newer} or {deleted_later})",
        "deleted": f"{DELETE} or {FLAGGED}",
        "inserted": f"not {has_row}",
        "updated": f"{is_behind} or {unmarked}",
    }
    tied = sql.all_of([has_row, f"not {forced}", *(f"{m} <=> {held(m)}" for m in marks)])
    outcome = sql.first_of(((when, sql.text(name)) for name, when in cases.items()), "'repaired'")
    return frames.extend(
        pairs, {OUTCOME: outcome, TIED: tied, REMEMBER: f"{DELETE} and not ({known})"}
    )


def overruled(pairs: DataFrame, stale: DataFrame, layout: Layout) -> DataFrame:
    marked = frames.beside(pairs, frames.extend(stale, {"_rl_stale": "true"}), names.keys(layout))
    return frames.extend(marked, {OUTCOME: f"if(_rl_stale, 'stale', {OUTCOME})"})


def decided(
    pairs: DataFrame, layout: Layout, moves_forward: bool, doubting: str | None
) -> DataFrame:
    given = set(pairs.columns)
    takes = f"{OUTCOME} not in ('unchanged', 'stale')"
    moves = "false"
    if moves_forward and layout.positioned:
        is_past = f"{held(AT)}.offset is null or {order.later(AT, held(AT))}"
        moves = f"{OUTCOME} = 'unchanged' and not {DELETE} and {AT} is not null and ({is_past})"

    def value(column: str) -> str:
        kept = sql.name(held(column))
        if column == KAFKA and layout.positioned:
            return f"if(({takes}) or ({moves}) or {COPIES} = 0, {AT}, {kept})"
        if column in layout.compared or (column in layout.generated and column in given):
            return f"if({takes} and not {DELETE} or {COPIES} = 0, {sql.name(column)}, {kept})"
        stamps = [
            (f"{takes} and {COPIES} {count}", sql.name(stamp))
            for when, count in (("insert", "= 0"), ("update", "> 0"))
            if (stamp := names.stamp(when, column)) in given
        ]
        return sql.first_of(stamps, kept)

    def if_changed(column: str) -> str:
        kind = layout.columns.fields[column]
        differs = hashing.differs(sql.name(column), sql.name(held(column)), kind)
        return f"if({differs}, {sql.text(column)}, null)"

    changed = f"array_compact(array({', '.join(map(if_changed, layout.compared))}))"
    outcome = OUTCOME
    if doubting:
        # The whole log was read, so no record can have given a row that is newer than the winner.
        too_old = f"{held(AT)} is not null and {doubting.replace(AT, held(AT))}"
        too_new = f"{OUTCOME} = 'stale' and {COPIES} > 0"
        outcome = f"if({too_new} and not ({too_old}), 'unexplained', {OUTCOME})"
    return frames.select(
        pairs,
        {column: value(column) for column in layout.columns.fields}
        | frames.as_they_are([*names.keys(layout), *names.marks(layout), AT, COPIES])
        | {
            OUTCOME: outcome,
            CHANGED: f"if({OUTCOME} in ('updated', 'repaired'), {changed}, null)",
            WRITES: f"{takes} or {COPIES} > 1 or ({moves})",
            STAYS: f"if({takes}, not {DELETE}, {COPIES} > 0)",
            DIFFERING: f"coalesce({DIFFERING}, 0)",
            REMEMBER: f"{REMEMBER} and {OUTCOME} != 'stale'",
            REPOSITIONED: moves,
        },
    )


def of_strays(strays: DataFrame, claimed: str, doubting: str | None) -> DataFrame:
    """Rows that no record gives: listed by a full check, and removed by a replace."""
    if doubting:
        outcome = f"if({doubting}, 'beyond_retention', 'unexplained')"
        return frames.extend(strays, {OUTCOME: outcome, WRITES: "false", STAYS: "true"})
    goes = sql.holds(claimed)
    outcome = f"if({goes}, 'deleted', 'spared')"
    return frames.extend(strays, {OUTCOME: outcome, WRITES: "true", STAYS: f"not {goes}"})
