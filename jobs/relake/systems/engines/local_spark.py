"""Finding a Spark session, or starting a quiet one on this machine."""

import importlib.metadata
import json
import os
import shlex
import signal
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import javaproperties
import pyspark
from pyspark.sql import SparkSession

from relake.model.errors import PassingTrouble, UsageError
from relake.systems import files, progress
from relake.systems.engines.environment import CONNECT_MODE, environment, starting
from relake.systems.engines.jvm import JAVA_OPTIONS
from relake.systems.engines.memory import Budget
from relake.systems.engines.s3 import s3_jars, s3_settings
from relake.systems.engines.workers import cores
from relake.systems.java import cache_folder, jars, java

DELTA = {
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
}
CONNECT_SECONDS = 20
CLASS_PATH = "spark.driver.extraClassPath"
AT_LAUNCH = ("spark.driver.", "spark.jars", "spark.master")
"""The JVM needs these before there is a session."""
JAVA = "spark.driver.extraJavaOptions"

_started: list[SparkSession] = []


def existing_session() -> SparkSession | None:
    """The user's session or cluster, if there is one. A session that relake started is neither."""
    active = SparkSession.getActiveSession() if _may_be_active() else None
    if active:
        return None if is_our_own(active) else active
    if remote := os.environ.get("SPARK_REMOTE"):
        if remote.startswith("sc://"):
            _require_server(remote)
        return SparkSession.builder.getOrCreate()
    if "PYSPARK_GATEWAY_PORT" in os.environ:  # under spark-submit
        given = pyspark.SparkConf(_jvm=_submitted_jvm())
        missing = {key: value for key, value in DELTA.items() if not given.contains(key)}
        return _session(missing)
    return None


def is_our_own(spark: SparkSession) -> bool:
    return spark in _started


def _require_server(url: str) -> None:
    """Left to itself, the client retries a server that is not there for ten minutes."""
    import grpc
    from pyspark.sql.connect.client import DefaultChannelBuilder

    try:
        server = DefaultChannelBuilder(url)
    except ValueError:  # its message quotes the URL, which may hold a token
        raise UsageError("SPARK_REMOTE is not a Spark Connect URL. Write sc://HOST:PORT.") from None
    with server.toChannel() as channel:
        try:
            grpc.channel_ready_future(channel).result(CONNECT_SECONDS)
        except grpc.FutureTimeoutError:
            raise PassingTrouble(
                f"No Spark Connect server answers at {server.endpoint}. Check SPARK_REMOTE."
            ) from None


def _session(conf: Mapping[str, str]) -> SparkSession:
    """pyspark takes Ctrl-C over, which would keep the command line from stopping tidily."""
    handler = signal.getsignal(signal.SIGINT)
    spark = SparkSession.builder.config(map=dict(conf)).getOrCreate()
    if handler not in (None, signal.default_int_handler, signal.getsignal(signal.SIGINT)):
        signal.signal(signal.SIGINT, handler)
    return spark


def _may_be_active() -> bool:
    return CONNECT_MODE in os.environ or SparkSession._instantiatedSession is not None


def _submitted_jvm() -> object:
    pyspark.SparkContext._ensure_initialized()
    return pyspark.SparkContext._jvm


