"""A job cut off from its broker and its tables, to check it or to test it."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from relake.checks.suites import read_suite
from relake.flow.admission import admit
from relake.flow.engines import on_an_engine
from relake.flow.jobs import refuse_local_workspace, with_schema
from relake.model.errors import Untrusted, UsageError
from relake.model.job import Job


def moved_to(job: Job, folder: Path) -> Job:
    """The job with its workspace and every table in `folder`."""
    sinks = {
        name: sink.but(table=str(folder / "tables" / name)) for name, sink in job.sinks.items()
    }
    return job.but(workspace=str(folder / "workspace"), sinks=sinks)


@dataclass(frozen=True)
class Checked:
    job: str
    sinks: list[str]
    unchecked: list[str]
    """What could not be checked offline, and how to check it."""


def check(job: Job, engine: str | None) -> Checked:
    """Raises what `plan` would, as far as the job file and the files that it names can tell."""
    refuse_local_workspace(job)
    suites = [(sink.expectations.before, sink.expectations.after) for sink in job.sinks.values()]
    for location in filter(None, [job.source.expectations, *sum(suites, ())]):
        if not read_suite(location):
            raise UsageError(f"{location} has no expectations, so every run would fail. Add one.")
    unchecked = _expressions(job, engine)
    return Checked(job.name, list(job.sinks), [unchecked] if unchecked else [])


def _expressions(job: Job, engine: str | None) -> str | None:
    """Has an engine analyse them, or says why that cannot be done."""
    from relake.systems.engines.embedded import Embedded

    source = job.source
    knows_key = source.key_type or source.key_schema_file or not source.key_format
    if not (knows_key and (source.fields.fields or source.schema_file)):
        return "expressions, because only the registry has the schema. `relake plan` checks them."
    with tempfile.TemporaryDirectory(prefix="relake-") as folder:
        job = moved_to(with_schema(job), Path(folder))
        if engine == "spark":
            on_an_engine(job, None, engine, lambda spark, _: admit(job, spark))
            return None
        embedded = Embedded(job)
        try:
            with embedded.in_use():
                admit(job, embedded)
        except Untrusted as reason:
            return f"what needs Spark ({reason}), and what follows it. Add `--engine spark`."
    return None
