"""How an undo treats the sinks whose rows do not stand each for itself: history and totals."""

from dataclasses import replace

from pyspark.sql import DataFrame

from relake.changes import names
from relake.changes.changeset import ChangeSet
from relake.changes.names import DELETE
from relake.changes.reverse import Reversal, differing_keys
from relake.changes.target import Target
from relake.model import sql, types
from relake.model.sink import TotalsSink
from relake.sinks import totals
from relake.sinks.binding import Binding
from relake.sinks.rebuilt import Upstream
from relake.systems import frames
from relake.systems.shelf import Shelf


def things_of(back: Reversal) -> list[str]:
    """A history's own key. Its rows are keyed by that and their start."""
    return names.keys(back.done.layout)[:-1]


def changed_since(back: Reversal, left: Target, target: Target) -> DataFrame:
    """The run's things that have any row which is not as in `left`, the version that it wrote."""
    things = frames.only(back.done.keys, things_of(back)).distinct()
    then, now = (frames.having(each.rows(), things) for each in (left, target))
    return frames.only(differing_keys(then, now, back.done.layout, target.layout), things.columns)


def overlapped(back: Reversal, target: Target, valid_to: str | None) -> DataFrame:
    """The things in which a restored row would overlap a row that the run did not write."""
    *things, start = names.keys(target.layout)
    end = sql.name(valid_to) if valid_to else f"if(false, {start}, null)"
    others = frames.lacking(target.rows(), back.done.keys)
    theirs = frames.select(others, frames.as_they_are(things) | {"_rl_from": start, "_rl_to": end})
    pairs = frames.beside(theirs, frames.extend(back.restored, {"_rl_end": end}), things)
    overlap = "coalesce(_rl_from < _rl_end, true) and coalesce({0} < _rl_to, true)"
    return frames.only(pairs.where(f"{start} is not null and {overlap.format(start)}"), things)


def kept_whole(back: Reversal, changed: DataFrame | None, shelf: Shelf) -> Reversal:
    """A thing's intervals fit only each other, so all of them are taken back, or none."""
    things = frames.only(back.kept, things_of(back))
    things = things if changed is None else frames.stacked(things, changed)
    kept = frames.having(back.done.keys, things.distinct())
    return replace(back, kept=shelf.save("kept", kept).rows)


def following(
    back: Reversal, binding: Binding, forward: ChangeSet, undone: Upstream, shelf: Shelf
) -> Reversal:
    """Totals that cannot simply get their old rows move by what the undo does to their events.

    That holds only where the run moved a total by just its change to the events, `forward`. One
    that it repaired, or that counted those events already, would end at a value that it never had.
    """
    keys, stored = names.keys(binding.layout), undone.binding.target.rows()

    def counted(events: DataFrame) -> DataFrame:
        return undone.rows_for(binding, frames.like(stored, events))

    staying = frames.lacking(frames.stacked(forward.before, forward.after), undone.changes.keys)
    disturbed = frames.stacked(back.kept, frames.only(counted(staying), keys)).distinct()
    exact = _moved_exactly(back, binding, counted(forward.before), counted(forward.after))
    follows = shelf.save("follows", frames.having(exact, disturbed)).rows
    moved = shelf.save("moved", frames.having(totals.moved(binding, undone), follows)).rows

    # The other columns stay as they are; or as they were, in a row that the run removed.
    rows = frames.stacked(back.held, frames.lacking(back.restored, frames.only(back.held, keys)))
    computed = [*_sums(binding), *binding.generated]
    values = frames.only(moved.where(f"not {DELETE}"), [*keys, *computed])
    rows = frames.having(rows, frames.only(values, keys))
    rows = frames.only(rows, [column for column in rows.columns if column not in computed])
    followed = frames.beside(rows, values, keys)
    kept = frames.lacking(frames.stacked(back.kept, follows).distinct(), frames.only(moved, keys))
    return replace(
        back,
        restored=frames.stacked(frames.lacking(back.restored, follows), followed),
        kept=shelf.save("kept", kept).rows,
    )


def _moved_exactly(
    back: Reversal, binding: Binding, removed: DataFrame, added: DataFrame
) -> DataFrame:
    """The keys that the run moved by these events, and whose row nobody has removed or doubled."""
    keys, sums, done = names.keys(binding.layout), _sums(binding), back.done
    tallies = ("_rl_before", "_rl_after", "_rl_held")

    def signed(rows: DataFrame, sign: int, tally: str = "") -> DataFrame:
        amounts = {
            f"_rl_sum{number}": f"cast(coalesce({sql.name(column)}, 0) as {kind})"
            for number, (column, kind) in enumerate(sums.items())
        }
        counts = {each: str(int(each == tally)) for each in tallies}
        extra = {"_rl_sign": str(sign)} | amounts | counts
        return frames.select(rows, frames.as_they_are(keys) | extra)

    sides = frames.stacked(
        signed(frames.like(back.held, done.before), -1, "_rl_before"),
        signed(frames.like(back.held, done.after), 1, "_rl_after"),
        signed(back.held, 0, "_rl_held"),
        signed(removed, 1),
        signed(added, -1),
    )
    amounts = [f"_rl_sum{number}" for number in range(len(sums))]
    balances = {
        each: f"sum(case _rl_sign when 1 then {each} when -1 then -{each} end)" for each in amounts
    }
    balance = frames.grouped(sides, keys, balances | {each: f"sum({each})" for each in tallies})
    one_row = "_rl_before <= 1 and _rl_after <= _rl_held and _rl_held <= 1"
    exact = balance.where(sql.all_of([one_row, *(f"{each} = 0" for each in amounts)]))
    return frames.having(frames.only(exact, keys), done.keys)


def _sums(binding: Binding) -> dict[str, str]:
    """Each summed column, and a type in which it cannot wrap around."""
    assert isinstance(binding.sink, TotalsSink)
    columns = binding.layout.columns
    kinds = {c: columns.fields[c] for own in binding.sink.sums if (c := columns.spelling_of(own))}
    return {
        column: f"decimal(38,{kind.scale if isinstance(kind, types.Decimal) else 0})"
        for column, kind in kinds.items()
    }
