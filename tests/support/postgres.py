"""A real Postgres."""

import json
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from relake.systems.broker import LOOPBACK, free_port


class Postgres:
    artifact = "postgres"

    def __init__(self, programs, port):
        self.programs, self.port = programs, port

    @property
    def connector(self):
        return {
            "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
            "plugin.name": "pgoutput",
            "database.user": "postgres",
            "database.dbname": "postgres",
        }

    @property
    def _client(self):
        psql = [self.programs / "psql", "-XqAt", "-vON_ERROR_STOP=1", "-Upostgres"]
        return [*psql, f"-h{LOOPBACK}", f"-p{self.port}"]

    def run(self, statements):
        return subprocess.check_output(self._client, input=statements, text=True)

    @contextmanager
    def transaction(self, statements):
        """Runs the statements on entry, and commits them on exit."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(self._client, text=True, **pipes) as session:
            print(f"begin; {statements}; select 'open';", file=session.stdin, flush=True)
            assert session.stdout.readline() == "open\n"
            yield
            session.communicate("commit;")
        assert session.returncode == 0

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
