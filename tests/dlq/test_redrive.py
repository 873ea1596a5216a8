"""What a redrive sends, and what it refuses to."""

import time
from unittest.mock import ANY

import pytest

from support.letters import INVALID, Desk, error_headers, records, spring_headers


def test_it_sends_each_letter_once_byte_for_byte_to_its_partition_in_origin_order(kafka, tmp_path):
    desk = Desk(kafka, tmp_path, partitions=2)
    own = [("trace", b"\0\xff"), ("trace", None), ("__value_schema_id", b"\1")]
    originals = [(b"a", b"\xff\0"), (b"", b""), (None, b"no key"), (b"gone", None)]
    offsets = [desk.consumed(key, value, 1, own) for key, value in originals]
    for offset in reversed(offsets):
        headers = [*own, *spring_headers(desk.origin, 1, offset)]
        desk.write(*originals[offset], headers, timestamp=1_700_000_001_000)

    preview = desk.run("redrive")
    assert preview.out.startswith("Would redrive 4 letters")
    assert not desk.sent()
    assert not any(tmp_path.iterdir())

    assert desk.redrive()["redriven"] == 4
    assert desk.redrive()["redriven"] == 0
    sent = desk.sent()
    assert [(each.key(), each.value()) for each in sent] == originals
    assert {each.partition() for each in sent} == {1}
    assert sent[0].timestamp()[1] > (time.time() - 600) * 1000
    assert sent[0].headers() == [
        *own,
        ("x-original-topic", desk.origin.encode()),
        ("x-original-partition", b"1"),
        ("x-original-offset", b"0"),
        ("x-original-timestamp", b"1700000000000"),
        ("x-attempt", b"2"),
        ("x-first-failed-at", b"2023-11-14T22:13:21Z"),
        ("x-copy-of", f"{desk.dlq}:0@3".encode()),
        ("x-copy-digest", ANY),
    ]


def test_the_default_rate_is_a_hundred_a_second(desk):
    for number in range(105):
        desk.failed(f"k{number}", "v")
    assert desk.json("redrive", "--execute")["redriven"] == 105
    stamps = [each.timestamp()[1] for each in desk.sent()]
    assert 990 <= stamps[-1] - stamps[0] < 10_000


def test_a_limit_takes_the_next_letters_each_time(desk):
    for number in range(3):
        desk.failed("k", str(number))
    assert [desk.redrive("--limit", 2)["redriven"] for _ in range(3)] == [2, 1, 0]
    assert desk.values_sent() == [b"0", b"1", b"2"]


def test_a_letter_that_was_written_twice_is_sent_once(desk):
    desk.failed("k", "v")
    desk.write("k", "v", error_headers(desk.origin, 0, 0, INVALID))
    done = desk.redrive()
    assert (done["redriven"], done["duplicates"], desk.json("summary")["open"]) == (1, 1, 0)
    assert desk.values_sent() == [b"v"]


def test_another_topic_is_partitioned_as_java_does(desk):
    # Kafka's own test vectors for murmur2.
    hashes = {b"21": -973932308, b"foobar": -790332482, b"abc": 479470107}
    other = desk.kafka.topic(partitions=7)
    for key in hashes:
        desk.failed(key, "v")
    assert desk.redrive("--to-topic", other)["to"] == {other: 3}
    placed = {each.key(): each.partition() for each in records(desk.kafka, other, 7)}
    assert placed == {key: (value & 0x7FFFFFFF) % 7 for key, value in hashes.items()}


@pytest.mark.parametrize(
    ("last", "complaint"),
    [
        (lambda d: d.write("z", "v"), "--to-topic"),
        (lambda d: d.write("z", "v", error_headers("zz-absent", 0, 0)), "creates none"),
        (lambda d: d.write("z", "v", error_headers(d.origin, 5, 0)), "no partition 5"),
        (lambda d: d.write("z", "v" * 3000, error_headers(d.origin, 0, 9)), "max.message.bytes"),
        (lambda d: d.write(None, "v", error_headers(d.origin, 0, 9)), "compacted"),
        (lambda d: d.write("z", "v", error_headers(d.dlq, 0, 0)), "back into it"),
    ],
)
def test_one_letter_that_cannot_be_sent_stops_all_before_the_first(
    kafka, tmp_path, last, complaint
):
    config = {"max.message.bytes": "2000", "cleanup.policy": "compact"}
    desk = Desk(kafka, tmp_path, origin_config=config)
    desk.failed("a", "fine")
    last(desk)
    ran = desk.run("redrive", "--execute")
    assert (ran.code, complaint in ran.err, desk.sent()) == (3, True, [])
    assert "zz-absent" not in kafka.admin.list_topics().topics


def test_batches_keep_within_a_small_topics_limit(desk):
    small = desk.kafka.topic(config={"max.message.bytes": "2000"})
    for number in range(50):
        desk.failed(f"k{number}", "v" * 1000)
    desk.redrive("--to-topic", small)
    assert len(records(desk.kafka, small)) == 50


def test_a_share_groups_pointer_sends_the_record_that_it_points_at(desk):
    for value in ("dropped", "kept"):
        offset = desk.consumed(value, value, headers=[("trace", b"1")])
        place = {"topic": desk.origin, "partition": "0", "offset": str(offset)}
        desk.write(None, None, [(f"__dlq.errors.{name}", text) for name, text in place.items()])
    desk.kafka.producer.flush()
    desk.kafka.trim(desk.origin, 1)
    assert desk.redrive()["held_by"] == {"gone": 1}
    [sent] = records(desk.kafka, desk.origin, start=2)
    assert (sent.key(), sent.value(), sent.headers()[0]) == (b"kept", b"kept", ("trace", b"1"))


@pytest.mark.parametrize(
    "options",
    [
        ("--cause", "nonesuch"),
        ("--quarantine",),
        ("--rate", "-1"),
        ("--rate", "nan"),
        ("--backoff", "soon"),
        ("--set", "amount"),
        ("--incident", "../up"),
        ("--follow", "--to", "5"),
        ("--from", "yesterday"),
    ],
)
def test_a_mistake_in_the_command_is_a_usage_error(desk, options):
    ran = desk.run("redrive", *options, "--execute", "--json")
    assert (ran.code, ran.json["error"]["kind"]) == (2, "usage")
