"""Writing dead letters as their frameworks do, and running the commands that handle them."""

import contextlib
import io
import signal
import subprocess
import threading
import time

from confluent_kafka import Consumer, KafkaError, TopicPartition

from relake.cli import main
from support.cli import COMMAND, Ran
from support.kafka import encoded

TIMEOUT = ("java.net.SocketTimeoutException", "Read timed out after 3000 ms")
INVALID = ("jakarta.validation.ValidationException", "amount must be positive, was -5")


def called(*arguments):
    """Runs a command in this process, which saves a second of imports."""
    out, err, code = io.StringIO(), io.StringIO(), 0
    on_terminate = signal.getsignal(signal.SIGTERM)
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            main([*map(str, arguments)])
        except SystemExit as stop:
            code = stop.code
    signal.signal(signal.SIGTERM, on_terminate)
    return Ran(code, out.getvalue(), err.getvalue())


def records(kafka, topic, partitions=1, start=0):
    """What a Java consumer sees by default, which includes aborted records."""
    settings = {"group.id": "test", "enable.partition.eof": True, "fetch.wait.max.ms": 5}
    settings |= {"isolation.level": "read_uncommitted", "enable.auto.commit": False}
    found, unfinished = [], set(range(partitions))
    with contextlib.closing(Consumer({**kafka.settings, **settings})) as consumer:
        consumer.assign([TopicPartition(topic, number, start) for number in unfinished])
        while unfinished:
            message = consumer.poll(30)
            if message.error():
                assert message.error().code() == KafkaError._PARTITION_EOF, message.error()
                unfinished.discard(message.partition())
            else:
                found.append(message)
    return sorted(found, key=lambda message: (message.partition(), message.offset()))


def error_headers(topic, partition, offset, error=TIMEOUT):
    return [
        ("x-original-topic", topic),
        ("x-original-partition", str(partition)),
        ("x-original-offset", str(offset)),
        ("x-error-class", error[0]),
        ("x-error-message", error[1]),
    ]


def spring_headers(topic, partition, offset, error=TIMEOUT, prefix="kafka_dlt-", frames=3):
    wrapper = "org.springframework.kafka.listener.ListenerExecutionFailedException"
    stack = (
        "\tat org.springframework.kafka.listener.Container.invoke(Container.java:2874)\n" * frames
    )
    trace = f"{wrapper}: Listener failed\n{stack}Caused by: {error[0]}: {error[1]}\n\t... 12 more\n"
    return [
        (f"{prefix}exception-fqcn", wrapper),
        (f"{prefix}exception-cause-fqcn", error[0]),
        (f"{prefix}exception-message", f"Listener failed; {error[1]}"),
        (f"{prefix}exception-stacktrace", trace),
        (f"{prefix}original-topic", topic),
        (f"{prefix}original-partition", partition.to_bytes(4)),
        (f"{prefix}original-offset", offset.to_bytes(8)),
        (f"{prefix}original-timestamp", (1_700_000_000_000).to_bytes(8)),
        (f"{prefix}original-timestamp-type", "CreateTime"),
    ]


class Desk:
    """An origin topic, its dead-letter topic, and a workspace."""

    def __init__(self, kafka, workspace, partitions=1, origin_config=None, dlq_config=None):
        self.kafka, self.workspace, self.partitions = kafka, workspace, partitions
        self.origin = kafka.topic(partitions, origin_config)
        self.dlq = kafka.topic(config=dlq_config)
        self.access = ["--bootstrap-server", kafka.bootstrap, "--workspace", workspace]
        self._ends = [0] * partitions

    def consumed(self, key, value, partition=0, headers=()):
        """A record in the origin. It must come before any redrive, for its offset to be known."""
        self.kafka.producer.produce(self.origin, encoded(value), key, partition, headers=[*headers])
        self._ends[partition] += 1
        return self._ends[partition] - 1

    def failed(
        self, key, value, error=TIMEOUT, partition=0, headers=(), family=error_headers, **at
    ):
        offset = self.consumed(key, value, partition, headers)
        self.write(key, value, [*headers, *family(self.origin, partition, offset, error)], **at)

    def write(self, key, value, headers=(), **at):
        self.kafka.producer.produce(self.dlq, encoded(value), key, 0, headers=[*headers], **at)

    def arguments(self, command, *options):
        assert self.kafka.producer.flush(60) == 0
        return ["dlq", command, *map(str, [*self.access, "--topic", self.dlq, *options])]

    def run(self, command, *options):
        return called(*self.arguments(command, *options))

    def json(self, command, *options):
        ran = self.run(command, *options, "--json")
        assert ran.code == 0, ran.err
        return ran.json

    def redrive(self, *options):
        return self.json("redrive", "--rate", 0, *options, "--execute")

    def start(self, *options):
        command = [*COMMAND, *self.arguments("redrive", *options, "--execute", "--json")]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    def sent(self):
        """What was added to the origin since it was set up."""
        found = records(self.kafka, self.origin, self.partitions)
        return [each for each in found if each.offset() >= self._ends[each.partition()]]

    def values_sent(self):
        return [each.value() for each in self.sent()]

    @contextlib.contextmanager
    def still_failing(self, headers_for):
        """A consumer of the origin that dead-letters every new record."""
        done = threading.Event()
        settings = {**self.kafka.settings, "group.id": "test", "fetch.wait.max.ms": 10}

        def consume():
            with contextlib.closing(
                Consumer({**settings, "enable.auto.commit": False})
            ) as consumer:
                consumer.assign(
                    [TopicPartition(self.origin, *end) for end in enumerate(self._ends)]
                )
                while not done.is_set():
                    if (message := consumer.poll(0.05)) is not None:
                        self.write(message.key(), message.value(), headers_for(message))

        self.kafka.producer.flush(60)
        thread = threading.Thread(target=consume)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()


def as_spring_would(message):
    place = message.topic(), message.partition(), message.offset()
    return [*message.headers(), *spring_headers(*place)]


def minutes_ago(minutes):
    return int((time.time() - minutes * 60) * 1000)
