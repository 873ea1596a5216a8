"""The sinks that are built from an events sink are right even when that one is not."""

import time
from datetime import date

import pyarrow as pa
import pytest

from relake import Refused
from support.kafka import eventually
from support.lab import EVENTS, SCHEMA, START_MS, STATE, event, outcomes

HISTORY = {"kind": "history", "of": "e", "key": "k", "effective_at": "v", "track": "status"}
TIERS = [event("k", v, tier) for v, tier in ((10, "A"), (20, "B"), (30, "C"), (40, "D"))]
PARTIAL = STATE | {"of": "e", "partial": "nulls"}
CONTACTS = {"schema": SCHEMA | {"email": "string", "phone": "string"}, "max_quarantined": 10}
PATCHES = [
    {"event_id": str(v), "k": "k", "v": v, "status": "OK", **given}
    for v, given in ((1, {"email": "OLD"}), (2, {"email": "NEW"}), (3, {"phone": "3"}))
]
CONTACT = PATCHES[2] | {"email": "NEW"}
TOTALS = {"kind": "totals", "of": "e", "key": "k", "sums": {"total": "v"}}
AMOUNTS = [event("k", v) for v in (1, 2, 3)]
DAY_MS = 86_400_000


def intervals(*events):
    ends = [each["v"] for each in events[1:]]
    return [
        each | {"valid_from": each["v"], "valid_to": end, "is_current": end is None}
        for each, end in zip(events, [*ends, None], strict=True)
    ]


def stretches(lab):
    return lab.rows("h", "status", "valid_from", "valid_to")


def with_events_sink(lab, state, events):
    """As a live job might have left it."""
    if state == "lagging":
        lab.write("e", events[0])
    elif state == "purged":
        lab.write("e", *events)
        lab.delta("e").delete(f"event_id != '{events[-1]['event_id']}'")
    elif state == "damaged":
        lab.write("e", events[0] | {"v": 99}, *events[1:], events[-1])


EVENTS_SINKS = pytest.mark.parametrize("events_sink", ["new", "lagging", "purged", "damaged"])


@EVENTS_SINKS
@pytest.mark.parametrize("trimmed", [False, True])
def test_a_right_history_stays(lab, events_sink, trimmed):
    lab.send(*TIERS)
    lab.trim(trimmed)
    lab.write("h", *intervals(*TIERS))
    with_events_sink(lab, events_sink, TIERS)

    result = lab.job(e=EVENTS, h=HISTORY).run(1, 3, restore_deleted=True)

    assert lab.version("h") == 0
    assert trimmed or not result.sinks["h"].unsure


@pytest.mark.spark_too
def test_a_history_is_mended_where_the_log_has_its_events(lab):
    lab.send(*TIERS)
    lab.trim(2)
    lab.write("h", *intervals(*TIERS[:2], TIERS[3]))

    lab.job(e=EVENTS, h=HISTORY).run(2, 3)

    assert stretches(lab) == [("A", 10, 20), ("B", 20, 30), ("C", 30, 40), ("D", 40, None)]


def test_an_interval_that_began_before_the_log_is_not_split(lab):
    lab.send(event("k", 10, "A"), event("k", 20, "A"))
    lab.trim(1)
    (row,) = intervals(event("k", 20, "A"))
    lab.write("h", *intervals(event("other", 1), event("other", 2, "B")), row | {"valid_from": 10})

    result = lab.job(e=EVENTS, h=HISTORY).run("earliest")

    assert outcomes(result, "h") == {"unchanged": 1}


def test_a_late_event_does_not_wipe_the_intervals_that_retention_dropped(lab):
    lab.send(*TIERS[1:], TIERS[0])
    lab.trim(3)
    lab.write("h", *intervals(*TIERS))

    result = lab.job(e=EVENTS, h=HISTORY).run("earliest")

    assert (lab.version("h"), set(outcomes(result, "h"))) == (0, {"unsure"})


