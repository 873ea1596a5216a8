"""What a receipt comes to, in words that every rendering shares."""

import shlex
from collections.abc import Iterator

from relake.model.receipt import Receipt
from relake.report.plain import counted


def verdict(receipt: Receipt) -> str:
    changed = [sink.differences for sink in receipt.sinks.values() if sink.differences]
    changes = f"{counted(sum(changed), 'row')} in {counted(len(changed), 'table')}"
    match receipt.action, receipt.status:
        case "undo", "undone" if not receipt.undoes:
            return "Nothing to undo."
        case "undo", "undone":
            return f"Undone and proven: run {receipt.undoes[-1]} is taken back, {changes}."
        case "undo", "planned":
            return f"Preview: undoing run {receipt.undoes[-1]} would change {changes}."
        case _, "planned":
            return f"Planned: {changes} would change." if changed else "Planned: nothing to change."
        case _, "applied" if changed:
            return f"Applied and proven: {changes} changed."
        case _, "applied":
            return "Nothing to change: the tables already hold this range."
        case _, "differs" if changed:
            return f"Differs: {changes} disagree with the range."
        case _, "differs":
            return f"Differs: {counted(len(receipt.failed_checks), 'check')} failed."
    return {
        "matches": "Matches: the tables agree with the range.",
        "unchecked": "Unchecked: the range has no record to compare the tables with.",
        "undone": "Undone: this run was taken back.",
        "refused": "Refused: no table was written.",
        "interrupted": "Interrupted: the run is not finished.",
        "unproven": "Unproven: a table does not hold what was predicted.",
    }[receipt.status]


def notes(receipt: Receipt) -> Iterator[str]:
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
        yield f"{outside} outside the range settled what the tables could not."
    for name, sink in receipt.sinks.items():
        if sink.indistinct:
            yield (
                f"another writer may have rewritten rows of {name} since the run. Where it wrote"
                " equal values, its rows cannot be told apart from the run's, and go with them: up"
                f" to {counted(sink.indistinct, 'key')}. Replaying its range brings them back."
            )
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
