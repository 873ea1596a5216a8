"""A real Postgres, and real Debezium in Kafka Connect to follow it."""

import json
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import javaproperties
import pytest

from relake.systems.broker import KAFKA_VERSION, LOOPBACK, free_port
from relake.systems.java import jars, java

DEBEZIUM = [
    f"org.apache.kafka:connect-runtime:{KAFKA_VERSION}",
    "io.debezium:debezium-connector-postgres:3.7.1.Final",
]


class Postgres:
    def __init__(self, programs, port):
        self.programs, self.port = programs, port

    def run(self, statements):
        psql = [self.programs / "psql", "-XqAt", "-vON_ERROR_STOP=1", "-Upostgres"]
        command = [*psql, f"-h{LOOPBACK}", f"-p{self.port}"]
        return subprocess.check_output(command, input=statements, text=True)

    def rows(self, query):
        return json.loads(self.run(f"select json_agg(q) from ({query}) q"))


@contextmanager
def postgres():
    found = shutil.which("postgres") or next(
        Path("/usr/lib/postgresql").glob("*/bin/postgres"), None
    )
    if not found:
        pytest.skip("PostgreSQL is not installed")
    programs, port = Path(found).resolve().parent, free_port()
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [programs / program, "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        options = f"-h {LOOPBACK} -p {port} -k '' -c wal_level=logical -c fsync=off"
        run("pg_ctl", "-l", "log", "-o", options, "start")
        try:
            yield Postgres(programs, port)
        finally:
            run("pg_ctl", "-m", "immediate", "stop")


@contextmanager
def debezium(folder, database, bootstrap, prefix):
    converter = "org.apache.kafka.connect.json.JsonConverter"
    worker = {
        "bootstrap.servers": bootstrap,
        "key.converter": converter,
        "value.converter": converter,
        "offset.storage.file.filename": "offsets",
        "listeners": f"http://{LOOPBACK}:{free_port()}",
        "plugin.discovery": "service_load",
    }
    connector = {
        "name": prefix,
        "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
        "plugin.name": "pgoutput",
        "topic.prefix": prefix,
        "skipped.operations": "none",
        "database.hostname": LOOPBACK,
        "database.port": str(database.port),
        "database.user": "postgres",
        "database.dbname": "postgres",
    }
    for name, settings in {"worker": worker, "connector": connector}.items():
        (folder / name).write_text(javaproperties.dumps(settings))
    command = [java("Debezium"), "-Xmx512m", "-cp", f"{jars('Debezium', DEBEZIUM)}/*"]
    command += ["org.apache.kafka.connect.cli.ConnectStandalone", "worker", "connector"]
    with (folder / "connect.log").open("w") as log:
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
    try:
        yield
    finally:
        process.kill()
        process.wait()