@EVENTS_SINKS
def test_old_patches_do_not_take_a_column_back(lab, events_sink):
    lab.send(*PATCHES)
    lab.write("s", CONTACT)
    with_events_sink(lab, events_sink, [{"email": "", "phone": "", **p} for p in PATCHES])
    job = lab.job(CONTACTS, e=EVENTS, s=PARTIAL)

    job.run(0, 1, restore_deleted=True)
    job.run(2, 3, restore_deleted=True)

    assert lab.version("s") == 0


def test_nor_does_one_that_only_the_events_sink_still_has(lab):
    lab.send(*PATCHES)
    lab.write("s", CONTACT)
    job = lab.job(CONTACTS, e=EVENTS, s=PARTIAL)
    job.run(0, 1)
    lab.trim(2)

    assert outcomes(job.run(2), "s") == {"unchanged": 1}


@pytest.mark.parametrize("first_kept", [0, 1])
def test_a_dropped_patch_is_mended_although_the_row_has_moved_on(lab, first_kept):
    lab.send(*PATCHES)
    lab.trim(first_kept)
    lab.write("s", CONTACT | {"email": "OLD"})
    job = lab.job(CONTACTS, e=EVENTS, s=PARTIAL)

    assert job.verify(1, 2).sinks["s"].repaired == 1
    job.run(1, 2)

    assert lab.rows("s", "v", "email", "phone") == [(3, "NEW", "3")]


@pytest.mark.parametrize(("stored_phone", "email"), [("2", "LATE"), ("MANGLED", None)])
def test_a_patch_that_the_log_has_lost_may_keep_a_column_but_not_change_it(
    lab, stored_phone, email
):
    lost = {"event_id": "2", "k": "k", "v": 2, "status": "OK", "email": None, "phone": "2"}
    late = lost | {"event_id": "1", "v": 1, "email": "LATE", "phone": "1"}
    lab.send(lost, late)
    lab.trim(1)
    lab.write("e", lost | {"phone": stored_phone}, late)
    lab.write("s", lost, schema=pa.Table.from_pylist([late]).schema)

    result = lab.job(CONTACTS, e=EVENTS, s=PARTIAL).run("earliest")

    assert lab.rows("s", "v", "email", "phone") == [(2, email, "2")]
    assert outcomes(result, "s") == {"repaired" if email else "unsure": 1}


def test_a_patch_behind_a_quarantined_one_is_unsure(lab):
    lab.send(PATCHES[0], "{broken", PATCHES[2], key="k")
    lab.write("s", CONTACT)

    result = lab.job(CONTACTS, e=EVENTS, s=PARTIAL).run("earliest")

    assert (outcomes(result, "s"), lab.version("s")) == ({"unsure": 1}, 0)


@EVENTS_SINKS
@pytest.mark.parametrize("drift", [None, "keep", "fix"])
def test_a_right_total_stays(lab, events_sink, drift):
    lab.send(*AMOUNTS)
    lab.write("t", {"k": "k", "total": 6})
    with_events_sink(lab, events_sink, AMOUNTS)
    job = lab.job(e=EVENTS, t=TOTALS | {"drift": drift})

    for start, end in ((0, 2), (2, 3)):
        assert not job.run(start, end, restore_deleted=True).sinks["t"].unsure

    assert lab.version("t") == 0


@pytest.mark.parametrize("events_sink", ["new", "purged"])
@pytest.mark.parametrize("drift", [None, "keep", "fix"])
def test_a_total_whose_events_are_gone_is_unsure_run_after_run(lab, events_sink, drift):
    lab.send(*AMOUNTS)
    lab.trim(1)
    lab.write("t", {"k": "k", "total": 6})
    with_events_sink(lab, events_sink, [AMOUNTS[0], event("other", 9)])
    job = lab.job(e=EVENTS, t=TOTALS | {"drift": drift})

    for offset in (1, 2):
        result = job.run(offset, offset + 1, restore_deleted=True)
        assert outcomes(result, "t") == {"unsure": 1}

    assert lab.version("t") == 0


def test_the_log_is_read_even_where_the_events_sink_explains_the_total(lab):
    lab.send(event("k", 5), event("k", 7), event("k", -7))
    lab.write("e", event("k", 5))
    lab.write("t", {"k": "k", "total": 5})

    lab.job(e=EVENTS, t=TOTALS).run(1, 2)

    assert lab.version("t") == 0


