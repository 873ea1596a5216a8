import pytest

from relake import Refused
from support.lab import DELETING, EVENTS, START_MS, STATE, buckets, event, outcomes


@pytest.mark.spark_too
def test_each_key_ends_in_the_first_outcome_that_fits(lab, kafka):
    lab.use_kafka(kafka, partitions=2)
    lab.write(
        "s",
        *(event("same", 1), event("behind", 1), event("ahead", 5), event("outlives", 5)),
        *(event("wrong", 1) | {"status": "BUG"}, event("gone", 1), event("twice", 1)),
        *(event("twice", 1), event("unmarked", 1) | {"v": None}),
    )
    lab.send(event("same", 1), event("behind", 3), event("behind", 2), event("ahead", 3))
    lab.send(event("outlives", 2, "DELETED"), event("wrong", 1), event("gone", 2, "DELETED"))
    lab.send(event("twice", 1), event("unmarked", 1), event("new", 2), event("new", 3))
    lab.send(event("brief", 1), event("brief", 2, "DELETED"), partition=1)
    job = lab.job(s=DELETING)

    result = job.run("earliest")

    assert lab.rows("s") == [
        *(("ahead", 5, "OK"), ("behind", 3, "OK"), ("new", 3, "OK"), ("outlives", 5, "OK")),
        *(("same", 1, "OK"), ("twice", 1, "OK"), ("unmarked", 1, "OK"), ("wrong", 1, "OK")),
    ]
    assert outcomes(result, "s") == {
        "inserted": 1,
        "updated": 2,
        "repaired": 1,
        "deleted": 1,
        "unchanged": 3,
        "stale": 2,
        "deduplicated": 1,
    }
    sink = result.sinks["s"]
    assert sink.changed_columns == {"v": 2, "event_id": 1, "status": 1}
    assert (sink.before.rows, sink.after.rows, sink.after.version) == (9, 8, 1)
    assert sink.after.checksum == sink.predicted.checksum != sink.before.checksum
    changes = {row.k: row for row in result.changes("s").collect()}
    assert (changes["wrong"]._outcome, changes["wrong"]._changed) == ("repaired", ["status"])
    assert [row.status for row in changes["wrong"]._before] == ["BUG"]

    assert not job.run("earliest").receipt.wrote
    assert lab.version("s") == 1


@pytest.mark.spark_too
def test_the_first_of_identical_copies_stands_and_otherwise_the_last(lab):
    first, corrected = event("a", 1), event("b", 1) | {"status": "FIXED"}
    lab.send(first, event("b", 1), first, corrected)
    lab.send(first, partition=1)

    result = lab.job(e=EVENTS).run("earliest")

    stored = {row["k"]: (row["status"], row["_kafka"]["offset"]) for row in lab.dicts("e")}
    assert stored == {"a": ("OK", 0), "b": ("FIXED", 3)}
    assert buckets(result) == {"offsets": 5, "accepted": 2, "duplicates": 3}
    assert result.receipt.corrections == 1


def test_a_tie_goes_to_the_later_record(lab, kafka):
    lab.use_kafka(kafka, partitions=2)
    # The offset decides within a partition, whatever the timestamps say.
    for status, stamp in (("first", 30), ("second", 20), ("third", 10)):
        lab.send(event("one", 1, status), timestamp=START_MS + stamp)
    # Between partitions, only each one's last record competes.
    lab.send(event("two", 1, "newest stamp, not last"), timestamp=START_MS + 90)
    lab.send(event("two", 1, "last of 0"), timestamp=START_MS + 10)
    lab.send(event("two", 1, "last of 1"), partition=1, timestamp=START_MS + 50)

    lab.job(s=STATE, by_order={"kind": "state", "key": "k"}).run("earliest")

    assert lab.rows("s") == lab.rows("by_order") == [("one", 1, "third"), ("two", 1, "last of 1")]


def test_an_old_range_changes_nothing_newer(lab, kafka):
    lab.use_kafka(kafka)
    corrected = event("fix", 1) | {"status": "FIXED"}
    lab.send(event("k", 1), event("fix", 1), event("del", 1), event("life", 3, "PAID"))
    lab.send(event("k", 2), corrected, event("del", 3, "DELETED"), event("life", 2, "CANCELLED"))
    job = lab.job(e=EVENTS, s={**DELETING, "watermark": ["status = 'CANCELLED'", "v"]})

    job.run(4)
    result = job.run(0, 4)

    assert lab.rows("s") == [("fix", 1, "FIXED"), ("k", 2, "OK"), ("life", 2, "CANCELLED")]
    assert outcomes(result, "s") == {"stale": 4}
    assert outcomes(result, "e") == {"inserted": 3, "stale": 1}


