"""Mending the ids and origins that only other records show to be wrong, before the dedup."""

from collections.abc import Mapping

from pyspark.sql import DataFrame

from relake.changes import forwarded, repeats
from relake.changes.names import AT
from relake.checks.records import IS_EVENT
from relake.model import envelopes
from relake.model.envelopes import CDC, DELIVERY, LACKS_VALUES, STATEMENT
from relake.model.job import Job
from relake.model.records import ATTEMPT, KAFKA, RECORD
from relake.model.sink import EventsSink, upstream_of
from relake.sinks.binding import Binding
from relake.systems import frames, parquet
from relake.systems.shelf import Saved, Shelf

IS_DERIVED = "_rl_derived"


def may_lack_values(records: Saved) -> bool:
    is_a_change = DELIVERY in records.rows.columns
    return is_a_change and parquet.may_have_values(records.location, LACKS_VALUES)


def identified(
    records: Saved, job: Job, bindings: Mapping[str, Binding], shelf: Shelf
) -> DataFrame | None:
    """The records, if any had to be mended. Most ranges' footers show that none can need it."""
    rows = records.rows
    if parquet.may_exceed(records.location, ATTEMPT, 0):
        found = forwarded.derived(rows.where(IS_EVENT), job.source.fields, _places(bindings))
        derived = shelf.save("derived", found)
        if derived.count:
            marked = frames.extend(derived.rows, {IS_DERIVED: "true"})
            place = {KAFKA: f"if({IS_DERIVED}, {forwarded.OWN_PLACE}, {KAFKA})"}
            rows = frames.extend(frames.beside(rows, marked, [RECORD]), place)
    if _may_repeat(records):
        rows = _with_new_ids(rows, bindings, shelf)
    return None if rows is records.rows else frames.only(rows, records.rows.columns)


def renumbered(records: Saved, bindings: Mapping[str, Binding], shelf: Shelf) -> Saved:
    """Records from several reads, with the ids that one read of them all would give."""
    if not _may_repeat(records) or records.rows.where(f"{STATEMENT} is not null").isEmpty():
        return records
    bare = shelf.save("bare", _with_id(records.rows, repeats.digest_of(f"{CDC}.id"))).rows
    return shelf.save("records", frames.only(_with_new_ids(bare, bindings, shelf), bare.columns))


def _may_repeat(records: Saved) -> bool:
    is_a_change = DELIVERY in records.rows.columns
    return is_a_change and parquet.may_have_values(records.location, STATEMENT)


def _with_new_ids(rows: DataFrame, bindings: Mapping[str, Binding], shelf: Shelf) -> DataFrame:
    direct = (each for each in bindings.values() if not upstream_of(each.sink))
    stored = [(each, ids) for each in direct if (ids := _stored(each)) is not None]
    logs = (ids for each, ids in stored if isinstance(each.sink, EventsSink))
    events = rows.where(IS_EVENT)
    found = repeats.new_ids(events, next(logs, None), shelf)
    kept = repeats.kept_ids(events, [ids for _, ids in stored], shelf)
    for saved in filter(None, (found, kept)):
        rows = _with_id(frames.beside(rows, saved.rows, [RECORD]), repeats.ID).drop(repeats.ID)
    return rows


def _with_id(rows: DataFrame, change: str) -> DataFrame:
    parts = {part: f"{CDC}.`{part}`" for part in envelopes.COLUMNS["debezium"][CDC].fields}
    listed = ", ".join(f"'{part}', {value}" for part, value in (parts | {"id": change}).items())
    return frames.extend(rows, {CDC: f"if({change} is null, {CDC}, named_struct({listed}))"})


def _places(bindings: Mapping[str, Binding]) -> list[DataFrame]:
    return [
        frames.only(binding.target.rows(), [AT])
        for binding in bindings.values()
        if binding.target.snapshot and binding.layout.positioned
    ]


def _stored(binding: Binding) -> DataFrame | None:
    """The changes that earlier runs wrote, if the table can name them."""
    change, time = (envelopes.stored(part, binding.sink) for part in ("id", "time"))
    if not (change and time and binding.layout.positioned and binding.target.snapshot):
        return None
    return frames.select(binding.target.rows(), {repeats.ID: change, repeats.TIME: time, AT: AT})
