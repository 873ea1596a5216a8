"""A state or a history is rebuilt only from the events after its group's last hole."""

from pyspark.sql import DataFrame

from relake.changes import hashing, names, order
from relake.changes.names import AT, DELETE
from relake.evidence import shields
from relake.evidence.doubts import group_of, order_of
from relake.evidence.groups import (
    EXPLAINED,
    HAS_ROWS,
    LOGGED,
    SHIELDED,
    UNBROKEN,
    Case,
    Trust,
    flagged,
)
from relake.evidence.related import ASKED, EVENT
from relake.model import sql
from relake.model.sink import HistorySink, StateSink
from relake.sinks import history, kinds, shape, state
from relake.systems import frames

SURE, CUT = "_rl_sure", "_rl_cut"
IS_VOUCHED_FOR = f"({EXPLAINED} or ({UNBROKEN} and not {SHIELDED}))"


def wanted(
    case: Case, right: DataFrame, events: DataFrame, shielding: DataFrame | None, trust: Trust
) -> tuple[DataFrame, list[DataFrame]]:
    """The rows that the groups should have, and the groups for which those cannot be trusted."""
    binding, group, shelf = case.binding, group_of(case.binding), case.shelf
    judged = shelf.save("judged", _judged(case, events, shielding)).rows
    kept = judged.where(f"{order.RANK} <= {CUT}")
    deletes = "true" if shape.deletes(binding.sink) != "false" else "false"
    at_stake = f"if({HAS_ROWS}, true, {order.IS_FIRST} and {deletes})"
    eventless = frames.lacking(case.facts, frames.only(case.events, group))
    in_doubt = kept.where(f"not {SURE} and {at_stake}")
    if (settled := _changed_by_the_log_alone(kept, case, trust)) is not None:
        in_doubt = frames.lacking(in_doubt, settled)
    unsure = [in_doubt, eventless.where(f"not {IS_VOUCHED_FOR}")]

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


def _changed_by_the_log_alone(kept: DataFrame, case: Case, trust: Trust) -> DataFrame | None:
    """Patched groups in which the events that only the events sink has would change nothing.

    That table may be damaged, so its word is enough to keep a column as it is, and no more.
    """
    binding, sink, group = case.binding, case.binding.sink, group_of(case.binding)
    if not (isinstance(sink, StateSink) and sink.partial) or case.horizon.is_whole:
        return None
    shelf, doubted = case.shelf.within("outranked"), kept.where(f"not {SURE}")
    barred = doubted.where(f"{LOGGED} or {SHIELDED} or {DELETE}")
    groups = frames.lacking(frames.only(doubted, group).distinct(), frames.only(barred, group))
    plain = frames.only(kept, [*case.events.columns, SURE])
    events = shelf.save("events", frames.having(plain, groups))
    if not (events.count and trust.is_anothers()):
        return None

    layout = binding.layout
    values = [hashing.row_hash(layout.columns, [column]) for column in layout.compared]

    def hashed(rows: DataFrame, side: str) -> DataFrame:
        numbered = {f"_rl_{side}{number}": value for number, value in enumerate(values)}
        return frames.select(rows, frames.as_they_are(group) | numbered)

    by_all = kinds.rows_from(events.rows, binding, shelf.within("all"))
    by_log = kinds.rows_from(events.rows.where(SURE), binding, shelf.within("log"))
    sides = frames.matched(hashed(by_all, "all"), hashed(by_log, "log"), group)
    sides = frames.matched(sides, hashed(case.stored, "row"), group)
    is_settled = sql.all_of(
        f"_rl_all{n} = _rl_log{n} or _rl_all{n} = _rl_row{n}" for n in range(len(values))
    )
    verdicts = frames.grouped(sides, group, {"_rl_settled": f"min({is_settled})"})
    return shelf.save("settled", frames.only(verdicts.where("_rl_settled"), group)).rows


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