def test_an_unchanged_row_takes_the_later_position(lab):
    columns = {"k": "k", "v": "v", "status": "status"}
    lab.send(event("k", 1, "A"), event("k", 1, "B"), event("k", 1, "A") | {"event_id": "again"})
    job = lab.job(s={**STATE, "columns": columns})
    job.run(0, 1)

    assert job.verify(2).status == "matches"
    assert outcomes(job.run(2), "s") == {"unchanged": 1}
    assert outcomes(job.run(1, 2), "s") == {"stale": 1}


def test_a_redriven_record_stands_just_after_its_origin(lab):
    origin = [("x-original-topic", "t"), ("x-original-partition", "0"), ("x-original-offset", "0")]
    lab.send("{broken", event("k", 1, "NEWER"))
    lab.send(event("k", 1, "OLD NEWS"), headers=origin)

    lab.job(s={"kind": "state", "key": "k"}).run("earliest")

    assert lab.rows("s") == [("k", 1, "NEWER")]


def test_tombstones_need_a_meaning(lab, kafka):
    lab.use_kafka(kafka)
    lab.send(event("a", 1), event("b", 1))
    lab.send(None, key="a")
    unordered = {"kind": "state", "key": "k"}
    with pytest.raises(Refused, match="tombstones: ignore"):
        lab.job(s=unordered).run("earliest")

    job = lab.job(s=unordered | {"tombstones": "delete"}, i=STATE | {"tombstones": "ignore"})
    result = job.run("earliest")

    assert buckets(result) == {"offsets": 3, "accepted": 2, "tombstones": 1}
    assert lab.rows("s", "k") == [("b",)]
    assert lab.rows("i", "k") == [("a",), ("b",)]


def test_a_deleted_column_keeps_the_key_with_a_flag(lab):
    lab.send(event("k", 1), event("k", 2, "DELETED"))
    job = lab.job(s=DELETING | {"deleted_column": "is_deleted"})

    assert outcomes(job.run(1), "s") == {"deleted": 1}
    assert outcomes(job.run(0, 1), "s") == {"stale": 1}
    assert lab.rows("s", "k", "v", "is_deleted") == [("k", 2, True)]


def test_with_no_event_id_the_position_identifies_a_record(lab):
    lab.send({"k": "a"}, {"k": "a"})
    job = lab.job({"schema": {"k": "string"}}, e=EVENTS)
    job.run(0, 1)
    lab.delta("e").update(new_values={"k": "wrong"})

    assert outcomes(job.run("earliest"), "e") == {"inserted": 1, "repaired": 1}
    assert lab.rows("e", "k") == [("a",), ("a",)]


def test_a_foreign_table_is_settled_by_looking_outside_the_range(lab):
    corrected = event("fix", 1) | {"status": "FIXED"}
    lab.send(event("early", 9, "DELETED"))
    lab.send(
        event("tie", 1, "A"), event("fix", 1), event("del", 1), event("early", 1), event("bug", 1)
    )
    lab.send(event("tie", 1, "B"), corrected, event("del", 2, "DELETED"))
    lab.write("s", event("tie", 1, "B"), corrected, event("bug", 1) | {"status": "BUG"})
    lab.write("e", corrected)

    result = lab.job(s=DELETING, e=EVENTS).run(1, 6)

    assert lab.rows("s") == [("bug", 1, "OK"), ("fix", 1, "FIXED"), ("tie", 1, "B")]
    assert outcomes(result, "s") == {"stale": 4, "repaired": 1}
    assert outcomes(result, "e") == {"stale": 1, "inserted": 4}
    assert result.receipt.looked_outside == 4


def test_a_range_that_is_narrowed_by_kafkas_key_still_looks_outside(lab):
    lab.send(event("tie", 1, "A"), event("tie", 1, "B"), key="ours")
    lab.write("s", event("tie", 1, "B"))

    result = lab.job(s=STATE).run(0, 1, where="_kafka.key is not null")

    assert outcomes(result, "s") == {"stale": 1}


def test_looking_outside_can_be_turned_off(embedded_lab):
    lab = embedded_lab
    lab.send(event("tie", 1, "A"), event("tie", 1, "B"))
    lab.write("s", event("tie", 1, "B"))

    assert outcomes(lab.job(s=STATE).verify(where="status = 'A'"), "s") == {"stale": 1}
    blind = lab.job(s=STATE | {"look_outside": False})
    assert outcomes(blind.verify(0, 1), "s") == {"repaired": 1}
