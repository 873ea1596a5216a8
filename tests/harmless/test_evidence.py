"""A key is changed only on complete evidence, in the sinks that take their rows from the range."""

import shutil

import pytest

from relake import Refused
from relake.flow import surroundings
from support import cli
from support.lab import DELETING, EVENTS, SCHEMA, START_MS, STATE, event, outcomes

UNVERSIONED = {"kind": "state", "key": "k"}
ORDER = [event("k", 1, "NEW"), event("k", 2, "PAID"), event("k", 3, "DELIVERED")]
LENIENT = {"max_quarantined": 10}


def redriven_from(offset):
    place = {"topic": "t", "partition": "0", "offset": str(offset)}
    return [(f"x-original-{part}", value) for part, value in place.items()]


@pytest.mark.spark_too
def test_a_later_record_stops_a_change_whatever_the_row_holds(lab):
    lab.send(*ORDER)
    lab.write("s", ORDER[2] | {"v": -1})

    result = lab.job(s=UNVERSIONED).run(0, 1)

    assert (outcomes(result, "s"), lab.rows("s")) == ({"stale": 1}, [("k", -1, "DELIVERED")])


def test_a_job_that_adds_a_column_does_not_roll_the_row_back(lab):
    lab.send(*ORDER)
    lab.write("s", {"k": "k", "status": "DELIVERED"})

    result = lab.job(s=UNVERSIONED | {"evolve": True}).run(0, 1)

    assert (outcomes(result, "s"), lab.rows("s", "status")) == ({"stale": 1}, [("DELIVERED",)])


@pytest.mark.parametrize("end", [1, 2, 3])
def test_a_record_that_breaks_a_rule_shields_its_key(lab, end):
    lab.send(*ORDER)
    lab.write("s", ORDER[2])
    job = lab.job(LENIENT | {"rules": {"early": "v < 3"}}, s=UNVERSIONED)

    result = job.run(1 if end > 1 else 0, end)

    assert lab.rows("s") == [("k", 3, "DELIVERED")]
    assert outcomes(result, "s") == ({"unsure": 1} if end > 1 else {"stale": 1})


def test_a_record_that_cannot_be_decoded_shields_by_its_kafka_key(lab):
    for k in "abc":
        lab.send(event(k, 1), key=f"order:{k}")
    lab.send("{broken", key="order:a")
    lab.send(event("b", 2) | {"v": "two"})
    lab.send("{broken")
    lab.write("s", *(event(k, 2) for k in "abc"))

    result = lab.job(LENIENT, s=UNVERSIONED).run("earliest")

    assert lab.rows("s", "k", "v") == [("a", 2), ("b", 2), ("c", 1)]
    assert outcomes(result, "s") == {"unsure": 2, "repaired": 1}


def test_a_quarantined_record_that_cannot_have_given_the_row_shields_nothing(lab):
    lab.send(event("old", 0, "BAD"), event("old", 1), event("new", 1), event("new", 2, "BAD"))
    lab.write("s", *(event(k, 1) | {"status": "BUG"} for k in ("old", "new")))

    result = lab.job(LENIENT | {"rules": {"good": "status != 'BAD'"}}, s=STATE).run("earliest")

    assert outcomes(result, "s") == {"repaired": 2}


def test_a_resent_event_does_not_win_by_its_new_offset(lab):
    lab.send(event("k", 1, "FIRST"), event("k", 1, "LAST"), event("k", 1, "FIRST"))
    for table in ("s", "by_order"):
        lab.write(table, event("k", 1, "LAST"))

    lab.job(s=STATE, by_order=UNVERSIONED).run(2)

    assert lab.rows("s") == lab.rows("by_order") == [("k", 1, "LAST")]


@pytest.mark.parametrize("others", [{}, {"e": EVENTS}], ids=["looking back", "by the events sink"])
def test_nor_does_it_in_a_jobs_own_table(lab, others):
    job = lab.job(s=UNVERSIONED, **others)
    lab.send(event("k", 1), event("k", 2), event("hidden", 1))
    job.run("last-run")
    lab.send(event("k", 1), event("hidden", 2), event("hidden", 1))

    result = job.run("last-run")

    assert lab.rows("s", "k", "v") == [("hidden", 2), ("k", 2)]
    assert result.receipt.looked_outside == (0 if others else 3)


