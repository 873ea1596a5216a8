"""What was reviewed is what is applied: a second diff may only narrow or refresh the first."""

from collections.abc import Sequence

from pyspark.sql import DataFrame

from relake.changes import hashing, names
from relake.changes.changeset import Changes
from relake.changes.diff import Comparison
from relake.changes.names import HASH, OUTCOME, STAYS, VETO, WRITES
from relake.changes.outcomes import AHEAD, CHANGES, HAS_RIVALS, KEPT, UNSURE, held
from relake.changes.survivors import DIFFERING
from relake.systems import frames
from relake.systems.tables.table import COPIES


def unreviewed(comparison: Comparison, reviewed: Changes, group: Sequence[str]) -> DataFrame:
    """The groups that would now change in a way that the plan did not show, each with a VETO."""
    layout, keys = reviewed.layout, names.keys(reviewed.layout)
    planned = reviewed.decided.where(WRITES)
    groups = frames.only(planned, group).distinct()
    removals = frames.only(planned.where(f"not {STAYS} or {DIFFERING} > 0"), keys).distinct()
    content = hashing.row_hash(layout.columns, layout.compared)
    seen = frames.select(reviewed.before, frames.as_they_are(keys) | {held(HASH): content})

    def veto(rows: DataFrame, why: str) -> DataFrame:
        return frames.select(rows, frames.as_they_are(group) | {VETO: why})

    removes = f"({OUTCOME} = 'deleted' or {HAS_RIVALS})"
    goes_back = f"({CHANGES} and {AHEAD})"
    found = []
    for pairs in comparison.pairs:
        added = frames.lacking(pairs.where(f"{CHANGES} or {COPIES} > 1"), groups)
        # The table now disagrees with the range somewhere else, which a new run has to settle.
        found.append(
            veto(added, f"if({CHANGES} and not ({removes} or {goes_back}), {UNSURE}, {KEPT})")
        )
        found.append(veto(frames.lacking(pairs.where(removes), removals), KEPT))
        found.append(veto(frames.lacking(pairs.where(goes_back), seen), KEPT))
    if comparison.strays is not None:
        strays = frames.extend(comparison.strays, {held(HASH): content})
        found.append(veto(frames.lacking(strays, seen), KEPT))
    return frames.grouped(frames.stacked(*found), group, {VETO: f"max({VETO})"})
