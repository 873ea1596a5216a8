"""One job on a standalone cluster and behind a Spark Connect server."""

import json
import os
import subprocess
import sys
import sysconfig
import venv
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pytest

from relake.systems.broker import LOOPBACK, free_port
from relake.systems.engines.local_spark import DELTA, delta_jars
from relake.systems.java import pyspark_jars
from support import incident
from support.cli import relake
from support.kafka import eventually
from support.servers import QUICK_JAVA, running

pytestmark = pytest.mark.slow

SPARK_HOME = pyspark_jars().parent
SMALL = {
    "spark.driver.host": LOOPBACK,
    "spark.ui.enabled": "false",
    "spark.master.rest.enabled": "false",
    "spark.sql.shuffle.partitions": "2",
    "spark.databricks.delta.snapshotPartitions": "1",
}


@pytest.fixture
def job(tmp_path, kafka):
    job_file = incident.incident(tmp_path / "job")
    incident.move_to_kafka(job_file, kafka)
    return job_file


def spark_environment(folder, python, settings):
    lines = (f"{key} {value}\n" for key, value in (SMALL | settings).items())
    (folder / "spark-defaults.conf").write_text("".join(lines))
    return os.environ | {
        **QUICK_JAVA,
        "PATH": f"{SPARK_HOME}/bin{os.pathsep}{os.environ['PATH']}",
        "PYSPARK_PYTHON": str(python),
        "SPARK_CONF_DIR": str(folder),
        "SPARK_HOME": str(SPARK_HOME),
        "SPARK_LOCAL_IP": LOOPBACK,
        "SPARK_SCALA_VERSION": "2.13",
    }


def python_without_relake(folder):
    """A node's Python: this environment's libraries, less the package that has to be shipped."""
    venv.create(folder, with_pip=True)
    libraries = folder / "libraries"
    libraries.mkdir()
    for library in Path(sysconfig.get_path("purelib")).iterdir():
        if "relake" not in library.name:
            (libraries / library.name).symlink_to(library)
    (next(folder.glob("lib/*/site-packages")) / "libraries.pth").write_text(str(libraries))
    python = folder / "bin/python"
    assert subprocess.run([python, "-c", "import relake"], capture_output=True).returncode
    return python


def reading_executor(workers, broker_port):
    """An executor, one of whose Python processes is connected to the broker."""
    for executor in (child for worker in workers for child in worker.children()):
        with suppress(psutil.NoSuchProcess):
            for process in executor.children(recursive=True):
                if any(c.raddr and c.raddr.port == broker_port for c in process.net_connections()):
                    return executor
    return None


def assert_exact(receipt, job):
    assert (receipt["status"], receipt["engine"]) == ("applied", "spark")
    assert incident.counts_in(receipt) == incident.right_counts(job)
    assert sum(receipt["timeline"]["records"]) == receipt["records"]["offsets"]
    assert incident.rows_in(job.parent / "lake/orders") == incident.right_rows(job)


def test_counts_stay_exact_when_an_executor_is_killed_mid_read(tmp_path, job, broker):
    port = free_port()
    master = f"spark://{LOOPBACK}:{port}"
    settings = {"spark.master": master, "spark.jars": ",".join(delta_jars())}
    env = spark_environment(tmp_path, python_without_relake(tmp_path / "node"), settings)

    def daemon(name, kind, *arguments, port=None):
        command = ["spark-class", f"org.apache.spark.deploy.{kind}", "--host", LOOPBACK]
        command += ["--webui-port", free_port(), *arguments]
        return stack.enter_context(running(command, tmp_path / f"{name}.log", port, env=env))

    with ExitStack() as stack:
        daemon("master", "master.Master", "--port", port, port=port)
        workers = [
            daemon(name, "worker.Worker", "-c", 1, "-m", "1g", "-d", tmp_path / name, master)
            for name in ("one", "two")
        ]
        log, receipt = tmp_path / "submit.log", tmp_path / "receipt.json"
        command = [incident.ROOT / "conf/spark-submit.sh", "run", job, "--from", "earliest"]
        command += ["--rate", 600, "--receipt", receipt]
        submit = stack.enter_context(running(command, log, env=env, cwd=tmp_path))

        def victim():
            assert submit.poll() is None, log.read_text()[-5000:]
            return reading_executor(workers, broker.ports["PLAINTEXT"])

        executor = eventually(victim, seconds=600)
        for process in [executor, *executor.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        assert submit.wait(900) == 0, log.read_text()[-5000:]

    assert "ExecutorLostFailure" in log.read_text()
    assert_exact(json.loads(receipt.read_text()), job)


def test_a_spark_connect_server_runs_and_undoes_the_job(tmp_path):
    job, port = incident.incident(tmp_path / "job"), free_port()
    settings = DELTA | {
        "spark.master": "local[2]",
        "spark.driver.extraClassPath": os.pathsep.join(delta_jars()),
        "spark.connect.grpc.binding.address": LOOPBACK,
        "spark.connect.grpc.binding.port": port,
    }
    server = "org.apache.spark.sql.connect.service.SparkConnectServer"
    env = spark_environment(tmp_path, sys.executable, settings)
    client = os.environ | {"SPARK_REMOTE": f"sc://{LOOPBACK}:{port}", "JAVA_HOME": str(tmp_path)}
    damaged = incident.rows_in(job.parent / "lake/orders")

    command = ["spark-submit", "--class", server, "spark-internal"]
    with running(command, tmp_path / "server.log", port, env=env, cwd=tmp_path):
        ran = relake("run", job, "--from", "earliest", "--json", env=client)
        assert ran.code == 0, ran.err
        assert_exact(ran.json, job)
        undone = relake("undo", job, "last", "--execute", env=client)
        assert undone.code == 0, undone.err
    assert incident.rows_in(job.parent / "lake/orders") == damaged


@pytest.mark.parametrize(
    ("address", "code"),
    [(f"{LOOPBACK}:{free_port()}", 75), ("a:b:c", 2)],
    ids=["absent", "malformed"],
)
def test_a_connect_server_that_cannot_be_reached_is_no_hang(tmp_path, address, code):
    env = os.environ | {"SPARK_REMOTE": f"sc://{address}/;user_id=hunter2"}
    ran = relake("verify", incident.incident(tmp_path), env=env)
    assert ran.code == code, ran.err
    assert "SPARK_REMOTE" in ran.err
    assert "hunter2" not in ran.err
