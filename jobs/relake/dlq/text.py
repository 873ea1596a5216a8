"""Dead letters for the terminal: the verdict first, and the next step last."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from relake.dlq.corrections import Change
from relake.dlq.discard import Discarded
from relake.dlq.incident import Incident
from relake.dlq.redrive import Redriven
from relake.dlq.summary import CauseGroup, Group, Shown, Summary
from relake.dlq.triage import Hold
from relake.model.receipt import Receipt
from relake.report.ages import age
from relake.report.plain import counted, paragraphs, printable, table

if TYPE_CHECKING:
    from relake.dlq.quarantine import Replayed

CAUSES_SHOWN = 20
PREVIEW = "Nothing was changed. To do it, add --execute."
RELEASE: dict[Hold, str] = {
    "behind": "behind an earlier open letter of the same key. Redrive or discard that one, or pass"
    " --order none.",
    "superseded": "superseded: the origin has a newer record of the key, or a copy already. Use"
    " `dlq discard --superseded`, or pass --superseded send.",
    "not_due": "not due yet. Run again later, or pass --follow.",
    "exhausted": "out of attempts. Pass --park TOPIC, or raise --max-attempts.",
    "hopeless": "with a cause that retrying cannot help. Pass --set, --fixed or --park TOPIC.",
    "gone": "pointing at a record that Kafka no longer has. Use `dlq discard`.",
}


def summary_text(summary: Summary, alarms: Sequence[str], next_command: str) -> str:
    verdict = f"{counted(summary.open, 'open dead letter')} in {summary.source}"
    if summary.open:
        verdict += f", with {counted(sum(cause.count > 0 for cause in summary.causes), 'cause')}"
    lines = [f"{verdict}.", *(f"Alert: {alarm}." for alarm in alarms)]
    if summary.oldest_seconds is not None:
        lines.append(f"The oldest is {age(summary.oldest_seconds)} old, {_expiry(summary)}.")
    if summary.redriven or summary.discarded or summary.parked:
        lines.append(
            f"Already handled: {summary.redriven:,} redriven, {summary.discarded:,} discarded,"
            f" {summary.parked:,} parked."
        )
    last = f"Next: {next_command}" if summary.open else ""
    if summary.by != "cause":
        header = (summary.by, "open", "oldest", "attempts", "earlier redrives")
        return paragraphs("\n".join(lines), _table(header, map(_figures, summary.groups)), last)
    causes, hidden = summary.causes[:CAUSES_SHOWN], len(summary.causes) - CAUSES_SHOWN
    header_by_cause = ("cause", "open", "oldest", "attempts", "earlier redrives", "class", "retry")
    rows = [(*_figures(c), c.kind, "can help" if c.retry_helps else "cannot help") for c in causes]
    return paragraphs(
        "\n".join(lines),
        _table(header_by_cause, rows),
        f"And {counted(hidden, 'rarer cause')}, which --json lists." if hidden > 0 else "",
        *(_cause_text(cause) for cause in causes if cause.count),
        last,
    )


def list_text(source: str, letters: Sequence[Shown], with_values: bool) -> str:
    header = ("letter", "time", "origin", "key", "attempts", "cause", "message")
    rows = [
        (
            e.place,
            e.time,
            e.origin,
            e.key,
            e.attempts,
            e.cause,
            e.value if with_values else e.message,
        )
        for e in letters
    ]
    return paragraphs(
        f"{counted(len(letters), 'open dead letter')} in {source}.",
        _table((*header[:-1], "value") if with_values else header, rows),
    )


def redrive_text(result: Redriven) -> str:
    held = [f"  {count:,} {RELEASE[reason]}" for reason, count in result.held_by.items()]
    notes = []
    if result.duplicates:
        notes.append(
            f"{result.duplicates:,} more hold the same origin records, and share their fate."
        )
    if result.came_back:
        notes.append(f"{result.came_back:,} have come back so far.")
    if result.stopped:
        notes.append("The rest are still open. Mend the consumer, or raise --max-returned.")
    return paragraphs(
        "\n".join([redrive_verdict(result), *notes]),
        _table(("cause", "letters"), result.causes.items()),
        _changes(result.changes),
        "\n".join(["Held:", *held]) if held else "",
        PREVIEW if (result.redriven or result.parked) and not result.executed else "",
    )


def redrive_verdict(result: Redriven) -> str:
    if not (result.redriven or result.parked or result.held):
        return f"Nothing to do: no open letter in {result.source} is selected."
    verb, park, hold = (
        ("Redrove", "parked", "held") if result.executed else ("Would redrive", "park", "hold")
    )
    to = f" to {printable(', '.join(result.to))}" if result.to else ""
    parts = [f"{verb} {counted(result.redriven, 'letter')} from {result.source}{to}"]
    parts += [f"{word} {n:,}" for word, n in ((park, result.parked), (hold, result.held)) if n]
    stopped = "Stopped, because its letters keep coming back. " if result.stopped else ""
    return f"{stopped}{', '.join(parts)}."


def replayed_text(result: Replayed, receipt: Receipt | None, job_file: str) -> str:
    from relake.report.text import receipt_text
    from relake.report.verdict import next_command

    if receipt is None:
        return "Nothing to do: no open entry in the quarantine is selected."
    run = receipt_text(receipt, job_file)
    # Applying the plan directly would leave the ledger out.
    planned = run.removesuffix(printable(next_command(receipt, job_file))).rstrip()
    verb = "Redrove" if result.executed else "Would redrive"
    why = "still does not accept" + (", or is unsure of," if receipt.unsure else "")
    left = f"; the job {why} {result.held:,}" if result.held else ""
    return paragraphs(
        f"{verb} {counted(result.redriven, 'letter')} from the quarantine into the sinks{left}.",
        _changes(result.changes),
        run if result.executed else planned,
        "" if result.executed else "No sink was written. To do it, add --execute.",
    )


def discard_text(result: Discarded) -> str:
    count = result.discarded + result.parked
    if not count:
        return f"Nothing to do: no open letter in {result.source} is selected."
    done, would = ("Parked", "park") if result.parked else ("Discarded", "discard")
    verb = done if result.executed else f"Would {would}"
    return paragraphs(
        f"{verb} {counted(count, 'letter')} of {result.source}.",
        _table(("cause", "letters"), result.causes.items()),
        f"Who, when, why and which are recorded in {result.ledger}."
        if result.executed
        else PREVIEW,
    )


def incident_text(record: Incident) -> str:
    verdict = "is still open" if record.open else "is closed"
    causes = [
        (c.id, c.kind, c.total, c.redriven, c.discarded, c.parked, c.open) for c in record.causes
    ]
    steps = [
        (f"{s.when:%Y-%m-%dT%H:%M:%SZ}", s.who, s.action, s.count, s.reason) for s in record.steps
    ]
    return paragraphs(
        f"{record.incident} {verdict}: {counted(record.total, 'letter')} = {record.redriven:,}"
        f" redriven + {record.discarded:,} discarded + {record.parked:,} parked + {record.open:,}"
        " open.",
        _table(("cause", "class", "total", "redriven", "discarded", "parked", "open"), causes),
        _table(("when", "who", "action", "letters", "why"), steps),
        f"The record is in {record.saved_at}.",
        "Redrive or discard the open letters, then close it again." if record.open else "",
    )


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    listed = list(rows)
    return table(header, listed) if listed else ""


def _changes(changes: Sequence[Change]) -> str:
    rows = [(each.place, each.field, each.before or "(absent)", each.after) for each in changes]
    return _table(("letter", "field", "before", "after"), rows)


def _figures(group: Group) -> tuple[object, ...]:
    counts = list(group.attempts)
    spread = ", ".join(f"{count:,} at {attempt}" for attempt, count in group.attempts.items())
    fared = f"{group.redriven:,} sent, {group.came_back:,} came back" if group.redriven else None
    attempts = str(counts[0]) if len(counts) == 1 else spread or None
    return group.id, group.count, age(group.oldest_seconds), attempts, fared


def _cause_text(cause: CauseGroup) -> str:
    error = ": ".join(filter(None, (cause.exception, cause.message)))
    samples = [
        f"  {each.place}{'' if each.key is None else f'  key {each.key:.60}'}  {each.message:.120}"
        for each in cause.samples
    ]
    return "\n".join(
        printable(line).replace("\n", "\\n") for line in (f"{cause.id}  {error}", *samples)
    )


def _expiry(summary: Summary) -> str:
    left = summary.expires_in_seconds
    if left is None:
        return "and no retention time is known to limit it"
    if left <= 0:
        return "past the topic's retention: it may expire at any moment"
    return f"and expires in {age(left)}, at {summary.expires_at}"
