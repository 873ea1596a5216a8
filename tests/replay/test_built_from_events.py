from itertools import permutations

import pytest

from relake import Refused, UsageError
from support.lab import DELETING, EVENTS, SCHEMA, STATE, Lab, event, outcomes

TOTALS = {"kind": "totals", "of": "e", "key": "k", "sums": {"total": "v", "events": "1"}}
PATCHES = {
    "schema": {"event_id": "string", "k": "string", "v": "long", "a": "string", "b": "string"}
}
HISTORY = {"kind": "history", "of": "e", "key": "k", "effective_at": "v", "track": "status"}
STRETCH = ("k", "status", "valid_from", "valid_to", "is_current")


def totals(lab):
    return lab.rows("t", "k", "total", "events")


@pytest.mark.spark_too
def test_totals_count_each_event_once_and_follow_a_correction(lab):
    lab.send(event("a", 10), event("a", 5), event("b", 7), event("a", 10))
    lab.send(event("b", 7) | {"k": "c"})
    job = lab.job(e=EVENTS, t=TOTALS)

    job.run(0, 3)
    assert totals(lab) == [("a", 15, 2), ("b", 7, 1)]
    result = job.run(1)

    assert totals(lab) == [("a", 15, 2), ("c", 7, 1)]
    assert outcomes(result, "t") == {"unchanged": 1, "deleted": 1, "inserted": 1}


def test_drifted_totals_are_refused_until_the_sink_says_what_to_do(lab):
    lab.write("e", event("a", 10))
    for table in ("t", "kept"):
        lab.write(table, {"k": "a", "total": 110, "events": 1})
    lab.send(event("a", 10), event("a", 5))
    with pytest.raises(Refused, match="drift: fix"):
        lab.job(e=EVENTS, t=TOTALS).run("earliest")

    job = lab.job(e=EVENTS, t=TOTALS | {"drift": "fix"}, kept=TOTALS | {"drift": "keep"})
    job.run("earliest")
    assert not job.run("earliest").receipt.wrote

    assert totals(lab) == [("a", 15, 2)]
    assert lab.rows("kept", "k", "total", "events") == [("a", 115, 2)]


def test_a_total_that_overflows_is_refused(lab):
    lab.send(event("a", 2**63 - 1), event("a", 1))

    with pytest.raises(Refused, match="failed on a value"):
        lab.job(e=EVENTS, t=TOTALS).run("earliest")
    assert lab.version("e") is None


def test_a_state_sink_with_of_sees_past_the_range(lab):
    lab.send(event("k", 1), event("k", 9), event("moves", 1), event("del", 5, "DELETED"))
    lab.send(event("k", 9) | {"v": 0}, event("moves", 1) | {"k": "moved"}, event("del", 1))
    job = lab.job(e=EVENTS, s=DELETING | {"of": "e"})

    job.run(0, 4)
    job.run(4)

    assert lab.rows("s") == [("k", 1, "OK"), ("moved", 1, "OK")]


def test_events_stored_with_no_position_take_it_from_the_topic(lab):
    lab.send(event("k", 1, "Z"), event("k", 1, "LAST"), event("k", 0))
    lab.write("e", event("k", 1, "LAST"), event("k", 1, "Z"))

    lab.job(e=EVENTS, s=STATE | {"of": "e"}).run(2)

    assert lab.rows("s") == [("k", 1, "LAST")]


def test_patches_give_each_column_its_newest_value(lab):
    for table in ("absent", "nulls"):
        lab.write(table, {"event_id": "0", "k": "old", "v": 0, "a": "table's", "b": "table's"})
    lab.send({"event_id": "1", "k": "k", "v": 1, "a": "one", "b": "one"})
    lab.send({"event_id": "2", "k": "k", "v": 2, "a": None})
    lab.send({"event_id": "3", "k": "old", "v": 1, "b": "given"})
    sinks = {mode: STATE | {"of": "e", "partial": mode} for mode in ("absent", "nulls")}
    job = lab.job(PATCHES, e=EVENTS, **sinks)

    job.run(1)
    job.run(0, 1)

    kept = ("old", 1, "table's", "given")
    assert lab.rows("absent", "k", "v", "a", "b") == [("k", 2, None, "one"), kept]
    assert lab.rows("nulls", "k", "v", "a", "b") == [("k", 2, "one", "one"), kept]


