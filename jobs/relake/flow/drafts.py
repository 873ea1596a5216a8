"""A run's first receipt: its name, and its range as fixed offsets."""

from datetime import UTC, datetime

from relake.flow import digests
from relake.flow.jobs import refuse_another_jobs_workspace
from relake.model.job import Job
from relake.model.range import Range, Request
from relake.model.receipt import Receipt
from relake.read.log import Log
from relake.read.resolve import Setting, resolve
from relake.systems.workspace import Workspace, new_run


def resolved(job: Job, request: Request, log: Log) -> Range:
    refuse_another_jobs_workspace(job)
    source = job.source
    setting = Setting(
        topics=source.topics, timezone=job.timezone, late=source.late, consumer=source.consumer
    )
    return resolve(request, setting, log, Workspace(job.workspace), datetime.now(UTC))


def blank(job: Job, run_id: str | None = None) -> Receipt:
    now = datetime.now(UTC)
    return Receipt(
        job=job.name,
        run=new_run(now, run_id),
        run_id=run_id,
        status="planned",
        engine="",
        engine_reason="",
        started=now,
        reading_digest=digests.reading(job),
        writing_digest=digests.writing(job),
    )


def over(fixed: Range, job: Job, run_id: str | None) -> Receipt:
    return blank(job, run_id).but(
        range=fixed.spans, window=fixed.window, cluster_id=fixed.cluster_id, gaps=fixed.gaps
    )
