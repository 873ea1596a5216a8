"""Opening a job file."""

import os

from relake.model.job import Job
from relake.model.jobfile import parse_job
from relake.model.values import located
from relake.systems import files


def read_job(path: str | os.PathLike[str]) -> Job:
    location = located(os.fspath(path), ".")
    return parse_job(files.read_named(location, "job file"), location, os.environ)


def with_schema(job: Job) -> Job:
    """The job with the schemas that it leaves to its registry or its schema file."""
    from relake.decode.described import described

    return job.but(source=described(job))
