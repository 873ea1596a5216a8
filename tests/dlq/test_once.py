"""A rerun, a kill or a rival sends nothing twice and skips nothing."""

import json
import signal

import pytest

from support.kafka import eventually
from support.letters import records

LETTERS = [b"%d" % number for number in range(600)]


@pytest.fixture
def full(desk):
    for value in LETTERS:
        desk.failed(b"k" + value[-1:], value)
    return desk


def stopped_midway(desk, how):
    before = len(desk.sent())
    with desk.start("--rate", 100) as process:
        eventually(lambda: len(desk.sent()) > before)
        process.send_signal(how)
        process.communicate()
    assert len(desk.sent()) < len(LETTERS)
    return process.returncode


def test_after_kills_even_a_consumer_of_uncommitted_records_sees_each_once(full):
    assert stopped_midway(full, signal.SIGKILL) == -signal.SIGKILL
    assert full.json("summary")["open"] == len(LETTERS) - len(full.sent())
    assert stopped_midway(full, signal.SIGTERM) == 75
    full.redrive()
    assert full.values_sent() == LETTERS


def test_two_at_once_take_turns(full):
    rivals = [full.start("--rate", 1000), full.start("--rate", 1000)]
    counts = [json.loads(rival.communicate()[0])["redriven"] for rival in rivals]
    assert sorted(counts) == [0, len(LETTERS)]
    assert full.values_sent() == LETTERS


def test_when_kafka_has_dropped_the_evidence_it_says_so_and_does_not_guess(full):
    stopped_midway(full, signal.SIGKILL)
    end = len(records(full.kafka, full.origin))
    full.kafka.trim(full.origin, end)
    ran = full.run("redrive", "--execute")
    assert (ran.code, "--allow-gaps" in ran.err) == (3, True)
    assert full.redrive("--allow-gaps")["redriven"] > 0


def test_a_recreated_topic_has_a_ledger_of_its_own(desk):
    desk.failed("a", "old")
    desk.redrive()
    desk.kafka.admin.delete_topics([desk.dlq])[desk.dlq].result()
    desk.kafka.topic(name=desk.dlq)
    type(desk.kafka)(desk.kafka.bootstrap).send(desk.dlq, "new")
    assert desk.json("summary")["open"] == 1


@pytest.mark.parametrize(("content", "said"), [("{", "damaged"), ('{"format": 2}', "newer relake")])
def test_a_ledger_that_cannot_be_read_is_a_refusal(desk, content, said):
    desk.failed("k", "v")
    desk.redrive()
    next(desk.workspace.rglob("000001.json")).write_text(content)
    ran = desk.run("redrive", "--execute")
    assert (ran.code, said in ran.err, len(desk.sent())) == (3, True, 1)
