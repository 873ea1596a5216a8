"""Opening a job file."""

import os
from collections.abc import Mapping

from relake.model.errors import Refused
from relake.model.job import Job
from relake.model.jobfile import parse_job
from relake.model.values import is_uri, located
from relake.systems import files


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


def with_schema(job: Job) -> Job:
    """The job with the schemas that it leaves to its registry or its schema file."""
    from relake.decode.described import described

    return job.but(source=described(job))
