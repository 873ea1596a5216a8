"""The two engines. They differ in where slices run and in who commits, and in nothing else."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Protocol

from pyspark.sql import DataFrame, SparkSession

from relake.model import types
from relake.model.batch import Slice
from relake.systems.engines.memory import Budget
from relake.systems.engines.workers import Work
from relake.systems.parquet import Extent
from relake.systems.tables.table import Table


class Engine(Protocol):
    name: str
    spark: SparkSession

    @property
    def side_by_side(self) -> int:
        """How many sinks it is worth planning at once."""

    @property
    def readers(self) -> int:
        """How many slices it reads at once."""

    @property
    def on_this_machine(self) -> bool:
        """Whether all of it can see this machine's temporary folder."""

    @property
    def budget(self) -> Budget | None:
        """Its memory. None for the user's own session or cluster."""

    def parts_for(self, size: int) -> int:
        """In how many parts to take a join whose small side is this many bytes of Parquet."""

    def in_use(self) -> AbstractContextManager[None]:
        """Sets the session up for a job, and puts everything back afterwards."""

    def explaining(self) -> AbstractContextManager[None]:
        """Turns the engine's exceptions into relake's."""

    def spill(self, slices: Sequence[Slice], work: Work, columns: types.Struct, to: str) -> None:
        """Runs `work` on each slice, exactly once as far as the Parquet folder `to` shows."""

    def write(self, rows: DataFrame, to: str) -> None: ...

    def read(self, folder: str, columns: types.Struct, extent: Extent) -> DataFrame: ...

    def table(self, location: str) -> Table: ...
