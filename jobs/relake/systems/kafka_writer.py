"""Writing to Kafka so that, after a kill, the topics themselves say what was written.

Each record carries a `COPY_OF` header. The caller saves the topics' ends before it writes, and
whoever finds the work unfinished looks for those headers from there on. A transaction would not
do: Java consumers read aborted records by default, so they would see the second try as well, and
one left open by a kill stalls every consumer that reads only committed records.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from confluent_kafka import KafkaError, KafkaException, Producer, murmur2
from msgspec import msgpack

from relake.model.errors import PassingTrouble, Refused, RelakeError
from relake.model.origin import Header, laid_out
from relake.model.range import Partition
from relake.systems.kafka import QUIET, Cluster, explained
from relake.systems.kafka_reader import KafkaSlice

Outgoing = tuple[str, int, bytes | None, bytes | None, list[Header]]
"""Topic, partition, key, value and headers. It is stamped when sent, or it might expire at once."""
Ends = dict[str, dict[int, int]]

DEFAULT_MAX_BYTES = 1_048_588
BATCH_FRAMING = 128
SETTLE_SECONDS = 2.0
"""Time for what a killed process had in flight to be replicated, and so to become readable."""
IN_ORDER_AND_ONCE = {
    "enable.idempotence": True,
    "enable.gapless.guarantee": True,
    "acks": "all",
    "allow.auto.create.topics": False,
    "delivery.report.only.error": True,
}


@dataclass(frozen=True)
class Destination:
    """What a topic will take."""

    topic: str
    partitions: int
    max_bytes: int
    needs_key: bool

    def partition_for(self, key: bytes | None, otherwise: int) -> int:
        """The one that a Java producer picks. Records with no key keep their order."""
        return otherwise % self.partitions if key is None else murmur2(key, self.partitions)

    def objection(self, record: Outgoing) -> str | None:
        _, partition, key, value, headers = record
        if partition >= self.partitions:
            return f"{self.topic} has no partition {partition}"
        if key is None and self.needs_key:
            return f"it has no key, and {self.topic} is compacted"
        # MessagePack frames bytes much as Kafka does, and is far quicker than adding them up.
        size = BATCH_FRAMING + len(msgpack.encode((key, value, headers)))
        if size > self.max_bytes:
            return f"it needs {size:,} bytes, and max.message.bytes is {self.max_bytes:,} there"
        return None


def destination(cluster: Cluster, topic: str) -> Destination:
    described = cluster.described(topic)
    rights = {operation.name for operation in described.authorized_operations or ()}
    if rights and "ALL" not in rights and not rights >= {"READ", "WRITE"}:
        raise Refused(
            f"These credentials may not both write and read {topic!r}. Grant both: relake reads"
            " a topic to learn what an interrupted command had sent. Nothing was sent."
        )
    settings = cluster.topic_settings(topic)
    return Destination(
        topic,
        len(described.partitions),
        int(settings.get("max.message.bytes", DEFAULT_MAX_BYTES)),
        needs_key="compact" in settings.get("cleanup.policy", ""),
    )


class Writer:
    def __init__(self, cluster: Cluster, destinations: Iterable[Destination]) -> None:
        limits = [each.max_bytes for each in destinations]
        self._cluster = cluster
        # The callback must not hold this writer, or its connections would outlive it.
        self._failures = failures = list[KafkaError]()
        self._seconds = max(cluster.patience.total_seconds(), 5)
        sizes = {
            "message.max.bytes": min(max(*limits, DEFAULT_MAX_BYTES), 10**9),
            # The broker's limit is on the batch, and librdkafka never splits one that it rejects.
            "batch.size": min(*limits, 1_000_000),
            "message.timeout.ms": int(self._seconds * 1000),
        }
        given = {key: v for key, v in cluster.settings.items() if key != "transactional.id"}
        with self._explaining():
            report = {"on_delivery": lambda error, _: failures.append(error)}
            self._producer = Producer({**given, **QUIET, **sizes, **IN_ORDER_AND_ONCE, **report})

    def write(self, records: Iterable[Outgoing]) -> None:
        produce = self._producer.produce
        with self._explaining():
            for topic, partition, key, value, headers in records:
                try:
                    produce(topic, value, key, partition, headers=headers)  # type: ignore[arg-type]
                except BufferError:
                    self.flush()
                    produce(topic, value, key, partition, headers=headers)  # type: ignore[arg-type]

    def flush(self) -> None:
        """Returns once the brokers have acknowledged every record."""
        with self._explaining():
            unanswered = self._producer.flush(self._seconds + 5)
        if self._failures:
            raise self._refusal(self._failures[0])
        if unanswered:
            raise PassingTrouble("Kafka stopped acknowledging records. Check it, then run again.")

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except KafkaException as error:
            raise self._refusal(error.args[0]) from None

    def _refusal(self, error: KafkaError) -> RelakeError:
        if error.code() in (KafkaError._MSG_TIMED_OUT, KafkaError._INVALID_ARG):
            return explained(error, self._cluster.settings)
        return PassingTrouble(f"Kafka did not take a record: {error.str()}. Mend that, run again.")


def ends_of(cluster: Cluster, partitions: Iterable[Partition]) -> Ends:
    ends: Ends = {}
    for partition, offset in cluster.high_watermarks(partitions).items():
        ends.setdefault(partition.topic, {})[partition.number] = offset
    return ends


def copied_since(cluster: Cluster, ends: Mapping[str, Mapping[int, int]]) -> tuple[set[str], bool]:
    """The `COPY_OF` values written since `ends`, and whether Kafka still has all that was."""
    found, whole = set(), True
    there = [topic for topic in ends if cluster.has(topic)]
    for partition, kept in cluster.retained(there).items():
        since = ends[partition.topic].get(partition.number, kept.written)
        whole &= kept.start <= since <= kept.written
        start = min(max(since, kept.start), kept.written)
        unread = KafkaSlice(cluster.settings, partition, start, kept.written, cluster.patience)
        for batch in unread.batches():
            for layout, values in map(laid_out, filter(None, batch.headers)):
                found.add((values[layout.copy_of] or b"").decode(errors="replace"))
    return found, whole and len(there) == len(ends)
