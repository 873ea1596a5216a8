"""DataFusion's settings, which both Sail and delta-rs run on. They follow the rows that are met."""

from dataclasses import dataclass

from relake.systems.parquet import Extent

BATCH_ROWS, BATCH_BYTES = 8192, 4 << 20
BATCHES_IN_A_GROUP = 16
FILE_BYTES = (32 << 20, 100 << 20)
PARTITION_BYTES = 128 << 20
"""With less of the pool than this, a partition spills all the time."""
JOIN_OVERHEAD = 5
"""A hash join's memory, for each byte of Parquet on its small side."""
SPARSEST_ARRAY, SPARSEST_IN_LITTLE_MEMORY = 0.02, 0.15
"""Of the slots of a join's array, the share that must be filled. Each takes 4 bytes."""
Options = dict[str, float | bool]


@dataclass
class Tuning:
    pool: int
    """The bytes that joins, sorts and aggregates may hold."""
    cores: int
    row_bytes: int = 1
    folder_bytes: int = 0

    def notice(self, extent: Extent) -> None:
        self.row_bytes = max(self.row_bytes, extent.row_bytes)
        self.folder_bytes = max(self.folder_bytes, extent.bytes)

    def parts_for(self, size: int) -> int:
        return size * JOIN_OVERHEAD // self.pool + 1

    @property
    def is_roomy(self) -> bool:
        """Whether two queries may run at once, each sure of all the memory that it can need."""
        return self.parts_for(2 * self.folder_bytes) == 1

    @property
    def batch_rows(self) -> int:
        return min(max(BATCH_BYTES // self.row_bytes, 1), BATCH_ROWS)

    @property
    def group_rows(self) -> int:
        """A Parquet writer holds a whole row group."""
        return self.batch_rows * BATCHES_IN_A_GROUP

    @property
    def file_bytes(self) -> int:
        """For a new table. One core reads a file, so a small table has a few for each."""
        least, most = FILE_BYTES
        return min(max(self.folder_bytes // (6 * self.cores), least), most)

    @property
    def options(self) -> Options:
        return {
            "datafusion.execution.batch_size": self.batch_rows,
            # A table's files are dealt out by their names' hashes, which is uneven among few.
            "datafusion.execution.target_partitions": self._partitions(max(self.cores, 4)),
            # A join's small side is always on its left, so a hash join needs no shuffle.
            "datafusion.optimizer.repartition_joins": False,
            # Each file that is being written holds a row group in memory.
            "datafusion.execution.minimum_parallel_output_files": self._partitions(self.cores),
            # Records are numbered, so even a few of them are found sooner in an array than by hash.
            "datafusion.execution.perfect_hash_join_min_key_density": (
                SPARSEST_ARRAY if self.is_roomy else SPARSEST_IN_LITTLE_MEMORY
            ),
            # Ids hardly repeat, so aggregating them before the shuffle gains nothing.
            "datafusion.execution.skip_partial_aggregation_probe_rows_threshold": BATCH_ROWS,
        }

    def for_a_commit(self, rows: int) -> Options:
        """A hash join holds those rows whole. The other kind sorts, and can spill small batches."""
        if self.parts_for(rows * self.row_bytes) == 1:
            # Rows that are dealt out again queue up in memory, ahead of the one writer.
            return self.options | {
                "datafusion.execution.target_partitions": self._partitions(self.cores),
                "datafusion.optimizer.enable_round_robin_repartition": False,
            }
        return self.options | {
            "datafusion.optimizer.repartition_joins": True,
            "datafusion.optimizer.prefer_hash_join": False,
            "datafusion.execution.batch_size": self.batch_rows // 8 + 1,
        }

    def _partitions(self, wanted: int) -> int:
        """With only one, DataFusion never joins by sorting."""
        return max(min(wanted, self.pool // PARTITION_BYTES), 2)
