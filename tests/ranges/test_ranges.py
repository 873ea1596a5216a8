import json
import time
from datetime import UTC, datetime, timedelta

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition

from relake import PassingTrouble, Refused, UsageError
from support.kafka import encoded, eventually
from support.lab import EVENTS, START_MS, buckets, event

START = datetime.fromtimestamp(START_MS / 1000, UTC)


@pytest.fixture
def topic(embedded_lab, kafka):
    embedded_lab.use_kafka(kafka, partitions=2)
    return embedded_lab


def at(seconds):
    return START + timedelta(seconds=seconds)


def send_stamped(lab, *seconds, partition=0):
    for second in seconds:
        lab.send(
            event(f"p{partition}", second), partition=partition, timestamp=START_MS + second * 1000
        )


def offsets(fixed):
    return [(span.start, span.end) for span in fixed.spans]


def transactional(kafka, name):
    producer = Producer({**kafka.settings, "transactional.id": name})
    producer.init_transactions(60)
    return producer


def commit(kafka, group, topic, **offsets):
    consumer = Consumer({**kafka.settings, "group.id": group})
    listed = [TopicPartition(topic, int(name[1:]), offset) for name, offset in offsets.items()]
    consumer.commit(offsets=listed, asynchronous=False)
    consumer.close()


@pytest.mark.spark_too
def test_transactions_are_accounted_for_exactly(lab, kafka):
    lab.use_kafka(kafka)
    producer = transactional(kafka, lab.topic)
    for name, ending in (("a", "commit"), ("b", "abort"), ("c", "commit")):
        producer.begin_transaction()
        producer.produce(lab.topic, encoded(event(name, 1)))
        producer.flush()
        getattr(producer, f"{ending}_transaction")()
    job = lab.job(e=EVENTS)
    eventually(lambda: job.range("earliest").offsets == 6)
    producer.begin_transaction()
    producer.produce(lab.topic, encoded(event("open", 1)))
    producer.flush()

    result = job.run("earliest")

    assert buckets(result) == {"offsets": 6, "no_record": 4, "accepted": 2}
    assert lab.rows("e", "k") == [("a",), ("c",)]
    with pytest.raises(PassingTrouble, match="open transaction"):
        job.range("earliest", 7)
    producer.abort_transaction()


def test_a_compacted_partition_is_accounted_for_exactly(embedded_lab, kafka):
    lab = embedded_lab
    eager = {"segment.ms": "1", "min.cleanable.dirty.ratio": "0", "cleanup.policy": "compact"}
    lab.use_kafka(kafka, config=eager)
    for number, key in enumerate("abbbccccz"):
        lab.send(event(key, number), key=key)
    job = lab.job(e=EVENTS)

    result = eventually(
        lambda: ((it := job.verify(0, 8)).records.no_record == 5 and it) or time.sleep(1)
    )

    assert buckets(result) == {"offsets": 8, "no_record": 5, "accepted": 3}
    assert "is compacted" in repr(result)


def test_what_retention_dropped_is_refused_by_offset_and_by_time(topic, kafka):
    send_stamped(topic, *range(10))
    kafka.trim(topic.topic, 4)
    job = topic.job(e=EVENTS)

    with pytest.raises(Refused, match="offsets 0 to 3"):
        job.run(0)
    with pytest.raises(Refused, match="before offset 4"):
        job.run(at(1))
    assert offsets(job.range(at(5))) == [(5, 10), (0, 0)]

    result = job.run(0, allow_gaps=True)
    assert (result.records.accepted, len(result.receipt.gaps)) == (6, 1)
    assert offsets(job.range("last-run")) == [(10, 10), (0, 0)]
    assert offsets(job.range(at(1))) == [(4, 10), (0, 0)]


def test_a_window_takes_what_arrived_in_it_and_what_was_stamped_in_it(lab, kafka):
    lab.use_kafka(kafka, partitions=2)
    send_stamped(lab, 1, 10, 3, 99, 20, 4, 500, 30)
    send_stamped(lab, 2, partition=1)

    result = lab.job(e=EVENTS).run(at(5), at(50))

    assert sorted(v for (v,) in lab.rows("e", "v")) == [3, 10, 20, 30]
    assert buckets(result) == {"offsets": 7, "after_window": 3, "accepted": 4}
    bounded = lab.job({"late": "1m"}, e=EVENTS).range(at(5), at(50))
    assert offsets(bounded) == [(1, 8), (1, 1)]


def test_no_record_falls_between_two_windows(topic):
    job = topic.job(e=EVENTS)
    send_stamped(topic, 1)
    job.run(at(0), at(10))
    send_stamped(topic, 5, 15)

    job.run(at(10), at(20))

    assert sorted(v for (v,) in topic.rows("e", "v")) == [1, 5, 15]


def test_last_run_moves_only_forward_and_only_over_unbroken_coverage(topic):
    send_stamped(topic, *range(9))
    job = topic.job(e=EVENTS)

    def after(start, end, **narrowing):
        job.run({topic.topic: {0: start, 1: 0}}, {topic.topic: {0: end, 1: 0}}, **narrowing)
        return job.range("last-run").spans[0].start

    assert after(0, 0) == 0
    assert after(0, 2) == 2
    assert after(4, 6) == 2
    assert after(2, 4, where="v > 2") == 2
    assert after(2, 4) == 6
    assert after(1, 1) == after(0, 3) == 6


