"""Stopping a command at a chosen commit, and a Delta log that expires meanwhile."""

from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import pytest

from relake import PassingTrouble, Unfinished
from relake.changes import merge


@contextmanager
def ctrl_c(after=0):
    """Before the first commit; or as soon as this many have landed, and before their proof."""
    commit, made = merge.commit, []

    def stopping(*arguments):
        if after:
            made.append(commit(*arguments))
        if len(made) == after:
            raise KeyboardInterrupt

    with (
        patch.object(merge, "commit", stopping),
        pytest.raises(Unfinished if after else PassingTrouble),
    ):
        yield


def expire_the_log(lab, table):
    """As Delta's clean-up leaves it: a checkpoint, and only the commits from there on."""
    lab.delta(table).alter.set_table_properties({"delta.checkpointInterval": "50"})
    lab.delta(table).create_checkpoint()
    for old in sorted(Path(lab.path(table), "_delta_log").glob("*.json"))[:-1]:
        old.unlink()
