"""A Delta table that Sail reads and delta-rs writes."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cache
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from deltalake import (
    CommitProperties,
    DeltaTable,
    PostCommitHookProperties,
    Schema,
    SessionConfig,
    WriterProperties,
    write_deltalake,
)
from deltalake.exceptions import CommitFailedError, DeltaError, TableNotFoundError
from pyspark.sql import DataFrame, SparkSession

from relake.model import sql, types
from relake.model.errors import RelakeError, Untrusted
from relake.model.receipt import Bound, Layout
from relake.model.sink import is_catalog_name
from relake.model.times import from_millis
from relake.systems import files, frames
from relake.systems.arrow import arrow_schema
from relake.systems.engines import sail
from relake.systems.engines.faults import carried
from relake.systems.engines.tuning import Tuning
from relake.systems.tables import bounds, matching
from relake.systems.tables.table import (
    PLANNED_HASHES,
    Commit,
    FileStatistics,
    Inventory,
    Merge,
    Snapshot,
    Written,
    overtaken,
    rows_deleted,
)

TRUSTED_FEATURES = {
    *("appendOnly", "invariants", "checkConstraints", "changeDataFeed", "generatedColumns"),
    *("columnMapping", "deletionVectors", "timestampNtz", "variantType"),
}
DELETED_ROWS = "deletion_vector.cardinality"
DICTIONARY_BYTES = 256 << 10


class DeltaRsTable:
    def __init__(
        self,
        location: str,
        spark: SparkSession,
        zoned: Callable[[DataFrame, types.Struct], DataFrame],
        tuning: Tuning,
    ) -> None:
        if is_catalog_name(location):
            raise Untrusted(f"{location} is a catalog name")
        self.location = location
        self._log = f"{location}/_delta_log"
        self._spark = spark
        self._zoned = zoned
        self._tuning = tuning
        self._files = cache(self._list_files)

    def snapshot(self, version: int | None = None) -> Snapshot | None:
        snapshot = self._snapshot(version)
        if snapshot or version is None:
            sail.meet_table(self.location, snapshot.id if snapshot else None)
        return snapshot

    def _snapshot(self, version: int | None) -> Snapshot | None:
        if not self._has_log():
            return None
        try:
            table = self._open(version)
        except TableNotFoundError:
            return None
        except DeltaError as error:
            if re.search("feature|protocol|unsupported", str(error), re.IGNORECASE):
                raise Untrusted(f"delta-rs cannot open {self.location}") from None
            raise
        metadata, protocol = table.metadata(), table.protocol()
        if others := set(protocol.writer_features or ()) - TRUSTED_FEATURES:
            raise Untrusted(f"{self.location} uses {', '.join(sorted(others))}")
        snapshot = Snapshot(
            table.version(),
            str(metadata.id),
            self.location,
            json.loads(table.schema().to_json()),
            tuple(metadata.partition_columns),
            metadata.configuration,
        )
        if snapshot.partition_by and self._has_odd_partitions(snapshot):
            raise Untrusted(f"{self.location} has a partition value that is empty or not plain")
        return snapshot

    def rows(self, snapshot: Snapshot, within: Sequence[Bound] = ()) -> DataFrame:
        columns = snapshot.columns
        if not self._files(snapshot.version).num_rows:
            return frames.empty(self._spark, columns)
        reader = self._spark.read.format("delta").option("versionAsOf", snapshot.version)
        # Otherwise a decimal may be taken from a file's statistics, where it is rounded.
        reader = reader.option("metadataAsDataRead", "true")
        if snapshot.has_required_columns:
            # Files often declare such a column nullable, which Sail would fail to cast.
            reader = reader.schema(frames.spark_schema(columns))
        rows = reader.load(sail.reachable(self.location))
        if within:
            rows = rows.where(bounds.condition(within))
        return self._zoned(frames.select(rows, _hidden_from_statistics(columns)), columns)

    def inventory(self, snapshot: Snapshot) -> Inventory:
        live = self._files(snapshot.version)
        if live.num_rows and live["num_records"].null_count:
            return Inventory(live.num_rows, self.rows(snapshot).count())
        return Inventory(live.num_rows, _total(live, "num_records") - _total(live, DELETED_ROWS))

    def commits(self) -> Iterator[Commit]:
        """From the log itself: delta-rs finds no history under some paths, and miscounts files."""
        names = files.names_in(self._log)
        for name in sorted((n for n in names if re.fullmatch(r"\d+\.json", n)), reverse=True):
            actions = self._actions(name)
            said: dict[str, Any] = next(
                (each["commitInfo"] for each in actions if "commitInfo" in each), {}
            )
            yield Commit(
                int(name.removesuffix(".json")),
                said.get("operation", ""),
                said.get("userMetadata"),
                files_added=sum("add" in each for each in actions),
                files_removed=sum("remove" in each for each in actions),
                time=from_millis(said.get("timestamp", 0)),
                parameters=said.get("operationParameters") or {},
                rows_deleted=rows_deleted(said.get("operationMetrics") or {}),
            )

    def removed_files(
        self, snapshot: Snapshot, versions: Sequence[int]
    ) -> dict[int, list[FileStatistics]]:
        found: dict[int, list[FileStatistics]] = {}
        for version in () if snapshot.annotated("delta.columnMapping.id") else versions:
            actions = self._actions(f"{version:020}.json")
            paths = [each["remove"]["path"] for each in actions if "remove" in each]
            # delta-rs leaves the statistics out of a `remove`, so the version before is asked.
            with suppress(DeltaError):
                live = self._list_files(version - 1)
                removed = live.filter(pc.is_in(live["path"], pa.array(paths, pa.string())))
                if removed.num_rows == len(paths):
                    found[version] = removed.to_pylist()
        return found

    def _actions(self, name: str) -> list[dict[str, Any]]:
        return list(map(json.loads, filter(None, files.read(f"{self._log}/{name}").splitlines())))

    def whole_files(self, snapshot: Snapshot, region: Sequence[Bound]) -> list[Bound]:
        extents = [
            [extent for bound in region if (extent := _extent(file, bound))]
            for file in self._files(snapshot.version).to_pylist()
        ]
        touched = [extent for extent in extents if bounds.overlap(extent, region)]
        return list(bounds.covering(region, *touched))

    def create(self, written: Written, layout: Layout, marker: str) -> None:
        files.make_folder(self.location)
        with _racing(self.location):
            write_deltalake(
                self._uri,
                self._to_append(written, layout.columns),
                partition_by=list(layout.partition_by) or None,
                target_file_size=self._tuning.file_bytes,
                **self._writing(marker),
            )

    def add_columns(self, columns: types.Struct, marker: str) -> None:
        fields = Schema.from_json(json.dumps(types.to_json(columns))).fields
        with _racing(self.location):
            self._open().alter.add_columns(fields, **_once(marker))

    def merge(self, merge: Merge, onto: Snapshot) -> None:
        """The commit is a compare-and-swap on the version, so the plan's bounds are exact."""
        table, layout = self._open(onto.version), merge.layout
        if not merge.effect.removes and not onto.annotated("delta.columnMapping.id"):
            # Keys that have no row need no scan.
            rows = self._to_append(merge.written, onto.columns)
            with _racing(self.location):
                write_deltalake(table, rows, mode="append", **self._writing(merge.marker))
            return
        keys = [".".join(["t", *map(sql.name, sql.path_of(key) or ())]) for key in layout.key]
        on = matching.same_key(merge, keys)
        if merge.effect.region:
            on += f" and {bounds.condition(merge.effect.region, 't.', typed=False)}"
        values = {sql.name(column): f"s.{sql.name(column)}" for column in layout.columns.fields}
        parts = merge.sources()
        source = _streamed(parts, frames.columns_of(parts[0].drop(PLANNED_HASHES)))
        options = self._writing(merge.marker, max(merge.effect.adds, merge.effect.removes))
        with _racing(self.location):
            (
                table.merge(source, on, "s", "t", **options)
                .when_matched_delete(matching.does("delete", merge))
                .when_matched_update(values, matching.does("update", merge))
                .when_not_matched_insert(values, matching.INSERTS)
                .execute()
            )

    def _to_append(self, written: Written, columns: types.Struct) -> pa.RecordBatchReader:
        """Passing rows through Sail costs about as much as writing them."""
        if (saved := written.saved) is None:
            return _streamed([written.rows], columns)
        schema = arrow_schema(columns)

        def batches() -> Iterator[pa.RecordBatch]:
            try:
                yield from saved.batches(schema, self._tuning.batch_rows)
            except RelakeError as error:
                raise carried(error) from None

        return pa.RecordBatchReader.from_batches(schema, batches())

    def _writing(self, marker: str, joining: int = 0) -> dict[str, Any]:
        tuning = self._tuning
        options = tuning.for_a_commit(joining)
        # A column of ids gives its dictionary up after these few bytes, not after a megabyte.
        parquet = WriterProperties(
            compression="SNAPPY",
            max_row_group_size=tuning.group_rows,
            write_batch_size=tuning.batch_rows,
            dictionary_page_size_limit=DICTIONARY_BYTES,
        )
        return {
            **_once(marker),
            "writer_properties": parquet,
            "session_config": SessionConfig(options).with_memory_limit(tuning.pool),
        }

    def _has_log(self) -> bool:
        return any(name.endswith((".json", ".parquet")) for name in files.names_in(self._log))

    @property
    def _uri(self) -> str:
        return sail.reachable(self.location)

    def _open(self, version: int | None = None) -> DeltaTable:
        return DeltaTable(self._uri, version)

    def _list_files(self, version: int) -> pa.Table:
        return pa.table(self._open(version).get_add_actions(flatten=True))

    def _has_odd_partitions(self, snapshot: Snapshot) -> bool:
        """delta-rs encodes such a path again when it removes the file, which doubles its rows."""
        paths = self._files(snapshot.version)["path"].to_pylist()
        return not all(
            re.fullmatch(r"[\w./=-]+", path, re.ASCII) and "=/" not in path for path in paths
        )


