"""How much memory a run may take on this machine, and who gets what share of it."""

from dataclasses import dataclass
from pathlib import Path

import psutil

CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
LIBRARIES = 500 << 20
"""What Python and the engine take before the first row."""
BUFFERS = 700 << 20
"""What reading and writing Parquet takes."""
READER = 300 << 20
SMALLEST_POOL = 128 << 20
OPEN_COLUMN = 24 << 10
"""What each column of a Parquet file takes while the file is being written."""
FILES_IN_A_MEGABYTE = 32
"""Of Spark's heap. Its driver holds every new file's statistics until it commits."""


@dataclass(frozen=True)
class Budget:
    total: int

    @classmethod
    def of(cls, limit: int | None) -> Budget:
        return cls(limit or available() // 2)

    @property
    def readers(self) -> int:
        """Reading processes have ended by the time that the first query runs."""
        return max((self.total - LIBRARIES) // READER, 1)

    @property
    def pool(self) -> int:
        """For joins, sorts and aggregates. They use about twice what they count."""
        return max((self.total - LIBRARIES - BUFFERS) // 2, SMALLEST_POOL)

    def open_files(self, columns: int) -> int:
        """delta-rs keeps a file open for each partition until it commits."""
        return (self.total - LIBRARIES - BUFFERS) // (columns * OPEN_COLUMN)

    @property
    def listed_files(self) -> int:
        return self.heap_megabytes * FILES_IN_A_MEGABYTE

    @property
    def heap_megabytes(self) -> int:
        return max(self.total >> 21, 1024)


def available() -> int:
    """What the machine has, or the container if that is less."""
    said = (Path(limit).read_text().strip() for limit in CONTAINER_LIMITS if Path(limit).exists())
    return min([psutil.virtual_memory().total, *map(int, filter(str.isdigit, said))])
