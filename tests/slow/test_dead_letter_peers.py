"""Dead letters that Kafka Connect and Spring Kafka wrote, and CSV that Kafka's own tool reads."""

import re
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import javaproperties
import pytest

from relake.systems.broker import KAFKA_VERSION, LOOPBACK, free_port
from relake.systems.java import jars, java
from support.kafka import eventually
from support.letters import Desk, called, records

pytestmark = pytest.mark.slow

SOURCES = Path(__file__).parent / "peers"
TOOLS = [
    f"org.apache.kafka:{name}:{KAFKA_VERSION}"
    for name in ("kafka-tools", "connect-runtime", "connect-json")
]
SPRING = ["org.springframework.kafka:spring-kafka:4.1.3"]


@contextmanager
def running(source, libraries, arguments, folder):
    """Yields a function that gives the keys that the program has handled from a topic."""
    if not shutil.which("javac"):
        pytest.skip("needs a JDK, to compile the peer")
    path, log = f"{libraries}/*:{folder}/classes", folder / "peer.log"
    compiling = ["javac", "-proc:none", "-cp", path, "-d", folder / "classes", SOURCES / source]
    subprocess.run(compiling, check=True)
    command = [java("The peer"), "-Xmx512m", "-cp", path, *arguments]
    with log.open("w") as out, subprocess.Popen(command, stdout=out, stderr=out) as process:
        try:
            yield lambda topic: re.findall(rf"^handled {topic} (\S+)", log.read_text(), re.M)
        finally:
            process.kill()
            print(log.read_text()[-3000:])


def await_letters(desk, count):
    eventually(lambda: len(records(desk.kafka, desk.dlq)) == count, 120)


@contextmanager
def connect(desk, folder, schemas):
    worker = {
        "bootstrap.servers": desk.kafka.bootstrap,
        "listeners": f"http://{LOOPBACK}:{free_port()}",
        "offset.storage.file.filename": str(folder / "offsets"),
        "key.converter": "org.apache.kafka.connect.storage.StringConverter",
        "value.converter": "org.apache.kafka.connect.json.JsonConverter",
        "value.converter.schemas.enable": str(schemas).lower(),
        "plugin.discovery": "only_scan",
        "consumer.session.timeout.ms": "6000",
    }
    sink = {
        "name": desk.origin,
        "connector.class": "PrintingSink",
        "topics": desk.origin,
        "errors.tolerance": "all",
        "errors.deadletterqueue.topic.name": desk.dlq,
        "errors.deadletterqueue.context.headers.enable": "true",
    }
    files = {folder / "worker.properties": worker, folder / "sink.properties": sink}
    for file, settings in files.items():
        file.write_text(javaproperties.dumps(settings))
    arguments = ["org.apache.kafka.connect.cli.ConnectStandalone", *files]
    with running("PrintingSink.java", jars("Kafka-tools", TOOLS), arguments, folder) as handled:
        yield handled


def test_kafka_connect(kafka, tmp_path):
    desk = Desk(kafka, tmp_path / "workspace", partitions=2)
    for number in range(4):
        desk.consumed(f"k{number}", {"amount": number}, number % 2, [("trace", b"1")])
    for token in ("oops", "worse"):
        desk.consumed(token, token)
    kafka.producer.flush()

    with connect(desk, tmp_path, schemas=True):
        await_letters(desk, 6)
    no_envelope, not_json = desk.json("summary")["causes"]
    assert (no_envelope["count"], no_envelope["class"]) == (4, "schema")
    assert (not_json["count"], not_json["class"]) == (2, "schema")
    assert not_json["exception"].endswith("JsonParseException")

    # The killed worker had committed nothing, so its successor is told where to go on from.
    moving = ["offsets", "reset", *desk.access, "--group", f"connect-{desk.origin}"]
    moving += ["--topic", desk.origin, "--to", "latest", "--create", "--execute"]
    eventually(lambda: called(*moving).code == 0)
    with connect(desk, tmp_path, schemas=False) as handled:
        assert desk.redrive()["redriven"] == 6
        await_letters(desk, 8)
        eventually(lambda: len(handled(desk.origin)) == 4)
        assert sorted(handled(desk.origin)) == ["k0", "k1", "k2", "k3"]
    sent = desk.sent()
    assert [each.partition() for each in sent if each.key() in (b"k1", b"k3")] == [1, 1]
    assert sent[0].headers()[0] == ("trace", b"1")
    assert not [name for each in sent for name, _ in each.headers() if "connect" in name]
    again = desk.json("summary")["causes"][0]
    assert (again["id"], again["attempts"], again["came_back"]) == (not_json["id"], {"2": 2}, 2)