def _total(live: pa.Table, column: str) -> int:
    return sum(filter(None, live[column].to_pylist())) if column in live.column_names else 0


def _extent(file: dict[str, Any], bound: Bound) -> Bound | None:
    if (value := file.get(f"partition.{bound.column}")) is not None:
        return bounds.between(bound.column, bound.type, value, value)
    low, high = file.get(f"min.{bound.column}"), file.get(f"max.{bound.column}")
    # Statistics cut text short, and times to the millisecond.
    if file.get(f"null_count.{bound.column}") != 0 or high is None or bound.type == "string":
        return None
    if bound.type == "timestamp" and high.year < 9999:
        high += timedelta(milliseconds=1)
    return bounds.between(bound.column, bound.type, low, high)


def _hidden_from_statistics(columns: types.Struct) -> dict[str, str]:
    """A filter on a float or a long decimal would skip files that hold matching rows."""
    expressions = frames.as_they_are(columns.fields)
    for name, kind in columns.fields.items():
        column = expressions[name]
        if str(kind) in types.FLOATS:
            expressions[name] = f"nanvl({column}, cast('NaN' as {kind}))"
        elif isinstance(kind, types.Decimal) and kind.precision > 15:
            expressions[name] = f"case when {column} is not null then {column} end"
    return expressions


def _streamed(parts: Sequence[DataFrame], columns: types.Struct) -> pa.RecordBatchReader:
    """The rows as Sail produces them, so that they are never all in memory."""
    schema = arrow_schema(columns)
    tables = chain.from_iterable([sail.tables_of(frames.only(p, columns.fields)) for p in parts])
    batches = (batch for table in tables for batch in table.cast(schema).to_batches())
    return pa.RecordBatchReader.from_batches(schema, batches)


def _once(marker: str) -> dict[str, Any]:
    return {
        "commit_properties": CommitProperties(
            custom_metadata={"userMetadata": marker}, max_commit_retries=0
        ),
        # On a table that has been idle, it would delete the version to RESTORE if the proof fails.
        "post_commithook_properties": PostCommitHookProperties(cleanup_expired_logs=False),
    }


@contextmanager
def _racing(location: str) -> Iterator[None]:
    try:
        yield
    except DeltaError as error:
        if isinstance(error, CommitFailedError) or "already exists" in str(error):
            raise overtaken(location) from None
        raise
    except Exception as error:
        # What fails in the rows that it is given can come back with no class of its own.
        if type(error) is Exception:
            raise DeltaError(str(error)) from error
        raise
