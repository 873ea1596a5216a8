"""Choosing the engine: the embedded one until something turns up that it is not trusted with."""

import os
from collections.abc import Callable
from typing import get_args

from pyspark.sql import SparkSession

from relake.model.errors import OutOfMemory, Refused, StaleEngine, Unfinished, Untrusted, UsageError
from relake.model.job import EngineChoice, Job
from relake.systems.engines.engine import Engine
from relake.systems.engines.local_spark import existing_session, local_session
from relake.systems.engines.s3 import on_s3

type Action[T] = Callable[[Engine, str], T]


def on_an_engine[T](
    job: Job, spark: SparkSession | None, choice: str | None, action: Action[T]
) -> T:
    """Calls `action` with an engine and the reason for it. It must be safe to call again."""
    choice = choice or os.environ.get("RELAKE_ENGINE") or job.engine
    if choice not in get_args(EngineChoice):
        raise UsageError(f"{choice!r} is not an engine. Use auto, spark or embedded.")
    if choice == "embedded":
        try:
            return _on_embedded(job, "asked for", action)
        except Untrusted as error:
            raise _final(error) from None
    spark = spark or existing_session()
    if choice == "spark":
        return _on_spark(job, spark, "asked for", action)
    if spark:
        return _on_spark(job, spark, "there is a Spark session or cluster", action)
    try:
        return _on_embedded(job, "the job is on the trusted list", action)
    except Untrusted as error:
        reason = str(error)
    return _on_spark(job, None, reason, action)


def _on_embedded[T](job: Job, reason: str, action: Action[T]) -> T:
    from relake.systems.engines.embedded import Embedded

    def attempt() -> T:
        with (engine := Embedded(job)).in_use():
            return action(engine, reason)

    try:
        return attempt()
    except StaleEngine:
        return attempt()


def _on_spark[T](job: Job, spark: SparkSession | None, reason: str, action: Action[T]) -> T:
    from relake.systems.engines.spark import Spark

    settings = {key: value.get_secret_value() for key, value in job.spark.items()}
    s3 = any(map(on_s3, [job.workspace, *(sink.table for sink in job.sinks.values())]))
    spark = spark or local_session(settings, bool(job.source.mask), reason, s3, job.memory)
    with (engine := Spark(job, spark)).in_use():
        return action(engine, reason)


def _final(error: Untrusted) -> Refused | Unfinished:
    kind = Unfinished if error.receipt and error.receipt.wrote else Refused
    if isinstance(error, OutOfMemory):
        return kind(f"On the embedded engine {error}. Raise it, or use `--engine spark`.")
    return kind(f"The embedded engine may differ from Spark: {error}. Use `--engine spark`.")
