"""A real MySQL."""

import json
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from relake.systems.broker import LOOPBACK, free_port
from support.kafka import eventually


class MySql:
    artifact = "mysql"

    def __init__(self, programs, port):
        self.port = port
        self._client = [programs / "mysql", "--no-defaults", "-NBr", "-uroot"]
        self._client += [f"-h{LOOPBACK}", f"-P{port}"]

    @property
    def connector(self):
        return {
            "connector.class": "io.debezium.connector.mysql.MySqlConnector",
            "database.user": "root",
            "database.server.id": "2",
            "database.include.list": "shop",
            "include.schema.changes": "false",
            "schema.history.internal": "io.debezium.relational.history.MemorySchemaHistory",
        }

    def makes_its_database(self):
        command = [*self._client, "-e", "create database shop"]
        return subprocess.run(command, capture_output=True, check=False).returncode == 0

    def run(self, statements):
        return subprocess.check_output([*self._client, "shop"], input=statements, text=True)

    def tuples(self, columns, table):
        lines = self.run(f"select json_array({columns}) from {table}").splitlines()
        return sorted(tuple(json.loads(line)) for line in lines)


@contextmanager
def mysql(*options):
    if not (found := shutil.which("mysqld")):
        pytest.skip("MySQL is not installed: `mysqld` is not on PATH")
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        server = [found, "--no-defaults", f"--datadir={folder}/data", f"--log-error={folder}/log"]
        server += ["--user=root"] if os.geteuid() == 0 else []
        subprocess.run([*server, "--initialize-insecure"], check=True)
        server += [f"--bind-address={LOOPBACK}", f"--port={port}", f"--socket={folder}/socket"]
        process = subprocess.Popen([*server, "--mysqlx=OFF", "--performance-schema=OFF", *options])
        try:
            database = MySql(Path(found).resolve().parent, port)
            eventually(database.makes_its_database, 120)
            yield database
        finally:
            process.kill()
            process.wait()
