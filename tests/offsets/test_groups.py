"""offsets show and offsets reset."""

import json
import shlex
import uuid
from contextlib import closing, contextmanager
from datetime import timedelta

import pytest
from confluent_kafka import Consumer, TopicPartition

from relake.model.errors import Refused
from relake.model.range import Partition
from relake.systems.kafka import Cluster
from relake.systems.kafka_groups import move
from support.kafka import eventually
from support.letters import called, minutes_ago


class Group:
    """It has read 4 and 6 of the ten records in each of two partitions, stamped a minute apart."""

    def __init__(self, kafka, workspace, config=None, age=0):
        self.kafka, self.name = kafka, f"it's/{uuid.uuid4().hex[:8]}"
        self.topic = kafka.topic(2, config)
        self.access = ["--bootstrap-server", kafka.bootstrap, "--workspace", workspace]
        for partition in range(2):
            for minutes in range(10, 0, -1):
                stamp = minutes_ago(age + minutes)
                kafka.producer.produce(self.topic, "v", partition=partition, timestamp=stamp)
        kafka.producer.flush()
        with self._consumer() as consumer:
            offsets = [TopicPartition(self.topic, *at) for at in enumerate([4, 6])]
            consumer.commit(offsets=offsets, asynchronous=False)

    def run(self, command, *options):
        return called("offsets", command, *self.access, "--group", self.name, *options)

    def position(self):
        with self._consumer() as consumer:
            asked = [TopicPartition(self.topic, number) for number in range(2)]
            return [each.offset for each in consumer.committed(asked)]

    @contextmanager
    def live(self):
        with self._consumer() as consumer:
            consumer.subscribe([self.topic])
            eventually(lambda: consumer.poll(0.1))
            yield

    def _consumer(self):
        settings = {"group.id": self.name, "enable.auto.commit": False}
        return closing(Consumer({**self.kafka.settings, **settings}))


@pytest.fixture
def group(kafka, tmp_path):
    return Group(kafka, tmp_path / "work space")


def test_show_gives_state_position_lag_and_its_age(group):
    found = group.run("show", "--json").json
    assert (found["state"], found["lag"], found["warnings"]) == ("empty", 10, [])
    assert [(each["offset"], each["lag"]) for each in found["partitions"]] == [(4, 6), (6, 4)]
    assert [each["lag_seconds"] // 60 for each in found["partitions"]] == [6, 4]
    assert "is empty, 10 offsets behind" in group.run("show").out
    assert group.run("show", "--export", "csv").out == f"{group.topic},0,4\n{group.topic},1,6\n"
    assert group.run("show", "--export", "spark").json == {group.topic: {"0": 4, "1": 6}}


def test_show_warns_of_what_is_lost_or_about_to_be(kafka, tmp_path):
    group = Group(kafka, tmp_path, {"retention.ms": str(7 * 86_400_000)}, age=6 * 24 * 60)
    kafka.trim(group.topic, 5)
    below, record, offsets = group.run("show", "--json").json["warnings"]
    assert "below the log's start" in below
    assert f"unread record of {group.topic}:1 may expire in 23h" in record
    assert "offsets may expire in 23h" in offsets


def test_a_reset_previews_then_moves_and_prints_the_command_that_restores(group):
    preview = group.run("reset", "--to", "earliest")
    assert ("10 offsets to read again" in preview.out, group.position()) == (True, [4, 6])
    done = group.run("reset", "--to", "earliest", "--execute")
    assert group.position() == [0, 0]
    assert group.run("reset", "--to", "0", "--execute").out.startswith("Nothing to do")
    assert called(*shlex.split(done.out.splitlines()[-1])[1:]).code == 0
    assert group.position() == [4, 6]


@pytest.mark.parametrize(
    ("options", "position"),
    [
        ("--to latest", [10, 10]),
        ("--to -150s", [8, 8]),
        ("--to -1s", [10, 10]),
        ("--shift-by -3", [1, 3]),
        ("--to latest --shift-by -1 --topic {topic}:1", [4, 9]),
        ('--to {{"{topic}":{{"0":2}}}}', [2, 6]),
    ],
)
def test_targets(group, options, position):
    assert group.run("reset", *options.format(topic=group.topic).split(), "--execute").code == 0
    assert group.position() == position


def test_a_csv_of_several_groups_as_a_spreadsheet_saves_it(group, tmp_path):
    lines = [f'"{group.name}", {group.topic},0,1', "", f"other,{group.topic},0,9"]
    (tmp_path / "plan.csv").write_text("\ufeff" + "\r\n".join(lines))
    assert group.run("reset", "--to", f"@{tmp_path}/plan.csv", "--execute").code == 0
    assert group.position() == [1, 6]


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ("--to 11", 3),
        ("--shift-by -5", 3),
        ('--to {{"{topic}":{{"2":0}}}}', 3),
        ("--to 0 --topic {topic}:2", 2),
        ("--to 2999-01-01T00:00Z", 2),
        ("--to 2020-01-01T00:00", 2),
        ("", 2),
    ],
)
def test_a_target_that_does_not_fit_moves_nothing(group, options, code):
    ran = group.run("reset", *options.format(topic=group.topic).split(), "--execute")
    assert (ran.code, group.position()) == (code, [4, 6])


def test_a_live_group_is_refused_even_if_it_joined_after_the_check(group):
    with group.live():
        assert group.run("show", "--json").json["state"] == "stable"
        ran = group.run("reset", "--to", "earliest", "--execute")
        cluster = Cluster(group.kafka.settings, timedelta(seconds=10))
        with pytest.raises(Refused, match="has joined"):
            move(cluster, group.name, {Partition(group.topic, 0): 0})
    assert (ran.code, "is live" in ran.err, group.position()) == (3, True, [4, 6])


def test_a_mistyped_group_is_created_only_when_asked(group):
    meant, group.name = group.name, f"{group.name}x"
    options = ("--to", "3", "--topic", group.topic, "--execute")
    ran = group.run("reset", *options)
    assert (ran.code, repr(meant) in ran.err, group.run("show").code) == (3, True, 3)
    assert json.loads(group.run("reset", *options, "--create", "--json").out)["backup"] is None
    assert group.position() == [3, 3]
