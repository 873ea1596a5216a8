"""The spark engine: Apache Spark with delta-spark. Its answers are the reference."""

import pickle
import re
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from weakref import WeakKeyDictionary

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from relake.model import types
from relake.model.batch import Slice
from relake.model.errors import RelakeError
from relake.model.job import Job
from relake.systems import frames, progress
from relake.systems.engines import workers
from relake.systems.engines.environment import connect_mode
from relake.systems.engines.faults import carried, explaining
from relake.systems.engines.local_spark import is_our_own
from relake.systems.engines.memory import Budget
from relake.systems.engines.workers import Work
from relake.systems.parquet import Extent
from relake.systems.tables.delta_spark import SparkTable, for_spark, with_settings

SETTINGS = {
    "spark.sql.ansi.enabled": "true",
    "spark.sql.caseSensitive": "false",
    # Inferring constraints through a diff's many aliases takes longer than running it.
    "spark.sql.constraintPropagation.enabled": "false",
    # Other readers take the default, INT96, for a time with no zone.
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "spark.sql.parquet.datetimeRebaseModeInRead": "CORRECTED",
    "spark.sql.parquet.datetimeRebaseModeInWrite": "CORRECTED",
    "spark.sql.files.ignoreMissingFiles": "false",
    "spark.sql.files.ignoreCorruptFiles": "false",
    # Else the version before ours, on an idle table, is unreadable the moment that we commit.
    "spark.databricks.delta.vacuum.enforceTimeTravelWithinDeletedFileRetentionDuration": "false",
    # The source is saved Parquet, which reads the same every time.
    "spark.databricks.delta.merge.materializeSource": "none",
}
CLUSTER_READERS = 64

_turns: WeakKeyDictionary[SparkSession, AbstractContextManager[bool]] = WeakKeyDictionary()
"""A job's time zone and its commits' markers are settings of the session, so jobs take turns."""


class Spark:
    name = "spark"
    side_by_side = 4

    def __init__(self, job: Job, spark: SparkSession) -> None:
        self.spark = spark
        self._job = job
        self._connect = frames.is_connect(spark)

    @property
    def on_this_machine(self) -> bool:
        return not self._connect and str(self.spark.sparkContext.master).startswith("local")

    @property
    def readers(self) -> int:
        return (
            workers.count(Budget.of(self._job.memory)) if self.on_this_machine else CLUSTER_READERS
        )

    @property
    def budget(self) -> Budget | None:
        return Budget.of(self._job.memory) if is_our_own(self.spark) else None

    def parts_for(self, size: int) -> int:
        return 1  # its joins spill

    @contextmanager
    def in_use(self) -> Iterator[None]:
        turn = _turns.setdefault(self.spark, threading.RLock())
        with connect_mode(self._connect), turn, self.explaining():
            own = {
                key: value.get_secret_value()
                for key, value in self._job.spark.items()
                if key.startswith("spark.databricks.") or self.spark.conf.isModifiable(key)
            }
            zone = {"spark.sql.session.timeZone": self._job.timezone or "UTC"}
            with with_settings(self.spark, {**own, **SETTINGS, **zone}):
                yield

    def explaining(self) -> AbstractContextManager[None]:
        return explaining(bool(self._job.source.mask))

    def spill(self, slices: Sequence[Slice], work: Work, columns: types.Struct, to: str) -> None:
        if is_our_own(self.spark):
            # It has only this machine's cores, and rows are saved sooner without the JVM.
            workers.spill(slices, work, columns, to, self.readers)
            return
        # Slices hold credentials, so they travel in the function, where no query plan shows them.
        packed = [pickle.dumps(part) for part in slices]

        def read_slices(numbers: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            try:
                for number in (n for batch in numbers for n in batch["id"].to_pylist()):
                    yield from work(pickle.loads(packed[number]))
            except RelakeError as error:
                raise carried(error) from None

        # No more tasks than `readers`, because each takes its share of `--rate`.
        numbers = self.spark.range(0, len(packed), 1, max(min(len(packed), self.readers), 1))
        with progress.step("Reading"):
            self.write(numbers.mapInArrow(read_slices, frames.spark_schema(columns)), to)

    def write(self, rows: DataFrame, to: str) -> None:
        writer = rows.write.mode("append").option("parquet.enable.dictionary", "false")
        writer.parquet(for_spark(to), compression="snappy")

    def read(self, folder: str, columns: types.Struct, extent: Extent) -> DataFrame:
        pattern = re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", for_spark(folder))
        return self.spark.read.schema(frames.spark_schema(columns)).parquet(pattern)

    def table(self, location: str) -> SparkTable:
        return SparkTable(location, self.spark)
