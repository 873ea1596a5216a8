"""One event is one row, and two events are two."""

import json

import pytest

from relake import Refused
from relake.model.origin import COPY_DIGEST, Origin, copy_digest, origin_headers, own_origin
from support.kafka import Kafka, encoded, eventually
from support.lab import EVENTS, START_MS, buckets, event, outcomes
from support.letters import Desk, error_headers, spring_headers

NO_ID = {"schema": {"k": "string", "v": "long"}}
TWO_TOPICS = {"topics": ["a", "b"]}
ORIGIN = Origin("orders", 0, 7, None, 1)


def send_to(lab, topic, *values, **record):
    lab.topic = topic
    lab.send(*values, **record)


def send_three(lab, first_stamp=START_MS):
    for n in range(3):
        lab.send({"k": "a", "v": n}, timestamp=first_stamp + n)


def dumped_and_in_kafka(lab, kafka):
    """A way to each job, over the same three records."""
    lab.topic = kafka.topic()
    for lab.kafka in (None, kafka):
        send_three(lab)

    def job(source):
        lab.kafka = kafka if source == "kafka" else None
        totals = {"kind": "totals", "of": "log", "key": "k", "sums": {"v": "v"}}
        return lab.job(NO_ID, log=EVENTS, totals=totals)

    return job


@pytest.mark.parametrize(("first", "then"), [("dump", "kafka"), ("kafka", "dump")])
def test_the_same_records_from_a_dump_and_from_kafka_are_stored_once(lab, kafka, first, then):
    job = dumped_and_in_kafka(lab, kafka)
    job(first).run(0, 2)

    assert outcomes(job(then).run("earliest"), "log") == {"inserted": 1, "unchanged": 2}
    assert outcomes(job(first).run("earliest"), "log") == {"unchanged": 3}
    assert lab.rows("totals", "v") == [(3,)]


def test_kafka_doubles_nothing_that_was_released_from_a_dump(embedded_lab, kafka, released):
    job = dumped_and_in_kafka(embedded_lab, kafka)
    job("dump")
    assert released("run", embedded_lab.file, "--from", "earliest").code == 0

    assert outcomes(job("kafka").run("earliest"), "log") == {"unchanged": 3}


@pytest.mark.parametrize(("first", "later_by"), [("dump", 60_000), ("kafka", 0)])
def test_a_topic_that_is_made_again_gives_new_events(embedded_lab, kafka, first, later_by):
    job = dumped_and_in_kafka(embedded_lab, kafka)
    job(first).run("earliest")
    topic = embedded_lab.topic
    kafka.admin.delete_topics([topic])[topic].result()
    eventually(lambda: topic not in kafka.admin.list_topics().topics)
    kafka.topic(name=topic)
    again = job("kafka")
    embedded_lab.kafka = Kafka(kafka.bootstrap)  # a producer that never knew the old topic
    send_three(embedded_lab, START_MS + later_by)

    assert outcomes(again.run("earliest"), "log") == {"inserted": 3}


def numbered_from_one(lab):
    for topic in "ab":
        lab.ends = {}
        send_to(lab, topic, *(event(topic, n, event_id=str(n)) for n in (1, 2)))


@pytest.mark.parametrize("columns", [{}, {"id": "event_id", "k": "k"}])
def test_two_topics_that_each_number_their_events_are_refused(lab, columns):
    numbered_from_one(lab)
    log = EVENTS | {"columns": columns}
    with pytest.raises(Refused, match=r"a and b.*`event_id: \[_kafka.topic, event_id\]`"):
        lab.job(TWO_TOPICS, log=log).run("earliest")
    assert lab.version("log") is None

    lab.job(TWO_TOPICS | {"event_id": ["_kafka.topic", "event_id"]}, log=log).run("earliest")
    assert len(lab.dicts("log")) == 4


@pytest.mark.parametrize("topics", ["b", ["b", "c"]])
def test_they_are_refused_in_separate_runs_too(lab, topics):
    numbered_from_one(lab)
    send_to(lab, "c", event("c", 9))
    lab.job({"topics": "a"}, log=EVENTS).run("earliest")

    with pytest.raises(Refused, match=r"sinks.log: 2 event ids .*\[_kafka.topic, event_id\]"):
        lab.job({"topics": topics}, log=EVENTS).run("earliest")
    assert lab.rows("log", "k") == [("a",), ("a",)]


@pytest.mark.parametrize(
    ("topic", "status", "headers", "source"),
    [
        ("mirror", "OK", None, {}),
        ("failures", "MENDED", error_headers("a", 0, 0), {}),
        ("a.retry.5m", "MENDED", None, {}),
        ("a-dlt", "MENDED", None, {}),
        ("fixes", "MENDED", None, {"correct_across_topics": True}),
    ],
)
def test_a_copy_or_a_retry_in_another_topic_is_the_same_event(
    embedded_lab, topic, status, headers, source
):
    lab = embedded_lab
    send_to(lab, "a", event("k", 1, event_id="1"))
    send_to(lab, topic, event("k", 1, status, event_id="1"), headers=headers)

    lab.job({"topics": "a"}, log=EVENTS).run("earliest")
    for topics in (topic, ["a", topic]):
        lab.job({"topics": topics, **source}, log=EVENTS).run("earliest")
        assert lab.rows("log") == [("k", 1, status)]


