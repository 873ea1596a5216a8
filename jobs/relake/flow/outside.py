"""Looking outside the range, for the keys that a table cannot settle."""

import threading
import uuid
from collections.abc import Mapping, Sequence
from functools import cached_property

from pyspark.sql import DataFrame

from relake.changes import dedup, hashing, names, order
from relake.changes.names import AT, DELETE, HASH, OUTCOME
from relake.changes.outcomes import TIED, held
from relake.checks import records as judging
from relake.flow import intake
from relake.flow.run import Run, job_marker
from relake.model.range import Range, Span, Window
from relake.model.receipt import Receipt
from relake.model.records import RECORD
from relake.model.sink import EventsSink, ShapedSink
from relake.read.log import log_of
from relake.sinks import shape
from relake.sinks.binding import Binding
from relake.systems import frames, progress
from relake.systems.shelf import Shelf

CHANGE_NO_ROW = ("CREATE TABLE", "OPTIMIZE", "VACUUM", "SET ", "UNSET ", "ADD ", "UPGRADE ")


class Outside:
    """The log beyond the range, read at most once however many sinks ask."""

    def __init__(
        self,
        run: Run,
        receipt: Receipt,
        taken: intake.Intake,
        bindings: Mapping[str, Binding],
        shelf: Shelf,
    ) -> None:
        self._run, self._receipt, self._bindings, self._shelf = run, receipt, bindings, shelf
        # Beyond a quarantine's entries lies the whole of the job's own source.
        apart = bool(receipt.request and receipt.request.quarantine)
        self._log, self._spans = (log_of(run.job), ()) if apart else (run.log, receipt.range)
        self._narrowed = bool(receipt.request and receipt.request.where)
        self._records = {"range": taken.read}
        self._passed = {} if self._narrowed else {"range": taken.passed}
        self._reading = threading.Lock()
        self.offsets_read = 0

    def stale_keys(self, binding: Binding, pairs: Sequence[DataFrame]) -> DataFrame | None:
        sink, layout, keys = binding.sink, binding.layout, names.keys(binding.layout)
        if not (isinstance(sink, ShapedSink) and sink.look_outside and binding.target.snapshot):
            return None
        # Without a watermark, whether an event repeats an older one decides its place.
        from_oldest = not (layout.watermark or isinstance(sink, EventsSink))
        questions = {"ties": (f"{TIED} and {OUTCOME} in ('repaired', 'deleted')", from_oldest)}
        if shape.deletes(sink) != "false":
            questions["inserts"] = (f"{OUTCOME} = 'inserted'", True)
        questions = {name: asked for name, asked in questions.items() if self._has_more(asked[1])}
        if not questions or self._knows_every_commit(binding):
            return None

        stale = []
        for name, (condition, from_oldest) in questions.items():
            wanted = frames.as_they_are(keys) | {
                "_rl_ours": f"if({DELETE}, null, {HASH})",
                "_rl_theirs": held(HASH),
            }
            asked = (frames.select(part.where(condition), wanted) for part in pairs)
            doubts = self._shelf.save(f"{binding.name}-{name}", *asked)
            if doubts.count:
                rows = self._one_pass(binding, frames.only(doubts.rows, keys), from_oldest)
                rows = frames.beside(
                    order.ranked(rows, keys, AT, names.marks(layout)), doubts.rows, keys
                )
                stale.append(
                    frames.only((_overtaken if name == "ties" else _deleted)(rows, binding), keys)
                )
        return (
            self._shelf.save(f"{binding.name}-stale", frames.stacked(*stale)).rows
            if stale
            else None
        )

    def whole_log(self, binding: Binding) -> DataFrame:
        """An events sink's rows from every record that is kept."""
        return self._one_pass(binding, None, from_oldest=True)

    def _one_pass(self, binding: Binding, keys: DataFrame | None, from_oldest: bool) -> DataFrame:
        parts = ["range", "later", *["earlier"] * from_oldest]
        records = frames.stacked(*(self._part(part) for part in parts if self._is_there(part)))
        if keys is not None:
            rows = frames.having(judging.rows_of(records, binding, self._bindings), keys)
            theirs = frames.having(records, rows.select(RECORD).distinct())
            records = self._shelf.save(f"{binding.name}-{uuid.uuid4().hex[:8]}", theirs).rows
        losers = dedup.losers(intake.copies_in(records, self._run.job)).select(RECORD)
        return judging.rows_of(frames.lacking(records, losers), binding, self._bindings)

    def _part(self, part: str) -> DataFrame:
        """The part's events and tombstones, whatever --where says."""
        run, shelf = self._run, self._shelf.within(part)
        with self._reading:
            if part not in self._records:
                fixed = self._beyond[part]
                first = self._receipt.records.offsets + self.offsets_read
                rate = self._receipt.request.rate if self._receipt.request else None
                with progress.step(f"Looking at {fixed.offsets:,} {part} offsets"):
                    self._records[part] = intake.read(
                        run.job, fixed, self._log, self._bindings, shelf, rate, first=first
                    )
                self.offsets_read += fixed.offsets
            if part not in self._passed:
                records = self._records[part]
                rejected = intake.reject(records, run.job, self._bindings, None, shelf)
                self._passed[part] = intake.passing(records.rows, rejected)
            return self._passed[part]

    def _is_there(self, part: str) -> bool:
        return part == "range" or self._beyond[part].offsets > 0

    def _has_more(self, from_oldest: bool) -> bool:
        earlier = from_oldest and self._is_there("earlier")
        return self._narrowed or self._is_there("later") or earlier

    @cached_property
    def _beyond(self) -> dict[str, Range]:
        in_range = {(span.source, span.topic_id): span for span in self._spans}
        parts: dict[str, list[Span]] = {"earlier": [], "later": []}
        for source, kept in self._log.retained(self._run.job.source.topics).items():
            span = in_range.get((source, kept.topic_id))
            first, last = (span.start, span.arrived) if span else (kept.start, kept.start)
            stretches = {"earlier": (kept.start, first), "later": (max(last, kept.start), kept.end)}
            for part, (start, end) in stretches.items():
                if start < end:
                    parts[part].append(
                        Span(
                            topic=source.topic,
                            partition=source.number,
                            topic_id=kept.topic_id,
                            start=start,
                            end=end,
                            arrived=end,
                        )
                    )
        return {part: Range(spans=tuple(spans), window=Window()) for part, spans in parts.items()}

    def _knows_every_commit(self, binding: Binding) -> bool:
        """Then each row's position is true, and each delete is remembered."""
        if not binding.layout.positioned:
            return False
        for commit in binding.target.table.commits():
            ours = (commit.marker or "").startswith(job_marker(self._run.job.name))
            adds_no_row = (
                commit.operation.startswith(CHANGE_NO_ROW) and "SELECT" not in commit.operation
            )
            if not (ours or adds_no_row):
                return False
        return commit.version == 0


def _overtaken(rows: DataFrame, binding: Binding) -> DataFrame:
    """The keys whose stored row is what an event after the range's winner gives."""
    layout = binding.layout
    gives = f"if({DELETE}, null, {hashing.row_hash(layout.columns, layout.compared)})"
    ranks = {
        side: f"min(if({gives} <=> _rl_{side}, {order.RANK}, null))" for side in ("ours", "theirs")
    }
    best = frames.grouped(rows, names.keys(layout), ranks)
    return best.where("theirs is not null and (ours is null or theirs < ours)")


def _deleted(rows: DataFrame, binding: Binding) -> DataFrame:
    return rows.where(f"{order.IS_FIRST} and {DELETE}")
