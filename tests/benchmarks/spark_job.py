"""The backfill that a careful engineer writes by hand: the job that relake has to beat.

    python spark_job.py BOOTSTRAP TOPIC FOLDER START_JSON END_JSON [--untuned] [--no-checks]

Needs pyspark, delta-spark and great-expectations, and takes its JVM options from relake.
"""

import os
import shlex
import sys

from delta import DeltaTable, configure_spark_with_delta_pip
from pyspark import __version__ as spark_version
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from shapes import chosen

from relake.systems.engines.jvm import JAVA_OPTIONS

SCHEMA = """event_id string, order_id string, account_id string, version long, status string,
    amount decimal(18,2), currency string, channel string, note string, occurred_at timestamp"""
SCHEMA += "".join(f", {name} {kind}" for name, kind in chosen().fields.items())
REQUIRED = {
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    "spark.driver.memory": "6g",
    "spark.ui.showConsoleProgress": "false",
}
TUNED = {
    "spark.sql.shuffle.partitions": str(2 * (os.cpu_count() or 1)),
    "spark.databricks.delta.snapshotPartitions": "1",
    "spark.sql.session.timeZone": "UTC",
    "spark.driver.extraJavaOptions": shlex.join(JAVA_OPTIONS),
    "spark.ui.enabled": "false",
}
TUNED_KAFKA = {"kafka.max.poll.records": "50000", "kafka.receive.buffer.bytes": "-1"}


def session(tuned: bool) -> SparkSession:
    builder = SparkSession.builder.master("local[*]").config(
        map=REQUIRED | (TUNED if tuned else {})
    )
    connector = f"org.apache.spark:spark-sql-kafka-0-10_2.13:{spark_version}"
    return configure_spark_with_delta_pip(builder, [connector]).getOrCreate()


def checksum(rows: DataFrame) -> tuple:
    digest = F.xxhash64(*rows.columns).cast("decimal(38,0)")
    return tuple(rows.agg(F.count("*"), F.sum(digest)).first())


def expect(rows: DataFrame, key: str, at_least: int) -> None:
    os.environ["GX_ANALYTICS_ENABLED"] = "false"
    import great_expectations as gx

    context = gx.get_context(mode="ephemeral")
    asset = context.data_sources.add_spark("spark", persist=False).add_dataframe_asset("rows")
    batch = asset.add_batch_definition_whole_dataframe("all").get_batch({"dataframe": rows})
    suite = gx.ExpectationSuite(
        "suite",
        [
            gx.expectations.ExpectTableRowCountToBeBetween(min_value=at_least),
            gx.expectations.ExpectColumnValuesToNotBeNull(column=key),
        ],
    )
    assert batch.validate(suite).success


def merge(rows: DataFrame, path: str, key: str, update_when: str, checks: bool) -> None:
    spark = rows.sparkSession
    if not DeltaTable.isDeltaTable(spark, path):
        before = (0, None)
        rows.write.format("delta").save(path)
    else:
        table = DeltaTable.forPath(spark, path)
        before = checksum(table.toDF()) if checks else None
        merger = table.alias("t").merge(rows.alias("s"), f"t.{key} = s.{key}")
        merger.whenMatchedUpdateAll(update_when).whenNotMatchedInsertAll().execute()
    if checks:
        written = spark.read.format("delta").load(path)
        print(path, "before", before, "after", checksum(written))
        expect(written, key, at_least=before[0])


def main(bootstrap: str, topic: str, folder: str, start: str, end: str, *flags: str) -> None:
    tuned, checks = "--untuned" not in flags, "--no-checks" not in flags
    reader = session(tuned).read.format("kafka").options(**(TUNED_KAFKA if tuned else {}))
    reader = reader.option("kafka.bootstrap.servers", bootstrap)
    records = reader.load(subscribe=topic, startingOffsets=start, endingOffsets=end)
    parsed = records.select(F.from_json(F.col("value").cast("string"), SCHEMA).alias("e")).select(
        "e.*"
    )
    first = "row_number() over (partition by {} order by version desc) = 1"
    events = (
        parsed.withColumn("keep", F.expr(first.format("event_id")))
        .where("keep")
        .drop("keep")
        .cache()
    )
    orders = events.withColumn("keep", F.expr(first.format("order_id"))).where("keep").drop("keep")
    if checks:
        expect(events, "event_id", at_least=1)

    differs = "not (" + " and ".join(f"s.{name} <=> t.{name}" for name in events.columns) + ")"
    newer = f"s.version > t.version or (s.version = t.version and {differs})"
    merge(events, f"{folder}/order_events", "event_id", differs, checks)
    merge(orders, f"{folder}/orders", "order_id", newer, checks)


if __name__ == "__main__":
    main(*sys.argv[1:])
