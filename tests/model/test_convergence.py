"""Promise 1 holds in the model, so tables that equal the model's converge too."""

from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from model.lake import Lake
from model.rules import Position, Record

SINKS = ["events", "state", "rebuilt", "absent", "nulls", "totals", "history"]
PARTITIONS = range(3)
EVENT = st.fixed_dictionaries(
    {"k": st.sampled_from("ab"), "v": st.integers(1, 6)}
    | {"status": st.sampled_from(["NEW", "PAID", "DELETED"])},
    optional={"a": st.sampled_from(["x", "y", None]), "n": st.integers(0, 9)},
)


@st.composite
def logs(draw):
    """Repeated and late events, but no ambiguity: no two differ under one id or watermark."""
    events = draw(st.lists(EVENT, min_size=1, unique_by=lambda event: (event["k"], event["v"])))
    sent = st.tuples(st.sampled_from(events), st.sampled_from(PARTITIONS), st.integers(0, 9))
    ends, log = Counter(), []
    for event, partition, stamp in draw(st.lists(sent, min_size=5, max_size=30)):
        named = event | {"event_id": f"{event['k']}{event['v']}"}
        log.append(Record(Position(partition, ends[partition], stamp), named))
        ends[partition] += 1
    return log


def rows_after(log, ranges):
    lake = Lake(SINKS)
    lake.log = log
    for spans in ranges:
        lake.run(spans)
    return {
        name: Counter(frozenset(row.values.items()) for row in table.all_rows())
        for name, table in lake.tables.items()
    }


SPAN = st.builds(lambda start, size: range(start, start + size), *[st.integers(0, 6)] * 2)


@given(logs(), st.lists(st.fixed_dictionaries(dict.fromkeys(PARTITIONS, SPAN)), min_size=2))
def test_any_ranges_leave_what_one_pass_over_their_union_leaves(log, ranges):
    union = [r for r in log if any(r.at.offset in spans[r.at.partition] for spans in ranges)]

    assert rows_after(log, ranges) == rows_after(union, [dict.fromkeys(PARTITIONS, range(30))])
