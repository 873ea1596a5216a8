"""An explanation in words and tables, which the terminal and the notebook share."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from click import style

from relake.model.explanation import Change, Explanation
from relake.report.plain import counted, paragraphs, printable, table


class Section(NamedTuple):
    heading: str
    header: Sequence[str]
    rows: Sequence[Sequence[str | None]]
    remark: str = ""


def explanation_text(found: Explanation) -> str:
    blocks = [
        "\n".join(filter(None, [heading, table(header, rows) if rows else "", printable(remark)]))
        for heading, header, rows, remark in sections(found)
    ]
    colour = "yellow" if found.differs else "green"
    return paragraphs(style(printable(verdict(found)), fg=colour, bold=True), *blocks)


def verdict(found: Explanation) -> str:
    key = f"{', '.join(f'{part}={value}' for part, value in found.key.items())} in {found.sink}"
    if any(change.outcome == "unsure" for change in found.pending):
        return f"{key} differs from the range, and the evidence to change it cannot be had."
    if found.differs:
        pending = "; ".join(dict.fromkeys(map(_described, found.pending)))
        return f"{key} disagrees with the range. A run would leave it {pending}."
    if any(change.outcome == "stale" for change in found.pending):
        return f"{key} is newer than the range: its row, or a remembered delete, beats the winner."
    if not any(seen.fate in ("won", "counted") for seen in found.records):
        held = "the table has a row for it" if found.rows else "the table has no row for it"
        return f"{key} has no event in the range, and {held}."
    return f"{key} agrees with the range."


def sections(found: Explanation) -> Iterator[Section]:
    columns = list(dict.fromkeys(column for seen in found.records for column in seen.values))
    records = [
        [
            s.record,
            s.timestamp,
            *(s.values.get(c, "") for c in columns),
            f"{s.fate}{s.why and ': '}{s.why}",
        ]
        for s in found.records
    ]
    more = found.records_left_out and f"And {counted(found.records_left_out, 'more record')}."
    yield Section(
        "Its records, oldest first",
        ["record", "timestamp", *columns, "fate"],
        records,
        more or ("" if records else "None in the range."),
    )
    yield Section(
        "The table holds",
        list(found.rows[0]) if found.rows else [],
        [list(row.values()) for row in found.rows],
        "" if found.rows else "No row.",
    )
    gone = (
        found.runs_not_kept
        and f"The rows of {counted(found.runs_not_kept, 'run')} are no longer kept."
    )
    yield Section(
        "Runs that touched it",
        ["run", "action", "status", "outcome"],
        [[each.run, each.action, each.status, _described(each)] for each in found.runs],
        gone or ("" if found.runs else "None."),
    )


def _described(change: Change) -> str:
    return change.outcome + (f" ({', '.join(change.columns)})" if change.columns else "")
