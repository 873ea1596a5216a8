"""A throwaway Apache Kafka broker on loopback, for the demo and the tests."""

import base64
import socket
import subprocess
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Self

import javaproperties
from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient
from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_fixed

from relake.model.errors import PassingTrouble
from relake.systems import progress
from relake.systems.java import jars, java

KAFKA_VERSION = "4.4.0"
LOOPBACK = "127.0.0.1"
START_SECONDS = 120
ONE_NODE = {
    "process.roles": "broker,controller",
    "node.id": "1",
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "offsets.topic.num.partitions": "1",
    "offsets.topic.replication.factor": "1",
    "transaction.state.log.num.partitions": "1",
    "transaction.state.log.replication.factor": "1",
    "transaction.state.log.min.isr": "1",
    "group.initial.rebalance.delay.ms": "0",
    "auto.create.topics.enable": "false",
    "log.retention.ms": "-1",  # records stamped in the past would expire at once
}


def kafka_jars() -> Path:
    return jars("Kafka", [f"org.apache.kafka:kafka_2.13:{KAFKA_VERSION}"])


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as listener:
        return int(listener.getsockname()[1])


class Broker:
    """One KRaft node that keeps its data in `folder`.

    `listeners` names further security protocols to listen on; `ports` says where each is.
    """

    def __init__(
        self,
        folder: Path,
        settings: Mapping[str, str] | None = None,
        listeners: tuple[str, ...] = (),
    ) -> None:
        self.folder = folder
        self.ports = {name: free_port() for name in ("PLAINTEXT", "CONTROLLER", *listeners)}
        self.bootstrap = f"{LOOPBACK}:{self.ports['PLAINTEXT']}"
        self.process: subprocess.Popen[bytes] | None = None
        self._settings = ONE_NODE | self._addresses() | dict(settings or {})

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        """Start the node; after a `stop`, with the data and the ports that it had."""
        launch = [java("The Kafka broker"), "-Xmx1g", "-XX:+UseParallelGC", "-cp"]
        launch.append(f"{kafka_jars()}/*")
        self.folder.mkdir(parents=True, exist_ok=True)
        config = self.folder / "server.properties"
        config.write_text(javaproperties.dumps(self._settings))
        with progress.step("Starting Kafka"), (self.folder / "broker.log").open("ab") as log:
            if not (self.folder / "data").exists():
                # Hex first, because an id that starts with a dash is read as an option.
                cluster = base64.urlsafe_b64encode(uuid.uuid4().hex[:16].encode()).decode()[:22]
                arguments = ["kafka.tools.StorageTool", "format", "-t", cluster, "-c", str(config)]
                subprocess.run([*launch, *arguments], stdout=log, stderr=log, check=False)
            self.process = subprocess.Popen(
                [*launch, "kafka.Kafka", str(config)], stdout=log, stderr=log
            )
            try:
                self._wait_until_listening(self.process)
            except BaseException:
                self.stop()
                raise

    def stop(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()

    def _addresses(self) -> dict[str, str]:
        urls = {name: f"{name}://{LOOPBACK}:{port}" for name, port in self.ports.items()}
        protocols = {name: "PLAINTEXT" if name == "CONTROLLER" else name for name in urls}
        return {
            "listeners": ",".join(urls.values()),
            "advertised.listeners": ",".join(urls.values()),
            "listener.security.protocol.map": ",".join(map(":".join, protocols.items())),
            "controller.quorum.voters": f"1@{LOOPBACK}:{self.ports['CONTROLLER']}",
            "log.dirs": str(self.folder / "data"),
        }

    def _wait_until_listening(self, process: subprocess.Popen[bytes]) -> None:
        out_of_time = stop_after_delay(START_SECONDS)
        try:
            for attempt in Retrying(
                retry=retry_if_exception_type(OSError),
                stop=lambda state: out_of_time(state) or process.poll() is not None,
                wait=wait_fixed(0.05),
                reraise=True,
            ):
                with attempt:
                    socket.create_connection((LOOPBACK, self.ports["PLAINTEXT"])).close()
                    self._check_registered()
        except OSError:
            log = self.folder / "broker.log"
            raise PassingTrouble(f"Kafka did not start; {log} says why.") from None

    def _check_registered(self) -> None:
        """The port opens first, and a client that asks too early waits minutes for a controller."""
        client = AdminClient({"bootstrap.servers": self.bootstrap, "log_level": 0})
        try:
            if client.list_topics(timeout=5).controller_id >= 0:
                return
        except KafkaException:
            pass
        raise ConnectionError