def test_an_events_sink_that_explains_a_total_vouches_for_what_retention_dropped(lab):
    lab.send(*AMOUNTS)
    lab.trim(1)
    lab.write("e", AMOUNTS[0], AMOUNTS[2])
    lab.write("t", {"k": "k", "total": 4})

    lab.job(e=EVENTS, t=TOTALS).run(1, 2)

    assert lab.rows("t", "total") == [(6,)]


def test_drift_is_the_users_word_for_another_jobs_events(lab):
    lab.send(*AMOUNTS)
    lab.trim(1)
    lab.write("e", *AMOUNTS)
    lab.write("t", {"k": "k", "total": 9})
    with pytest.raises(Refused, match="drift: fix"):
        lab.job(e=EVENTS, t=TOTALS).run("earliest")

    lab.job(e=EVENTS, t=TOTALS | {"drift": "fix"}).run("earliest")

    assert lab.rows("t", "total") == [(6,)]


@pytest.mark.parametrize(("gone", "total"), [("nobody", 6), ("other", 9)])
def test_a_merge_that_can_delete_is_a_purge_only_if_it_did(lab, gone, total):
    lab.send(*AMOUNTS)
    lab.trim(1)
    lab.write("e", *AMOUNTS, event("other", 1))
    merge = lab.delta("e").merge(pa.table({"k": [gone, "new"]}), "t.k = s.k", "s", "t")
    merge.when_matched_delete().when_not_matched_insert({"event_id": "s.k", "k": "s.k"}).execute()
    lab.write("t", {"k": "k", "total": 9})

    lab.job(e=EVENTS, t=TOTALS | {"drift": "fix"}).run("earliest")

    assert lab.rows("t", "total") == [(total,)]


@pytest.mark.parametrize("drift", [None, "keep", "fix"])
def test_drift_does_not_speak_for_a_quarantined_record(embedded_lab, drift):
    lab = embedded_lab
    lab.send(*AMOUNTS)
    lab.write("e", AMOUNTS[0])
    lab.write("t", {"k": "k", "total": 6})
    job = lab.job({"rules": {"odd": "v != 2"}}, e=EVENTS, t=TOTALS | {"drift": drift})

    assert (outcomes(job.run("earliest"), "t"), lab.version("t")) == ({"unsure": 1}, 0)


def test_a_day_that_starts_after_the_oldest_record_is_complete(lab):
    for number, day in enumerate([1, 1, 2, 2]):
        stamp = START_MS + (day - 1) * DAY_MS + 1000 + number
        lab.send({"event_id": str(number), "day": f"2026-01-0{day}", "v": 10}, timestamp=stamp)
    lab.trim(1)
    lab.write("t", *({"day": date(2026, 1, day), "total": 7} for day in (1, 2)))
    source = {"schema": {"event_id": "string", "day": "date", "v": "long"}}

    result = lab.job(source, e=EVENTS, t=TOTALS | {"key": "day", "drift": "fix"}).run("earliest")

    assert lab.rows("t", "total") == [(20,), (7,)]
    assert outcomes(result, "t") == {"repaired": 1, "unsure": 1}


def test_events_beyond_the_live_consumer_are_left_to_it(lab):
    now = int(time.time() * 1000)
    for k in ("behind", "there", "wrong"):
        lab.send(event(k, 1))
    for k in ("behind", "there", "wrong"):
        lab.send(event(k, 2), timestamp=now)
    totals = {"behind": 1, "there": 3, "wrong": 50}
    lab.write("t", *({"k": k, "total": total} for k, total in totals.items()))

    result = lab.job(e=EVENTS, t=TOTALS | {"drift": "fix"}).run(0, 3)

    assert (lab.version("t"), outcomes(result, "t")) == (0, {"unchanged": 2, "unsure": 1})


def test_with_the_consumers_position_a_total_is_mended_up_to_it(lab):
    lab.send(*AMOUNTS)
    lab.write("t", {"k": "k", "total": 50})
    job = lab.job({"consumer": "2"}, e=EVENTS, t=TOTALS | {"drift": "fix"})

    job.run("earliest")

    assert lab.rows("t", "total") == [(3,)]


