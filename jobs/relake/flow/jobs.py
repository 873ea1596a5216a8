"""Opening a job file."""

import os
from collections.abc import Mapping

from relake.model.errors import Refused
from relake.model.job import Job
from relake.model.jobfile import parse_job
from relake.model.receipt import Receipt
from relake.model.values import is_uri, located
from relake.systems import files
from relake.systems.workspace import Workspace


def read_job(path: str | os.PathLike[str], variables: Mapping[str, str] | None = None) -> Job:
    location = located(os.fspath(path), ".")
    environment = {**os.environ, **(variables or {})}
    return parse_job(files.read_named(location, "job file"), location, environment)


def refuse_local_workspace(job: Job) -> None:
    remote = [name for name, sink in job.sinks.items() if is_uri(sink.table)]
    if remote and not is_uri(job.workspace):
        raise Refused(
            f"sinks.{remote[0]} is remote, and the workspace is on this machine's disk, which may"
            " not outlive the run: resuming, undo and `last-run` would be lost with it. Make"
            " `workspace` a URI beside the tables."
        )


def refuse_another_jobs_workspace(job: Job) -> None:
    """A workspace belongs to the job whose run last wrote from it."""
    workspace = Workspace(job.workspace)
    for entry in workspace.history()[:1]:
        refuse_another_jobs_run(job, workspace.read(entry))


def refuse_another_jobs_run(job: Job, receipt: Receipt) -> None:
    if receipt.job != job.name:
        raise Refused(
            f"{job.workspace} has run {receipt.run} of the job {receipt.job!r}, and this job is"
            f" {job.name!r}. Two jobs there would share `last-run` and undo each other. Give this"
            " one its own `workspace`; or if it was only renamed, put its `name` back."
        )


def with_schema(job: Job) -> Job:
    """The job with the schemas that it leaves to its registry or its schema file."""
    from relake.decode.described import described

    return job.but(source=described(job))
