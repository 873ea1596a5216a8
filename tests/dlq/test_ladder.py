"""Letters that keep failing: delays, the cap on attempts, and the parking lot."""

import json
import signal

import pytest

from support.kafka import eventually
from support.letters import INVALID, as_spring_would, minutes_ago, records, spring_headers


def without_headers(message):
    return []


@pytest.mark.parametrize("writer", [as_spring_would, without_headers])
def test_a_poison_record_does_not_grow_and_its_attempts_are_capped(desk, writer):
    desk.failed("k", "poison", headers=[("trace", b"1")], family=spring_headers)
    with desk.still_failing(writer):
        for letters in (2, 3):
            assert desk.redrive()["redriven"] == 1
            eventually(lambda n=letters: len(records(desk.kafka, desk.dlq)) == n)
        assert desk.redrive()["held_by"] == {"exhausted": 1}
    first, second = (each.headers() for each in desk.sent())
    assert len(second) <= len(first)
    assert [dict(each)["x-attempt"] for each in (first, second)] == [b"2", b"3"]
    assert dict(second)["x-original-offset"] == b"0"
    causes = desk.json("summary")["causes"]
    assert [sum(cause[n] for cause in causes) for n in ("redriven", "came_back")] == [2, 2]


@pytest.mark.parametrize("writer", [as_spring_would, without_headers])
def test_it_stops_by_itself_when_its_records_keep_coming_back(desk, writer):
    for number in range(1000):
        desk.failed(f"k{number}", "v")
    with desk.still_failing(writer):
        ran = desk.run("redrive", "--execute", "--json")
    assert (ran.code, ran.json["stopped"]) == (4, True)
    assert 10 < ran.json["redriven"] == len(desk.sent()) < 500


def test_a_letter_is_due_once_its_attempts_delay_has_passed(desk):
    for name, attempt, minutes in [("a", 1, 2), ("b", 1, 0), ("c", 2, 2), ("d", 2, 6)]:
        headers = [("x-attempt", str(attempt))]
        desk.failed(name, name, headers=headers, timestamp=minutes_ago(minutes))
    assert desk.redrive("--backoff", "1m,5m")["held_by"] == {"not_due": 2}
    assert desk.values_sent() == [b"a", b"d"]


def test_the_exhausted_and_the_hopeless_are_parked_with_their_errors(desk):
    lot = desk.kafka.topic()
    desk.failed("a", "tired", headers=[("x-attempt", "3")], family=spring_headers)
    desk.failed("b", "invalid", INVALID)
    desk.failed("b", "worth a try")
    assert desk.json("redrive")["redriven"] == 3
    assert desk.json("redrive", "--park", lot, "--fixed")["parked"] == 1
    assert desk.json("redrive", "--backoff", "0")["held_by"] == {
        "exhausted": 1,
        "hopeless": 1,
        "behind": 1,
    }
    assert [desk.redrive("--park", lot)["parked"] for _ in range(2)] == [2, 0]
    assert desk.values_sent() == [b"worth a try"]
    assert "kafka_dlt-exception-stacktrace" in dict(records(desk.kafka, lot)[0].headers())
    desk.dlq = lot
    parked = {cause["class"]: cause["attempts"] for cause in desk.json("summary")["causes"]}
    assert parked == {"downstream": {"3": 1}, "validation": {"1": 1}}


def test_follow_climbs_the_ladder_until_it_is_stopped(desk):
    lot = desk.kafka.topic()
    options = ("--backoff", "0.2s,1s", "--park", lot, "--follow", "--rate", 0)
    with desk.still_failing(without_headers), desk.start(*options) as process:
        desk.write("k", "poison", spring_headers(desk.origin, 0, 0))
        try:
            [parked] = eventually(lambda: records(desk.kafka, lot))
        finally:
            process.send_signal(signal.SIGINT)
        done = json.loads(process.communicate()[0])
    assert (process.returncode, done["redriven"], done["parked"]) == (0, 2, 1)
    assert dict(parked.headers())["x-original-topic"] == desk.origin.encode()
    first, second = (each.timestamp()[1] for each in desk.sent())
    assert second - first >= 1000
