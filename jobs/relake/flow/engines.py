"""Choosing the engine: the embedded one until something turns up that it is not trusted with."""

import os
from collections.abc import Callable
from typing import TypeVar, get_args

from pyspark.sql import SparkSession

from relake.model.errors import Refused, Unfinished, Untrusted, UsageError
from relake.model.job import EngineChoice, Job
from relake.systems.engines.engine import Engine
from relake.systems.engines.local_spark import existing_session, local_session
from relake.systems.engines.s3 import on_s3

T = TypeVar("T")


def on_an_engine(
    job: Job, spark: SparkSession | None, choice: str | None, action: Callable[[Engine, str], T]
) -> T:
    """Calls `action` with an engine and the reason for it. It must be safe to call twice."""
    choice = choice or os.environ.get("RELAKE_ENGINE") or job.engine
    if choice not in get_args(EngineChoice):
        raise UsageError(f"{choice!r} is not an engine. Use auto, spark or embedded.")
    if choice != "embedded":
        spark = spark or existing_session()
    reason = "asked for" if choice != "auto" else "there is a Spark session or cluster"
    if choice == "embedded" or (choice == "auto" and spark is None):
        from relake.systems.engines.embedded import Embedded

        embedded = Embedded(job)
        try:
            with embedded.in_use():
                return action(
                    embedded, reason if choice != "auto" else "the job is on the trusted list"
                )
        except Untrusted as error:
            if choice == "embedded":
                kind = Unfinished if error.receipt and error.receipt.wrote else Refused
                raise kind(
                    f"The embedded engine may differ from Spark: {error}. Use `--engine spark`."
                ) from None
            reason = str(error)

    from relake.systems.engines.spark import Spark

    settings = {key: value.get_secret_value() for key, value in job.spark.items()}
    s3 = any(map(on_s3, [job.workspace, *(sink.table for sink in job.sinks.values())]))
    engine = Spark(job, spark or local_session(settings, bool(job.source.mask), reason, s3))
    with engine.in_use():
        return action(engine, reason)