def test_of_a_keys_differing_rows_the_one_that_the_log_gives_stays(lab):
    lab.send(*ORDER)
    lab.write("s", ORDER[0], ORDER[2])

    lab.job(s=UNVERSIONED | {"max_removed": 1}).run(0, 1)

    assert lab.rows("s") == [("k", 3, "DELIVERED")]


def test_a_later_record_may_lie_before_the_range_in_another_partition(lab):
    lab.send(event("other", 1), event("k", 1, "LAST"), partition=1, timestamp=START_MS + 90)
    lab.send(event("k", 1, "FIRST"), timestamp=START_MS + 50)
    lab.write("s", event("k", 1, "LAST") | {"event_id": "k-1-FIRST"})

    result = lab.job(s=STATE).run('{"t": {"0": 0, "1": 2}}')

    assert outcomes(result, "s") == {"stale": 1}


def test_a_redriven_record_from_below_the_logs_start_proves_nothing(lab):
    lab.send(*ORDER, event("other", 1))
    lab.send(ORDER[0], headers=redriven_from(0))
    lab.trim(3)
    lab.write("s", ORDER[2])

    result = lab.job(s=UNVERSIONED).run("earliest")

    assert lab.rows("s") == [("k", 3, "DELIVERED"), ("other", 1, "OK")]
    assert outcomes(result, "s") == {"unsure": 1, "inserted": 1}


def test_an_old_table_is_mended_over_a_trimmed_log(lab):
    lab.send(event("ancient", 1), event("k", 1), event("k", 2), event("lost", 1))
    lab.trim(2)
    for table in ("s", "by_order"):
        lab.write(table, event("ancient", 1), event("k", 2) | {"status": "BUG"})

    result = lab.job(s=DELETING, by_order=DELETING | {"watermark": []}).run("earliest")

    assert outcomes(result, "s") == outcomes(result, "by_order") == {"repaired": 1, "inserted": 1}


def test_a_run_with_nothing_in_doubt_reads_only_its_range(lab):
    lab.send(event("k", 1), event("k", 2), event("new", 1), event("k", 3))
    lab.write("theirs", event("k", 1))
    assert lab.job(theirs=DELETING).run(1, 2).receipt.looked_outside == 0

    totals = {"kind": "totals", "of": "e", "key": "k", "sums": {"n": "v"}}
    job = lab.job(top={"workspace": "own"}, e=EVENTS, s=DELETING, t=totals)
    job.run(1, 2)
    lab.delta("s").optimize.compact()

    assert job.run("last-run", 3).receipt.looked_outside == 0
    assert lab.rows("t", "k", "n") == [("k", 2), ("new", 1)]


def test_a_table_stays_the_jobs_own_when_delta_cleans_its_log(embedded_lab):
    lab = embedded_lab
    lab.send(*(event(k, 1) for k in "abcd"))
    job = lab.job(s=DELETING)
    job.run(0, 1), job.run(1, 2)
    lab.delta("s").optimize.compact()
    lab.delta("s").create_checkpoint()
    for version in (0, 1):
        (lab.folder / f"s/_delta_log/{version:020}.json").unlink()

    assert job.run("last-run", 3).receipt.looked_outside == 0


def test_the_log_is_read_in_stretches_and_only_evidence_is_kept(embedded_lab, monkeypatch):
    lab = embedded_lab
    monkeypatch.setattr(surroundings, "STRETCH_OFFSETS", 3)
    lab.send(event("k", 1), *(event(f"other{n}", 1) for n in range(7)), event("k", 2, "DELETED"))
    lab.write("s", event("other0", 1))

    result = lab.job(s=DELETING).plan(0, 1)

    assert (outcomes(result, "s"), result.receipt.looked_outside) == ({"stale": 1}, 8)
    saved = (lab.folder / "workspace").rglob("*.parquet")
    assert not any(b"other5" in file.read_bytes() for file in saved)


@pytest.mark.parametrize("how", ["an empty workspace", "a renamed sink"])
def test_a_deleted_key_stays_deleted(lab, how):
    lab.send(event("k", 1), event("other", 1), event("k", 2, "DELETED"))
    lab.job(s=DELETING).run("earliest")
    name = "s" if how == "an empty workspace" else "renamed"
    if name == "s":
        shutil.rmtree(lab.folder / "workspace")

    result = lab.job(**{name: DELETING | {"table": "s"}}).run(0, 1)

    assert (lab.rows("s", "k"), outcomes(result, name)) == ([("other",)], {"stale": 1})


