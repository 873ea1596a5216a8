"""What a receipt comes to, in words that every rendering shares."""

import shlex
from collections.abc import Iterator

from relake.model.receipt import Receipt
from relake.report.plain import counted


def verdict(receipt: Receipt) -> str:
    """One line: the finding, and then what it does not rest on."""
    return " ".join([_finding(receipt), *_reservations(receipt)])


def _finding(receipt: Receipt) -> str:
    changed = [sink.differences for sink in receipt.sinks.values() if sink.differences]
    changes = f"{counted(sum(changed), 'row')} in {counted(len(changed), 'table')}"
    match receipt.action, receipt.status:
        case "undo", "undone" if not receipt.undoes:
            return "Nothing to undo."
        case "undo", "undone":
            return f"Undone and proven: run {receipt.undoes[-1]} is taken back, {changes}."
        case "undo", "planned":
            return f"Preview: undoing run {receipt.undoes[-1]} would change {changes}."
        case _, "planned" if changed:
            return f"Planned: {changes} would change."
        case _, "planned" | "applied" | "unchecked" if not (changed or receipt.compared):
            heading = {"planned": "Planned: nothing to change", "applied": "Nothing to change"}
            return f"{heading.get(receipt.status, 'Unchecked')}: {_why_nothing(receipt)}."
        case _, "planned":
            return "Planned: nothing to change."
        case _, "applied" if changed:
            return f"Applied and proven: {changes} changed."
        case _, "applied" | "differs" if receipt.unsure and not (changed or receipt.failed_checks):
            return "Unsure: no row could be shown to be wrong."
        case _, "applied":
            return "Nothing to change: the tables already hold this range."
        case _, "differs" if changed:
            return f"Differs: {changes} disagree with the range."
        case _, "differs":
            return f"Differs: {counted(len(receipt.failed_checks), 'check')} failed."
    return {
        "matches": "Matches: the tables agree with the range.",
        "undone": "Undone: this run was taken back.",
        "refused": "Refused: no table was written.",
        "interrupted": "Interrupted: the run is not finished.",
        "unproven": "Unproven: a table does not hold what was predicted.",
    }[receipt.status]


def _why_nothing(receipt: Receipt) -> str:
    records = receipt.records
    if records.accepted or records.tombstones:
        return "no sink takes any event of the range"
    if records.quarantined:
        return f"every record was quarantined{' or filtered out' if records.filtered else ''}"
    return "the job filters out every record" if records.filtered else "the range has no record"


def _reservations(receipt: Receipt) -> Iterator[str]:
    if receipt.resumed:
        yield f"The interrupted run {', '.join(receipt.resumed)} was finished first."
    if receipt.action == "undo" or receipt.status in ("refused", "undone", "unproven"):
        return
    sinks = receipt.sinks.values()
    if receipt.unsure:
        yield f"Left alone for lack of evidence: {counted(receipt.unsure, 'unsure key')}."
    if receipt.status not in ("matches", "differs"):
        return
    unjudged = {
        "newer than the range's records": (sum(sink.stale for sink in sinks), "key"),
        "older than the log": (sum(sink.beyond_retention for sink in sinks), "row"),
        "in quarantine": (receipt.records.quarantined, "record"),
    }
    if listed := [f"{counted(*count)} {why}" for why, count in unjudged.items() if count[0]]:
        yield f"Not compared: {', '.join(listed)}."


def _how_to_settle(receipt: Receipt) -> str:
    unsure = ", ".join(name for name, sink in receipt.sinks.items() if sink.unsure)
    return (
        f"an unsure key of {unsure} differs from what the range gives, and a record that may"
        " explain that is out of reach. If it is in quarantine, mend the job or redrive it. If the"
        " live consumer has yet to apply it, or the table moved since the plan, run again, with"
        " `source.consumer` set. If Kafka has dropped it, point `of` at another job's events table"
        " that has it. `look_outside: false` on the sink takes the range at its word, and can make"
        " a right row wrong."
    )


