"""Asking a Kafka cluster what it holds."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future, wait
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

from confluent_kafka import (
    ConsumerGroupTopicPartitions,
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, ConfigResource, OffsetSpec

from relake.model.errors import PassingTrouble, Refused, RelakeError, UsageError
from relake.model.range import Partition, Retained
from relake.model.times import to_millis
from relake.systems.progress import log
from relake.systems.retry import patiently

REQUEST_SECONDS = 10.0
QUIET = {"logger": log.getChild("kafka"), "enable.metrics.push": False}
POLL_SECONDS = 0.05
SIGN_IN_FAULTS = (KafkaError._AUTHENTICATION, KafkaError.SASL_AUTHENTICATION_FAILED)
LOST_CONNECTION = re.compile(
    r"transport failure|Disconnected|Timed out|connect to server|resolve host"
)
LASTING_TLS_FAULT = re.compile(
    r"certificate verify failed|alert (bad|unknown|certificate|handshake)"
)
DENIALS = (
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
)


def explained(error: KafkaError, settings: Mapping[str, Any]) -> RelakeError:
    brokers = settings["bootstrap.servers"]
    if error.code() == KafkaError._INVALID_ARG:
        return UsageError(f"A Kafka setting is wrong: {error.str()}")
    if error.code() in DENIALS:
        return Refused(
            f"Kafka at {brokers} refused: {error.str()}. An ACL is missing: a replay needs"
            " Describe and Read on its topics, and Describe on a group that it names."
        )
    if remedy := _remedy(error):
        return Refused(f"Kafka at {brokers} could not be signed in to: {error.str()}. {remedy}")
    return PassingTrouble(
        f"Kafka at {brokers} did not answer: {error.str()}. Check the address,"
        " `security.protocol` and that the brokers are up, then run again."
    )


def _remedy(error: KafkaError) -> str | None:
    """For a failure to connect that waiting will not mend."""
    said = error.str()
    if error.code() in SIGN_IN_FAULTS and not LOST_CONNECTION.search(said):
        return "Check the user, the password or client secret, and `sasl.mechanism`."
    if LASTING_TLS_FAULT.search(said):
        return "Check the trust store, the client's certificate and the broker's host name."
    return None


class Trouble:
    """Hears what librdkafka tells only its error callback, while it retries for ever."""

    def __init__(self) -> None:
        self.lasting: KafkaError | None = None
        self.last: KafkaError | None = None

    def __call__(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self.last = error
        if _remedy(error):
            self.lasting = self.lasting or error

    def raise_lasting(self) -> None:
        if self.lasting:
            raise KafkaException(self.lasting)


class Cluster:
    def __init__(self, settings: Mapping[str, Any], patience: timedelta) -> None:
        self.settings = settings
        self.patience = patience
        self._timeout = min(REQUEST_SECONDS, max(patience.total_seconds(), 1))

    @cached_property
    def admin(self) -> AdminClient:
        """Signed in, so that a wrong password fails here and does not pass for a timeout."""
        if sign := self.settings.get("oauth_cb"):
            sign(None)
        trouble = Trouble()
        settings: dict[str, Any] = {**self.settings, **QUIET, "error_cb": trouble}
        try:
            admin = AdminClient(settings)
            greeting = admin.describe_cluster(**self.in_time)
            while wait([greeting], POLL_SECONDS).not_done:
                admin.poll(0)
                trouble.raise_lasting()
            failure = greeting.exception()
            if failure and failure.args[0].code() == KafkaError._TIMED_OUT:
                raise KafkaException(trouble.last) if trouble.last else failure
        except KafkaException as error:
            raise explained(error.args[0], self.settings) from None
        return admin

    def ask[T](self, question: Callable[[], T]) -> T:
        """Calls the cluster, waits out passing trouble, and explains any other."""

        def once() -> T:
            try:
                return question()
            except KafkaException as error:
                raise explained(error.args[0], self.settings) from None

        return patiently(once, self.patience)

    @cached_property
    def id(self) -> str | None:
        described = self.ask(lambda: self.admin.describe_cluster(**self.in_time).result())
        return str(described.cluster_id) if described.cluster_id else None

    def retained(self, topics: Sequence[str]) -> dict[Partition, Retained]:
        described = {topic: self.described(topic) for topic in topics}
        settings = {topic: self.topic_settings(topic) for topic in topics}
        partitions = sorted(
            Partition(topic, each.id) for topic in topics for each in described[topic].partitions
        )
        starts = self._offsets(partitions, OffsetSpec.earliest())
        ends = self._offsets(partitions, OffsetSpec.latest(), IsolationLevel.READ_COMMITTED)
        written = self._offsets(partitions, OffsetSpec.latest())
        return {
            partition: Retained(
                starts[partition],
                max(ends[partition], starts[partition]),
                written[partition],
                _topic_id(described[partition.topic]),
                # A topic whose settings cannot be seen may be compacted, so it is taken to be.
                compacted="compact" in settings[partition.topic].get("cleanup.policy", "compact"),
                stamped_on_arrival=settings[partition.topic].get("message.timestamp.type")
                == "LogAppendTime",
            )
            for partition in partitions
        }

    def high_watermarks(self, partitions: Iterable[Partition]) -> dict[Partition, int]:
        return self._offsets(list(partitions), OffsetSpec.latest())

    def has(self, topic: str) -> bool:
        try:
            return bool(self.described(topic))
        except UsageError:
            return False

    def retention(self, topic: str) -> timedelta | None:
        """How long the topic keeps a record, where time limits that."""
        settings = self.topic_settings(topic)
        millis = int(settings.get("retention.ms", -1))
        limited = "delete" in settings.get("cleanup.policy", "") and 0 <= millis < 2**43
        return timedelta(milliseconds=millis) if limited else None

    def topic_id(self, topic: str) -> str | None:
        return _topic_id(self.described(topic))

    def topic_settings(self, topic: str) -> dict[str, str]:
        """Empty where the user may read a topic but not its settings."""
        resource = ConfigResource(ConfigResource.Type.TOPIC, topic)
        try:
            entries = self.ask(
                lambda: self.admin.describe_configs([resource], **self.in_time)[resource].result()
            )
        except Refused:
            return {}
        return {key: entry.value for key, entry in entries.items()}

    def first_stamped(self, partitions: Iterable[Partition], at: datetime) -> dict[Partition, int]:
        """The first offset stamped at or after `at`, in the partitions that have one."""
        # Negative timestamps are Kafka's codes for "earliest" and "latest".
        found = self._offsets(list(partitions), OffsetSpec.for_timestamp(max(to_millis(at), 0)))
        return {partition: offset for partition, offset in found.items() if offset >= 0}

    def oldest_stamps(self, partitions: Iterable[Partition]) -> dict[Partition, int]:
        """The timestamp of the first record kept, in the partitions that have one."""
        found = self._listed(list(partitions), OffsetSpec.for_timestamp(0))
        return {partition: at.timestamp for partition, at in found.items() if at.offset >= 0}

    def committed(self, group: str) -> dict[Partition, int]:
        request = [ConsumerGroupTopicPartitions(group)]

        def listed() -> dict[Partition, int]:
            answer = self.admin.list_consumer_group_offsets(request, **self.in_time)
            partitions = answer[group].result().topic_partitions
            # A partition that failed has no offset, and would pass for one that was never read.
            if error := next((each.error for each in partitions if each.error), None):
                raise KafkaException(error)
            return {Partition(p.topic, p.partition): p.offset for p in partitions if p.offset >= 0}

        return self.ask(listed)

    @property
    def in_time(self) -> dict[str, Any]:
        return {"request_timeout": self._timeout}

    def described(self, topic: str) -> Any:
        def describe() -> Any:
            try:
                asked = self.admin.describe_topics(
                    TopicCollection([topic]), include_authorized_operations=True, **self.in_time
                )
                return asked[topic].result()
            except KafkaException as error:
                absent = (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError.TOPIC_EXCEPTION)
                if error.args[0].code() not in absent:
                    raise
                brokers = self.settings["bootstrap.servers"]
                raise UsageError(
                    f"Kafka at {brokers} has no topic {topic!r}. Check its name."
                ) from None

        return self.ask(describe)

    def _offsets(
        self,
        partitions: list[Partition],
        which: OffsetSpec,
        isolation: IsolationLevel = IsolationLevel.READ_UNCOMMITTED,
    ) -> dict[Partition, int]:
        return {key: at.offset for key, at in self._listed(partitions, which, isolation).items()}

    def _listed(
        self,
        partitions: list[Partition],
        which: OffsetSpec,
        isolation: IsolationLevel = IsolationLevel.READ_UNCOMMITTED,
    ) -> dict[Partition, Any]:
        def listed() -> dict[Partition, Any]:
            request = {TopicPartition(*partition): which for partition in partitions}
            answers: dict[TopicPartition, Future[Any]] = self.admin.list_offsets(
                request, isolation_level=isolation, **self.in_time
            )
            return {Partition(at.topic, at.partition): it.result() for at, it in answers.items()}

        return self.ask(listed) if partitions else {}


def _topic_id(described: Any) -> str | None:
    """Brokers before 2.8 have no topic ids, and answer with zeros."""
    topic_id = described.topic_id
    known = topic_id.get_most_significant_bits() or topic_id.get_least_significant_bits()
    return str(topic_id).replace("+", "-").replace("/", "_") if known else None
