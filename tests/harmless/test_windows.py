"""A producer's wrong clock makes no window miss a record."""

from datetime import UTC, datetime, timedelta

import pytest

from relake.read.stamps import WITNESSES
from support.lab import EVENTS, START_MS, event

START = datetime.fromtimestamp(START_MS / 1000, UTC)
YEAR = 365 * 24 * 60


def at(minutes):
    return START + timedelta(minutes=minutes)


def send(lab, *minutes):
    for minute in minutes:
        lab.send(event("k", minute), timestamp=START_MS + minute * 60_000)


def held(lab):
    return sorted(v for (v,) in lab.rows("e", "v"))


@pytest.mark.parametrize("ahead", [YEAR, 20 * YEAR])
def test_chained_windows_go_past_a_record_that_is_stamped_far_ahead(embedded_lab, ahead):
    lab, job = embedded_lab, embedded_lab.job(e=EVENTS)
    send(lab, 1, ahead, 5)
    job.run(at(0), at(10))
    send(lab, 7, 15)
    second = job.run(at(10), at(20))
    send(lab, 8, 25)
    job.run(at(20), at(30))

    assert held(lab) == [1, 5, 7, 8, 15, 25, ahead]
    assert [(span.start, span.end) for span in second.receipt.range] == [(3, 5)]


def test_chained_windows_take_late_records_behind_one_that_is_hours_ahead(embedded_lab):
    lab, job = embedded_lab, embedded_lab.job(e=EVENTS)
    send(lab, 1, 300, 5)
    job.run(at(0), at(10))
    send(lab, 7, 15)

    second = job.run(at(10), at(20))

    assert (held(lab), second.records.accepted) == ([1, 5, 7, 15], 2)


def test_a_window_does_not_start_at_a_record_that_is_stamped_far_ahead(embedded_lab):
    send(embedded_lab, 1, YEAR, 5, 15, 25)

    embedded_lab.job(e=EVENTS).run(at(10), at(20))

    assert held(embedded_lab) == [15]


def test_a_quiet_partitions_next_record_is_not_taken_for_a_wrong_stamp(embedded_lab):
    send(embedded_lab, 1, 50_000, 50_001)

    embedded_lab.job(e=EVENTS).run(at(0), at(10))

    assert held(embedded_lab) == [1]


@pytest.mark.parametrize("source", ["dump", "kafka"])
def test_one_early_stamp_does_not_end_the_search_for_late_records(embedded_lab, request, source):
    lab = embedded_lab
    if source == "kafka":
        lab.use_kafka(request.getfixturevalue("kafka"))
    send(lab, 0, 50, *range(1, 29))

    lab.job({"late": "10m"}, e=EVENTS).run(at(0), at(30))

    assert held(lab) == list(range(29))


def test_late_still_bounds_the_search(embedded_lab):
    send(embedded_lab, 0, 50, 1, *[60] * (2 * WITNESSES))

    (span,) = embedded_lab.job({"late": "10m"}, e=EVENTS).range(at(0), at(30)).spans

    assert (span.start, span.end) == (0, 3)
