"""A Delta table through delta-spark, in SQL so that Spark Connect needs no plug-in."""

import json
import re
import threading
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC
from typing import Any
from urllib.parse import unquote

from py4j.protocol import Py4JError
from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import DataFrame, Row, SparkSession

from relake.model import sql, types
from relake.model.errors import UsageError
from relake.model.receipt import Bound, Layout
from relake.model.sink import is_catalog_name
from relake.systems import frames
from relake.systems.tables import bounds, matching
from relake.systems.tables.table import (
    ACTION,
    PLANNED_HASHES,
    Commit,
    FileStatistics,
    Inventory,
    Merge,
    Snapshot,
    Written,
    needs_column_mapping,
    overtaken,
    rows_deleted,
)

COLUMN_MAPPING = "delta.columnMapping.mode"
ADDED_FILES = ("numTargetFilesAdded", "numFiles", "num_added_files")
LOG_FILES = (("json", "[0-9]*.json"), ("parquet", "*.checkpoint*.parquet"))
NOT_AS_PLANNED = "relake_row_is_not_as_planned"
ABORT = f"raise_error('{NOT_AS_PLANNED}')"
RACES = re.compile(
    rf"] {NOT_AS_PLANNED}|DELTA_CONCURRENT|Concurrent\w+Exception"
    "|(Metadata|Protocol)ChangedException"
    "|DELTA_PATH_EXISTS|TABLE_OR_VIEW_ALREADY_EXISTS|DELTA_(METADATA|PROTOCOL)_CHANGED"
)
ABSENT = re.compile(
    "DELTA_MISSING_DELTA_TABLE|DELTA_PATH_DOES_NOT_EXIST|PATH_NOT_FOUND|TABLE_OR_VIEW_NOT_FOUND"
    "|DELTA_TABLE_ONLY_OPERATION|DELTA_TABLE_NOT_FOUND|DELTA_NO_COMMITS_FOUND"
)
_one_commit_at_a_time = threading.Lock()
"""The marker is a setting of the whole session."""


def for_spark(location: str) -> str:
    return re.sub("^s3://", "s3a://", location)


@contextmanager
def with_settings(spark: SparkSession, settings: Mapping[str, str | None]) -> Iterator[None]:
    def put(values: Mapping[str, str | None]) -> None:
        for key, value in values.items():
            spark.conf.unset(key) if value is None else spark.conf.set(key, value)

    found = {key: spark.conf.get(key, None) for key in settings}
    put(settings)
    try:
        yield
    finally:
        put(found)


