"""Each key's outcome, and the row that follows from it."""

from collections.abc import Callable

from pyspark.sql import DataFrame

from relake.changes import hashing, names, order
from relake.changes.names import (
    AT,
    CHANGED,
    DELETE,
    FLAGGED,
    GAVE,
    HASH,
    OUTCOME,
    STAYS,
    UNBACKED,
    VETO,
    WRITES,
)
from relake.changes.survivors import DIFFERING, FORCED
from relake.model import sql
from relake.model.receipt import Layout
from relake.model.records import KAFKA, POSITION, RECORD
from relake.systems import frames
from relake.systems.tables.table import COPIES

TIED = "_rl_tied"
"""The watermarks are equal, so only the log can say whether the row is the newer."""
BEHIND = "_rl_behind"
"""The stored row has a lower watermark, which is not null."""
AHEAD = "_rl_ahead"
"""The stored row is newer than the winner, by its watermark or else by its position."""
DELETED_AT = "_rl_deleted_at"
"""The position of the key's remembered delete."""
REMEMBER = "_rl_remember"
"""The winner is a delete that no earlier run has remembered."""
REPOSITIONED = "_rl_repositioned"
NEW_VETO = "_rl_new_veto"

NO_VETO = "cast(null as string)"
OUTRANKED = "'outranked'"
"""A record outside the range wins. The key is stale, and still loses its surplus copies."""
KEPT = "'kept'"
"""The key's rows are accounted for in another way. It is stale, and nothing of it is written."""
UNSURE = "'unsure'"
"""The evidence for a change cannot be had."""

CHANGES = f"{OUTCOME} in ('inserted', 'updated', 'repaired', 'deleted')"
HAS_RIVALS = f"coalesce({DIFFERING}, 0) > 0"
"""The table has several rows for the key that differ, so a run would choose among them."""


def held(column: str) -> str:
    return f"_rl_held_{column}"


def gone(column: str) -> str:
    return f"_rl_gone_{column}"