@starting(is_connect=False)
def local_session(
    settings: Mapping[str, str],
    discreet: bool = False,
    why: str = "asked for",
    s3: bool = False,
    memory: int | None = None,
) -> SparkSession:
    if _started and _started[-1] is SparkSession._instantiatedSession:
        if s3 and "hadoop-aws" not in str(_started[-1].conf.get(CLASS_PATH, "")):
            raise UsageError("Spark was started for a job with no s3:// path. Use a new process.")
        return _started[-1]
    java(f"The spark engine ({why})")
    conf = {**_defaults(Budget.of(memory)), **(s3_settings() if s3 else {}), **settings}
    own_jars = [*delta_jars(), *(s3_jars() if s3 else ())]
    conf[CLASS_PATH] = os.pathsep.join(filter(None, [*own_jars, settings.get(CLASS_PATH)]))
    variables = {
        "SPARK_LOCAL_IP": os.environ.get("SPARK_LOCAL_IP", "127.0.0.1"),
        "PYSPARK_PYTHON": os.environ.get("PYSPARK_PYTHON", sys.executable),
    }
    with progress.step("Starting Spark"), environment(variables):
        if pyspark.SparkContext._gateway is None:
            _launch({key: value for key, value in conf.items() if key.startswith(AT_LAUNCH)})
        spark = _session(conf)
    # A failed task logs the value that it failed on.
    spark.sparkContext.setLogLevel("OFF" if discreet else "WARN")
    # relake has no accumulators, and their server prints a traceback when the JVM is ended.
    server: Any = spark.sparkContext._accumulatorServer
    server.handle_error = lambda *_: None
    _started.append(spark)
    return spark


def _launch(conf: Mapping[str, str]) -> None:
    """Any user of the machine can read a command line, so the settings go in private files."""
    from pyspark.java_gateway import launch_gateway

    folder = Path(files.scratch_folder())
    options, settings = folder / "java.options", folder / "spark.conf"
    quoted = (json.dumps(option, ensure_ascii=False) for option in shlex.split(conf[JAVA]))
    options.write_text("\n".join(quoted))
    settings.write_text(javaproperties.dumps({k: v for k, v in conf.items() if k != JAVA}))
    given = os.environ.get("PYSPARK_SUBMIT_ARGS", "pyspark-shell")
    arguments = f"--properties-file {shlex.quote(str(settings))} --load-spark-defaults {given}"
    shown = {key: conf[key] for key in (CLASS_PATH, "spark.driver.memory", "spark.master")}
    shown[JAVA] = f'"@{options}"'
    files.make_folder(str(cache_folder()))
    log_file = cache_folder() / "spark.log"
    with log_file.open("w") as log, environment({"PYSPARK_SUBMIT_ARGS": arguments}):
        gateway = launch_gateway(  # type: ignore[no-untyped-call]
            pyspark.SparkConf(loadDefaults=False).setAll(list(shown.items())),
            popen_kwargs={"stdout": log, "stderr": log},
        )
    pyspark.SparkContext._ensure_initialized(gateway=gateway)


def delta_jars() -> list[str]:
    spark = ".".join(pyspark.__version__.split(".")[:2])
    delta = importlib.metadata.version("delta-spark")
    folder = jars("Delta", [f"io.delta:delta-spark_{spark}_2.13:{delta}"])
    # The others are libraries that Spark has its own versions of.
    return sorted(str(jar) for jar in folder.glob("io.*") if "airlift" not in jar.name)


def _defaults(budget: Budget) -> dict[str, str]:
    hashable_megabytes = budget.heap_megabytes // (16 * cores())
    return {
        **DELTA,
        "spark.master": f"local[{cores()}]",
        "spark.app.name": "relake",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": f"{budget.heap_megabytes}m",
        JAVA: shlex.join(JAVA_OPTIONS),
        # Shuffle files hold records, and Spark's own folders are open to every user.
        "spark.local.dir": files.scratch_folder(),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.warehouse.dir": str(cache_folder() / "warehouse"),
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": str(cores()),
        "spark.sql.adaptive.coalescePartitions.initialPartitionNum": str(4 * cores()),
        "spark.sql.join.preferSortMergeJoin": "false",
        "spark.sql.adaptive.maxShuffledHashJoinLocalMapThreshold": f"{hashable_megabytes}m",
        # Keys are many, so the small first table of an aggregate only ever misses.
        "spark.sql.codegen.aggregate.map.twolevel.enabled": "false",
        "spark.broadcast.compress": "false",
        "spark.sql.codegen.cache.maxEntries": "1000",
        "spark.databricks.delta.snapshotPartitions": "1",
    }
