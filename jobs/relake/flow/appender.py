"""Leaving a live appender its newest records, which it would otherwise write a second time."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta

from pyspark.sql import DataFrame

from relake.changes import names
from relake.changes.names import AT
from relake.checks.records import rows_of
from relake.flow import intake
from relake.flow.run import Run
from relake.model import sql
from relake.model.consumer import LIVE_LAG
from relake.model.range import Partition, Range, Span, Window
from relake.model.receipt import Receipt
from relake.model.records import RECORD
from relake.model.sink import EventsSink
from relake.model.times import to_millis
from relake.sinks.binding import Binding
from relake.systems import frames, progress
from relake.systems.shelf import Shelf
from relake.systems.tables.table import Table

STILL_WRITING = timedelta(days=1)
"""A job that last wrote longer ago than this, and before relake did, has stopped for good."""


def behind_appenders(run: Run, draft: Receipt, bindings: Mapping[str, Binding]) -> Receipt:
    """The draft, with each span ending before the recent records that an appender still owes."""
    request, now = draft.request, datetime.now(UTC)
    if request is None or request.end or request.quarantine or run.job.source.consumer:
        return draft
    filled = [
        binding
        for binding in bindings.values()
        if isinstance(binding.sink, EventsSink) and binding.target.snapshot
    ]
    if not filled or not (recent := _recent(run, draft.range, now)).spans:
        return draft
    if not (shared := [each for each in filled if _has_an_appender(each.target.table, now)]):
        return draft

    is_whole_log = recent.offsets == sum(span.end for span in draft.range) and not any(
        span.compacted for span in draft.range
    )
    shelf = run.shelf.within("appender")
    with progress.step(f"Looking for the live appender in {recent.offsets:,} recent offsets"):
        records = intake.read(run.job, recent, run.log, bindings, shelf, request.rate)
        passed = intake.passing(
            records.rows, intake.reject(records, run.job, bindings, None, shelf)
        )
        owed = [
            _first_owed(rows_of(passed, each, bindings), each, recent, is_whole_log, now, shelf)
            for each in shared
        ]
    shelf.drop("")

    def shortened(span: Span) -> Span:
        end = min(firsts.get(span.source, span.end) for firsts in owed)
        return span.but(end=end, arrived=min(span.arrived, end))

    spans = tuple(map(shortened, draft.range))
    left = draft.fixed_range.offsets - sum(span.offsets for span in spans)
    return draft.but(range=spans, left_to_appender=left)


def _recent(run: Run, spans: Sequence[Span], now: datetime) -> Range:
    firsts = run.log.first_stamped([span.source for span in spans if span.offsets], now - LIVE_LAG)
    recent = (
        span.but(start=max(span.start, first), missing=0)
        for span in spans
        if (first := firsts.get(span.source, span.end)) < span.end
    )
    return Range(spans=tuple(recent), window=Window())


def _has_an_appender(table: Table, now: datetime) -> bool:
    for commit in table.commits():
        if commit.is_relakes:
            if commit.time < now - STILL_WRITING:
                return False
        elif commit.adds_rows:
            return True
    return False


def _first_owed(
    rows: DataFrame,
    binding: Binding,
    recent: Range,
    is_whole_log: bool,
    now: datetime,
    shelf: Shelf,
) -> dict[Partition, int]:
    """In each partition, the first recent offset that the table lacks, and that may yet come.

    An appender writes in order, so a record that is missing before one that is there was lost. But
    the one that is there may be a resent copy of an old event, which only the whole log rules out.
    """
    keys = names.keys(binding.layout)
    # A record that is stamped far ahead would make everything after it pass for recent.
    since, until = to_millis(now - LIVE_LAG), to_millis(now + LIVE_LAG)
    is_recent = f"unix_millis({AT}.timestamp) between {since} and {until} or {AT}.attempt > 0"
    firsts = {RECORD: f"min({RECORD})", "_rl_recent": f"min(if({is_recent}, {RECORD}, null))"}
    events = shelf.save("events", frames.grouped(rows, keys, firsts)).rows
    stored = frames.having(frames.only(binding.target.rows(), keys), frames.only(events, keys))
    held = frames.extend(stored.distinct(), {"_rl_held": "true"})

    numbers = intake.first_records(recent)
    ends = [numbers[span.source] + span.offsets for span in recent.spans]
    which = sql.first_of(((f"{RECORD} < {end}", str(n)) for n, end in enumerate(ends)), "-1")
    placed = frames.extend(frames.beside(events, held, keys), {"_rl_span": which})
    placed = shelf.save("placed", placed.drop(*keys)).rows
    last_written = f"max(if(_rl_held, {RECORD}, -1))" if is_whole_log else "min(-1)"
    marks = {"_rl_last": last_written, "_rl_since": "min(_rl_recent)"}
    placed = frames.beside(placed, frames.grouped(placed, ["_rl_span"], marks), ["_rl_span"])
    owed = placed.where(f"_rl_held is null and {RECORD} > _rl_last and {RECORD} >= _rl_since")
    found = frames.grouped(owed, ["_rl_span"], {RECORD: f"min({RECORD})"}).collect()
    spans = ((recent.spans[number], record) for number, record in found)
    return {span.source: span.start + record - numbers[span.source] for span, record in spans}
