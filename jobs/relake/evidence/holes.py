"""A state or a history is rebuilt only from the events after its group's last hole."""

from pyspark.sql import DataFrame

from relake.changes import names, order
from relake.changes.names import AT, DELETE
from relake.evidence import shields
from relake.evidence.doubts import group_of, order_of
from relake.evidence.groups import EXPLAINED, HAS_ROWS, LOGGED, SHIELDED, UNBROKEN, Case, flagged
from relake.evidence.related import ASKED, EVENT
from relake.model.sink import HistorySink
from relake.sinks import history, kinds, shape, state
from relake.systems import frames

SURE, CUT = "_rl_sure", "_rl_cut"
IS_VOUCHED_FOR = f"({EXPLAINED} or ({UNBROKEN} and not {SHIELDED}))"


def wanted(
    case: Case, right: DataFrame, events: DataFrame, shielding: DataFrame | None
) -> tuple[DataFrame, list[DataFrame]]:
    """The rows that the groups should have, and the groups for which those cannot be trusted."""
    binding, group, shelf = case.binding, group_of(case.binding), case.shelf
    judged = shelf.save("judged", _judged(case, events, shielding)).rows
    kept = judged.where(f"{order.RANK} <= {CUT}")
    deletes = "true" if shape.deletes(binding.sink) != "false" else "false"
    at_stake = f"if({HAS_ROWS}, true, {order.IS_FIRST} and {deletes})"
    eventless = frames.lacking(case.facts, frames.only(case.events, group))
    unsure = [kept.where(f"not {SURE} and {at_stake}"), eventless.where(f"not {IS_VOUCHED_FOR}")]

    after = shelf.save("kept", frames.stacked(right, kept)).rows
    open_groups = frames.lacking(frames.only(case.facts, group), frames.only(right, group))
    before = frames.having(case.before, open_groups)
    if isinstance(binding.sink, HistorySink):
        before = shelf.save("superseded", _superseded(before, case)).rows
        unsure.append(_with_unknown_changes(frames.stacked(kept, before), case))
    rows = kinds.rows_in_place_of(before, after, open_groups, binding, shelf.within("again"))
    return rows, unsure


def _judged(case: Case, events: DataFrame, shielding: DataFrame | None) -> DataFrame:
    """Ranked from the newest, with SURE where every newer event is known, and the group's CUT."""
    binding, group, horizon = case.binding, group_of(case.binding), case.horizon
    behind = None if shielding is None else shields.outranked(events, shielding, binding)
    rows = flagged(events, {"_rl_behind_a_shield": behind}, [EVENT, *group])
    rows = order.ranked(
        frames.beside(rows, case.facts, group), group, AT, order_of(binding), [EVENT]
    )
    # Compaction keeps only the last record of a key for certain.
    is_kept = f"{LOGGED} and {order.IS_FIRST if horizon.is_compacted else 'true'}"
    is_kept += f" and ({horizon.reaches(AT)} or {AT}.attempt = 0)"
    sure = f"{EXPLAINED} or (not _rl_behind_a_shield and ({UNBROKEN} or ({is_kept})))"
    rows = frames.extend(rows, {SURE: f"coalesce({sure}, false)"})

    of_group = f"over (partition by {', '.join(group)})"
    # An event of the range is never left out. If it is not sure, the group is not either.
    oldest = f"max(if({SURE} or {ASKED} or not {HAS_ROWS}, {order.RANK}, 1)) {of_group}"
    if isinstance(binding.sink, HistorySink):
        return frames.extend(rows, {CUT: oldest})
    hides_the_rest = f"min(if({state.gives_all(rows, binding)} or {DELETE}, {order.RANK}, null))"
    return frames.extend(rows, {CUT: f"least({oldest}, {hides_the_rest} {of_group})"})


def _superseded(before: DataFrame, case: Case) -> DataFrame:
    """The events that opened a stored row, and that have since moved to another key or instant."""
    keys = names.keys(case.binding.layout)
    moved = frames.lacking(before, frames.only(case.events, [*keys, EVENT]))
    return frames.having(moved, history.instants(case.stored, case.binding).distinct())


def _with_unknown_changes(events: DataFrame, case: Case) -> DataFrame:
    """Groups with a row that starts or ends, within the stretch to rebuild, at no known event."""
    *group, start = keys = names.keys(case.binding.layout)
    since = frames.grouped(events, group, {"_rl_since": f"min({start})"})
    known = frames.stacked(*(frames.only(rows, keys) for rows in (case.events, case.before)))
    unknown = frames.lacking(history.instants(case.stored, case.binding), known)
    unknown = frames.beside(frames.beside(unknown, since, group), case.facts, group)
    is_lost = f"not {IS_VOUCHED_FOR} and not {case.within_retention(start, start)}"
    return unknown.where(f"{start} > _rl_since and {is_lost}")
