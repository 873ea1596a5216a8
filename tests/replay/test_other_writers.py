import subprocess
import sys

import pytest

from relake import PassingTrouble
from relake.changes import merge
from relake.model.values import duration
from relake.systems.claim import claimed
from support.lab import DELETING, EVENTS, STATE, Lab, event, outcomes

TOTALS = {"kind": "totals", "of": "e", "key": "k", "sums": {"total": "v"}, "drift": "keep"}
KILLED_AT_AN_EFFECT = """
import os, signal, sys
import relake
from relake.changes import merge
from relake.systems.workspace import Workspace

left = int(sys.argv[3])

def counted(effect):
    def then_maybe_die(*arguments):
        global left
        result = effect(*arguments)
        if (left := left - 1) == 0:
            os.killpg(0, signal.SIGKILL)
        return result
    return then_maybe_die

merge.commit, Workspace.save = counted(merge.commit), counted(Workspace.save)
relake.load(sys.argv[1], engine=sys.argv[2]).run("last-run")
"""


def just_before_each_commit(monkeypatch, *writes):
    """Another writer gets in after relake's last look at the table."""
    commit, waiting = merge.commit, list(writes)

    def overtaken(*arguments):
        if waiting:
            waiting.pop(0)()
        commit(*arguments)

    monkeypatch.setattr(merge, "commit", overtaken)


@pytest.mark.parametrize(
    ("write", "rows", "counts"),
    [
        (
            lambda lab: lab.write("s", event("other", 1)),
            [("k", 2), ("new", 1), ("other", 1)],
            {"updated": 1, "inserted": 1},
        ),
        (
            lambda lab: lab.delta("s").update(new_values={"v": 9}),
            [("k", 9), ("new", 1)],
            {"stale": 1, "inserted": 1},
        ),
        (
            lambda lab: lab.write("s", event("new", 9)),
            [("k", 2), ("new", 9)],
            {"updated": 1, "stale": 1},
        ),
        (lambda lab: lab.delta("s").delete(), [("k", 2), ("new", 1)], {"inserted": 2}),
    ],
    ids=["another key", "a newer version", "the new key", "a delete"],
)
def test_a_commit_that_lands_during_the_merge_is_respected(
    lab, kafka, monkeypatch, write, rows, counts
):
    lab.use_kafka(kafka)
    lab.write("s", event("k", 1))
    lab.send(event("k", 2), event("new", 1))
    just_before_each_commit(monkeypatch, lambda: write(lab))

    result = lab.job(s=STATE).run("earliest", restore_deleted=True)

    assert (lab.rows("s", "k", "v"), outcomes(result, "s")) == (rows, counts)
    assert (result.sinks["s"].before.version, result.sinks["s"].after.version) == (1, 2)


def test_a_run_gives_way_to_a_writer_that_keeps_changing_its_keys(embedded_lab, monkeypatch):
    lab = embedded_lab
    lab.write("s", event("k", 0))
    lab.send(event("k", 100))
    job = lab.job(s=STATE)
    just_before_each_commit(monkeypatch, *[lambda: lab.delta("s").update({"v": "v + 1"})] * 6)

    with pytest.raises(PassingTrouble, match="changed the same keys"):
        job.run("earliest")
    assert lab.rows("s", "v") == [(6,)]

    assert (job.apply().status, lab.rows("s", "v")) == ("applied", [(100,)])


def test_a_plan_is_diffed_again_when_the_jobs_history_has_moved(embedded_lab):
    lab = embedded_lab
    lab.send(event("k", 1), event("k", 2, "DELETED"))
    job = lab.job(s=DELETING)
    planned = job.plan(0, 1)
    job.run(1)

    assert outcomes(job.apply(planned.run), "s") == {"stale": 1}


def test_a_second_run_waits_for_the_claim(embedded_lab):
    embedded_lab.send(event("k", 1))
    job = embedded_lab.job(s=STATE)

    with claimed(f"{job.job.workspace}/claims", duration("0")):
        assert job.plan("earliest").status == "planned"
        with pytest.raises(PassingTrouble, match="holds the claim"):
            job.run("earliest", wait="1s")
    assert job.run("earliest", wait="0").status == "applied"


@pytest.mark.parametrize("engine", ["embedded", pytest.param("spark", marks=pytest.mark.slow)])
@pytest.mark.parametrize("effects", range(1, 10))
def test_a_kill_between_any_two_effects_is_finished_by_the_same_command(
    tmp_path, kafka, engine, effects
):
    """The effects: the plan, the start, then for each sink a commit and a receipt, and the end."""
    lab = Lab(tmp_path, engine)
    lab.use_kafka(kafka)
    lab.write("e", event("a", 0))  # only another job's events table can vouch for a balance
    lab.write("t", {"k": "a", "total": 1000})
    lab.write("s", event("a", 0), event("b", 0))
    lab.send(event("a", 1), event("a", 10), event("b", 5, "DELETED"), event("a", 1))
    job = lab.job(e=EVENTS, s=DELETING, t=TOTALS)
    arguments = [sys.executable, "-c", KILLED_AT_AN_EFFECT, lab.file, engine, str(effects)]
    assert subprocess.run(arguments, start_new_session=True, check=False).returncode == -9

    job.run("last-run", wait="0")

    assert lab.rows("e", "k", "v") == [("a", 0), ("a", 1), ("a", 10), ("b", 5)]
    assert lab.rows("s") == [("a", 10, "OK")]
    assert lab.rows("t", "k", "total") == [("a", 1011), ("b", 5)]
    assert [lab.version(table) for table in "est"] == [1, 1, 1]
    assert "interrupted" not in [each.status for each in job.runs()]
