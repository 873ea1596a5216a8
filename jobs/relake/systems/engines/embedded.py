"""The embedded engine: Sail computes, a process pool reads, and delta-rs commits."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

from deltalake.exceptions import DeltaError
from pyspark.sql import DataFrame

from relake.model import sql, types
from relake.model.batch import Slice
from relake.model.job import Job
from relake.systems import frames
from relake.systems.engines import sail, workers
from relake.systems.engines.environment import connect_mode
from relake.systems.engines.faults import explaining
from relake.systems.engines.memory import Budget
from relake.systems.engines.tuning import Tuning
from relake.systems.parquet import Extent
from relake.systems.tables.delta_rs import DeltaRsTable


class Embedded:
    name = "embedded"
    on_this_machine = True

    def __init__(self, job: Job) -> None:
        self.budget = budget = Budget.of(job.memory)
        self._zone = job.timezone or "UTC"
        self.spark = sail.session(budget.pool, self._zone)
        self.readers = workers.count(budget)
        self._tuning = Tuning(budget.pool, workers.cores())
        self._discreet = bool(job.source.mask)

    @property
    def side_by_side(self) -> int:
        return 2 if self._tuning.is_roomy else 1

    def parts_for(self, size: int) -> int:
        return self._tuning.parts_for(size)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        with connect_mode(is_connect=True), self.explaining():
            self._tune()
            yield

    def explaining(self) -> AbstractContextManager[None]:
        return explaining(self._discreet, also=(DeltaError,))

    def spill(
        self, slices: Sequence[Slice], work: workers.Work, columns: types.Struct, to: str
    ) -> None:
        workers.spill(slices, work, columns, to, self.readers)

    def write(self, rows: DataFrame, to: str) -> None:
        writer = rows.write.mode("append").option("max_row_group_size", self._tuning.group_rows)
        writer.parquet(sail.reachable(to), compression="lz4_raw")

    def read(self, folder: str, columns: types.Struct, extent: Extent) -> DataFrame:
        options = self._tuning.options
        self._tuning.notice(extent)
        if self._tuning.options != options:
            self._tune()
        reader = self.spark.read.schema(frames.spark_schema(columns))
        return self.zoned(reader.parquet(f"{sail.reachable(folder)}/"), columns)

    def table(self, location: str) -> DeltaRsTable:
        return DeltaRsTable(location, self.spark, self.zoned, self._tuning)

    def zoned(self, rows: DataFrame, columns: types.Struct) -> DataFrame:
        """A stored timestamp ignores the session's zone until it is cast to its own type."""
        casts = {
            name: f"cast({sql.name(name)} as {kind})"
            for name, kind in columns.fields.items()
            if "timestamp" in map(str, types.within(kind))
        }
        return frames.extend(rows, casts) if casts and self._zone != "UTC" else rows

    def _tune(self) -> None:
        for option, value in self._tuning.options.items():
            self.spark.sql(f"set {option}={str(value).lower()}").collect()
