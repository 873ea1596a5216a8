"""A Structured Streaming job as teams write it, with a bug that lasts while a file exists.

python stream.py BOOTSTRAP TOPIC FOLDER
"""

import sys
from pathlib import Path

import pyspark
from delta import DeltaTable
from delta.exceptions import ConcurrentAppendException, ConcurrentDeleteReadException
from pyspark.sql import functions as F
from tenacity import retry, retry_if_exception_type, stop_after_attempt

from relake.systems.engines.local_spark import delta_jars, local_session
from relake.systems.java import jars

SCHEMA = "event_id string, k string, v long, amount decimal(18,2), at timestamp"
bootstrap, topic, folder = sys.argv[1], sys.argv[2], Path(sys.argv[3])

connector = jars("connector", [f"org.apache.spark:spark-sql-kafka-0-10_2.13:{pyspark.__version__}"])
needed = [str(jar) for jar in connector.iterdir() if "kafka" in jar.name or "pool2" in jar.name]
spark = local_session(
    {
        "spark.driver.extraClassPath": ":".join([*delta_jars(), *needed]),
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -Duser.timezone=UTC",
        "spark.driver.memory": "1g",
    }
)


@retry(
    retry=retry_if_exception_type((ConcurrentAppendException, ConcurrentDeleteReadException)),
    stop=stop_after_attempt(10),
)
def merge(table, rows):
    path = str(folder / table)
    columns = "k string, v long, amount decimal(18,2), day date"
    columns += ", created_at timestamp, updated_at timestamp"
    spark.sql(
        f"create table if not exists delta.`{path}` ({columns}) using delta partitioned by (day)"
    )
    newest = rows.selectExpr("*", "row_number() over (partition by k order by v desc) as n").where(
        "n = 1"
    )
    values = {"k": "s.k", "v": "s.v", "amount": "s.amount", "day": "to_date(s.at)"}
    (
        DeltaTable.forPath(spark, path)
        .alias("t")
        .merge(newest.alias("s"), "t.k = s.k")
        .whenMatchedUpdate("s.v > t.v", values | {"updated_at": "current_timestamp()"})
        .whenNotMatchedInsert(values=values | {"created_at": "current_timestamp()"})
        .execute()
    )


def store(batch, _):
    events = batch.select(F.from_json(F.col("value").cast("string"), SCHEMA).alias("e")).select(
        "e.*"
    )
    merge("never_buggy", events)
    if (folder / "bug").exists():
        events = events.where("v % 5 != 0").withColumn("amount", F.floor("amount"))
    merge("s", events)


reader = spark.readStream.format("kafka").option("kafka.bootstrap.servers", bootstrap)
records = reader.option("subscribe", topic).option("startingOffsets", "earliest").load()
writer = records.writeStream.foreachBatch(store).option(
    "checkpointLocation", str(folder / "checkpoint")
)
writer.trigger(processingTime="5 seconds").start().awaitTermination()
