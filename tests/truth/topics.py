"""Where the log is published: a dump that retention trims, or a topic that Kafka compacts."""

import json
import uuid

from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from support.kafka import eventually


def millis(moment):
    return int(moment.timestamp() * 1000)


class Dump:
    compacted = False

    def __init__(self, log):
        self.log, self.gone = log, set()

    def publish(self, lab):
        with (lab.folder / "dump.jsonl").open("w") as dump:
            for it in self.log:
                line = {"topic": lab.topic, "partition": it.partition, "offset": it.offset}
                line |= {"ts": millis(it.stamped), "key": it.key, "payload": it.value}
                if it not in self.gone:
                    dump.write(json.dumps(line) + "\n")

    def trim(self, number, position):
        """Drops the records before `number`, but none that the consumer has yet to read."""
        for partition in {it.partition for it in self.log}:
            read = [it for it in self.log[:position] if it.partition == partition]
            # A dump cannot show an empty partition. And a group keyed by event time counts as
            # complete if it starts after the oldest record kept, so that one is not backdated.
            starts = [it for it in read if it.stamped == it.arrived]
            first = next((it for it in starts if it.number >= number), starts[-1])
            self.gone |= {it for it in read if it.number < first.number}


class CompactedTopic:
    """Each record gets its own segment, so Kafka compacts all but a partition's last."""

    compacted = True

    def __init__(self, log, lab, kafka, partitions):
        self.log, self.gone, self.sent, self.partitions = log, set(), 0, partitions
        eager = {"cleanup.policy": "compact", "segment.ms": "1", "min.cleanable.dirty.ratio": "0"}
        lab.use_kafka(kafka, partitions, eager)

    def publish(self, lab):
        for it in self.log[self.sent :]:
            lab.send(it.value, partition=it.partition, key=it.key, timestamp=millis(it.stamped))
        self.sent = len(self.log)
        active = {it.partition: it for it in self.log}.values()
        closed = [it for it in self.log if it not in active]
        self.gone = set(closed) - set({it.key: it for it in closed}.values())
        expected = {(it.partition, it.offset) for it in self.log if it not in self.gone}
        eventually(lambda: self._kept(lab) == expected)

    def _kept(self, lab):
        own = {"group.id": uuid.uuid4().hex, "enable.auto.commit": False, "fetch.wait.max.ms": 10}
        reader = Consumer(lab.kafka.settings | own | {"enable.partition.eof": True})
        try:
            numbers = range(self.partitions)
            reader.assign([TopicPartition(lab.topic, it, OFFSET_BEGINNING) for it in numbers])
            kept, ended = set(), set()
            while len(ended) < self.partitions:
                message = reader.poll(60)
                if message.error():
                    ended.add(message.partition())
                else:
                    kept.add((message.partition(), message.offset()))
            return kept
        finally:
            reader.close()


def hurry_the_cleaner(kafka):
    """By default it looks for work every 15 seconds."""
    entry = ConfigEntry(
        "log.cleaner.backoff.ms", "200", incremental_operation=AlterConfigOpType.SET
    )
    brokers = kafka.admin.list_topics(timeout=10).brokers
    changes = [ConfigResource("broker", str(it), incremental_configs=[entry]) for it in brokers]
    for done in kafka.admin.incremental_alter_configs(changes).values():
        done.result()
