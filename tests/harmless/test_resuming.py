"""Which command finishes an interrupted run, and which job and tables a run belongs to."""

import json
import shutil
import subprocess
import sys

import pytest
import yaml

import relake
from relake import Refused, Unfinished
from support.lab import DELETING, EVENTS, STATE, Lab, event, outcomes
from support.letters import called
from support.stopping import ctrl_c, expire_the_log

TOTALS = {"kind": "totals", "of": "e", "key": "k", "sums": {"total": "v"}, "drift": "keep"}
NOT_NULL = {"type": "expect_column_values_to_not_be_null", "kwargs": {"column": "k"}}
KILLED_AFTER_A_COMMIT = """
import os, sys
import relake
from relake.changes import merge

commit = merge.commit
merge.commit = lambda *arguments: (commit(*arguments), os._exit(9))
relake.load(sys.argv[1], engine="embedded").run("earliest")
"""


@pytest.fixture
def lab(tmp_path):
    (tmp_path / "prod").mkdir()
    return Lab(tmp_path / "prod", "embedded")


@pytest.fixture
def job(lab):
    """Offset 0 has been run. Offset 1 deletes its key, and offset 2 is harmless."""
    lab.send(event("a", 1), event("a", 2, "DELETED"), event("b", 1))
    job = lab.job(s=DELETING)
    job.run(0, 1)
    return job


def command(lab, *words):
    return called(words[0], lab.file, *words[1:], "--engine", "embedded", "--json")


@pytest.mark.parametrize("later", ["run", "apply"])
def test_a_run_that_wrote_nothing_is_not_finished_by_another_command(lab, job, later):
    harmless = job.plan(2).run
    with ctrl_c():
        job.run(1, 2)

    result = job.run(2) if later == "run" else job.apply(harmless)

    assert (lab.rows("s", "k"), result.receipt.resumed) == ([("a",), ("b",)], ())
    assert "interrupted" not in [each.status for each in job.runs()]
    assert job.undo(execute=True).receipt.undoes == (result.run,)
    # Its delete was never remembered.
    assert outcomes(job.verify(0, 1), "s") == {"unchanged": 1}


def test_its_own_command_finishes_it_and_says_so(lab, job):
    with ctrl_c():
        job.run("last-run")
    stopped = job.show().run

    assert job.run("last-run").receipt.resumed == (stopped,)
    assert (job.show(stopped).status, lab.rows("s", "k")) == ("applied", [("b",)])


@pytest.mark.parametrize("by", ["run", "run id"])
def test_its_id_finishes_it_after_it_was_set_aside(lab, job, by):
    with ctrl_c():
        job.run(1, 2, run_id="mine")
    stopped = job.show().run
    job.run(2)

    result = job.apply(stopped) if by == "run" else job.run(1, 2, run_id="mine")

    assert (result.run, result.status, lab.rows("s", "k")) == (stopped, "applied", [("b",)])


@pytest.mark.parametrize("run_id", [None, "mine"])
def test_the_same_command_follows_a_job_file_that_was_mended_meanwhile(lab, job, run_id):
    with ctrl_c():
        job.run(1, run_id=run_id)

    lab.job({"where": "status != 'DELETED'"}, s=DELETING).run(1, run_id=run_id)

    assert lab.rows("s", "k") == [("a",), ("b",)]


def test_a_run_that_was_restored_away_is_not_made_again_by_another_command(lab):
    lab.write("s", event("a", 1))
    lab.send(event("a", 2), event("b", 1))
    job = lab.job(s=STATE)
    with ctrl_c(after=1):
        job.run(0, 1)
    lab.delta("s").restore(0)

    job.run(1)

    assert lab.rows("s", "k", "v") == [("a", 1), ("b", 1)]


def test_a_run_that_wrote_is_finished_and_reported_even_if_the_command_then_fails(lab, job):
    with ctrl_c(after=1):
        job.run(1, 2)
    stopped = job.show().run

    failed = command(lab, "run", "--from", "0", "--partitions", "7")

    assert (failed.code, failed.json["resumed"]) == (2, [stopped])
    assert f"finished the interrupted run {stopped}" in failed.err
    assert job.show(stopped).status == "applied"