def test_a_saved_position_on_a_recreated_topic_is_refused(topic, kafka):
    send_stamped(topic, 1)
    job = topic.job(e=EVENTS)
    first = job.run("earliest").run
    kafka.admin.delete_topics([topic.topic])[topic.topic].result()
    eventually(lambda: topic.topic not in kafka.admin.list_topics().topics)
    kafka.topic(2, name=topic.topic)
    eventually(
        lambda: job.range("earliest").spans[0].topic_id != job.show(first).receipt.range[0].topic_id
    )
    producer = Producer(kafka.settings)
    for number in (2, 3):
        producer.produce(topic.topic, encoded(event("new", number)), partition=0)
    producer.flush()

    for saved in ("last-run", f"run:{first}"):
        with pytest.raises(Refused, match=r"recreated.*--from earliest"):
            job.range(saved)
    job.run("earliest")
    assert offsets(job.range("last-run")) == [(2, 2), (0, 0)]


def test_positions_that_others_keep(topic, kafka):
    send_stamped(topic, *range(5))
    send_stamped(topic, *range(5), partition=1)
    name, job = topic.topic, topic.job(e=EVENTS)
    commit(kafka, name, name, p0=3)
    exported = topic.folder / "offsets.csv"
    exported.write_bytes(
        f'\ufefftopic,partition,offset\r\n"{name}",0, 2\r\n\r\ng,{name},1,4\r\n'.encode()
    )
    for batch, done in enumerate((True, False)):
        for folder in ("offsets", "commits")[: 1 + done]:
            (topic.folder / folder).mkdir(exist_ok=True)
            ends = json.dumps({name: {"0": batch + 1, "1": 5}}, separators=(",", ":"))
            (topic.folder / folder / str(batch)).write_text(f"v1\n{{}}\n{ends}")

    def starts(position):
        return [span.start for span in job.range(position).spans]

    assert starts(f"group:{name}") == [3, 0]
    assert starts(f"@{exported}") == [2, 4]
    assert starts(f"checkpoint:{topic.folder}") == [1, 5]
    assert starts(f"checkpoint:{topic.folder}@1") == [2, 5]
    assert starts(json.dumps({name: {"0": -1, "1": -2}})) == [5, 0]
    with pytest.raises(Refused, match="no offsets for these topics"):
        starts("group:mistyped")


def test_the_live_consumer_is_the_default_end(topic, kafka):
    send_stamped(topic, *range(5))
    commit(kafka, topic.topic, topic.topic, p0=3)
    job = topic.job({"consumer": f"group:{topic.topic}"}, e=EVENTS)

    assert offsets(job.range("earliest")) == [(0, 3), (0, 0)]
    with pytest.raises(Refused, match="--past-consumer"):
        job.range("earliest", "latest")
    assert offsets(job.range("earliest", "latest", past_consumer=True)) == [(0, 5), (0, 0)]


def test_narrowing_and_rate(topic):
    send_stamped(topic, *range(6))
    send_stamped(topic, 0, partition=1)
    job = topic.job(e=EVENTS)

    assert offsets(job.range("earliest", partitions="1")) == [(0, 1)]
    assert offsets(job.range("earliest", limit=4)) == [(0, 3), (0, 1)]
    began = time.monotonic()
    result = job.verify(where="_kafka.offset >= 4", partitions=[0], rate=3)
    assert time.monotonic() - began >= 2
    assert buckets(result) == {"offsets": 6, "filtered": 4, "accepted": 2}


@pytest.mark.parametrize(
    ("start", "end", "error", "message"),
    [
        ("2026-01-01 13:00", None, UsageError, "names no zone"),
        ("2026-01-01T13:00Z", "2026-01-01T22:00+09:00", UsageError, "is empty"),
        ("-1h", "2999-01-01T00:00Z", PassingTrouble, "in the future"),
        ("yesterday", None, UsageError, "is not a position"),
        ("-2x", None, UsageError, "not a duration"),
        ("2026-02-30T00:00Z", None, UsageError, "no such day"),
        ('{"t": {"0": 1.5}}', None, UsageError, "cannot be read"),
        ('{"t": {"7": 1}}', None, UsageError, "leave out t:0"),
        ("1", "0", UsageError, "after its end"),
        ("0", "99", PassingTrouble, "ends at offset 2"),
        ("run:nonsense", None, UsageError, "has no run"),
    ],
)
def test_a_range_that_cannot_be_read_says_why(embedded_lab, start, end, error, message):
    embedded_lab.send(event("k", 1), event("k", 2))

    with pytest.raises(error, match=message):
        embedded_lab.job(e=EVENTS).range(start, end)


def test_a_time_with_no_zone_is_read_in_the_jobs(embedded_lab):
    send_stamped(embedded_lab, 0, 60, 120)
    job = embedded_lab.job(top={"timezone": "Asia/Seoul"}, e=EVENTS)

    assert offsets(job.range("2026-01-01 09:01")) == [(1, 3)]
