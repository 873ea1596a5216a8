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
from relake.model.sink import EventsSink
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
    may_repeat = DELIVERY in rows.columns and parquet.may_have_values(records.location, STATEMENT)
    if may_repeat and (ids := repeats.new_ids(rows.where(IS_EVENT), _stored(bindings), shelf)):
        parts = {part: f"{CDC}.`{part}`" for part in envelopes.COLUMNS["debezium"][CDC].fields}
        parts["id"] = repeats.ID
        listed = ", ".join(f"'{part}', {value}" for part, value in parts.items())
        renamed = {CDC: f"if({repeats.ID} is null, {CDC}, named_struct({listed}))"}
        rows = frames.extend(frames.beside(rows, ids.rows, [RECORD]), renamed)
    return None if rows is records.rows else frames.only(rows, records.rows.columns)


def _places(bindings: Mapping[str, Binding]) -> list[DataFrame]:
    return [
        frames.only(binding.target.rows(), [AT])
        for binding in bindings.values()
        if binding.target.snapshot and binding.layout.positioned
    ]


def _stored(bindings: Mapping[str, Binding]) -> DataFrame | None:
    """The changes that earlier runs wrote, from the first events sink that can name them."""
    for binding in bindings.values():
        if isinstance(binding.sink, EventsSink) and binding.target.snapshot:
            change, time = (envelopes.stored(part, binding.sink) for part in ("id", "time"))
            if change and time and binding.layout.positioned:
                columns = {repeats.ID: change, repeats.TIME: time, AT: AT}
                return frames.select(binding.target.rows(), columns)
    return None
