"""What a job remembers belongs to a table, and is checked against that table's history."""

import shutil

import pytest

from relake import Refused
from support.lab import DELETING, EVENTS, STATE, event, outcomes

TOTALS = {"kind": "totals", "of": "e", "key": "k", "sums": {"total": "v"}}


@pytest.mark.parametrize("how", ["added", "restored", "dropped", "left out"])
def test_a_table_that_last_run_would_leave_short_is_refused_until_it_is_caught_up(lab, how):
    for k in "ab":
        is_in = how != "added" and (how, k) != ("left out", "b")
        lab.send(event(k, 1))
        lab.job(e=EVENTS, **({"s": STATE} if is_in else {})).run("last-run")
    if how == "restored":
        lab.delta("s").restore(0)
    elif how == "dropped":
        shutil.rmtree(lab.path("s"))
    lab.send(event("c", 1))
    job = lab.job(e=EVENTS, s=STATE)

    job.run(2)  # a part of the log does not catch it up
    with pytest.raises(Refused, match=r"sinks.s: .* `--from earliest`"):
        job.run("last-run")
    job.run("earliest")
    lab.send(event("d", 1))
    job.run("last-run")

    assert lab.rows("s", "k") == [("a",), ("b",), ("c",), ("d",)]


def test_a_new_sink_that_is_built_from_events_catches_up_from_them(embedded_lab):
    lab = embedded_lab
    lab.send(event("a", 1))
    lab.job(e=EVENTS).run("last-run")
    lab.send(event("b", 2))

    lab.job(e=EVENTS, t=TOTALS).run("last-run")

    assert lab.rows("t", "k", "total") == [("a", 1), ("b", 2)]


def test_a_restore_that_keeps_the_last_run_needs_no_catching_up(embedded_lab):
    lab = embedded_lab
    lab.send(event("a", 1))
    job = lab.job(s=STATE)
    job.run("last-run")
    lab.write("s", event("mistake", 1), schema_mode="merge")
    lab.delta("s").restore(0)
    lab.send(event("b", 1))

    job.run("last-run")

    assert lab.rows("s", "k") == [("a",), ("b",)]


def test_a_workspace_of_format_1_keeps_its_deletes_and_its_place(embedded_lab, released):
    lab = embedded_lab
    lab.send(event("k", 1), event("gone", 5, "DELETED"), event("k", 2))
    job = lab.job(e=EVENTS, s=DELETING, t=TOTALS)
    assert released("run", lab.file, "--from", "last-run").code == 0
    lab.send(event("gone", 1), event("k", 3), event("k", 4))
    assert released("plan", lab.file, "--from", "last-run", "--to", "5").code == 0
    lab.delta("e").optimize.compact(), lab.delta("e").alter.set_table_description("moved")
    lab.trim(2)

    assert outcomes(job.apply(), "s") == {"stale": 1, "updated": 1}
    result = job.run("last-run")

    assert (result.records.offsets, result.receipt.looked_outside) == (1, 0)
    assert lab.rows("s", "k", "v") == [("k", 4)]
    assert lab.rows("t", "k", "total") == [("gone", 6), ("k", 10)]
    for run in reversed(job.runs()):
        job.undo(run.run, execute=True)
    assert lab.rows("e") == lab.rows("s") == lab.rows("t", "k") == []