def test_a_plan_made_during_an_interruption_keeps_that_runs_deletes(lab, job):
    with ctrl_c(after=1):
        job.run(1, 2)
    stopped = job.show().run

    assert job.apply(job.plan(2).run).receipt.resumed == (stopped,)
    assert outcomes(job.run(0, 1), "s") == {"stale": 1}


@pytest.mark.parametrize(
    "other",
    [{"start": 1}, {"end": 3}, {"where": "k = 'b'"}, {"replace": {"s": "k = 'a'"}}],
    ids=str,
)
def test_a_run_id_refuses_another_range(lab, job, other):
    asked = {"start": 0, "end": 1, "run_id": "hour-1"}
    first = job.run(**asked)

    with pytest.raises(Refused, match=f"already names run {first.run}"):
        job.run(**asked | other)
    assert job.run(**asked | {"start": "earliest", "rate": 5}).run == first.run


@pytest.mark.parametrize("start", ["last-run", "-9999d"])
def test_a_blind_retry_of_a_range_that_moves_does_nothing(lab, job, start):
    first = job.run(start, run_id="hour-1")
    lab.send(event("c", 1))

    assert job.run(start, run_id="hour-1").run == first.run
    assert lab.rows("s", "k") == [("b",)]


@pytest.mark.parametrize(
    "words",
    ["run --from last-run", "plan --from 0", "verify", "apply last", "undo last --execute"],
)
def test_a_workspace_refuses_another_jobs_name(lab, job, words):
    job.plan(2)
    lab.job(top={"name": "other"}, s=DELETING)

    refused = command(lab, *words.split())

    assert (refused.code, "its own `workspace`" in refused.err) == (3, True)
    assert lab.version("s") == 0


def test_one_job_does_not_apply_anothers_plan(lab):
    lab.send(event("a", 1))
    lab.job(s=STATE).plan(0)

    with pytest.raises(Refused, match="its own `workspace`"):
        lab.job(top={"name": "other"}, s=STATE).apply()


def copy_of(lab):
    copy = Lab(shutil.copytree(lab.folder, lab.folder.with_name("copy")), lab.engine)
    return copy, relake.load(copy.file, engine=lab.engine)


def test_a_plan_is_not_applied_from_a_copy(lab, job):
    job.plan(1)
    copy, copied = copy_of(lab)

    with pytest.raises(Refused, match="Plan again"):
        copied.apply()
    assert (lab.version("s"), copy.version("s")) == (0, 0)


@pytest.mark.parametrize("action", ["run", "undo"])
def test_what_was_interrupted_is_finished_in_the_copys_own_tables(lab, action):
    lab.send(event("a", 1), event("a", 2))
    job = lab.job(e=EVENTS, t=TOTALS)
    if action == "undo":
        job.run("earliest")
    with ctrl_c(after=1):
        job.run("earliest") if action == "run" else job.undo(execute=True)
    versions = [lab.version(name) for name in "et"]
    copy, copied = copy_of(lab)

    copied.apply()

    assert copy.rows("t", "k", "total") == ([("a", 3)] if action == "run" else [])
    assert [lab.version(name) for name in "et"] == versions


def checkout(lab, name):
    """The job's own files in a folder of their own, with the lake elsewhere."""
    folder = lab.folder.with_name(name)
    folder.mkdir()
    (folder / "suite.json").write_text(json.dumps({"expectations": [NOT_NULL]}))
    fields = {"event_id": "string", "k": "string", "v": "integer", "status": "string"}
    described = {"type": "object", "properties": {f: {"type": t} for f, t in fields.items()}}
    (folder / "event.json").write_text(json.dumps(described))
    source = {"topics": "t", "dump": lab.path("dump.jsonl"), "schema_file": "event.json"}
    sinks = {
        "e": EVENTS | {"table": lab.path("e")},
        "s": STATE | {"table": lab.path("s"), "expectations": {"after": "suite.json"}},
    }
    written = {"name": "lab", "workspace": lab.path("workspace"), "source": source, "sinks": sinks}
    (folder / "job.yaml").write_text(yaml.safe_dump(written))
    return folder, relake.load(folder / "job.yaml", engine="embedded")


