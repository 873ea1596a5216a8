"""One sink's part of a plan: from the rows that it wants to a checked change set."""

from dataclasses import dataclass, replace

from relake.changes.changeset import BEFORE, DECIDED, ChangeSet
from relake.changes.diff import Wanted, diff
from relake.changes.names import AT
from relake.changes.tally import tally
from relake.checks import partitions
from relake.flow import assess, memory
from relake.flow.run import Run
from relake.model import sql
from relake.model.errors import Refused
from relake.model.receipt import Check, Deletes, Memory, Receipt, SinkReceipt
from relake.model.sink import upstream_of
from relake.sinks.binding import Binding
from relake.systems.shelf import Shelf


@dataclass(frozen=True)
class Planned:
    sink: SinkReceipt
    checks: list[Check]
    deletes: Deletes | None
    changes: ChangeSet


def compared(
    run: Run,
    receipt: Receipt,
    binding: Binding,
    wanted: Wanted,
    past: Memory,
    shelf: Shelf,
) -> Planned:
    name, target, writing = binding.name, binding.target, receipt.action == "run"
    by_position = receipt.replace.get(name) == ""
    known = past.deletes.get(name)
    remembers = not upstream_of(binding.sink)
    forgetting = receipt.range if by_position else ()
    remembered = (
        memory.remembered_deletes(name, known, wanted.rows, binding.layout, run.stored, forgetting)
        if remembers
        else None
    )
    wanted = replace(
        wanted,
        remembered=remembered,
        replacing=memory.in_spans(f"{AT}.", receipt.range)
        if by_position
        else receipt.replace.get(name),
        doubting=_older_than_the_log(receipt) if receipt.full else None,
    )
    if by_position and not binding.layout.positioned:
        raise Refused(
            f"sinks.{name}: the table has no `_kafka` column to tell which rows came from the"
            f' range. Say which rows you mean: --replace {name}="SQL".'
        )
    changes = diff(wanted, target, shelf)
    # Filling an empty table is no damage.
    counted = tally(changes, wanted.count, receipt.timeline if target.inventory.rows else None)
    sink = assess.described(binding.sink.kind, changes, counted, target)
    deletes = None
    if writing:
        assess.refuse_mass_removal(binding, counted, wanted.count)
        assess.refuse_unsafe_write(name, sink, changes, target, run.engine.name)
        partitions.refuse_too_many(name, sink, run.engine)
        if remembers and (counted.new_deletes or known):
            deletes = memory.deletes_after(
                known, remembered, changes, bool(counted.new_deletes), by_position, shelf
            )
    sink, checks = assess.judged(binding, sink, changes, wanted.rows)
    shelf.drop_all_but(BEFORE, DECIDED)
    return Planned(sink, checks, deletes, changes)


def _older_than_the_log(receipt: Receipt) -> str:
    """SQL for the rows whose records Kafka may have dropped, which can only be counted."""
    trimmed = [span for span in receipt.range if span.start > 0 or span.compacted]
    if not trimmed:
        return "false"
    kept = tuple(span for span in receipt.range if not span.compacted)
    return f"not {sql.holds(memory.in_spans(f'{AT}.', kept))}"
