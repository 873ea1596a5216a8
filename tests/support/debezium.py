"""Real Debezium in Kafka Connect, following a database."""

import subprocess
from contextlib import contextmanager

import javaproperties

from relake.systems.broker import KAFKA_VERSION, LOOPBACK, free_port
from relake.systems.java import jars, java

VERSION = "3.7.1.Final"


@contextmanager
def debezium(folder, database, bootstrap, prefix, settings=None, flush_ms=60_000):
    """It is killed on exit. Started again in that folder, it goes on from its last flush."""
    converter = "org.apache.kafka.connect.json.JsonConverter"
    worker = {
        "bootstrap.servers": bootstrap,
        "key.converter": converter,
        "value.converter": converter,
        "offset.storage.file.filename": "offsets",
        "offset.flush.interval.ms": str(flush_ms),
        "listeners": f"http://{LOOPBACK}:{free_port()}",
        "plugin.discovery": "service_load",
    }
    connector = {
        "name": prefix,
        "topic.prefix": prefix,
        "skipped.operations": "none",
        "database.hostname": LOOPBACK,
        "database.port": str(database.port),
        **database.connector,
        **(settings or {}),
    }
    folder.mkdir(exist_ok=True)
    for name, written in {"worker": worker, "connector": connector}.items():
        (folder / name).write_text(javaproperties.dumps(written))
    artifacts = [
        f"org.apache.kafka:connect-runtime:{KAFKA_VERSION}",
        f"io.debezium:debezium-connector-{database.artifact}:{VERSION}",
    ]
    command = [java("Debezium"), "-Xmx512m", "-XX:TieredStopAtLevel=1"]
    command += ["-cp", f"{jars('Debezium', artifacts)}/*"]
    command += ["org.apache.kafka.connect.cli.ConnectStandalone", "worker", "connector"]
    with (folder / "connect.log").open("a") as log:
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
    try:
        yield
    finally:
        process.kill()
        process.wait()