def test_a_compacted_topic_is_not_the_whole_log(lab, kafka):
    lab.use_kafka(kafka, config={"cleanup.policy": "compact"})
    lab.send(AMOUNTS[2], key="k")
    lab.write("t", {"k": "k", "total": 6})
    job = lab.job(e=EVENTS, t=TOTALS | {"drift": "fix"})
    eventually(lambda: job.range("earliest").spans[0].compacted)

    assert (outcomes(job.run("earliest"), "t"), lab.version("t")) == ({"unsure": 1}, 0)


def test_an_events_sink_does_not_say_where_a_quarantined_event_stands_in_a_tie(embedded_lab):
    lab = embedded_lab
    for k in "abcdef":  # in some of them, a guess at the order would be right
        tied = [event(k, 10, "A"), event(k, 10, "HELD")]
        lab.send(*tied)
        lab.write("e", *tied)
        lab.write("h", *intervals(tied[1], event(k, 20, "B"))[:1], schema_mode="merge")
    lab.delta("h").update({"valid_to": "null", "is_current": "true"})
    source = {"rules": {"open": "status != 'HELD'"}, "max_quarantined": 10}

    result = lab.job(source, e=EVENTS, h=HISTORY).run("earliest")

    assert (outcomes(result, "h"), result.receipt.wrote) == ({"unsure": 6}, False)


def test_a_checkpoint_is_looked_for_beside_the_job_file(embedded_lab):
    job = embedded_lab.job({"consumer": "checkpoint:stream@3"}, e=EVENTS)

    assert job.job.source.consumer == f"checkpoint:{embedded_lab.path('stream')}@3"


def test_a_dropped_patch_that_gives_every_column_is_mended_too(embedded_lab):
    lab = embedded_lab
    lab.send(PATCHES[0], PATCHES[1] | {"phone": "2"}, PATCHES[2])
    lab.write("s", CONTACT | {"email": "OLD"})

    lab.job(CONTACTS, e=EVENTS, s=PARTIAL).run(1, 2)

    assert lab.rows("s", "v", "email", "phone") == [(3, "NEW", "3")]


def test_verify_lists_an_interval_that_starts_before_its_first_event(embedded_lab):
    lab = embedded_lab
    lab.send(*TIERS)
    first, *rest = intervals(*TIERS)
    lab.write("h", first | {"valid_from": 9}, *rest)

    assert lab.job(e=EVENTS, h=HISTORY).verify().sinks["h"].unexplained == 1


BY_DAY = {"schema": {"event_id": "string", "day": "date", "v": "long"}, "max_quarantined": 10}


def test_a_record_whose_group_cannot_be_read_shields_the_totals(embedded_lab):
    lab = embedded_lab
    lab.send({"event_id": "1", "day": "01/01/2026", "v": 5}, key="one")
    lab.send({"event_id": "2", "day": "2026-01-01", "v": 7}, key="other")
    lab.write("t", {"day": date(2026, 1, 1), "total": 12})

    result = lab.job(BY_DAY, e=EVENTS, t=TOTALS | {"key": "day", "drift": "fix"}).run(1)

    assert (outcomes(result, "t"), lab.version("t")) == ({"unsure": 1}, 0)


def test_a_due_date_is_not_taken_for_event_time(embedded_lab):
    lab = embedded_lab
    for number, (sent, due) in enumerate([(1, 3), (1, 1), (3, 3), (3, 9)]):
        invoice = {"event_id": str(number), "day": f"2026-01-0{due}", "v": 10}
        lab.send(invoice, timestamp=START_MS + (sent - 1) * DAY_MS + 1000)
    lab.trim(1)
    lab.write("t", *({"day": date(2026, 1, d), "total": n} for d, n in ((1, 10), (3, 20), (9, 10))))

    result = lab.job(BY_DAY, e=EVENTS, t=TOTALS | {"key": "day", "drift": "fix"}).run("earliest")

    assert (result.sinks["t"].unsure, lab.version("t")) == (1, 0)
