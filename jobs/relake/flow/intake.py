"""A range read once: decoded, judged and deduplicated, with every offset accounted for."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import accumulate
from zoneinfo import ZoneInfo

from pyspark.sql import DataFrame

from relake.changes import dedup
from relake.checks import event_ids
from relake.checks import records as judging
from relake.checks.records import IS_EVENT, IS_TOMBSTONE
from relake.decode.decoder import Decoder
from relake.decode.formats import format_of
from relake.flow.identify import identified
from relake.model import envelopes, sql
from relake.model.errors import Refused
from relake.model.job import Job
from relake.model.range import Partition, Range
from relake.model.records import AS_READ, BUCKET, CLASS, KAFKA_KEY, KEPT_BYTES, RAW, REASON, RECORD
from relake.read.log import Log
from relake.read.timing import Timed
from relake.sinks import needs
from relake.sinks.binding import Binding
from relake.systems import frames, parquet, progress
from relake.systems.retry import patiently
from relake.systems.shelf import Saved, Shelf

RECORDS, REJECTED, DUPLICATES = "records", "rejected", "duplicates"


@dataclass(frozen=True)
class Intake:
    read: Saved
    rejected: Saved
    duplicates: Saved

    @classmethod
    def open(cls, shelf: Shelf, job: Job) -> Intake:
        saved = shelf.open(RECORDS)
        if KAFKA_KEY not in saved.rows.columns:  # format 1 had it only among the kept bytes
            saved = replace(saved, rows=frames.extend(saved.rows, {KAFKA_KEY: f"{RAW}.key"}))
        return cls(_as_needed(saved, job), shelf.open(REJECTED), shelf.open(DUPLICATES))

    @property
    def records(self) -> DataFrame:
        return self.read.rows

    @property
    def passed(self) -> DataFrame:
        """The events, duplicates included, and the tombstones."""
        return passing(self.records, self.rejected)

    @property
    def accepted(self) -> DataFrame:
        """One event for each id, and the tombstones."""
        return without(self.passed, self.duplicates)

    def quarantined(self, run: str) -> DataFrame:
        """The quarantine entries, each with its RECORD."""
        entry = {part: f"{RAW}.{part}" for part in AS_READ.fields} | {RECORD: RECORD}
        entry |= {"class": CLASS, "reason": REASON, "run": sql.text(run)}
        verdicts = self.rejected.rows.where(f"{BUCKET} = 'quarantined'")
        judged = frames.having(frames.only(self.records, [RECORD, RAW]), verdicts.select(RECORD))
        undecoded = self.records.where(f"{BUCKET} = 'quarantined'")
        parts = (undecoded, frames.beside(judged, verdicts, [RECORD]))
        return frames.stacked(*(frames.select(part, entry) for part in parts))


def take_in(
    job: Job,
    fixed: Range,
    log: Log,
    bindings: Mapping[str, Binding],
    shelf: Shelf,
    narrowing: str | None,
    rate: float | None,
) -> Intake:
    records = read(job, fixed, log, bindings, shelf, rate, narrowing)
    with progress.step("Checking and deduplicating"):
        rejected = reject(records, job, bindings, narrowing, shelf)
        copies = shelf.save("copies", _copies_in(passing(records.rows, rejected), job))
        event_ids.refuse_clashes_in_the_range(copies.rows, job.source)
        duplicates = shelf.save(DUPLICATES, dedup.losers(copies.rows))
        shelf.drop("copies")
        return Intake(records, rejected, duplicates)


def reject(
    records: Saved, job: Job, bindings: Mapping[str, Binding], narrowing: str | None, shelf: Shelf
) -> Saved:
    """Most ranges have no record that could fail, and the reader has seen that."""
    if job.source.where or narrowing or may_hold_faults(records):
        return shelf.save(REJECTED, judging.rejected(records.rows, job, bindings, narrowing))
    return shelf.save_nothing(REJECTED, judging.VERDICT)


def may_hold_faults(records: Saved) -> bool:
    """The reader keeps the bytes of each record that could go to quarantine."""
    return parquet.may_have_values(records.location, KEPT_BYTES)


def read(
    job: Job,
    fixed: Range,
    log: Log,
    bindings: Mapping[str, Binding],
    shelf: Shelf,
    rate: float | None,
    narrowing: str | None = None,
    first: int = 0,
) -> Saved:
    decoder = Decoder(
        format=format_of(job),
        events=envelopes.decoded(job.source.event_schema),
        zone=ZoneInfo(job.timezone) if job.timezone else None,
        window=fixed.window,
        spans={span.source: span for span in fixed.spans},
        first_record=first_records(fixed, first),
        key_fields=needs.key_fields(job),
        fragile_fields=needs.fragile_fields(job, (b.layout for b in bindings.values()), narrowing),
    )
    slices = log.slices(fixed.spans, shelf.engine.readers, rate)

    def once() -> Saved:
        with shelf.engine.explaining():
            return shelf.spill(RECORDS, slices, Timed(decoder), decoder.schema)

    try:
        records = patiently(once, job.retry_for)
    except Refused:
        log.confirm(fixed.spans)  # to a reader, a recreated topic looks like retention
        raise
    log.confirm(fixed.spans)
    if (mended := identified(records, job, bindings, shelf.within("ids"))) is not None:
        records = shelf.save(RECORDS, shelf.save("ids/mended", mended).rows)
    shelf.drop("ids")
    return _as_needed(records, job)


def _as_needed(records: Saved, job: Job) -> Saved:
    """With keys and headers in `_kafka`, every scan of a position would read them too."""
    is_needed = needs.reads_keys_or_headers(job)
    return replace(records, rows=judging.for_expressions(records.rows)) if is_needed else records


def first_records(fixed: Range, first: int = 0) -> dict[Partition, int]:
    numbers = accumulate((span.offsets for span in fixed.spans), initial=first)
    return {span.source: number for span, number in zip(fixed.spans, numbers, strict=False)}


def passing(records: DataFrame, rejected: Saved) -> DataFrame:
    return without(records.where(f"{IS_EVENT} or {IS_TOMBSTONE}"), rejected)


def without(records: DataFrame, dropped: Saved) -> DataFrame:
    return frames.lacking(records, dropped.rows.select(RECORD)) if dropped.count else records


def _copies_in(records: DataFrame, job: Job) -> DataFrame:
    return dedup.copies(records.where(IS_EVENT), job.source.identity, job.source.event_schema)
