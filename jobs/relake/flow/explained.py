"""What `explain` needs of a job, and what it gives back to Python."""

from dataclasses import dataclass
from typing import Any

import click

from relake.model.errors import UsageError
from relake.model.explanation import Explanation
from relake.model.job import Job
from relake.model.sink import StateSink, Suites
from relake.report.explanation import explanation_text


def sink_to_explain(job: Job, named: str | None) -> str:
    """By default the first state sink, since that is where records compete."""
    states = [name for name, sink in job.sinks.items() if isinstance(sink, StateSink)]
    sink = named or next(iter([*states, *job.sinks]), "")
    if sink not in job.sinks:
        raise UsageError(f"The job has no sink {sink!r}. It has: {', '.join(job.sinks) or 'none'}.")
    return sink


def unjudged(job: Job) -> Job:
    """Suites, metrics and the quarantine limit say nothing about one key."""
    source = job.source.but(expectations=None, max_quarantined="100%")
    sinks = {name: sink.but(expectations=Suites(), metrics={}) for name, sink in job.sinks.items()}
    return job.but(source=source, sinks=sinks)


@dataclass(frozen=True, repr=False)
class Explained:
    explanation: Explanation

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return self.explanation.model_dump(mode="json")

    def __repr__(self) -> str:
        return click.unstyle(explanation_text(self.explanation))

    def _repr_html_(self) -> str:
        from relake.report.html import explanation_html

        return explanation_html(self.explanation)