class SparkTable:
    def __init__(self, location: str, spark: SparkSession) -> None:
        self.location = location
        self._spark = spark
        self._in_catalog = is_catalog_name(location)
        self._name = location if self._in_catalog else f"delta.{sql.name(for_spark(location))}"

    def snapshot(self, version: int | None = None) -> Snapshot | None:
        if version is None:
            if (newest := next(self.commits(), None)) is None:
                return None
            version = newest.version
        (detail,) = self._described("detail")
        if {"generatedColumns", "identityColumns"} & set(detail.tableFeatures or ()):
            schema = self._logged_schema(detail.location)
        else:
            schema = self._at(version).schema.jsonValue()
        partition_by = tuple(detail.partitionColumns)
        return Snapshot(
            version, detail.id, detail.location, schema, partition_by, detail.properties
        )

    def _described(self, what: str, options: str = "") -> list[Row]:
        try:
            return self._spark.sql(f"describe {what} {self._name} {options}").collect()
        except AnalysisException as error:
            if ABSENT.search(str(error)):
                return []
            if "PARSE_SYNTAX_ERROR" in str(error) or "DELTA_CONFIGURE_SPARK" in str(error):
                raise UsageError(
                    "This Spark session has no Delta Lake. Start it with the delta-spark package,"
                    " DeltaSparkSessionExtension and DeltaCatalog."
                ) from None
            raise

    def _logged_schema(self, path: str) -> dict[str, Any]:
        """Spark's view of a table hides which columns are generated. Only the log says."""
        for form, pattern in LOG_FILES:
            reader = self._spark.read.schema("metaData struct<schemaString: string>").format(form)
            actions = reader.load(f"{unquote(path)}/_delta_log/{pattern}")
            newest = "max_by(metaData.schemaString, _metadata.file_name)"
            if text := actions.where("metaData is not null").selectExpr(newest).collect()[0][0]:
                break
        return dict(json.loads(text))

    def _at(self, version: int) -> DataFrame:
        reader = self._spark.read.format("delta").option("versionAsOf", version)
        return (
            reader.table(self._name) if self._in_catalog else reader.load(for_spark(self.location))
        )

    def rows(self, snapshot: Snapshot, within: Sequence[Bound] = ()) -> DataFrame:
        rows = self._at(snapshot.version)
        return rows.where(bounds.condition(within)) if within else rows

    def inventory(self, snapshot: Snapshot) -> Inventory:
        rows = self.rows(snapshot)
        return Inventory(len(rows.inputFiles()), rows.count())

    def commits(self) -> Iterator[Commit]:
        limit, oldest = 1, None
        while True:
            page = self._described("history", f"limit {limit}")
            for row in page:
                if oldest is None or row.version < oldest:
                    oldest = row.version
                    metrics = row.operationMetrics or {}
                    added = next((metrics[key] for key in ADDED_FILES if key in metrics), None)
                    if added is None:
                        # Some writers give no metrics, and their appends must not pass for empty.
                        added = row.operation == "WRITE" and not row.userMetadata
                    removed = int(metrics.get("numTargetFilesRemoved", 0))
                    yield Commit(
                        oldest,
                        row.operation,
                        row.userMetadata,
                        files_added=int(added),
                        files_removed=removed,
                        time=row.timestamp.astimezone(UTC),
                        parameters=row.operationParameters or {},
                        rows_deleted=rows_deleted(metrics),
                    )
            if len(page) < limit or oldest == 0:
                return
            limit *= 30

    def removed_files(
        self, snapshot: Snapshot, versions: Sequence[int]
    ) -> dict[int, list[FileStatistics]]:
        if snapshot.properties.get(COLUMN_MAPPING, "none") != "none":
            return {}  # the statistics go by other names
        found: dict[int, list[FileStatistics]] = {}
        # A catalog may keep the log of a table that it manages from being read as files.
        with suppress(AnalysisException):
            names = ",".join(f"{version:020}" for version in versions)
            removed = self._file_actions("remove", snapshot, "json", f"{{{names}}}.json").collect()
            stats = {row.path: row.stats for row in removed}
            for form, pattern in LOG_FILES:
                # delta-rs leaves the statistics out of a `remove`, so they come from its `add`.
                if lacking := [path for path, known in stats.items() if not known]:
                    with suppress(AnalysisException):
                        added = self._file_actions("add", snapshot, form, pattern)
                        rows = added.where(added.path.isin(lacking)).collect()
                        stats |= {row.path: row.stats for row in rows}
            for row in removed:
                version = int(row.file_name.removesuffix(".json"))
                found.setdefault(version, []).append(_flattened(stats[row.path]))
        return found

    def _file_actions(self, action: str, snapshot: Snapshot, form: str, pattern: str) -> DataFrame:
        reader = self._spark.read.schema(f"{action} struct<path: string, stats: string>")
        actions = reader.format(form).load(f"{unquote(snapshot.path)}/_delta_log/{pattern}")
        return actions.where(f"{action} is not null").select(f"{action}.*", "_metadata.file_name")

    def whole_files(self, snapshot: Snapshot, region: Sequence[Bound]) -> list[Bound]:
        columns = {bound.column: bound.type for bound in region if bound.type != "string"}
        if not columns:
            return []
        rows = frames.extend(self.rows(snapshot), {"_rl_file": "_metadata.file_path"})
        inside = {"_rl_inside": f"count_if({bounds.condition(region)})"}
        of_file = frames.grouped(rows, ["_rl_file"], bounds.measures(columns) | inside)
        found = frames.measured(of_file.where("_rl_inside > 0"), bounds.remeasures(columns))
        return list(bounds.from_measures(columns, found))

    def create(self, written: Written, layout: Layout, marker: str) -> None:
        rows = frames.only(written.rows, layout.columns.fields)
        mapping = "name" if needs_column_mapping(layout.columns) else None
        with self._committing(marker):
            if layout.cluster_by:
                # A DataFrame writer that is given a path ignores `clusterBy`.
                with self._view(rows) as view:
                    self._spark.sql(
                        f"create table {self._name} using delta"
                        f" cluster by ({', '.join(map(sql.name, layout.cluster_by))})"
                        f" tblproperties ('{COLUMN_MAPPING}' = '{mapping or 'none'}')"
                        f" as select * from {view}"
                    ).collect()
                return
            writer = rows.write.format("delta")
            if layout.partition_by:
                writer = writer.partitionBy(*layout.partition_by)
            if mapping:
                writer = writer.option(COLUMN_MAPPING, mapping)
            if self._in_catalog:
                writer.saveAsTable(self._name)
            else:
                writer.save(for_spark(self.location))

    def add_columns(self, columns: types.Struct, marker: str) -> None:
        listed = ", ".join(f"{sql.name(name)} {kind}" for name, kind in columns.fields.items())
        with self._committing(marker):
            self._spark.sql(f"alter table {self._name} add columns ({listed})").collect()

    def merge(self, merge: Merge, onto: Snapshot) -> None:
        """Spark has no conditional commit, so the MERGE itself fails on a row that has moved."""
        layout = merge.layout
        # The source's columns go by other names, so that a bare name means the target's.
        stored = [column for column in layout.columns.fields if column not in layout.generated]
        renamed = {column: f"_rl_value{number}" for number, column in enumerate(stored)}
        source = frames.stacked(*merge.sources())
        own = [column for column in source.columns if column not in layout.columns.fields]
        values = {alias: sql.name(column) for column, alias in renamed.items()}
        source = frames.select(source, frames.as_they_are(own) | values)
        source = frames.sized(source, merge.bytes)  # or finding the files shuffles all their keys
        # Only a key cannot move, so only bounds on it are safe against a newer version.
        on_keys = [b for b in merge.effect.reach if b.column in map(sql.plain_name, layout.key)]
        moved = f"not coalesce(array_contains(s.{PLANNED_HASHES}, {merge.row_hash}), false)"
        guard = f"if({_is_matched(merge)} and {moved}, {ABORT} is null, false)"
        assignments = ", ".join(f"{sql.name(column)} = s.{v}" for column, v in renamed.items())
        first, *rest = (f"s.{alias}" for alias in renamed.values())
        clauses = f"""
            on {matching.same_key(merge, layout.key)} and {bounds.condition(on_keys, "t.")}
            when matched and {guard} then delete
            when matched and {matching.does("delete", merge)} then delete
            when matched and {matching.does("update", merge)} then update set {assignments}
            when not matched then insert ({", ".join(map(sql.name, renamed))})
                values ({", ".join([f"if({matching.INSERTS}, {first}, {ABORT})", *rest])})
        """
        with self._view(source) as view, self._committing(merge.marker):
            self._spark.sql(f"merge into {self._name} t using {view} s {clauses}").collect()

    @contextmanager
    def _view(self, rows: DataFrame) -> Iterator[str]:
        name = f"relake_{uuid.uuid4().hex}"
        rows.createOrReplaceTempView(name)
        try:
            yield name
        finally:
            self._spark.catalog.dropTempView(name)

    @contextmanager
    def _committing(self, marker: str) -> Iterator[None]:
        settings = {
            "spark.databricks.delta.commitInfo.userMetadata": marker,
            # Under a transaction marker that was already used, Delta would skip the write.
            "spark.databricks.delta.write.txnAppId": None,
            "spark.databricks.delta.write.txnVersion": None,
        }
        try:
            with _one_commit_at_a_time, with_settings(self._spark, settings):
                yield
        except (PySparkException, Py4JError) as error:
            if RACES.search(str(error)):
                raise overtaken(self.location) from error
            raise


def _flattened(stats: str | None) -> FileStatistics:
    parsed = json.loads(stats or "{}")
    parts = {"min": "minValues", "max": "maxValues", "null_count": "nullCount"}
    return {
        f"{part}.{column}": value
        for part, key in parts.items()
        for column, value in (parsed.get(key) or {}).items()
    }


def _is_matched(merge: Merge) -> str:
    """Delta also evaluates a matched clause for rows of either side that matched nothing.

    `is not null` alone cannot tell: Spark folds it to true for a column that is never null.
    """
    stored = sql.any_of(f"t.{sql.name(column)} is not null" for column in merge.layout.proven)
    return sql.all_of(
        [f"s.{ACTION} != 'reinsert'", matching.same_key(merge, merge.layout.key), stored]
    )
