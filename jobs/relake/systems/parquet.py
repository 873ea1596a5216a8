"""Folders of Parquet that are written once, and read back whole or not at all."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from types import MappingProxyType

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from relake.model import types
from relake.model.errors import Refused
from relake.model.receipt import FORMAT
from relake.model.values import is_uri
from relake.systems import files

LABEL = "_rows.json"
"""Written last. It says what the folder holds, since a missing file reads as no rows."""
FEW_ROWS = 64
"""A row group's overhead would make fewer rows look wide."""
Twins = Mapping[str, str]
"""Columns that are not written, each with the column that it equals."""
NO_TWINS: Twins = MappingProxyType({})


@dataclass(frozen=True)
class Extent:
    rows: int
    bytes: int
    """Uncompressed."""
    row_bytes: int
    """The mean size of a row, in the row group where that is greatest."""


@dataclass(frozen=True)
class Flagged:
    """The rows of a folder in which all of these columns are true."""

    folder: str
    flags: tuple[str, ...]

    def batches(self, schema: pa.Schema, size: int) -> Iterator[pa.RecordBatch]:
        for batch in batches_in(self.folder, size, [*schema.names, *self.flags]):
            rows = batch.select(schema.names).cast(schema)
            wanted = reduce(pc.and_, (batch[flag] for flag in self.flags))
            yield rows if wanted.true_count == len(rows) else rows.filter(wanted)


def seal(folder: str, columns: types.Struct, twins: Twins) -> Extent:
    extent = extent_of(folder)
    label = {"format": FORMAT, "rows": extent.rows, "columns": types.to_json(columns)}
    if twins:
        label["twins"] = twins
    files.write(f"{folder}/{LABEL}", json.dumps(label).encode())
    return extent


def sealed(folder: str) -> tuple[types.Struct, Twins, Extent]:
    """What the folder holds, or a refusal if that is not all that was saved there."""
    label = f"{folder}/{LABEL}"
    with suppress(ValueError, KeyError):
        said = json.loads(files.read(label)) if files.exists(label) else {}
        if said["format"] > FORMAT:
            raise Refused(f"A newer relake wrote {folder}. Upgrade relake to open it.")
        columns, extent = types.from_json(said["columns"]), extent_of(folder)
        if isinstance(columns, types.Struct) and extent.rows == said["rows"]:
            return columns, said.get("twins", NO_TWINS), extent
    raise _damaged(folder)


def batches_in(
    folder: str, size: int, columns: list[str] | None = None
) -> Iterator[pa.RecordBatch]:
    """With no engine."""
    sealed(folder)
    with files.reaching(folder):
        try:
            for part in _opened(folder):
                yield from part.iter_batches(size, columns=columns)
        except (pa.ArrowInvalid, OSError) as error:
            # To pyarrow a bad page is an OSError too, but on a disk only that has no number.
            if isinstance(error, OSError) and (error.errno or is_uri(folder)):
                raise
            raise _damaged(folder) from None


def extent_of(folder: str) -> Extent:
    """From the footers alone."""
    footers = [part.metadata for part in _opened(folder)]
    groups = [each.row_group(number) for each in footers for number in range(each.num_row_groups)]
    return Extent(
        rows=sum(group.num_rows for group in groups),
        bytes=sum(group.total_byte_size for group in groups),
        row_bytes=max((g.total_byte_size // max(g.num_rows, FEW_ROWS) for g in groups), default=0),
    )


def may_have_values(folder: str, column: str) -> bool:
    """False if the footers show that it is null in every row."""
    groups = _statistics(folder, column)
    return any(known is None or known.null_count != rows for known, rows in groups)


def may_exceed(folder: str, column: str, limit: int) -> bool:
    """False if the footers show that no value is greater."""
    return any(
        known is None or not known.has_min_max or known.max > limit
        for known, rows in _statistics(folder, column)
        if known is None or known.null_count != rows
    )


def _statistics(folder: str, column: str) -> Iterator[tuple[pq.Statistics | None, int]]:
    """For each row group, with its count of rows."""
    for footer in (part.metadata for part in _opened(folder)):
        place = [each.path for each in footer.schema].index(column)
        for group in map(footer.row_group, range(footer.num_row_groups)):
            yield group.column(place).statistics, group.num_rows


def _opened(folder: str) -> Iterator[pq.ParquetFile]:
    system, _ = files.resolve(folder)
    for path in sorted(file.path for file in files.listing(folder) if file.extension == "parquet"):
        with files.reaching(folder), pq.ParquetFile(path, filesystem=system) as part:
            yield part


def _damaged(folder: str) -> Refused:
    return Refused(
        f"The saved rows in {folder} are missing or damaged; `keep` drops old ones. Restore the"
        " folder, or plan the range again."
    )
