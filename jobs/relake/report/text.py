"""A receipt for the terminal: the verdict first, and the next command last."""

from collections.abc import Iterator, Sequence
from textwrap import indent

from click import style

from relake.model.range import Range
from relake.model.receipt import OUTCOMES, Receipt, SinkReceipt
from relake.report.plain import counted, printable, table
from relake.report.verdict import next_command, notes, verdict

COLOURS = {
    "applied": "green",
    "matches": "green",
    "undone": "green",
    "planned": "cyan",
    "differs": "yellow",
    "unchecked": "yellow",
}
RARE_COUNTS = ("unsure", "deduplicated", "unexplained", "beyond_retention", "kept")


def colour_of(receipt: Receipt) -> str:
    colour = COLOURS.get(receipt.status, "red")
    return "yellow" if colour == "green" and receipt.unsure else colour


def receipt_text(receipt: Receipt, job_file: str = "JOB") -> str:
    heading = style(verdict(receipt), fg=colour_of(receipt), bold=True)
    origin = (
        f"Run {receipt.run} of {receipt.job}, {receipt.seconds:.1f} s on the"
        f" {receipt.engine} engine ({receipt.engine_reason})"
    )
    blocks = [
        _records(receipt),
        _sinks(receipt),
        *(_details(name, sink) for name, sink in receipt.sinks.items()),
        _checks(receipt),
        "\n".join(f"Note: {note}" for note in notes(receipt)),
        next_command(receipt, job_file),
    ]
    return f"{heading}\n" + printable("\n\n".join([origin, *filter(None, blocks)]))


def range_text(fixed: Range) -> str:
    rows = [
        [
            span.topic,
            span.partition,
            span.start,
            span.end,
            span.offsets,
            "compacted" if span.compacted else "",
        ]
        for span in fixed.spans
    ]
    heading = f"{counted(fixed.offsets, 'offset')} in {counted(len(rows), 'partition')}"
    gaps = [f"No longer kept: {gap}" for gap in fixed.gaps]
    listing = table(["topic", "partition", "start", "end", "offsets", ""], rows)
    return "\n".join([style(heading, bold=True), "", listing, *gaps])


def runs_text(receipts: Sequence[Receipt], job_file: str) -> str:
    if not receipts:
        return f"No runs yet.\nNext: relake plan {job_file} --from earliest"
    rows = [
        [
            receipt.run,
            receipt.action,
            receipt.status,
            receipt.records.offsets,
            receipt.records.quarantined,
            sum(sink.differences for sink in receipt.sinks.values()),
            receipt.engine,
        ]
        for receipt in receipts
    ]
    listing = table(
        ["run", "action", "status", "offsets", "quarantined", "changes", "engine"], rows
    )
    return f"{listing}\n\nNext: relake show {job_file} {receipts[-1].run}"


def _records(receipt: Receipt) -> str:
    if receipt.action == "undo":
        return ""
    counts = receipt.records.model_dump()
    buckets = [
        f"{counts[name]:,} {name.replace('_', ' ')}"
        for name in reversed(counts)
        if counts[name] and name != "offsets"
    ]
    topics = ", ".join(dict.fromkeys(span.topic for span in receipt.range))
    lines = [
        f"{counted(counts['offsets'], 'offset')} of {topics}"
        + (f": {', '.join(buckets)}" if buckets else "")
    ]
    lines += [
        f"  {r.records:,} quarantined, such as {r.example}: {r.reason}"
        for r in receipt.quarantine_reasons
    ]
    return "\n".join(lines)


def sink_columns(receipt: Receipt) -> list[str]:
    sinks = receipt.sinks.values()
    return [*OUTCOMES, *(count for count in RARE_COUNTS if any(getattr(s, count) for s in sinks))]


def _sinks(receipt: Receipt) -> str:
    sinks, columns = receipt.sinks, sink_columns(receipt)
    rows = [
        [
            name,
            *(getattr(sink, column) for column in columns),
            sink.before.rows,
            (sink.after or sink.predicted).rows,
        ]
        for name, sink in sinks.items()
    ]
    after = "after" if all(sink.after for sink in sinks.values()) else "would be"
    return (
        table(["sink", *(c.replace("_", " ") for c in columns), "rows", after], rows)
        if rows
        else ""
    )


def _details(name: str, sink: SinkReceipt) -> str:
    lines = list(_detail_lines(sink))
    return f"{name}\n" + indent("\n".join(lines), "  ") if lines else ""


def _detail_lines(sink: SinkReceipt) -> Iterator[str]:
    if sink.committed and sink.after:
        was = "new table" if sink.before.version is None else f"version {sink.before.version}"
        proof = f"checksum {sink.after.checksum} over {counted(sink.after.covered, 'row')}"
        yield f"{was} -> version {sink.after.version}, {proof}"
    if sink.changed_columns:
        yield "changed columns: " + ", ".join(f"{c} {n:,}" for c, n in sink.changed_columns.items())
    for metric, value in sink.predicted.metrics.items():
        yield f"{metric}: {sink.before.metrics.get(metric) or 'null'} -> {value or 'null'}"
    for example in sink.examples[:3]:
        key = ", ".join(f"{column}={value}" for column, value in example["key"].items())
        shown = list(example["columns"].items())[:3]
        columns = "; ".join(
            f"{column} {old or 'null'} -> {new or 'null'}" for column, (old, new) in shown
        )
        yield f"{example['outcome']}: {key}{f' ({columns})' if columns else ''}".replace(
            "\n", "\\n"
        )


def _checks(receipt: Receipt) -> str:
    if not receipt.checks:
        return ""
    failed, unmet = receipt.failed_checks, [c for c in receipt.checks if not c.passed]
    lines = [
        f"Checks: {len(receipt.checks) - len(unmet)} passed"
        + (f", {len(failed)} failed" if failed else "")
        + (f", {len(unmet) - len(failed)} warned" if unmet != failed else "")
    ]
    lines += [
        f"  {'FAILED' if c in failed else c.severity.upper()}"
        f" {' '.join(filter(None, [c.sink, c.stage]))}: {c.name}."
        f" Expected {c.expected}; observed {c.observed}"
        for c in unmet
    ]
    return "\n".join(lines)