def test_a_mirror_mends_the_rows_that_its_origin_gave(embedded_lab):
    lab = embedded_lab
    for topic in ("a", "mirror"):
        send_to(lab, topic, event("k", 1), timestamp=START_MS)
    lab.job({"topics": "a"}, log=EVENTS).run("earliest")
    lab.delta("log").update({"status": "'WRONG'"})

    lab.job({"topics": "mirror"}, log=EVENTS).run("earliest")

    assert lab.rows("log") == [("k", 1, "OK")]


def places(lab):
    return sorted((row["_kafka"]["topic"], row["_kafka"]["offset"]) for row in lab.dicts("log"))


@pytest.mark.parametrize("same_topic", [True, False])
def test_records_derived_from_a_redriven_one_are_their_own_events(
    embedded_lab, kafka, tmp_path, same_topic
):
    lab, desk = embedded_lab, Desk(kafka, tmp_path / "desk")
    desk.failed(b"a", {"k": "order", "v": 0})
    desk.redrive()
    (copy,) = desk.sent()
    lab.kafka, lab.topic = kafka, desk.origin if same_topic else kafka.topic()
    job = lab.job(NO_ID | {"topics": sorted({desk.origin, lab.topic})}, log=EVENTS)
    job.run("earliest")

    for n in (1, 2, 3):
        lab.send({"k": "invoice", "v": n}, key=b"a", headers=copy.headers())
        job.run("last-run")

    assert lab.rows("log", "v") == [(0,), (1,), (2,), (3,)]
    assert buckets(job.run("earliest")) == {"offsets": 5, "accepted": 4, "duplicates": 1}


def as_released(topic):
    """A redrive's headers before they had a digest."""
    return [*error_headers(topic, 0, 0)[:3], ("x-attempt", "2"), ("x-copy-of", "dlq:0@0")]


@pytest.mark.parametrize("headers", [as_released("orders"), error_headers("orders", 0, 0)])
def test_with_no_digest_they_are_told_by_their_differences(lab, headers):
    lab.send(*({"k": "invoice", "v": n} for n in range(3)), headers=headers)

    job = lab.job(NO_ID, log=EVENTS)

    for start, end in [(0, 3), (1, 2)]:
        job.run(start, end)
        assert places(lab) == [("t", 0), ("t", 1), ("t", 2)]


def test_within_one_topic_the_first_with_those_headers_is_the_copy(lab):
    lab.send("{broken", {"k": "a", "v": 9})
    lab.send({"k": "a", "v": 0}, *({"k": "b", "v": n} for n in (1, 2, 3)), headers=as_released("t"))

    lab.job(NO_ID, log=EVENTS, rows={"kind": "state", "key": "k"}).run("earliest")

    assert places(lab) == [("t", 0), ("t", 1), ("t", 3), ("t", 4), ("t", 5)]
    assert lab.rows("rows", "k", "v") == [("a", 9), ("b", 3)]


def test_a_released_redrive_to_another_topic_stands_at_its_origin(embedded_lab):
    embedded_lab.send(*[{"k": "a", "v": 1}] * 2, headers=as_released("orders"))

    embedded_lab.job(NO_ID, log=EVENTS).run("earliest")

    assert places(embedded_lab) == [("orders", 0)]


ORDER, INVOICE = encoded({"k": "order"}), encoded({"k": "invoice"})
REDRIVEN = [*origin_headers(ORIGIN), (COPY_DIGEST, copy_digest(ORIGIN, "orders", b"a", ORDER))]


def failed_at(topic, offset, family=spring_headers):
    return [(name, encoded(value)) for name, value in family(topic, 0, offset)]


@pytest.mark.parametrize(
    ("topic", "value", "headers", "stands_at"),
    [
        ("orders", ORDER, REDRIVEN, ("orders", 7)),
        ("orders", INVOICE, REDRIVEN, None),
        ("audit", ORDER, REDRIVEN, None),
        ("dlq-orders", ORDER, REDRIVEN, ("orders", 7)),
        ("dlq-orders", INVOICE, REDRIVEN, None),
        ("dlt", ORDER, REDRIVEN + failed_at("orders", 20), ("orders", 7)),
        (
            "dlt",
            json.dumps({"k": "order"}, indent=1),
            REDRIVEN + failed_at("orders", 20),
            ("orders", 7),
        ),
        ("dlq", ORDER, [*REDRIVEN, ("x-error-class", b"E")], ("orders", 7)),
        ("dlt", INVOICE, REDRIVEN + failed_at("invoices", 3), ("invoices", 3)),
        ("dlq", INVOICE, REDRIVEN + failed_at("invoices", 3, error_headers), ("invoices", 3)),
        ("dlq", INVOICE, REDRIVEN[-1:] + failed_at("invoices", 3, error_headers), ("invoices", 3)),
    ],
)
def test_origin_headers_count_on_the_copy_and_on_its_dead_letters(topic, value, headers, stands_at):
    origin = own_origin(headers, topic, 0, b"a", encoded(value))
    assert (origin and (origin.topic, origin.offset)) == stands_at
