"""The example DAG under real Airflow, whose pins need a virtual environment of their own."""

import os
import subprocess
import sys
import sysconfig

import pytest

import relake
from support import incident

pytestmark = pytest.mark.slow

AIRFLOW = "apache-airflow-core>=3.1,<4"


@pytest.fixture
def airflow(tmp_path):
    uv, venv = [sys.executable, "-m", "uv", "--quiet"], tmp_path / "venv"
    subprocess.run([*uv, "venv", "--python", sys.executable, venv], check=True)
    subprocess.run([*uv, "pip", "install", "--python", venv, AIRFLOW], check=True)
    (tmp_path / "dags").mkdir()
    (tmp_path / "dags/orders.py").write_text((incident.ROOT / "conf/airflow_dag.py").read_text())
    env = os.environ | {
        "AIRFLOW_HOME": str(tmp_path),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT": "300",
        "PATH": f"{sysconfig.get_path('scripts')}{os.pathsep}{os.environ['PATH']}",
        "RELAKE_JOB": str(tmp_path / "job/orders.yaml"),
    }

    def run(*arguments):
        command = [venv / "bin/airflow", *arguments]
        done = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-5000:] + done.stderr[-5000:]
        return done.stdout

    run("db", "migrate")
    return run


def test_airflow_replays_an_hour_and_schedules_the_missed_ones(airflow, tmp_path):
    job = incident.incident(tmp_path / "job")

    airflow("dags", "test", "relake_orders", "2026-03-02T14:00:00+00:00")

    (ran,) = relake.load(job).runs()
    window = ran.receipt.window
    assert (ran.status, (window.end - window.start).seconds) == ("applied", 3600)
    assert ran.receipt.run_id
    assert ran.sinks["orders"].repaired

    due = airflow("dags", "next-execution", "relake_orders", "--num-executions", "3")
    assert [hour for hour in (11, 12, 13) if f"2026-03-02T{hour}:00:00" in due] == [11, 12, 13], due
