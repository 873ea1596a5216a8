"""A redrive against a broker that says no, or that dies."""

import pytest
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)

from relake.systems.broker import Broker
from support.kafka import Kafka, eventually
from support.letters import Desk

pytestmark = pytest.mark.slow

WITH_ACLS = {
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "allow.everyone.if.no.acl.found": "true",
}


def test_a_topic_that_may_not_be_written_is_refused_before_the_first_send(tmp_path):
    with Broker(tmp_path / "kafka", WITH_ACLS) as broker:
        desk = Desk(Kafka(broker.bootstrap), tmp_path / "workspace")
        desk.failed("k", "v")
        assert desk.run("redrive").code == 0
        topic = ResourceType.TOPIC, desk.origin, ResourcePatternType.LITERAL
        read_only = AclBinding(*topic, "User:*", "*", AclOperation.READ, AclPermissionType.ALLOW)
        desk.kafka.admin.create_acls([read_only])[read_only].result()
        eventually(lambda: desk.run("redrive").code == 3)
        ran = desk.run("redrive", "--execute")
        assert (ran.code, "may not both write and read" in ran.err, desk.sent()) == (3, True, [])


def test_a_broker_that_dies_midway_costs_no_letter_and_doubles_none(tmp_path):
    values = [b"%d" % number for number in range(1000)]
    with Broker(tmp_path / "kafka") as broker:
        desk = Desk(Kafka(broker.bootstrap), tmp_path / "workspace")
        for value in values:
            desk.failed("k", value)
        with desk.start() as process:
            eventually(desk.sent)
            broker.stop()
            process.communicate(timeout=120)
        assert process.returncode == 75
        broker.start()
        assert 0 < desk.redrive()["redriven"] < len(values)
        assert desk.values_sent() == values