def judged(
    wanted: DataFrame,
    rows: DataFrame | None,
    remembered: DataFrame | None,
    layout: Layout,
    superseded: str = "false",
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
        says_nothing = sql.holds(superseded.replace(AT, other(AT)))
        on_a_tie = f"({order.later(other(AT), AT)} and not {says_nothing})"
        return order.greater(list(map(other, marks)), marks, on_a_tie)

    deleted_later = known = "false"
    deleted_at = f"cast(null as {POSITION})"
    if remembered is not None:
        standing = remembered.where(f"not {sql.holds(superseded)}")
        latest = order.newest(frames.having(standing, frames.only(wanted, keys)), keys, AT, marks)
        renamed = frames.as_they_are(keys) | {gone(column): column for column in [*marks, AT]}
        pairs = frames.beside(pairs, frames.select(latest, renamed).distinct(), keys)
        is_past_it = order.greater(marks, list(map(gone, marks)), order.later(AT, gone(AT)))
        deleted_later = f"{gone(AT)} is not null and {is_newer(gone)}"
        known, deleted_at = f"{gone(AT)} is not null and not {is_past_it}", gone(AT)

    # Told so in the expression itself, an engine leaves out every comparison with no table.
    has_row = "false" if rows is None else f"{COPIES} > 0"
    as_given = f"{held(HASH)} <=> {GAVE}" if GAVE in kinds else "false"
    forced = f"({has_row} and ({FORCED} or {as_given}))"
    is_behind = order.greater(marks, list(map(held, marks))) if marks else "false"
    # A row whose only event has moved to another key goes with no delete to remember.
    is_an_event = f"{RECORD} is not null" if RECORD in kinds else "true"
    unmarked = sql.any_of(f"{held(mark)} is null" for mark in marks)
    row_is_newer = f"({has_row} and not {unmarked} and {is_newer(held)})"
    cases = {
        "unchanged": f"if({DELETE}, not {has_row}, {has_row} and {HASH} <=> {held(HASH)})",
        "stale": f"not {forced} and if({has_row}, {row_is_newer}, {deleted_later})",
        "deleted": f"{DELETE} or {FLAGGED}",
        "inserted": f"not {has_row}",
        "updated": f"{is_behind if marks else as_given} or {unmarked}",
    }
    return frames.extend(
        pairs,
        {
            OUTCOME: sql.first_of(((when, sql.text(n)) for n, when in cases.items()), "'repaired'"),
            TIED: sql.all_of([has_row, *(f"{mark} <=> {held(mark)}" for mark in marks)]),
            BEHIND: f"{has_row} and not {unmarked} and {is_behind}",
            AHEAD: row_is_newer,
            DELETED_AT: deleted_at,
            REMEMBER: f"{DELETE} and not ({known}) and {is_an_event}",
            VETO: NO_VETO,
        },
    )


def with_veto(rows: DataFrame) -> DataFrame:
    """A key that is only outranked may still lose its copies, so any other veto is stronger."""
    stronger = f"if({VETO} is null or {VETO} = {OUTRANKED}, coalesce({NEW_VETO}, {VETO}), {VETO})"
    return frames.extend(rows, {VETO: stronger}).drop(NEW_VETO)


def vetoed(pairs: DataFrame) -> DataFrame:
    would_write = f"({CHANGES} or {HAS_RIVALS})"
    cases = [
        (f"{VETO} = {OUTRANKED}", "'stale'"),
        (f"{VETO} = {KEPT} and {would_write}", "'stale'"),
        (f"{VETO} = {UNSURE} and {would_write}", "'unsure'"),
    ]
    return frames.extend(with_veto(pairs), {OUTCOME: sql.first_of(cases, OUTCOME)})


def decided(
    pairs: DataFrame, layout: Layout, moves_forward: bool, doubting: str | None
) -> DataFrame:
    given = set(pairs.columns)
    takes = CHANGES
    may_write = f"({VETO} is null or {VETO} = {OUTRANKED})"
    moves = "false"
    if moves_forward and layout.positioned:
        is_past = f"{held(AT)}.offset is null or {order.later(AT, held(AT))}"
        stands = f"{OUTCOME} = 'unchanged' and {may_write} and not {DELETE}"
        moves = f"{stands} and {AT} is not null and ({is_past})"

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
        too_new = f"{OUTCOME} = 'stale' and {AHEAD} and {may_write}"
        is_shielded = f"{OUTCOME} = 'stale' and {AHEAD} and {VETO} = {UNSURE}"
        cases = [(f"{too_new} and not ({too_old})", "'unexplained'"), (is_shielded, "'unsure'")]
        outcome = sql.first_of(cases, OUTCOME)
    return frames.select(
        pairs,
        {column: value(column) for column in layout.columns.fields}
        | frames.as_they_are([*names.keys(layout), *names.marks(layout), AT, COPIES])
        | {
            OUTCOME: outcome,
            CHANGED: f"if({OUTCOME} in ('updated', 'repaired'), {changed}, null)",
            WRITES: f"{takes} or ({COPIES} > 1 and {may_write}) or ({moves})",
            STAYS: f"if({takes}, not {DELETE}, {COPIES} > 0)",
            DIFFERING: f"coalesce({DIFFERING}, 0)",
            REMEMBER: f"{REMEMBER} and {OUTCOME} != 'stale' and {VETO} is null",
            UNBACKED: f"{OUTCOME} = 'deleted' and {UNBACKED}" if UNBACKED in given else "false",
            REPOSITIONED: moves,
        },
    )


def of_strays(strays: DataFrame, claimed: str, doubting: str | None) -> DataFrame:
    """Rows that no record gives: listed by a full check, and removed by a replace."""
    vetoes = [(f"{VETO} = {UNSURE}", "'unsure'"), (f"{VETO} is not null", "'stale'")]
    if doubting:
        outcome = sql.first_of([*vetoes, (doubting, "'beyond_retention'")], "'unexplained'")
        return frames.extend(strays, {OUTCOME: outcome, WRITES: "false", STAYS: "true"})
    writes = f"{VETO} is null"
    goes = f"({writes} and {sql.holds(claimed)})"
    outcome = sql.first_of([*vetoes, (goes, "'deleted'")], "'spared'")
    flags = {WRITES: writes, STAYS: f"not {goes}", UNBACKED: goes}
    return frames.extend(strays, {OUTCOME: outcome} | flags)
