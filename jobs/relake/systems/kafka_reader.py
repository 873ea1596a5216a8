"""Reading a fixed stretch of one partition: all of it, or an error."""

import gc
import time
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from datetime import timedelta
from operator import itemgetter
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from relake.model.batch import BATCH_RECORDS, Batch
from relake.model.errors import Outlasted, Refused
from relake.model.range import Partition
from relake.systems.kafka import POLL_SECONDS, QUIET, Trouble, explained

BATCH_BYTES = 2 << 20
FIRST_BATCH_RECORDS = 64
QUIET_SECONDS = 1.0
TUNING = {
    "group.id": "relake",  # librdkafka needs one, but this consumer never joins or commits
    "fetch.queue.backoff.ms": 5,
    "fetch.wait.max.ms": 20,
    # With the default, a record of over 100 MB would stall the read, and not reach quarantine.
    "receive.message.max.bytes": 10**9,
    "queued.min.messages": 30_000,
}
EXACTNESS = {
    "isolation.level": "read_committed",
    "auto.offset.reset": "error",
    "check.crcs": True,
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "enable.partition.eof": True,
    "allow.auto.create.topics": False,
}


@dataclass(frozen=True)
class KafkaSlice:
    settings: Mapping[str, Any] = field(repr=False)
    source: Partition
    start: int
    end: int
    patience: timedelta
    rate: float | None = None
    """Records a second."""

    @property
    def offsets(self) -> int:
        return self.end - self.start

    def batches(self) -> Iterator[Batch]:
        if not self.offsets:
            return
        trouble = Trouble()
        settings = {**TUNING, **self.settings, **QUIET, **EXACTNESS, "error_cb": trouble}
        try:
            with closing(Consumer(settings)) as consumer:
                consumer.assign([TopicPartition(*self.source, self.start)])
                yield from self._read(consumer, trouble)
        except KafkaException as error:
            raise explained(error.args[0], self.settings) from None

    def _read(self, consumer: Consumer, trouble: Trouble) -> Iterator[Batch]:
        position, size, read = self.start, FIRST_BATCH_RECORDS, 0
        began = moved = time.monotonic()
        while position < self.end:
            if self.rate:
                size = min(size, int(self.rate / 10) + 1)
            messages = consumer.consume(min(size, self.end - position), POLL_SECONDS)
            trouble.raise_lasting()
            records, reached = self._sorted_out(messages, position)
            if records:
                batch = _batch(self.source, records)
                read += len(batch)
                if self.rate:
                    time.sleep(max(began + read / self.rate - time.monotonic(), 0))
                size = _size_after(batch)
                yield batch
            if reached > position:
                position, moved = reached, time.monotonic()
            elif time.monotonic() - moved > max(self.patience.total_seconds(), 5):
                raise Outlasted(
                    f"Kafka stopped delivering {self.source} at offset {position:,} of"
                    f" {self.end:,}. Check the brokers, then run again."
                )
            elif time.monotonic() - moved > QUIET_SECONDS:
                self._check_rights(consumer)

    def _check_rights(self, consumer: Consumer) -> None:
        """A consumer that may not even describe its topic waits for it in silence."""
        topic = self.source.topic
        try:
            error = consumer.list_topics(topic, QUIET_SECONDS).topics[topic].error
        except KafkaException:
            return
        if error and error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
            raise KafkaException(error)

    def _sorted_out(self, messages: list[Message], position: int) -> tuple[list[Message], int]:
        """The records before the end, and the offset that the read has now reached."""
        if any(map(Message.error, messages)):
            for message in messages:
                if error := message.error():
                    position = max(position, self._reached_by(error, message))
            messages = [message for message in messages if not message.error()]
        if messages:
            position = max(position, _offset(messages[-1]) + 1)
        return messages[: bisect_left(messages, self.end, key=_offset)], position

    def _reached_by(self, error: KafkaError, message: Message) -> int:
        # The last offsets may be markers or aborted records, which only the end-of-log event shows.
        if error.code() == KafkaError._PARTITION_EOF:
            return _offset(message)
        if error.code() in (KafkaError._AUTO_OFFSET_RESET, KafkaError.OFFSET_OUT_OF_RANGE):
            raise Refused(
                f"Kafka dropped offsets of {self.source} between {self.start:,} and {self.end:,}"
                " during the read. Raise the topic's retention, then run again."
            )
        # Anything but a lost connection may have skipped records, as a bad checksum does.
        # The group is never joined, so it needs no ACL.
        if error.code() not in (KafkaError._TRANSPORT, KafkaError.GROUP_AUTHORIZATION_FAILED):
            raise explained(error, self.settings)
        return 0


def _offset(message: Message) -> int:
    return message.offset() or 0


def _batch(source: Partition, records: list[Message]) -> Batch:
    unbroken = range(_offset(records[0]), _offset(records[-1]) + 1)
    return Batch(
        source,
        unbroken if len(unbroken) == len(records) else list(map(Message.offset, records)),  # type: ignore[arg-type]
        list(map(itemgetter(1), map(Message.timestamp, records))),
        list(map(Message.key, records)),
        list(map(Message.value, records)),
        _headers(records),
    )


def _headers(records: list[Message]) -> list[Any]:
    """A name that is not UTF-8 is read as U+FFFD, much as Java does."""
    found: list[Any] = []
    rest = iter(records)
    while len(found) < len(records):
        try:
            found.extend(map(Message.headers, rest))
        except SystemError:
            # The client fails once, and leaves a hole for the name that it is fatal to touch.
            holed: Any = records[len(found)].headers()
            found.append([(h[0] if gc.get_referents(h)[1:] else "\ufffd", h[1]) for h in holed])
    return found


def _size_after(batch: Batch) -> int:
    """Large records come in smaller batches, to bound memory."""
    sample = batch.values[:: len(batch) // FIRST_BATCH_RECORDS + 1]
    mean_bytes = sum(len(value or b"") for value in sample) // len(sample) + 1
    return max(min(BATCH_RECORDS, BATCH_BYTES // mean_bytes), 1)
