"""What others do to a table or a job file while a run is planned, or interrupted."""

import shutil
from copy import deepcopy

import pytest
from deltalake import Field

from model.history import COLUMNS, Killed, killed_at_receipt
from model.verdicts import Table
from relake import Refused, Unfinished
from support.scene import JOB


def optimize(scene, name):
    scene.lab.delta(name).optimize.z_order(["k"])


def vacuum(scene, name):
    optimize(scene, name)
    removed = scene.lab.delta(name).vacuum(0, dry_run=False, enforce_retention_duration=False)
    assert removed


def add_a_column(scene, name):
    scene.lab.delta(name).alter.add_columns(Field("theirs", "string"))


def drop(scene, name):
    shutil.rmtree(scene.lab.path(name))
    scene.lake.tables[name] = Table(scene.lake.tables[name].key)


def recreate(scene, name):
    old = scene.lake.tables[name]
    shutil.rmtree(scene.lab.path(name))
    scene.lab.write(name, *(row.values for row in old.all_rows()), schema=COLUMNS)
    scene.lake.tables[name] = new = Table(old.key, positioned=False, foreign=True)
    for key, rows in old.rows.items():
        new.put(key, rows)


def write(scene, name):
    scene.foreign_writes(name)


def restore(scene, name):
    scene.lab.delta(name).restore(scene.began[name])
    scene.lake.tables[name].foreign = True


def plan(scene):
    """Gives the run, and the keys of `state` that it would change."""
    changes = deepcopy(scene.lake).run(scene.everything).changes
    return scene.job.plan("earliest").run, set(changes["state"])


def applies_what_was_reviewed(scene, run, keys):
    """Any other key that has come to differ is left to the next run."""
    state = scene.lake.tables["state"]
    left = {key: rows for key, rows in state.rows.items() if key not in keys}

    assert scene.job.apply(run).status == "applied"

    scene.lake.run(scene.everything)
    state.rows = left | {key: state.of(key) for key in keys}
    scene.tables_agree()
    scene.recovers()


def interrupt(scene):
    """After the commit to `events`, and before its proof is saved."""
    with pytest.raises(Killed), killed_at_receipt(3):
        scene.job.run("earliest")
    assert scene.commits == [1, 0, 0]


@pytest.mark.parametrize("meddle", [optimize, vacuum, add_a_column, drop, recreate, write])
def test_a_table_that_moved_after_the_plan_is_diffed_again(scene, meddle):
    run, keys = plan(scene)
    meddle(scene, "state" if meddle in (drop, write) else scene.random.choice(["events", "state"]))

    applies_what_was_reviewed(scene, run, keys)


def test_a_table_that_was_restored_after_the_plan_is_diffed_again(scene):
    table, rows = scene.lake.tables["state"], scene.lake.tables["state"].rows
    scene.foreign_writes("state")
    run, keys = plan(scene)
    restore(scene, "state")
    table.rows = rows

    applies_what_was_reviewed(scene, run, keys)


def test_a_column_that_was_dropped_after_the_plan_is_refused(scene):
    run = scene.job.plan("earliest").run
    narrow = COLUMNS.remove(COLUMNS.get_field_index(scene.random.choice(["a", "b", "n"])))
    scene.lab.write("state", schema=narrow, mode="overwrite", schema_mode="overwrite")

    with pytest.raises(Refused, match="has no column"):
        scene.job.apply(run)
    assert scene.commits == [0, 1, 0]


def test_a_job_file_that_was_edited_after_the_plan_is_refused(scene):
    run = scene.job.plan("earliest").run
    name = scene.random.choice(scene.sinks)
    edit = scene.random.choice([{"where": "v > 1"}, {"table": "elsewhere"}])

    with pytest.raises(Refused, match="Plan again"):
        scene.edit(**{name: JOB[name] | edit}).apply(run)
    assert scene.commits == [0, 0, 0]


@pytest.mark.parametrize("meddle", [optimize, add_a_column, restore])
def test_an_interrupted_run_is_finished_whatever_became_of_its_commit(scene, meddle):
    interrupt(scene)
    meddle(scene, "events")

    scene.recovers()


def test_a_commit_that_was_vacuumed_before_its_proof_is_unproven(scene):
    interrupt(scene)
    vacuum(scene, "events")

    with pytest.raises(Unfinished, match=r"VACUUM.*relake undo"):
        scene.job.run("earliest")
    scene.job.undo(execute=True)

    scene.recovers()