def notes(receipt: Receipt) -> Iterator[str]:
    if receipt.unsure:
        yield _how_to_settle(receipt)
    if (
        receipt.status == "matches"
        and not receipt.full
        and any(s.stale for s in receipt.sinks.values())
    ):
        yield "`relake verify` with no range says whether a record explains the newer rows."
    made = [
        name for name, sink in receipt.sinks.items() if sink.before.version is None and sink.writes
    ]
    if made and receipt.action == "run" and any(span.start for span in receipt.range):
        yield f"the range starts above offset 0, so {', '.join(made)} may lack older events."
    if receipt.left_to_appender:
        recent = counted(receipt.left_to_appender, "recent offset")
        yield f"the range leaves {recent} to a live job that has yet to write them."
    yield from (
        f"the log no longer has {gap}, and the run went on without it." for gap in receipt.gaps
    )
    for topic in dict.fromkeys(span.topic for span in receipt.range if span.compacted):
        yield f"{topic} is compacted, or hides its settings, so a key's older records may be gone."
    if late := receipt.window.late_until:
        yield f"`source.late` ended the search for late records at {late:%Y-%m-%dT%H:%M:%SZ}."
    if receipt.unknown_fields:
        yield f"not in the schema, so not read: {', '.join(receipt.unknown_fields[:20])}."
    if receipt.corrections:
        corrected = counted(receipt.corrections, "event")
        yield f"{corrected} came again with other content, and the last copy stood."
    if receipt.resolved:
        yield f"{counted(receipt.resolved, 'quarantined record')} could now be accepted."
    if receipt.looked_outside:
        outside = counted(receipt.looked_outside, "offset")
        yield f"for evidence, the run also read {outside} outside the range."
    for name, sink in receipt.sinks.items():
        if sink.indistinct:
            yield (
                f"another writer may have rewritten rows of {name} since the run. Where it wrote"
                " equal values, its rows cannot be told apart from the run's, and go with them: up"
                f" to {counted(sink.indistinct, 'key')}. Replaying its range brings them back."
            )
    yield from (f"in {n}, {s.deleted_by}" for n, s in receipt.sinks.items() if s.deleted_by)
    rewritten = [name for name, sink in receipt.sinks.items() if sink.effect.removes]
    if rewritten and receipt.status == "planned":
        yield (
            f"this rewrites files of {', '.join(rewritten)}. A stream that reads such a table stops"
            " unless it uses the change feed or skipChangeCommits, and a live writer"
            " may have to retry."
        )


def next_command(receipt: Receipt, job_file: str) -> str:
    job, run = shlex.quote(job_file), receipt.run
    match receipt.action, receipt.status:
        case "undo", "planned":
            return f"Next: relake undo {job} {receipt.undoes[-1]} --execute"
        case _, "planned" | "interrupted":
            return f"Next: relake apply {job} {run}"
        case "run", "applied" if receipt.wrote:
            return f"To take it back: relake undo {job} {run}"
        case _, "differs" if any(sink.deleted_by for sink in receipt.sinks.values()):
            return (
                "Next: keep the deleted rows' events out with `source.where`, and verify again."
                " Until then a run is refused, unless it has --restore-deleted."
            )
        case _, "differs" if any(
            sink.differences > sink.unexplained for sink in receipt.sinks.values()
        ):
            return f"Next: relake run {job} {_range_options(receipt)}"
        case _, "differs" if unexplained := [n for n, s in receipt.sinks.items() if s.unexplained]:
            return f"Next: relake plan {job} --from earliest --replace '{unexplained[0]}=SQL'"
    return ""


def _range_options(receipt: Receipt) -> str:
    assert receipt.request is not None
    flags = {"start": "from", "end": "to"}
    words = []
    for name, value in receipt.request.model_dump(exclude_defaults=True).items():
        words += [
            f"--{flags.get(name, name).replace('_', '-')}",
            *([] if value is True else [str(value)]),
        ]
    return shlex.join(words)
