import json
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from relake.cli.stopping import GRACE_SECONDS
from relake.systems.engines.workers import WORTH_A_POOL, cores
from support.cli import COMMAND
from support.kafka import eventually
from support.lab import EVENTS, STATE, event

SLOW = pytest.mark.slow
either_signal = pytest.mark.parametrize(
    "how", [signal.SIGTERM, signal.SIGINT], ids=["SIGTERM", "Ctrl-C"]
)


def stopped(lab, step, how, *options, children=0):
    """Signals a run once it is in `step`, and gives its exit code. No process may outlive it."""
    command = [*COMMAND, "run", lab.file, "--from", "earliest", "--engine", lab.engine, *options]
    command += ["--log-format", "json", "--receipt", lab.folder / "receipt.json"]
    with psutil.Popen(command, stderr=subprocess.PIPE, start_new_session=True) as run:
        try:
            next(line for line in run.stderr if json.loads(line)["message"] == step)
            eventually(lambda: len(run.children(recursive=True)) >= children)
            family, began = run.children(recursive=True), time.monotonic()
            # A terminal signals the whole group, and a scheduler only the process.
            (os.killpg if how == signal.SIGINT else os.kill)(run.pid, how)
            code = run.wait(60)
        finally:
            if run.poll() is None:
                run.kill()
        assert time.monotonic() - began < GRACE_SECONDS
        assert [child for child in family if is_alive(child)] == []
        lines = list(run.stderr)
        assert all(line.startswith(b"{") for line in lines), b"".join(lines).decode()
        assert json.loads(lines[-1])["exit_code"] == code
    assert json.loads((lab.folder / "receipt.json").read_text())["error"]["exit_code"] == code
    assert not list((lab.folder / "workspace/claims").iterdir())
    return code


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@either_signal
@pytest.mark.parametrize("engine", ["embedded", pytest.param("spark", marks=SLOW)])
def test_a_run_stopped_as_it_reads_writes_nothing(lab, how):
    lab.send(*(event(str(key), 1) for key in range(100)))
    job = lab.job(state=STATE)
    java = 1 if lab.engine == "spark" else 0

    assert stopped(lab, "Reading", how, "--rate", "1", children=java) == 75

    assert lab.version("state") is None
    assert job.run("earliest", wait="0").sinks["state"].inserted == 100


@pytest.mark.skipif(cores() == 1, reason="one core reads with no pool")
@either_signal
def test_reading_processes_end_with_the_run(embedded_lab, how):
    embedded_lab.send(event("a", 1))
    embedded_lab.ends[0] = WORTH_A_POOL
    embedded_lab.send(event("b", 1))
    embedded_lab.job(state=STATE)
    two_trackers_and_a_worker = 3
    options = ["--rate", "0.01"]
    assert stopped(embedded_lab, "Reading", how, *options, children=two_trackers_and_a_worker) == 75


@pytest.mark.parametrize("engine", ["embedded", pytest.param("spark", marks=SLOW)])
def test_a_run_stopped_between_sinks_is_finished_by_the_same_command(lab):
    lab.send(event("a", 1), event("a", 2))
    states = {f"state{number}": STATE for number in range(3)}
    job = lab.job(events=EVENTS, **states)

    assert stopped(lab, "Proving events", signal.SIGTERM, "--run-id", "hour-1") == 4
    assert job.show().status == "interrupted"

    assert job.run("earliest", run_id="hour-1", wait="0").status == "applied"
    assert lab.rows("state2") == [("a", 2, "OK")]
    assert {lab.version(name) for name in ("events", *states)} == {0}


def test_a_command_that_will_not_stop_is_ended_with_its_children():
    stubborn = """if True:
        import contextlib, signal, subprocess, time
        from relake.cli import stopping

        def command():
            print(subprocess.Popen(["sleep", "600"]).pid, flush=True)
            with contextlib.suppress(KeyboardInterrupt):
                signal.raise_signal(signal.SIGTERM)
            time.sleep(600)

        stopping.GRACE_SECONDS = 0.1
        stopping.stoppable(command, lambda: 75)
    """
    done = subprocess.run([sys.executable, "-c", stubborn], capture_output=True, timeout=60)
    assert done.returncode == 75
    assert not psutil.pid_exists(int(done.stdout))


def test_an_exit_handler_that_hangs_costs_neither_the_exit_code_nor_the_tidying():
    hanging = """if True:
        import atexit, contextlib, signal, time
        from relake.cli import stopping
        from relake.systems import files

        def command():
            print(files.scratch_folder(), flush=True)
            atexit.register(time.sleep, 600)
            with contextlib.suppress(KeyboardInterrupt):
                signal.raise_signal(signal.SIGTERM)
            return 4

        stopping.stoppable(command, lambda: 75)
    """
    done = subprocess.run([sys.executable, "-c", hanging], capture_output=True, timeout=60)
    assert done.returncode == 4
    assert not os.path.exists(done.stdout.strip())
