import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest

from relake.systems.broker import free_port
from support.cli import COMMAND, relake
from support.kafka import eventually
from support.lab import EVENTS, STATE, event


@pytest.fixture
def job(embedded_lab):
    embedded_lab.send(event("k", 1), event("k\x1b[2J", 2), "{broken")
    embedded_lab.write("s", event("k", 0))
    embedded_lab.job(s=STATE)
    return embedded_lab.file


def test_from_damage_to_proof(job, embedded_lab):
    assert relake("range", job, "--from", "earliest", "--json").json["range"][0]["end"] == 3
    found = relake("verify", job, "--from", "earliest")
    assert (found.code, found.out.splitlines()[0]) == (
        5,
        "Differs: 2 rows in 1 table disagree with the range. Not compared: 1 record in quarantine.",
    )
    assert found.out.splitlines()[-1] == f"Next: relake run {job} --from earliest"
    assert "\x1b" not in found.out
    assert not (embedded_lab.folder / "workspace").exists()

    planned = relake("plan", job, "--from", "earliest", "--into", embedded_lab.folder / "rehearsal")
    assert "rewrites files of s" in planned.out
    assert (embedded_lab.version("s"), len(embedded_lab.rows("rehearsal/s"))) == (0, 2)

    receipt = relake("apply", job, "last", "--json").json
    assert (receipt["format"], receipt["status"], receipt["engine"]) == (2, "applied", "embedded")
    assert embedded_lab.rows("s") == embedded_lab.rows("rehearsal/s")
    assert relake("show", job, receipt["run"], "--json").json == receipt
    assert receipt["run"] in relake("runs", job).out
    assert relake("verify", job).code == 0


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["run", "nowhere.yaml", "--from", "0"], 2, "There is no job file at"),
        (["run", "JOB"], 2, "Missing option '--from'"),
        (["run", "JOB", "--from", "0", "--partitions", "7"], 2, "t has 0 to 0"),
        (
            ["run", "JOB", "--from", "0", "--replace", "other"],
            2,
            "name an events or state sink (s)",
        ),
        (["run", "JOB", "--from", "2"], 3, "max_quarantined"),
        (["run", "JOB", "--from", "-1h", "--to", "2999-01-01T00:00Z"], 75, "in the future"),
        (["show", "JOB", "last"], 2, "There are none yet"),
    ],
)
def test_an_error_is_one_json_document_with_its_exit_code(job, arguments, code, message):
    ran = relake(*(job if each == "JOB" else each for each in arguments), "--json")

    assert (ran.code, ran.json["error"]["exit_code"]) == (code, code)
    assert message in ran.json["error"]["message"]
    assert message in ran.err


def test_an_unreachable_broker_is_passing_trouble(embedded_lab):
    address = f"127.0.0.1:{free_port()}"
    embedded_lab.job(
        {"dump": None, "kafka": {"bootstrap.servers": address}}, {"retry_for": "1s"}, e=EVENTS
    )

    ran = relake("run", embedded_lab.file, "--from", "earliest")

    assert (ran.code, len(ran.err.splitlines())) == (75, 1)
    assert address in ran.err


def test_a_run_id_means_the_same_offsets(embedded_lab):
    embedded_lab.send(event("k", 1))
    first = embedded_lab.job(s=STATE).run("earliest", run_id="scheduled__2026-01-01T00:00+00:00")
    embedded_lab.send(event("k", 2))

    again = embedded_lab.job(s=STATE).run("earliest", run_id=first.receipt.run_id)

    assert (again.receipt, embedded_lab.rows("s")) == (first.receipt, [("k", 1, "OK")])


def test_keep_drops_old_rows_and_nothing_that_is_remembered(embedded_lab):
    lab = embedded_lab
    lab.send(event("k", 1), event("k", 2, "DELETED"), "{broken", event("a", 1), event("b", 1))
    job = lab.job(top={"keep": "0"}, s=STATE | {"delete_when": "status = 'DELETED'"})
    first = job.run(1, 4)
    eventually(lambda: job.run(4).run[:16] > first.run[:16])

    assert not (lab.folder / "workspace/runs" / first.run).exists()
    assert job.show(first.run).status == "applied"
    last = job.run(0, 1)
    assert (last.sinks["s"].stale, len(last.receipt.memory.quarantine)) == (1, 1)


def test_a_terminal_gets_progress_bars(job):
    reader, terminal = pty.openpty()
    arguments = [*COMMAND, "run", job, "--from", "0"]
    with subprocess.Popen(
        arguments, stderr=terminal, stdout=subprocess.PIPE, env={**os.environ, "TERM": "xterm"}
    ) as process:
        os.close(terminal)
        drawn = b""
        with suppress(OSError):
            while chunk := os.read(reader, 4096):
                drawn += chunk
        printed = process.stdout.read()

    assert b"Comparing s" in drawn
    assert printed.startswith(b"Applied and proven")


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--help"], ["pydantic", "pyarrow"]),
        (["runs", "JOB"], ["pyspark", "confluent_kafka", "pandas"]),
        (["range", "JOB", "--from", "0"], ["pyspark", "pysail"]),
        (["run", "JOB", "--from", "0"], ["great_expectations", "sqlglot"]),
    ],
)
def test_a_command_imports_only_what_it_needs(job, arguments, unwanted):
    script = "import sys, relake.cli; relake.cli.main(sys.argv[1:]); print(*sys.modules)"
    words = [str(job) if each == "JOB" else each for each in arguments]

    modules = subprocess.check_output([sys.executable, "-c", script, *words], text=True).split()

    assert set(unwanted) & set(modules) == set()


def test_the_demo_tells_its_story():
    ran = relake("demo")

    assert ran.code == 0, ran.err
    verdicts = [
        lines[1].partition(":")[0]
        for part in ran.out.split("$ relake ")[1:]
        if (lines := part.splitlines())
    ]
    assert verdicts == [
        *("Differs", "Applied and proven", "Differs", "Applied and proven"),
        *("Nothing to change", "Undone and proven"),
    ]
    assert "only order-1, order-4, order-5" in ran.out
