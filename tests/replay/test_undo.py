import pytest

from relake import Refused
from support.lab import DELETING, EVENTS, STATE, event, outcomes

TOTALS = {"kind": "totals", "of": "e", "key": "k", "sums": {"total": "v"}}


@pytest.mark.spark_too
def test_undo_keeps_what_others_wrote_since_and_survives_vacuum(lab, kafka):
    lab.use_kafka(kafka)
    original = [event(k, 1) for k in ("updated", "deleted", "twice", "twice", "theirs", "idle")]
    lab.write("s", *original)
    lab.send(event("updated", 2), event("deleted", 2, "DELETED"), event("twice", 1))
    lab.send(event("theirs", 2), event("new", 1), event("new theirs", 1))
    job = lab.job(s=DELETING)
    run = job.run("earliest").run
    lab.delta("s").update(
        new_values={"status": "FOREIGN"}, predicate="k like '%theirs' or k = 'idle'"
    )
    lab.delta("s").vacuum(retention_hours=0, dry_run=False, enforce_retention_duration=False)

    version = lab.version("s")
    assert (job.undo().status, lab.version("s")) == ("planned", version)
    undone = job.undo(run, execute=True)

    assert lab.rows("s") == [
        *(("deleted", 1, "OK"), ("idle", 1, "FOREIGN"), ("new theirs", 1, "FOREIGN")),
        *(("theirs", 2, "FOREIGN"), ("twice", 1, "OK"), ("twice", 1, "OK"), ("updated", 1, "OK")),
    ]
    assert (undone.status, undone.sinks["s"].kept, job.show(run).status) == ("undone", 2, "undone")
    assert job.undo(run, execute=True).receipt.undoes == ()
    assert outcomes(job.run("last-run"), "s") == {
        "updated": 1,
        "deleted": 1,
        "inserted": 1,
        "repaired": 2,
        "unchanged": 1,
        "deduplicated": 1,
    }


def test_totals_follow_what_the_undo_changed_in_their_events(lab):
    lab.send(event("a", 1), event("a", 10), event("a", 100), event("b", 5))
    job = lab.job(e=EVENTS, t=TOTALS)
    job.run(0, 1)
    job.run(1)
    lab.delta("e").update(new_values={"status": "FOREIGN"}, predicate="v = 100")

    job.undo(execute=True)

    assert lab.rows("t", "k", "total") == [("a", 101)]


def test_undo_forgets_the_runs_deletes_and_takes_idle_runs_with_it(embedded_lab):
    lab = embedded_lab
    lab.send(event("k", 1), event("k", 2, "DELETED"), event("other", 1))
    job = lab.job(s=DELETING)
    first, idle = job.run(1).run, job.run(1).run

    assert job.undo(execute=True).receipt.undoes == (idle, first)
    assert outcomes(job.run(0, 1), "s") == {"inserted": 1}


def test_only_the_newest_change_can_be_undone(embedded_lab):
    lab = embedded_lab
    lab.send(event("k", 1), event("k", 2))
    job = lab.job(s=STATE)
    first, second = job.run(0, 1).run, job.run(1).run

    with pytest.raises(Refused, match=f"That is {second}"):
        job.undo(first, execute=True)
    for run in (second, first):
        job.undo(run, execute=True)
    assert lab.rows("s") == []
