"""A group's standing, and a reset, for the terminal."""

from relake.offsets.reset import Reset
from relake.offsets.standing import Standing
from relake.report.ages import age
from relake.report.plain import counted, paragraphs, printable, table


def standing_text(found: Standing) -> str:
    members = f" with {counted(len(found.members), 'member')}" if found.members else ""
    behind = counted(found.lag, "offset")
    rows = [
        (at.topic, at.partition, at.offset, at.start, at.end, at.lag, age(at.lag_seconds))
        for at in found.partitions
    ]
    return paragraphs(
        f"{printable(found.group)} is {found.state}{members}, {behind} behind.",
        table(("topic", "partition", "offset", "start", "end", "lag", "lag age"), rows),
        "\n".join(f"Warning: {warning}" for warning in found.warnings),
    )


def reset_text(reset: Reset) -> str:
    group, moved = printable(reset.group), counted(len(reset.moves), "partition")
    shifts = [each.after - each.before for each in reset.moves if each.before is not None]
    again, skipped = -sum(s for s in shifts if s < 0), sum(s for s in shifts if s > 0)
    effect = f"{counted(again, 'offset')} to read again, {skipped:,} skipped"
    if not reset.moves:
        verdict, last = f"Nothing to do: {group} is already there.", ""
    elif reset.executed:
        verdict = f"Moved {group} in {moved}, and read it back: {effect}."
        last = f"To restore the old position:\n  {reset.restore}" if reset.restore else ""
    else:
        verdict = f"Would move {group} in {moved}: {effect}."
        last = "Nothing was moved. To do it, add --execute."
    rows = [(m.topic, m.partition, m.before, m.after, m.lag) for m in reset.partitions]
    return paragraphs(
        verdict,
        table(("topic", "partition", "before", "after", "lag after"), rows),
        "\n".join(f"Note: {note}" for note in reset.notes),
        last,
    )
