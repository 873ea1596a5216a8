"""A consumer group's state, and moving its offsets."""

from dataclasses import dataclass
from datetime import timedelta

from confluent_kafka import ConsumerGroupTopicPartitions, KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import ConfigResource

from relake.model.errors import Refused
from relake.model.position import Offsets
from relake.systems.kafka import Cluster

DEFAULT_OFFSETS_RETENTION = timedelta(days=7)
HAS_MEMBERS = (
    KafkaError.UNKNOWN_MEMBER_ID,
    KafkaError.REBALANCE_IN_PROGRESS,
    KafkaError.ILLEGAL_GENERATION,
    KafkaError.STALE_MEMBER_EPOCH,
)


@dataclass(frozen=True)
class Group:
    name: str
    state: str
    """Kafka's own word, in lower case. A group that it does not know is `dead`."""
    members: tuple[str, ...]
    offsets: Offsets

    @property
    def known(self) -> bool:
        return self.state != "dead" or bool(self.offsets)

    @property
    def live(self) -> bool:
        return self.state not in ("empty", "dead")


def group_named(cluster: Cluster, name: str) -> Group:
    def describe() -> tuple[str, tuple[str, ...]]:
        try:
            found = cluster.admin.describe_consumer_groups([name], **cluster.in_time)[name].result()
        except KafkaException as error:
            if error.args[0].code() != KafkaError.GROUP_ID_NOT_FOUND:
                raise
            return "dead", ()
        members = (f"{member.client_id} at {member.host.lstrip('/')}" for member in found.members)
        return found.state.name.lower().replace("_", " "), tuple(members)

    return Group(name, *cluster.ask(describe), cluster.committed(name))


def group_names(cluster: Cluster) -> list[str]:
    listed = cluster.ask(lambda: cluster.admin.list_consumer_groups(**cluster.in_time).result())
    return sorted(group.group_id for group in listed.valid)


def offsets_retention(cluster: Cluster) -> timedelta:
    """How long a group with no members keeps its offsets: Kafka's default, if it will not say."""

    def minutes() -> int:
        node = cluster.admin.describe_cluster(**cluster.in_time).result().nodes[0]
        broker = ConfigResource(ConfigResource.Type.BROKER, str(node.id))
        settings = cluster.admin.describe_configs([broker], **cluster.in_time)[broker].result()
        return int(settings["offsets.retention.minutes"].value)

    try:
        return timedelta(minutes=cluster.ask(minutes))
    except Refused, KeyError:
        return DEFAULT_OFFSETS_RETENTION


def move(cluster: Cluster, group: str, offsets: Offsets) -> None:
    wanted = [TopicPartition(*partition, offset) for partition, offset in offsets.items()]

    def alter() -> None:
        request = [ConsumerGroupTopicPartitions(group, wanted)]
        answer = cluster.admin.alter_consumer_group_offsets(request, **cluster.in_time)
        # The call itself succeeds on a live group: the error is on each partition.
        for partition in answer[group].result().topic_partitions:
            if partition.error and partition.error.code() in HAS_MEMBERS:
                raise Refused(
                    f"A consumer has joined the group {group!r}, so nothing was moved. Stop it,"
                    " then run again."
                )
            if partition.error:
                raise KafkaException(partition.error)

    cluster.ask(alter)