@pytest.mark.parametrize("table", ["new", "s"])
def test_a_delete_that_the_job_now_filters_out_is_forgotten(lab, table):
    lab.send(event("k", 1), event("other", 1), event("k", 5, "DELETED"))
    lab.job(s=DELETING).run("earliest")
    job = lab.job({"where": "status != 'DELETED'"}, s=DELETING | {"table": table})

    job.run("earliest")
    assert lab.rows(table, "k", "v") == [("k", 1), ("other", 1)]
    lab.send(event("k", 2))
    job.run("last-run")

    assert lab.rows(table, "k", "v") == [("k", 2), ("other", 1)]


def test_two_jobs_may_own_different_columns_of_one_table(lab):
    schema = {"schema": SCHEMA | {"note": "string"}}
    lab.topic = "notes"
    lab.send({"event_id": "n", "k": "k", "note": "fragile"})
    lab.topic, lab.ends = "t", {}
    lab.send(event("k", 1, "PAID"))

    def own(column):
        sink = UNVERSIONED | {"evolve": True, "columns": {"k": "k", column: column}}
        return lab.job(schema, {"name": column, "workspace": column}, s=sink)

    own("status").run("earliest")
    lab.topic = "notes"
    own("note").run("earliest")

    assert lab.rows("s", "status", "note") == [("PAID", "fragile")]


def test_a_correction_takes_its_row_to_the_new_key(lab):
    job = lab.job(s=STATE)
    lab.send(event("typo", 1), event("shared", 1), event("shared", 2), event("lowered", 9))
    job.run("last-run")
    lab.send(event("typo", 1) | {"k": "meant"}, event("shared", 2) | {"k": "own"})
    lab.send(event("lowered", 9) | {"v": 2})
    expected = [("lowered", 2), ("meant", 1), ("own", 2), ("shared", 1)]

    job.run("last-run")
    assert lab.rows("s", "k", "v") == expected
    assert not job.run(0, 4).receipt.wrote


def test_an_id_that_many_keys_share_is_not_taken_for_corrections(embedded_lab):
    lab = embedded_lab
    events = [event(k, 1) | {"event_id": "1"} for k in "abc"]
    lab.send(*events)
    lab.write("s", *events)

    assert not lab.job(s=STATE).run("earliest").receipt.wrote


def test_many_rows_that_corrections_would_remove_count_against_max_removed(embedded_lab):
    lab = embedded_lab
    events = [event(f"{k}{n}", 1) | {"event_id": str(n)} for k in "ab" for n in range(11)]
    lab.send(*events)
    lab.write("s", *events)

    with pytest.raises(Refused, match="11 of the table's 22 rows"):
        lab.job(s=STATE).run("earliest")


def test_a_quarantine_entry_stays_open_while_its_key_is_unsure(embedded_lab):
    lab = embedded_lab
    lab.send(*ORDER, event("other", 1))
    lab.write("s", ORDER[2])
    lab.job(LENIENT | {"rules": {"late": "v > 1"}}, s=UNVERSIONED).run("earliest")
    lab.trim(3)
    lab.job(LENIENT, s=UNVERSIONED)

    ran = cli.relake("dlq", "redrive", lab.file, "--quarantine", "--execute", "--json")

    assert (ran.code, ran.json["redriven"], ran.json["held"]) == (5, 1, 1)
    assert lab.rows("s") == [("k", 3, "DELIVERED"), ("other", 1, "OK")]


def test_a_row_that_only_borrows_an_events_id_is_unexplained(embedded_lab):
    lab = embedded_lab
    lab.send(event("k", 1))
    lab.write("s", event("k", 1), event("k", 1) | {"k": "bogus"})

    found = lab.job(s=STATE).verify().sinks["s"]

    assert (found.unexplained, found.deleted) == (1, 0)


def test_a_delete_that_a_correction_uncovers_is_remembered(embedded_lab):
    lab = embedded_lab
    job = lab.job(s=DELETING)
    lab.send(event("k", 1), event("k", 2, "DELETED"), event("k", 3))
    job.run("last-run")
    lab.send(event("k", 3) | {"k": "meant"})
    job.run("last-run")

    job.run(0, 1)

    assert lab.rows("s", "k") == [("meant",)]
