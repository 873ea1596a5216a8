"""A change set in numbers."""

from collections import Counter
from dataclasses import dataclass

from relake.changes.changeset import ChangeSet
from relake.changes.names import AT, CHANGED, OUTCOME, UNBACKED, WRITES
from relake.changes.outcomes import REMEMBER, REPOSITIONED
from relake.changes.survivors import DIFFERING
from relake.model.timeline import Timeline
from relake.systems import frames
from relake.systems.tables.table import COPIES

SLOT = "_rl_slot"


@dataclass(frozen=True)
class Tally:
    counts: Counter[str]
    """By the receipt's names for them."""
    changed_columns: dict[str, int]
    differing_copies: int
    unbacked: int
    """The other rows that go with no event behind them."""
    new_deletes: int
    timeline: tuple[int, ...]


def tally(changes: ChangeSet, keys_wanted: int, timeline: Timeline | None = None) -> Tally:
    sums = {
        "deduplicated": f"if({WRITES}, greatest({COPIES} - 1, 0), 0)",
        "repositioned": f"if({REPOSITIONED}, 1, 0)",
        "differing": f"if({WRITES}, {DIFFERING}, 0)",
        "unbacked": f"if({UNBACKED}, 1, 0)" if UNBACKED in changes.decided.columns else "0",
        "remember": f"if({REMEMBER}, 1, 0)",
        "wanted": f"if({COPIES} is null, 0, 1)",
    }
    aggregates = {name: f"sum({value})" for name, value in ({"keys": "1"} | sums).items()}
    counts: Counter[str] = Counter()
    slots: Counter[int] = Counter()
    timed = frames.extend(changes.decided, {SLOT: _slot(timeline) if timeline else "-1"})
    for row in frames.grouped(timed, [OUTCOME, SLOT], aggregates).collect():
        slots[row[SLOT]] += row["keys"]
        counts[row[OUTCOME]] += row["keys"]
        counts.update({name: row[name] or 0 for name in sums})
    columns = _changed_columns(changes) if counts["updated"] or counts["repaired"] else {}
    counts["unchanged"] += keys_wanted - counts.pop("wanted", 0)
    counts.pop("spared", 0)
    differing, unbacked, remember = (
        counts.pop(n, 0) for n in ("differing", "unbacked", "remember")
    )
    over_time = tuple(slots[number] for number in range(len(timeline.records) if timeline else 0))
    return Tally(counts, columns, differing, unbacked, remember, over_time)


def _changed_columns(changes: ChangeSet) -> dict[str, int]:
    """The most often changed first."""
    named = changes.decided.selectExpr(f"explode({CHANGED}) as name")
    found = dict(map(tuple, frames.grouped(named, ["name"], {"keys": "count(*)"}).collect()))
    in_order = Counter({name: found[name] for name in changes.layout.compared if name in found})
    return dict(in_order.most_common())


def _slot(timeline: Timeline) -> str:
    """SQL for the slot that holds the winner of a key that differs. Otherwise null."""
    # With a constant in place of the null, Sail's planners disagree on nullability, and it fails.
    since = f"(unix_seconds({AT}.timestamp) - {timeline.start})"
    inside = f"{since} >= 0 and {since} < {timeline.slots.stop - timeline.start}"
    return f"if({WRITES} and not {REPOSITIONED} and {inside}, {since} div {timeline.seconds}, null)"
