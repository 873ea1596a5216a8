"""Setting up topics on the test broker."""

import json
import time
import uuid

from confluent_kafka import KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic, OffsetSpec


def encoded(value):
    if isinstance(value, dict | list):
        value = json.dumps(value)
    return value.encode() if isinstance(value, str) else value


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return result


class Kafka:
    def __init__(self, bootstrap):
        self.bootstrap = bootstrap
        self.settings = {"bootstrap.servers": bootstrap, "log_level": 0}
        self.admin = AdminClient(self.settings)
        self.producer = Producer({**self.settings, "linger.ms": 1, "enable.idempotence": True})

    def topic(self, partitions=1, config=None, name=None):
        name = name or f"t-{uuid.uuid4().hex[:12]}"
        self.admin.create_topics([NewTopic(name, partitions, 1, config=config or {})])[
            name
        ].result()
        eventually(lambda: self._has_leaders(name, partitions))
        return name

    def send(self, topic, *values, partition=0, **record):
        """A value is bytes, text, JSON data or None. `record` takes key, headers and timestamp."""
        for value in values:
            self.producer.produce(topic, encoded(value), partition=partition, **record)
        assert self.producer.flush(60) == 0

    def trim(self, topic, offset, partition=0):
        """Drops the records before `offset`, as retention does."""
        for done in self.admin.delete_records([TopicPartition(topic, partition, offset)]).values():
            done.result()

    def _has_leaders(self, topic, partitions):
        asked = {TopicPartition(topic, number): OffsetSpec.latest() for number in range(partitions)}
        try:
            # Asked too early, `list_offsets` would remember the topic as unknown, and never retry.
            if len(self.admin.list_topics(topic, 10).topics[topic].partitions) < partitions:
                return False
            answers = self.admin.list_offsets(asked, request_timeout=2)
            return all(answer.result() for answer in answers.values())
        except KafkaException:
            return False
