"""What would make a commit fail or lose data, found before anything is written."""

import os
import re
from collections.abc import Iterator
from typing import Any

from pyspark.sql import DataFrame

from relake.changes.changeset import ChangeSet
from relake.model import sql
from relake.model.errors import Refused
from relake.model.receipt import Effect
from relake.model.sink import is_catalog_name
from relake.model.values import is_uri
from relake.sinks.binding import Binding
from relake.systems import files, frames
from relake.systems.tables.table import Snapshot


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


def refuse_unsafe_log_store(binding: Binding) -> None:
    """On S3, Spark's default log store lets two drivers overwrite each other's commits."""
    snapshot, spark = binding.target.snapshot, binding.target.spark
    location = snapshot.path if snapshot else binding.sink.table
    if binding.sink.sole_writer or not location.startswith(("s3://", "s3a://")):
        return
    keys = (
        "spark.delta.logStore.s3a.impl",
        "spark.delta.logStore.s3.impl",
        "spark.delta.logStore.class",
    )
    stores = [store for key in keys if (store := spark.conf.get(key, None))]
    managed = "DATABRICKS_RUNTIME_VERSION" in os.environ
    if not managed and all("SingleDriver" in store for store in stores):
        raise Refused(
            f"sinks.{binding.name}: on S3, Spark's default log store can overwrite another writer's"
            " commit. Set spark.delta.logStore.s3a.impl to the store that the other writers use,"
            " or say `sole_writer: true` on the sink."
        )
