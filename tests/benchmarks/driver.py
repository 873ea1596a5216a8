"""The Spark driver's memory in a first load, with the executor in a process of its own.

    python tests/benchmarks/driver.py BOOTSTRAP [--events N]

The broker needs the topic that workload.py fills. Run it for two sizes, and compare.
"""

import argparse
import json
import os
import resource
import sys
import tempfile
import threading
from datetime import timedelta
from pathlib import Path

from pyspark.sql import SparkSession
from run import SHAPE, TOPIC, write_job

import relake
from relake.systems.engines.local_spark import DELTA, delta_jars
from relake.systems.java import pyspark_jars
from relake.systems.kafka import Cluster

SAMPLE_SECONDS = 5


def session(folder):
    home = folder / "spark"
    home.mkdir()
    for name in ("bin", "jars", "python"):
        (home / name).symlink_to(pyspark_jars().parent / name)
    os.environ.update(
        SPARK_HOME=str(home),
        SPARK_LOCAL_IP="127.0.0.1",
        SPARK_SCALA_VERSION="2.13",
        PYSPARK_PYTHON=sys.executable,
    )
    jars = os.pathsep.join(delta_jars())
    settings = {
        "spark.master": "local-cluster[1,2,6144]",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": "1g",
        "spark.executor.memory": "6g",
        "spark.driver.extraClassPath": jars,
        "spark.executor.extraClassPath": jars,
        "spark.master.rest.enabled": "false",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": "8",
        "spark.databricks.delta.snapshotPartitions": "1",
    }
    return SparkSession.builder.config(map=DELTA | settings).getOrCreate()


def live_heap(spark):
    memory = spark._jvm.java.lang.management.ManagementFactory.getMemoryMXBean()
    memory.gc()
    return memory.getHeapMemoryUsage().getUsed()


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("bootstrap")
    parser.add_argument("--events", type=int, default=SHAPE.events)
    given = parser.parse_args()
    kept = Cluster({"bootstrap.servers": given.bootstrap}, timedelta(minutes=1)).retained([TOPIC])
    ends = {each.number: kept[each].end * given.events // SHAPE.events for each in kept}
    with tempfile.TemporaryDirectory(prefix="relake-benchmark-") as name:
        spark, heaps, done = session(Path(name)), [], threading.Event()

        def sample():
            while not done.wait(SAMPLE_SECONDS):
                heaps.append(live_heap(spark))

        job = relake.load(write_job(Path(name), given.bootstrap, with_suites=False), spark)
        sampler = threading.Thread(target=sample, daemon=True)
        sampler.start()
        result = job.run("earliest", json.dumps({TOPIC: ends}))
        done.set()
        sampler.join()
        spark.stop()
    python = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    print(f"{result.records.accepted:,} events: heap {max(heaps) >> 20} MB, Python {python} MB")


if __name__ == "__main__":
    main()
