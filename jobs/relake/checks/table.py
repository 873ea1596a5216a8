"""What would make a commit fail or lose data, found before anything is written."""

import os
import re
from collections.abc import Iterator
from typing import Any

from pyspark.sql import DataFrame

from relake.changes.changeset import ChangeSet
from relake.model import sql
from relake.model.errors import Refused, Untrusted
from relake.model.job import Job
from relake.model.receipt import Effect
from relake.model.sink import is_catalog_name
from relake.model.values import is_uri
from relake.sinks.binding import Binding, unfilled_partitions
from relake.systems import files, frames
from relake.systems.engines.engine import Engine
from relake.systems.engines.s3 import on_s3
from relake.systems.tables.delta_spark import for_spark
from relake.systems.tables.table import Snapshot

LOG_STORE = "spark.delta.logStore"


def refuse_lossy_casts(binding: Binding, shaped: DataFrame) -> None:
    columns = binding.layout.columns.fields
    losses = {
        f"do not fit the column {column!r}, which is {columns[column]}. Widen the column, or cast"
        " in `columns` to say what is meant": condition
        for column, condition in binding.lossy.items()
    }
    _refuse_any(binding.name, shaped, losses)


def refuse_broken_constraints(
    name: str, changes: ChangeSet, effect: Effect, snapshot: Snapshot | None
) -> None:
    if snapshot is None:
        return
    if effect.removes and snapshot.properties.get("delta.appendOnly", "").lower() == "true":
        raise Refused(
            f"sinks.{name}: the table is appendOnly, and {effect.removes:,} of its rows must"
            " change. Unset delta.appendOnly for the replay."
        )
    advice = "Add a rule that quarantines such events, or give the column a value in the job"
    breaches = {
        f"break the constraint {constraint} ({condition}). {advice}": f"not {sql.holds(condition)}"
        for constraint, condition in snapshot.constraints.items()
    }
    for field in snapshot.schema["fields"]:
        if field["name"] not in changes.layout.generated:
            breaches |= {f"break {rule}. {advice}": when for rule, when in _declared(field, "")}
    if effect.adds:
        _refuse_any(name, changes.after, breaches)


def _declared(field: dict[str, Any], parent: str) -> Iterator[tuple[str, str]]:
    column = f"{parent}{sql.name(field['name'])}"
    if not field["nullable"]:
        yield f"NOT NULL on {column}", f"{column} is null"
    declared = field["metadata"].get("__CHAR_VARCHAR_TYPE_STRING", "")
    if found := re.fullmatch(r"(?:var)?char\((\d+)\)", declared):
        yield f"{declared} on {column}", f"length(rtrim({column})) > {found[1]}"
    if isinstance(field["type"], dict):
        for inner in field["type"].get("fields", ()):
            yield from _declared(inner, f"{column}.")
        if field["type"].get("containsNull") is False:
            yield f"NOT NULL in {column}", f"size(array_compact({column})) < size({column})"


def _refuse_any(name: str, rows: DataFrame, faults: dict[str, str]) -> None:
    counts = {fault: f"count_if({sql.holds(condition)})" for fault, condition in faults.items()}
    for fault, count in (frames.measured(rows, counts) if counts else {}).items():
        if count:
            raise Refused(f"sinks.{name}: {count:,} of the rows to write {fault}.")


def refuse_unwritable(binding: Binding) -> None:
    location, snapshot = binding.sink.table, binding.target.snapshot
    if is_catalog_name(location):
        return
    visible = [] if snapshot else [f for f in files.listing(location) if f.base_name[0] not in "._"]
    if visible:
        raise Refused(
            f"sinks.{binding.name}: {location} holds files, and is not a Delta table. Check the"
            " path, or empty the folder."
        )
    if not is_uri(location):
        folder = f"{location}/_delta_log"
        while not os.path.exists(folder):
            folder = os.path.dirname(folder)
        if not (os.path.isdir(folder) and os.access(folder, os.W_OK | os.X_OK)):
            raise Refused(
                f"sinks.{binding.name}: cannot write to {folder}. Check it and its rights."
            )


def refuse_unfilled_partitions(binding: Binding, inserted: int) -> None:
    """Whoever reads the table by its partitions would never see such a row."""
    snapshot, sink = binding.target.snapshot, binding.sink
    filled = (*binding.layout.compared, *sink.on_insert)
    if inserted and snapshot and (unfilled := unfilled_partitions(snapshot, filled)):
        raise Refused(
            f"sinks.{binding.name}: the table is partitioned by {unfilled[0]!r}, which the job does"
            f" not fill, so {inserted:,} of the rows to write would get a null partition. Give it"
            " a value in `columns` or `on_insert`."
        )


def refuse_unsafe_log_store(binding: Binding, job: Job, engine: Engine) -> None:
    """On S3, a commit is safe only if every writer goes through the same log store.

    Spark's default store overwrites without looking, so a conditional write does not stop it.
    """
    snapshot = binding.target.snapshot
    if not on_s3(location := snapshot.path if snapshot else binding.sink.table):
        return
    if engine.name == "embedded":
        if any(key.startswith(LOG_STORE) for key in job.spark):
            raise Untrusted("the job names a log store, which only Spark commits through")
        is_shared = False
    else:
        # Spark picks the store by the scheme that it opens the table with.
        scheme = (location if snapshot else for_spark(location)).partition(":")[0]
        keys = (f"{LOG_STORE}.{scheme}.impl", f"{LOG_STORE}.class")
        stores = [store for key in keys if (store := engine.spark.conf.get(key, None))]
        is_managed = "DATABRICKS_RUNTIME_VERSION" in os.environ
        is_shared = is_managed or not all("SingleDriver" in store for store in stores)
    if not (is_shared or binding.sink.sole_writer):
        raise Refused(
            f"sinks.{binding.name}: on S3, writers that share no log store can overwrite each"
            f" other's commits. Set {LOG_STORE}.s3a.impl, under the job's `spark` or in your own"
            " session, to the store that the other writers use. If there are none, say"
            " `sole_writer: true` on the sink."
        )
