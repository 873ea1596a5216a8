"""`init`, then the command that it prints."""

import shlex
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest
from confluent_kafka import Producer
from deltalake import write_deltalake

from relake.read.topics import Topics
from relake.starter.sample import SAMPLE_RECORDS, sample_of
from support.changes import UNAVAILABLE, change
from support.cli import relake
from support.decoding import avro_record
from support.kafka import eventually
from support.lab import Lab
from support.registry import LocalRegistry, Writer


def init_and_run(kafka, folder, topic, *options):
    cluster = ("--bootstrap-server", kafka.bootstrap, "--topic", topic)
    started = relake("init", *cluster, *options, cwd=folder)
    assert started.code == 0, started.err
    ran = relake(*shlex.split(started.out.splitlines()[-1])[1:], "--json", cwd=folder)
    assert (ran.code, ran.json["status"]) == (0, "applied"), ran.err
    return ran.json


def rows(table, *columns):
    return Lab(table.parent, None).rows(table.name, *columns)


def test_a_newcomer_gets_from_a_topic_to_proven_tables(kafka, tmp_path):
    topic = kafka.topic(2)
    first = {
        "eventId": "a",
        "id": 1,
        "v": 1,
        "price": 9.5,
        "paid_at": 1798808400000,
        "to": {"zip": "01"},
    }
    kafka.send(topic, {**first, "eventId": "b", "v": 2, "price": 10.25}, first, first, None)
    kafka.send(topic, {**first, "eventId": "c", "id": 2}, partition=1)
    options = ("--key", "id", "--watermark", "v", "--output", "my jobs/orders.yaml")
    receipt = init_and_run(kafka, tmp_path, topic, *options)
    assert (receipt["records"]["accepted"], receipt["records"]["duplicates"]) == (3, 1)
    paid = datetime(2027, 1, 1, 13, tzinfo=UTC)
    assert rows(tmp_path / "my jobs/lake" / topic, "id", "price", "paid_at", "to") == [
        (1, Decimal("10.25"), paid, {"zip": "01"}),
        (2, Decimal("9.50"), paid, {"zip": "01"}),
    ]


def test_avro_behind_a_password_needs_no_editing_and_leaves_no_secret(kafka, tmp_path):
    with LocalRegistry(b"ann:hunter2") as registry:
        writer = Writer(registry.url, kafka.topic(), **{"basic.auth.user.info": "ann:hunter2"})
        old = writer.avro(avro_record(id="int", s="string"), {"id": 1, "s": "a"})
        new = writer.avro(avro_record(id="long", n="int", s="string"), {"id": 2, "n": 7, "s": "b"})
        kafka.send(writer.topic, old.value, new.value)
        properties = f"schema.registry.url={registry.url}\nbasic.auth.user.info=ann:hunter2"
        (tmp_path / "client.properties").write_text(properties)
        receipt = init_and_run(
            kafka, tmp_path, writer.topic, "--command-config", "client.properties"
        )
    assert "hunter2" not in (tmp_path / f"{writer.topic}.yaml").read_text() + str(receipt)
    table = tmp_path / f"lake/{writer.topic}_events"
    assert rows(table, "id", "n", "s") == [(1, None, "a"), (2, 7, "b")]


# A field that must be renamed takes the job off the embedded engine.
@pytest.mark.parametrize("large", ["long_text", pytest.param("long text", marks=pytest.mark.slow)])
def test_changes_mend_an_existing_table_and_keep_its_large_values(kafka, tmp_path, large):
    stored = {
        "id": [1, 2],
        "name": ["wrong", "gone"],
        "long_text": ["kept", "x"],
        "by": ["etl"] * 2,
    }
    write_deltalake(tmp_path / "people", pa.table(stored))
    topic = kafka.topic()
    update = change("u", {"id": 1, "name": "right", large: UNAVAILABLE}, lsn=2)
    insert = change("c", {"id": 3, "name": "new", large: "y"}, lsn=4)
    kafka.send(topic, update, change("d", {"id": 2}, lsn=3), None, insert)
    init_and_run(kafka, tmp_path, topic, "--table", "people", "--key", "id")
    assert rows(tmp_path / "people", *stored) == [
        (1, "right", "kept", "etl"),
        (3, "new", "y", None),
    ]


def test_the_sample_has_both_ends_though_the_log_ends_in_aborted_records(kafka):
    topic, end = kafka.topic(2), SAMPLE_RECORDS // 4
    kafka.send(topic, *map(str, range(5 * end)))
    producer = Producer({**kafka.settings, "transactional.id": topic})
    producer.init_transactions()
    producer.begin_transaction()
    for _ in range(2 * end):
        producer.produce(topic, b"aborted", partition=0)
    producer.flush()
    producer.abort_transaction()
    log = Topics(kafka.settings, timedelta(seconds=30))
    eventually(lambda: log.retained([topic])[topic, 0].end > 7 * end)
    sampled = [int(value) for batch in sample_of(log, topic) for value in batch.values]
    assert sampled == [*range(end), *range(4 * end, 5 * end)]
