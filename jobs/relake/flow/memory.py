"""What a job remembers between runs: deletes, and open quarantine.

Each is a short list of write-once folders that a receipt names. A run adds a folder, or replaces
the list, and an undo goes back to the list before it.
"""

import secrets

from pyspark.sql import DataFrame

from relake.changes import names
from relake.changes.changeset import ChangeSet
from relake.changes.names import AT
from relake.changes.outcomes import REMEMBER
from relake.flow.intake import Intake, first_records
from relake.model import sql
from relake.model.errors import Refused
from relake.model.horizon import in_partition, in_spans
from relake.model.range import Span
from relake.model.receipt import Deletes, Layout, Receipt
from relake.model.records import QUARANTINE, RECORD
from relake.systems import frames
from relake.systems.shelf import Shelf

MOST_FOLDERS = 16


def remembered_deletes(
    sink: str,
    known: Deletes | None,
    wanted: DataFrame,
    layout: Layout,
    stored: Shelf,
    forgetting: tuple[Span, ...],
) -> DataFrame | None:
    if known is None or not known.folders:
        return None
    # A watermark may lose its last parts, since each delete has its position too.
    if known.definition[: len(_definition(layout))] != _definition(layout):
        if forgetting:
            return None
        raise Refused(
            f"sinks.{sink}: its key or watermark has changed, so the deletes that it remembers no"
            f" longer apply. Run the whole range with `--replace {sink}`."
        )
    kinds = frames.columns_of(wanted).fields
    columns = {name: f"cast({name} as {kinds[name]})" for name in _delete_columns(layout)}
    rows = frames.stacked(
        *(frames.select(stored.open(folder).rows, columns) for folder in known.folders)
    )
    return rows.where(f"not {in_spans(AT, forgetting)}") if forgetting else rows


def deletes_after(
    known: Deletes | None,
    remembered: DataFrame | None,
    changes: ChangeSet,
    any_new: bool,
    rewrite: bool,
    shelf: Shelf,
) -> Deletes:
    folders = known.folders if known and remembered is not None else ()
    new = frames.only(changes.decided.where(REMEMBER), _delete_columns(changes.layout))
    if remembered is not None and (rewrite or (any_new and len(folders) >= MOST_FOLDERS)):
        folders = _saved(shelf, "deletes", frames.stacked(new, remembered))
    elif any_new:
        folders += _saved(shelf, "deletes", new)
    return Deletes(definition=_definition(changes.layout), folders=folders)


def quarantine_after(
    folders: tuple[str, ...], receipt: Receipt, intake: Intake, settled: DataFrame, stored: Shelf
) -> tuple[tuple[str, ...], int]:
    """The open entries once this run is applied, each position once, and how many it resolves.

    `settled` has the RECORD of each that the sinks have taken into account.
    """
    # An entry that fails again keeps the bytes that Kafka had, not a correction of them.
    is_redrive = bool(receipt.request and receipt.request.quarantine)
    any_new = bool(receipt.records.quarantined) and not is_redrive
    if not (folders or any_new):
        return folders, 0
    new = intake.quarantined(receipt.run)
    if not any_new:
        new = frames.empty(new.sparkSession, frames.columns_of(new))
    if folders:
        held = [stored.open(folder) for folder in folders]
        firsts = first_records(receipt.fixed_range)
        numbers = [
            (
                f"{in_partition('', span)} and offset between {span.start} and {span.end - 1}",
                f"offset + ({firsts[span.source] - span.start})",
            )
            for span in receipt.range
        ]
        entries = frames.extend(
            frames.stacked(*(each.rows for each in held)),
            {RECORD: sql.first_of(numbers, "cast(null as long)")},
        )
        revisited = entries.where(f"{RECORD} is not null").select(RECORD).distinct()
        accepted = frames.having(settled, revisited)
        again = frames.having(new.select(RECORD), revisited)
        found = frames.measured_apart({"resolved": accepted, "again": again}, {"rows": "count(*)"})
        resolved = found["resolved"]["rows"]
        if resolved or found["again"]["rows"] or (any_new and len(folders) >= MOST_FOLDERS):
            remaining = frames.lacking(entries, frames.stacked(accepted, again))
            return _saved(stored, "quarantine", _entries(frames.stacked(new, remaining))), resolved
    if any_new:
        folders += _saved(stored, "quarantine", _entries(new))
    return folders, 0


def _entries(rows: DataFrame) -> DataFrame:
    return frames.only(rows, QUARANTINE.fields)


def _saved(shelf: Shelf, what: str, rows: DataFrame) -> tuple[str, ...]:
    folder = f"memory/{what}-{secrets.token_hex(8)}"
    return (folder,) if shelf.at("").save(folder, rows).count else ()


def _definition(layout: Layout) -> tuple[str, ...]:
    return (*layout.key, "by", *layout.watermark)


def _delete_columns(layout: Layout) -> list[str]:
    return [*names.keys(layout), *names.marks(layout), AT]