def test_a_field_that_is_left_out_stays_so_under_a_new_name(lab):
    lab.send({"event_id": "1", "k": "k", "v": 1, "a": "given"}, {"event_id": "2", "k": "k", "v": 2})
    columns = {"event_id": "event_id", "k": "k", "v": "v", "renamed": "a"}
    patched = STATE | {"of": "e", "partial": "absent"}
    with pytest.raises(UsageError, match="Add `_absent: _absent`"):
        lab.job(PATCHES, e=EVENTS | {"columns": columns}, s=patched).run("earliest")

    lab.job(PATCHES, e=EVENTS | {"columns": columns | {"_absent": "_absent"}}, s=patched).run(0)

    assert lab.rows("s", "v", "renamed") == [(2, "given")]


def test_a_late_event_splits_an_interval_and_a_delete_closes_one(lab):
    earlier = event("k", 1, "IMPORTED") | {"valid_from": 1, "valid_to": None, "is_current": True}
    closed = event("k", 0, "ANCIENT") | {"valid_from": 0, "valid_to": 1, "is_current": False}
    lab.write("h", earlier, closed)
    lab.send(event("k", 10, "GOLD"), event("k", 30, "GOLD"), event("k", 40, "DELETED"))
    job = lab.job(e=EVENTS, h=HISTORY | {"delete_when": "status = 'DELETED'"})
    before = [("k", "ANCIENT", 0, 1, False), ("k", "IMPORTED", 1, 10, False)]

    job.run(0, 3)
    assert set(lab.rows("h", *STRETCH)) == {*before, ("k", "GOLD", 10, 40, False)}
    lab.send(event("k", 20, "SILVER"), event("k", 50, "BACK"))
    job.run(3)

    assert set(lab.rows("h", *STRETCH)) == {
        *before,
        *(("k", "GOLD", 10, 20, False), ("k", "SILVER", 20, 30, False)),
        *(("k", "GOLD", 30, 40, False), ("k", "BACK", 50, None, True)),
    }


def test_history_with_patches_converges_in_any_order(tmp_path_factory):
    patches = [{"v": 1, "status": "A", "note": "x"}, {"v": 2, "note": "y"}, {"v": 3, "status": "B"}]
    source = {"schema": SCHEMA | {"note": "string"}, "track_absent": True}
    for order in permutations(range(3)):
        lab = Lab(tmp_path_factory.mktemp("order"), "embedded")
        lab.send(*({"event_id": str(patch["v"]), "k": "k", **patch} for patch in patches))
        job = lab.job(source, e=EVENTS, h=HISTORY)

        for offset in order:
            job.run(offset, offset + 1)

        stretches = lab.rows("h", "status", "note", "valid_from", "valid_to")
        assert stretches == [("A", "y", 1, 3), ("B", "y", 3, None)], order


def test_a_history_sink_creates_its_table_and_adds_to_it(lab):
    lab.send(event("k", 1, "NEW"), event("k", 2, "PAID"))
    job = lab.job(e=EVENTS, h=HISTORY)

    job.run(0, 1)
    job.run(1)

    assert lab.rows("h", *STRETCH) == [("k", "NEW", 1, 2, False), ("k", "PAID", 2, None, True)]


def test_a_repeat_does_not_win_a_tie_in_the_run_that_stores_it(embedded_lab):
    lab = embedded_lab
    lab.send(event("k", 1, "FIRST"), event("k", 1, "LAST"), event("k", 1, "FIRST"))
    lab.write("e", event("k", 1, "LAST"))
    job = lab.job(e=EVENTS, s=STATE | {"of": "e"})

    job.run(2)

    assert lab.rows("s") == [("k", 1, "LAST")]
    assert job.verify(2).status == "matches"
