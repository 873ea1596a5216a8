"""OpenLineage events, where OPENLINEAGE_URL asks for them. They never make a run fail."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager

from relake.model.job import Job
from relake.systems.progress import notices
from relake.systems.workspace import Workspace


@contextmanager
def traced(job: Job) -> Iterator[None]:
    """For use under the job's claim, so that whatever the history gains is this command's."""
    if not os.environ.get("OPENLINEAGE_URL"):
        yield
        return
    try:
        from relake.systems.openlineage import Lineage
    except ImportError:
        notices.warning("OPENLINEAGE_URL is set. Install relake's `lineage` extra to emit events.")
        yield
        return
    logging.getLogger("openlineage").addHandler(logging.NullHandler())
    workspace, lineage = Workspace(job.workspace), Lineage(job)
    before = workspace.history()[:1]
    lineage.started()
    try:
        yield
    except BaseException as error:
        lineage.failed(error)
        raise
    newest = workspace.history()[:1]
    lineage.completed(workspace.read(newest[0]) if newest != before else None)
