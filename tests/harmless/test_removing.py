"""`--replace`, `max_removed` and a second diff: the ways in which a run could lose rows."""

import pytest

from relake import Refused
from support.lab import DELETING, EVENTS, SCHEMA, STATE, event, outcomes

FREELY = STATE | {"max_removed": 1000}
EVERY_ROW = {"s": "true"}


@pytest.mark.spark_too
def test_replace_spares_a_row_whose_record_is_outside_the_range_or_quarantined(lab):
    lab.send(event("before", 1), event("ruled", 1, "BAD"))
    lab.send("{broken", key="broken")
    lab.send(event("high", 1), event("moved on", 1), event("after", 1), event("moved on", 2))
    right = [event(k, 1) for k in ("before", "broken", "after")]
    right += [event("ruled", 1, "BAD"), event("moved on", 2)]
    lab.write("s", *right, event("high", 2000), event("bogus", 1))
    source = {"rules": {"good": "status != 'BAD'"}, "max_quarantined": 10}

    result = lab.job(source, s=FREELY).run(1, 5, replace=EVERY_ROW)

    kept = {(row["k"], row["v"]) for row in right}
    assert set(lab.rows("s", "k", "v")) == kept | {("high", 1)}
    assert outcomes(result, "s") == {"repaired": 1, "deleted": 1, "stale": 3, "unsure": 2}


def test_a_delete_is_held_to_the_rules_whose_fields_it_has(lab):
    amounts = {"bare": None, "sound": 5, "broken": -5}
    lab.send(*(event(k, 1, amount=1) for k in amounts))
    source = {"schema": SCHEMA | {"amount": "long"}, "max_quarantined": 10}
    source["rules"] = {"positive": "amount > 0", "given": "Amount is not null"}
    job = lab.job(source, s=DELETING | {"max_removed": 1000})
    job.run("earliest")
    lab.send(*(event(k, 2, "DELETED", amount=amount) for k, amount in amounts.items()))

    result = job.run("earliest")

    assert (lab.rows("s", "k", "v"), result.records.quarantined) == ([("broken", 1)], 1)


@pytest.mark.parametrize("made_by", ["another job", "relake"])
def test_replace_spares_a_row_that_is_older_than_retention(lab, made_by):
    lab.send(event("old", 1), event("new", 1), event("test", 1, "TEST"))
    if made_by == "relake":
        lab.job(s=STATE).run("earliest")
    else:
        lab.write("s", event("old", 1), event("new", 1), event("test", 1, "TEST"))
    lab.trim(1)

    result = lab.job({"where": "status != 'TEST'"}, s=FREELY).run("earliest", replace=EVERY_ROW)

    assert lab.rows("s", "k") == [("new",), ("old",)]
    assert outcomes(result, "s") == {"unchanged": 1, "deleted": 1, "unsure": 1}


def test_replace_spares_what_compaction_may_have_taken(lab, kafka):
    lab.use_kafka(kafka, config={"cleanup.policy": "compact"})
    lab.send(event("k", 1), key="k")
    lab.write("e", event("k", 1), event("k", 5))
    lab.write("s", event("k", 5))

    job = lab.job(e=EVENTS | {"max_removed": 1000}, s=FREELY)
    job.run("earliest", replace={"e": "true", "s": "true"})

    assert (lab.version("e"), lab.version("s")) == (0, 0)


def test_replace_is_refused_when_the_job_accepts_nothing(embedded_lab):
    embedded_lab.send(event("k", 1))
    embedded_lab.write("s", event("k", 1))

    with pytest.raises(Refused, match="accepts no record"):
        embedded_lab.job({"where": "v > 1"}, s=FREELY).run("earliest", replace=EVERY_ROW)


def test_max_removed_covers_replace(embedded_lab):
    lab = embedded_lab
    lab.send(event("k", 1))
    lab.write("s", event("k", 1), *(event(f"bogus{n}", 1) for n in range(3)))

    with pytest.raises(Refused, match="3 of the table's 4 rows have no event behind them"):
        lab.job(s=STATE).run("earliest", replace=EVERY_ROW)


@pytest.mark.parametrize(("rows", "is_refused"), [(20, True), (200, False)])
def test_ten_rows_go_freely_only_from_a_table_of_a_hundred(embedded_lab, rows, is_refused):
    lab = embedded_lab
    events = [event(f"k{n}", 1) for n in range(rows - 10)] + [event(f"k{n}", 2) for n in range(10)]
    lab.send(*events)
    lab.write("s", *events)
    job = lab.job(s=STATE)

    if is_refused:
        with pytest.raises(Refused, match="probably wrong"):
            job.run("earliest")
    else:
        assert job.run("earliest").sinks["s"].deduplicated == 10


def test_identical_copies_and_delete_events_do_not_count_as_removed(embedded_lab):
    lab = embedded_lab
    lab.send(event("twice", 1), event("gone", 2, "DELETED"))
    lab.write("s", event("twice", 1), event("twice", 1), event("gone", 1))

    lab.job(s=DELETING | {"max_removed": 0}).run("earliest")

    assert lab.rows("s") == [("twice", 1, "OK")]


@pytest.mark.parametrize("has_records", [True, False])
def test_only_the_reviewed_change_is_applied(lab, has_records):
    lab.send(event("wrong", 1), event("moves", 1))
    lab.write("s", event("wrong", 1) | {"status": "BUG"}, event("moves", 1))
    job = lab.job(s=FREELY)
    assert outcomes(job.plan("earliest", replace=EVERY_ROW), "s") == {"repaired": 1, "unchanged": 1}
    live = [event("new", 1), event("newer", 1), event("moves", 2)]
    lab.send(*live * has_records)
    lab.write("s", *live[:2])
    lab.delta("s").update(new_values={"v": 2, "event_id": "moves-2-OK"}, predicate="k = 'moves'")

    result = job.apply()

    assert lab.rows("s") == [
        ("moves", 2, "OK"),
        ("new", 1, "OK"),
        ("newer", 1, "OK"),
        ("wrong", 1, "OK"),
    ]
    assert outcomes(result, "s") == {"repaired": 1, "stale": 3}


def test_a_second_diff_does_not_take_a_reviewed_key_backwards(embedded_lab):
    lab = embedded_lab
    lab.send(event("k", 1))
    lab.write("s", event("k", 1) | {"status": "BUG"})
    job = lab.job(s=FREELY)
    job.plan("earliest", replace=EVERY_ROW)
    lab.delta("s").update(new_values={"v": 2})

    assert (outcomes(job.apply(), "s"), lab.rows("s", "v")) == ({"stale": 1}, [(2,)])


def test_damage_that_came_after_the_plan_is_reported_and_not_written(embedded_lab):
    lab = embedded_lab
    lab.send(event("k", 1), event("lost", 1))
    lab.write("s", event("k", 1))
    job = lab.job(s=STATE)
    job.plan("earliest")
    lab.delta("s").update(new_values={"status": "BUG"})

    assert outcomes(job.apply(), "s") == {"inserted": 1, "unsure": 1}


def test_a_planned_insert_is_dropped_if_the_key_has_since_been_deleted(embedded_lab):
    lab = embedded_lab
    lab.send(event("lost", 1))
    lab.write("s", event("other", 1))
    job = lab.job(s=DELETING)
    job.plan("earliest")
    lab.send(event("lost", 2, "DELETED"))  # the live job finds no row, and commits nothing

    assert (outcomes(job.apply(), "s"), lab.version("s")) == ({"stale": 1}, 0)