def test_another_checkout_of_the_same_files_finishes_the_run(lab):
    lab.send(event("a", 1))
    first, job = checkout(lab, "monday")
    with ctrl_c(after=1):
        job.run("earliest")
    shutil.rmtree(first)

    assert checkout(lab, "tuesday")[1].apply().status == "applied"
    assert lab.rows("s", "k") == [("a",)]


@pytest.mark.parametrize(
    ("file", "edit"),
    [("suite.json", ('"k"', '"v"')), ("event.json", ('"integer"', '"integer", "minimum": 0'))],
    ids=["suite", "schema"],
)
def test_a_plan_is_refused_after_an_edit_to_a_file_that_the_job_names(lab, file, edit):
    lab.send(event("a", 1))
    folder, job = checkout(lab, "monday")
    job.plan("earliest")
    (folder / file).write_text((folder / file).read_text().replace(*edit))

    with pytest.raises(Refused, match="Plan again"):
        job.apply()


def test_an_edit_to_a_transforms_module_changes_the_digest(lab, monkeypatch):
    from relake.flow import digests

    monkeypatch.syspath_prepend(lab.folder)
    job, found = lab.job(s=STATE | {"transform": "edited_shape:rows"}).job, []
    for limit in (1, 20, 1):
        code = f"LIMIT = {limit}\n\ndef rows(events):\n    return events.limit(LIMIT)\n"
        (lab.folder / "edited_shape.py").write_text(code)
        found.append(digests.writing(job))
    del sys.modules["edited_shape"]

    assert found[0] == found[2] != found[1]


@pytest.mark.parametrize("left", ["planned", "interrupted"])
def test_a_run_that_the_released_relake_left_is_applied(lab, released, left):
    lab.send(event("a", 1), event("a", 2))
    (lab.folder / "suite.json").write_text(json.dumps({"expectations": [NOT_NULL]}))
    job = lab.job({"expectations": "suite.json"}, e=EVENTS, t=TOTALS)
    if left == "planned":
        assert released("plan", lab.file, "--from", "earliest", "--engine", "embedded").code == 0
    else:
        killed = [sys.executable, "-c", KILLED_AFTER_A_COMMIT, lab.file]
        assert subprocess.run(killed, env=released.environment, check=False).returncode == 9
    assert job.show().status == left

    assert job.apply().status == "applied"
    assert lab.rows("t", "k", "total") == [("a", 3)]


@pytest.mark.parametrize(("commits", "table"), [(1, "e"), (2, "t")])
def test_totals_move_once_though_the_log_has_dropped_the_runs_commit(lab, commits, table):
    lab.send(event("a", 1), event("a", 10))
    job = lab.job(e=EVENTS, t=TOTALS)
    job.run(0, 1)
    with ctrl_c(after=commits):
        job.run(1)
    expire_the_log(lab, table)

    for _ in range(2):
        with pytest.raises(Unfinished, match=r"twice.*relake undo"):
            job.run(1)
    job.undo(execute=True)
    assert lab.rows("t", "k", "total") == [("a", 1)]
    job.run(1)

    assert lab.rows("t", "k", "total") == [("a", 11)]


def test_any_other_sink_is_finished_though_the_log_has_dropped_the_commit(lab, job):
    with ctrl_c(after=1):
        job.run(1)
    expire_the_log(lab, "s")

    assert (job.apply().status, lab.rows("s", "k")) == ("applied", [("b",)])


def test_auto_compaction_is_not_taken_for_the_runs_commit(tmp_path, spark):
    lab, files_that_start_it = Lab(tmp_path, "spark"), 50
    rows = [event(str(key), 1) for key in range(files_that_start_it + 5)]
    writer = spark.createDataFrame(rows).write.format("delta").option("maxRecordsPerFile", 1)
    writer.save(lab.path("s"))
    compacting = "set tblproperties ('delta.autoOptimize.autoCompact' = 'true')"
    spark.sql(f"alter table delta.`{lab.path('s')}` {compacting}")
    lab.send(event("0", 2), event("new", 1))

    result = lab.job(s=STATE).run("earliest")

    newest = next(iter(lab.delta("s").history(1)))
    assert (newest["operation"], result.run in newest["userMetadata"]) == ("OPTIMIZE", True)
    assert (result.status, result.sinks["s"].after.version) == ("applied", newest["version"] - 1)
