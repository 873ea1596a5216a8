"""From the options of `relake init` to a job file that has been tried on its sample."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from relake.decode.columns import Column
from relake.decode.formats import format_of
from relake.model.batch import Batch
from relake.model.errors import UsageError
from relake.model.job import Job
from relake.model.jobfile import parse_job
from relake.model.sink import is_catalog_name
from relake.model.source import INCLUDE
from relake.model.values import Frozen, located
from relake.read.log import log_of
from relake.starter.draft import Draft
from relake.starter.existing import mapped, snapshot_of
from relake.starter.recognise import recognised
from relake.starter.sample import sample_of, with_values
from relake.starter.survey import surveyed
from relake.systems import files
from relake.systems.kafka_settings import properties_in
from relake.systems.registry import USER_INFO

PATIENCE = "15s"
LONGEST_NAME = 80


@dataclass(frozen=True)
class Options:
    topic: str
    bootstrap_server: str | None = None
    command_config: str | None = None
    dump: str | None = None
    registry: str | None = None
    table: str | None = None
    key: Sequence[str] = ()
    watermark: Sequence[str] = ()
    output: str | None = None


class Started(Frozen):
    file: str
    format: str
    envelope: str | None
    fields: int
    left_out: tuple[str, ...]
    sinks: dict[str, str]
    """Each sink's table."""
    sampled: int
    quarantined: dict[str, int]
    """By reason, how many of the sampled records the job would not accept."""


def start(options: Options) -> Started:
    name = re.sub(r"^\W+|[^\w.-]", "_", options.topic)[:LONGEST_NAME]
    file = options.output or f"{name}.yaml"
    location = located(file, ".")
    if files.exists(location):
        raise UsageError(f"{file} is already there. Remove it, or give --output another name.")
    job = _reaching(options)
    table = options.table and _table_at(options.table)
    snapshot = table and snapshot_of(job, table)
    batches = sample_of(log_of(job), options.topic)
    if not (records := with_values(batches)):
        raise UsageError(f"{options.topic!r} has no record to learn from. Send one, and try again.")
    job = recognised(job, records)
    source = job.source.but(track_absent=job.source.envelope == "debezium")
    survey, existing = surveyed(job, records), None
    if table and snapshot:
        survey, existing = mapped(survey, source.enveloped, table, snapshot)
    folder = location.rpartition("/")[0] or "/"
    draft = Draft(name, folder, source, survey, existing, options.key, options.watermark)
    content = draft.text().encode()
    written = parse_job(content, location, {})
    quarantined = _quarantined(written, batches)
    files.write(location, content)
    return Started(
        file=file,
        format=source.format,
        envelope=source.envelope,
        fields=len(survey.fields),
        left_out=tuple(survey.left_out),
        sinks={name: sink.table for name, sink in written.sinks.items()},
        sampled=sum(map(len, batches)),
        quarantined=dict(quarantined.most_common()),
    )


def _reaching(options: Options) -> Job:
    """A job that can reach the records, and knows nothing of them yet."""
    names_nothing = not (options.dump or options.bootstrap_server or options.command_config)
    if names_nothing or (options.dump and options.bootstrap_server):
        raise UsageError("Name the records: give --bootstrap-server HOST:PORT, or --dump FILE.")
    if options.watermark and not options.key:
        raise UsageError("--watermark orders the events of one key. Add --key COLUMN.")
    config = options.command_config and located(options.command_config, ".")
    properties = properties_in(config) if config else {}
    kafka = {"bootstrap.servers": options.bootstrap_server, INCLUDE: config}
    url = options.registry or properties.get("schema.registry.url")
    if url and "@" in url:
        raise UsageError(
            f"Take the credentials out of the registry's URL. Put `{USER_INFO}=USER:PASSWORD` in a"
            " file, and give it as --command-config."
        )
    source: dict[str, Any] = {
        "topics": options.topic,
        "kafka": None if options.dump else {key: value for key, value in kafka.items() if value},
        "dump": options.dump,
        "registry": url and {"url": url, INCLUDE: config if USER_INFO in properties else None},
        "schema": {"unknown": "string"},
    }
    try:
        job = Job.model_validate(
            {"name": "init", "workspace": ".", "retry_for": PATIENCE, "source": source}
        )
    except ValidationError as error:
        fault = error.errors()[0]
        option = str(fault["loc"][1]).removesuffix("s")
        raise UsageError(f"--{option}: {fault['msg'].removeprefix('Value error, ')}.") from None
    return job.but(source=job.source.but(truncates="ignore"))


def _table_at(table: str) -> str:
    location = located(table, ".")
    return table if is_catalog_name(table) and not files.exists(location) else location


def _quarantined(job: Job, batches: Sequence[Batch]) -> Counter[str]:
    format = format_of(job.but(source=job.source.but(truncates="ignore")))
    reasons = Counter[str]()
    for batch in batches:
        parsed = format.parse(batch)
        for name, kind in job.source.event_schema.fields.items():
            Column(name, range(len(batch)), None, parsed.faults).read(parsed.columns[name], kind)
        reasons.update(fault.reason for fault in parsed.faults.values())
    return reasons
