"""An undo writes only to the job's own tables, and leaves no row that nobody made."""

import shutil

import pyarrow as pa
import pytest

import relake
from relake import Refused
from support.lab import EVENTS, STATE, Lab, event
from support.stopping import ctrl_c

TOTALS = {"kind": "totals", "of": "e", "key": "k", "sums": {"total": "v"}}
HISTORY = {"kind": "history", "of": "e", "key": "k", "effective_at": "v", "track": "status"}
HISTORY["delete_when"] = "status = 'DELETED'"


def append(lab, table, **values):
    lab.write(table, values, schema=pa.schema(lab.delta(table).schema().to_arrow()))


def test_an_undo_in_a_copy_leaves_the_original_alone(tmp_path):
    (tmp_path / "prod").mkdir()
    prod = Lab(tmp_path / "prod", "embedded")
    prod.send(event("a", 1))
    prod.job(s=STATE).run("earliest")
    copy = Lab(shutil.copytree(prod.folder, tmp_path / "copy"), "embedded")

    relake.load(copy.file, engine="embedded").undo(execute=True)

    assert (prod.rows("s", "k"), prod.version("s"), copy.rows("s")) == ([("a",)], 0, [])


@pytest.mark.parametrize("sinks", [{"s": STATE | {"table": "elsewhere"}}, {"other": STATE}])
def test_an_undo_refuses_a_table_that_the_job_no_longer_names(embedded_lab, sinks):
    lab = embedded_lab
    lab.send(event("a", 1))
    lab.job(s=STATE).run("earliest")

    with pytest.raises(Refused, match="does not name"):
        lab.job(**sinks).undo(execute=True)
    assert lab.version("s") == 0

    lab.job(renamed=STATE | {"table": "s"}).undo(execute=True)
    assert lab.rows("s") == []


def test_an_undo_refuses_a_table_that_was_recreated_with_equal_rows(embedded_lab):
    lab = embedded_lab
    lab.send(event("a", 1))
    job = lab.job(s=STATE)
    job.run("earliest")
    rows, schema = lab.dicts("s"), pa.schema(lab.delta("s").schema().to_arrow())
    shutil.rmtree(lab.path("s"))
    lab.write("s", *rows, schema=schema)

    with pytest.raises(Refused, match="not the table that the run wrote"):
        job.undo(execute=True)


@pytest.mark.parametrize("stopped", [False, True])
def test_a_retried_undo_of_last_takes_back_one_run(embedded_lab, stopped):
    lab = embedded_lab
    lab.send(event("a", 1), event("a", 2))
    job = lab.job(s=STATE)
    first = job.run(0, 1).run
    job.run(1)
    if stopped:
        with ctrl_c(after=1):
            job.undo(execute=True)
    assert job.undo(execute=True).status == "undone"

    with pytest.raises(Refused, match=first):
        job.undo(execute=True)
    assert (lab.rows("s", "v"), job.undo().receipt.undoes) == ([(1,)], (first,))


def test_an_undo_that_wrote_nothing_is_not_finished_by_a_run(embedded_lab):
    lab = embedded_lab
    lab.send(event("a", 1), event("b", 1))
    job = lab.job(s=STATE)
    job.run(0, 1)
    with ctrl_c():
        job.undo(execute=True)

    job.run(1)

    assert lab.rows("s", "k") == [("a",), ("b",)]


def test_undoing_a_run_that_wrote_nothing_leaves_the_one_before(embedded_lab):
    lab = embedded_lab
    lab.send(event("a", 1), event("b", 1))
    job = lab.job(s=STATE)
    job.run(0, 1)
    with ctrl_c():
        job.run(1)
    stopped = job.show().run

    job.undo(stopped, execute=True)

    assert (job.show(stopped).status, lab.rows("s", "k")) == ("undone", [("a",)])


@pytest.mark.parametrize("vacuumed", [False, True])
@pytest.mark.parametrize("change", ["PAID", "DELETED"])
def test_a_history_key_is_kept_whole_once_the_live_job_adds_an_interval(lab, change, vacuumed):
    lab.send(event("a", 1, "NEW"), event("b", 1, "NEW"))
    lab.send(event("a", 2, change), event("b", 2, change))
    job = lab.job(e=EVENTS, h=HISTORY)
    job.run(0, 2)
    job.run(2)
    closed = {"valid_to": "3", "is_current": "false"}
    lab.delta("h").update(closed, predicate="k = 'a' and is_current")
    append(lab, "h", **event("a", 3, "SENT"), valid_from=3, is_current=True)
    if vacuumed:
        lab.delta("h").vacuum(0, dry_run=False, enforce_retention_duration=False)
    columns = ("k", "status", "valid_from", "valid_to", "is_current")
    theirs = [row for row in lab.rows("h", *columns) if row[0] == "a"]

    undone = job.undo(execute=True)

    assert lab.rows("h", *columns) == [*theirs, ("b", "NEW", 1, None, True)]
    assert undone.sinks["h"].kept == 1


def test_the_preview_says_when_rows_cannot_be_told_from_the_live_jobs(embedded_lab):
    lab = embedded_lab
    lab.write("s", event("old", 1))
    lab.send(event("a", 1), event("b", 1))
    job = lab.job(s=STATE)
    job.run("earliest")
    lab.write("s", event("appended", 1))
    lab.delta("s").optimize.compact()
    assert "told apart" not in repr(job.undo())

    merge = lab.delta("s").merge(pa.Table.from_pylist([event("a", 1)]), "s.k = t.k", "s", "t")
    merge.when_matched_update_all().when_not_matched_insert_all().execute()

    assert "cannot be told apart" in repr(job.undo())


@pytest.fixture
def counted(lab):
    """A run has added 10 to `a`, which was 1."""
    lab.send(event("a", 1), event("a", 10))
    job = lab.job(e=EVENTS, t=TOTALS)
    job.run(0, 1)
    job.run(1)
    return job


@pytest.mark.parametrize(
    ("meddle", "totals", "kept"),
    [
        (lambda lab: lab.delta("t").update({"total": "total + 100"}), [101], 0),
        (lambda lab: lab.delta("t").delete(), [], 1),
        (lambda lab: lab.delta("t").restore(0), [1], 1),
        (lambda lab: lab.delta("e").restore(0), [1], 0),
        (lambda lab: lab.delta("e").update(new_values={"status": "THEIRS"}), [11], 1),
    ],
    ids=["moved on", "deleted", "restored", "events restored", "event kept"],
)
def test_a_total_follows_its_events_only_while_it_counts_them(lab, counted, meddle, totals, kept):
    meddle(lab)

    undone = counted.undo(execute=True)

    assert ([total for (total,) in lab.rows("t", "total")], undone.sinks["t"].kept) == (
        totals,
        kept,
    )


@pytest.mark.parametrize("moved_on", [0, 100])
def test_a_total_that_the_run_did_not_move_by_its_events_is_like_any_row(lab, moved_on):
    """The events sink is new. The run leaves `right` as it is, and repairs `wrong`."""
    lab.write("t", {"k": "right", "total": 6}, {"k": "wrong", "total": 50})
    lab.send(event("right", 6), event("wrong", 7), event("new", 8))
    job = lab.job(e=EVENTS, t=TOTALS | {"drift": "fix"})
    job.run("earliest")
    if moved_on:
        lab.delta("t").update({"total": f"total + {moved_on}"})

    job.undo(execute=True)

    theirs = [("new", 100), ("right", 106), ("wrong", 107)]
    assert lab.rows("t", "k", "total") == (theirs if moved_on else [("right", 6), ("wrong", 50)])