def test_spring_kafka(kafka, tmp_path):
    plain, retried = desks = [Desk(kafka, tmp_path / "workspace") for _ in range(2)]
    kafka.topic(name=f"{retried.origin}-retry")
    for desk in desks:
        desk.dlq = kafka.topic(name=f"{desk.origin}-dlt")
        for number in range(3):
            desk.consumed(f"order-{number}", "fine", headers=[("trace", b"1")])
        desk.consumed("order-9", "poison")
    kafka.producer.flush()
    mended = tmp_path / "mended"
    given = {"brokers": kafka.bootstrap, "plain": plain.origin, "retried": retried.origin}
    arguments = [f"-D{key}={value}" for key, value in (given | {"mended": mended}).items()]

    libraries = jars("Spring-Kafka", SPRING)
    with running(
        "SpringListener.java", libraries, [*arguments, "SpringListener"], tmp_path
    ) as handled:
        for desk in desks:
            await_letters(desk, 4)
            causes = [
                (c["count"], c["class"], c["exception"]) for c in desk.json("summary")["causes"]
            ]
            assert causes == [
                (3, "downstream", "java.net.ConnectException"),
                (1, "validation", "java.lang.IllegalArgumentException"),
            ]
        mended.touch()
        for desk in desks:
            assert desk.redrive()["to"] == {desk.origin: 4}
            await_letters(desk, 5)
            assert handled(desk.origin) == ["order-0", "order-1", "order-2"]
            assert desk.redrive()["redriven"] == 1
            await_letters(desk, 6)
            assert desk.redrive()["held_by"] == {"exhausted": 1}
            *_, first, second = (dict(each.headers()) for each in desk.sent())
            assert first.keys() == second.keys()
            assert all(name.startswith("x-") for name in second)
            assert second["x-original-offset"] == b"3"


def test_kafka_consumer_groups(kafka, tmp_path):
    topic = kafka.topic(2)
    for partition in range(2):
        kafka.send(topic, *"abcdef", partition=partition)
    access = ["--bootstrap-server", kafka.bootstrap, "--group", topic]

    def theirs(*options):
        tool = "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand"
        command = [java("The tool"), "-cp", f"{jars('Kafka-tools', TOOLS)}/*", tool, *access]
        command += ["--reset-offsets", *options]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    def ours(command, *options):
        ran = called("offsets", command, *access, "--workspace", tmp_path, *options)
        assert ran.code == 0, ran.err
        return ran

    def position():
        return sorted(theirs("--all-topics", "--to-current", "--dry-run", "--export").split())

    theirs("--topic", topic, "--to-offset", "5", "--execute")
    assert (
        ours("show", "--export", "csv").out.split()
        == position()
        == [f"{topic},{n},5" for n in "01"]
    )

    plan = tmp_path / "plan.csv"
    plan.write_text(theirs("--topic", f"{topic}:1", "--to-offset", "2", "--dry-run", "--export"))
    backup = ours("reset", "--to", f"@{plan}", "--execute", "--json").json["backup"]
    assert position() == [f"{topic},0,5", f"{topic},1,2"]

    theirs("--from-file", backup, "--execute")
    assert [each["offset"] for each in ours("show", "--json").json["partitions"]] == [5, 5]
