"""Gathering evidence: one read of the log around the range, for every sink's doubts at once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from pyspark.sql import DataFrame

from relake.changes.names import AT
from relake.checks.records import IS_EVENT
from relake.evidence import related, shields
from relake.evidence.doubts import AGAIN, EARLIER, LATER, Earlier, group_of
from relake.evidence.question import Question
from relake.evidence.related import ASKED, EVENT, PENDING, Evidence
from relake.flow import intake
from relake.flow.identify import renumbered
from relake.flow.intake import Intake
from relake.flow.run import Run
from relake.flow.surroundings import Oldest, Reach, Stretch, Surroundings
from relake.model.errors import Refused
from relake.model.range import Partition, Range, Span, Window
from relake.model.receipt import Receipt
from relake.model.records import BUCKET, RECORD
from relake.model.sink import upstream_of
from relake.model.times import from_millis
from relake.sinks import state
from relake.sinks.binding import Binding
from relake.systems import frames, progress
from relake.systems.shelf import Saved, Shelf


@dataclass(frozen=True)
class Read:
    """Some records, judged by the job alone."""

    records: Saved
    rejected: Saved
    has_quarantined: bool

    @property
    def passed(self) -> DataFrame:
        return intake.passing(self.records.rows, self.rejected)

    def in_bucket(self, bucket: str) -> DataFrame:
        """Those that decoded keep a null BUCKET."""
        verdicts = self.rejected.rows.where(f"{BUCKET} = '{bucket}'").select(RECORD)
        undecoded = self.records.rows.where(f"{BUCKET} = '{bucket}' and {RECORD} is not null")
        return frames.stacked(undecoded, frames.having(self.records.rows, verdicts))


def gather(
    run: Run,
    receipt: Receipt,
    taken: Intake,
    bindings: Mapping[str, Binding],
    questions: Sequence[Question],
    surroundings: Surroundings,
    shelf: Shelf,
) -> tuple[dict[str, Evidence], int]:
    """Each sink's evidence, and how many offsets were read for it."""
    assert receipt.request is not None
    rejected = taken.rejected
    if receipt.request.where:
        rejected = intake.reject(taken.read, run.job, bindings, None, shelf)
    in_range = Read(
        taken.read, rejected, bool(receipt.request.where or receipt.records.quarantined)
    )
    sieves = [Sieve(run, question, in_range) for question in questions]

    read, numbered = list(surroundings.in_range), receipt.records.offsets
    for number, stretch in enumerate(surroundings.stretches(_reach(sieves))):
        own = shelf.within(f"stretch-{number}")
        offsets = sum(span.offsets for span in stretch.spans)
        with progress.step(f"Looking for evidence in {offsets:,} offsets"):
            records = _read(run, receipt, stretch, surroundings, bindings, numbered, own)
            for sieve in sieves:
                sieve.sift(records, stretch.is_pending)
        own.drop("")
        read, numbered = [*read, *stretch.spans], numbered + offsets

    evidence = {
        sieve.question.binding.name: sieve.evidence(receipt, taken, surroundings, tuple(read))
        for sieve in sieves
    }
    return evidence, numbered - receipt.records.offsets


def _read(
    run: Run,
    receipt: Receipt,
    stretch: Stretch,
    surroundings: Surroundings,
    bindings: Mapping[str, Binding],
    first: int,
    shelf: Shelf,
) -> Read:
    job, rate = run.job, receipt.request.rate if receipt.request else None
    if stretch.is_earlier:  # the advice for a TRUNCATE is to replay from after it
        job = job.but(source=job.source.but(truncates="ignore"))
    fixed = Range(spans=stretch.spans, window=Window())
    records = intake.read(job, fixed, surroundings.log, bindings, shelf, rate, first=first)
    rejected = intake.reject(records, job, bindings, None, shelf)
    return Read(records, rejected, intake.may_hold_faults(records))


def _reach(sieves: Sequence["Sieve"]) -> Reach:
    needs = [need for sieve in sieves for need in sieve.needs]
    oldest: dict[Partition, Oldest] = {}
    for need in (need for need in needs if need["later"] and need["offset"] is not None):
        source = Partition(need["topic"], need["partition"])
        timestamp = None if need["millis"] is None else from_millis(need["millis"])
        other = oldest.get(source, Oldest(need["offset"], timestamp))
        stamps = filter(None, (timestamp, other.timestamp))
        oldest[source] = Oldest(min(need["offset"], other.offset), min(stamps, default=None))
    return Reach(
        earlier=Earlier(max(need["earlier"] for need in needs)),
        later=any(need["later"] for need in needs),
        oldest=oldest,
        tells_pending=any(upstream_of(sieve.question.binding.sink) for sieve in sieves),
    )


@dataclass
class Sieve:
    """Keeps, of all that is read, the records of one sink's groups in doubt."""

    run: Run
    question: Question
    in_range: Read
    kept: list[Saved] = field(default_factory=list)
    quarantined: list[Saved] = field(default_factory=list)
    ids: DataFrame | None = None
    """The EVENT of each that is known to belong to the groups, in one copy or another."""
    sifted: int = 0

    def __post_init__(self) -> None:
        places = {part: f"{AT}.{part}" for part in ("topic", "partition")}
        needs = {
            "earlier": f"max({EARLIER})",
            "later": f"max({LATER})",
            "again": f"max({AGAIN})",
            "offset": f"min({AT}.offset)",
            "millis": f"unix_millis(min({AT}.timestamp))",
        }
        doubts = frames.extend(self.question.doubts, places)
        self.needs = frames.grouped(doubts, list(places), needs).collect()

    def sift(self, read: Read, is_pending: bool) -> None:
        self._keep_quarantined(read)
        flags = {ASKED: "false", PENDING: str(is_pending).lower()}
        kept = self._save("kept", frames.extend(self._related(read.passed), flags))
        self.kept += [kept] * bool(kept.count)

    def evidence(
        self, receipt: Receipt, taken: Intake, surroundings: Surroundings, read: tuple[Span, ...]
    ) -> Evidence:
        """The range itself is sifted only if there is something to decide again."""
        binding, records, quarantined, filtered = self.question.binding, None, None, None
        self._keep_quarantined(self.in_range)
        if self.quarantined:
            quarantined = self._save("quarantined", *(each.rows for each in self.quarantined))
        is_open = any(need["again"] for need in self.needs) or upstream_of(binding.sink)
        resent = self._resent()
        is_narrowed = receipt.request and receipt.request.where  # the rest of it is evidence too
        if self.kept or quarantined or resent or is_open or is_narrowed:
            ours = self._related(self.in_range.passed)
            ours = related.placed_first(ours, resent.rows) if resent else ours
            asked = frames.select(taken.passed, {RECORD: RECORD, ASKED: "true"})
            if is_narrowed:
                ours = frames.beside(self._save("range", ours).rows, asked, [RECORD])
            flags = {ASKED: f"coalesce({ASKED}, false)" if ASKED in ours.columns else "true"}
            ours = frames.extend(ours, flags | {PENDING: "false"})
            saved = self._save("records", ours, *(each.rows for each in self.kept))
            records = renumbered(
                saved, self.question.bindings, self.question.shelf.within("ids")
            ).rows
        if binding.name in receipt.replace and self.in_range.rejected.count:
            described = self._described(self.in_range.in_bucket("filtered"), keep="false")
            filtered = frames.only(described.rows, group_of(binding)).distinct()
        knows_consumer = self.run.job.source.consumer is not None
        return Evidence(surroundings.horizon, read, records, quarantined, filtered, knows_consumer)

    def _resent(self) -> Saved | None:
        question = self.question
        if (events := question.standing.first_copies) is None:
            return None
        passed, bindings = self.in_range.passed, question.bindings
        found = related.of_groups(passed, question.groups, question.binding, bindings).distinct()
        saved = self._save("resent", related.resent(frames.having(passed, found), events, bindings))
        return saved if saved.count else None

    def _related(self, passed: DataFrame) -> DataFrame:
        """Every copy of the groups' events, since a correction may have another key."""
        question, source, bindings = self.question, self.run.job.source, self.question.bindings
        found = related.of_groups(passed, question.groups, question.binding, bindings)
        if state.is_one_for_each_key(question.binding):
            return frames.having(passed, found)
        if in_table := question.stored_events:
            ids, feeding = in_table.after.select(EVENT).distinct(), in_table.upstream.binding
            found = frames.stacked(found, related.of_stored_events(passed, ids, feeding, bindings))
        if self.ids is None:
            winners = question.doubts.where(f"{RECORD} is not null").select(RECORD).distinct()
            events = related.with_event_ids(self.in_range.passed.where(IS_EVENT), source)
            self.ids = frames.having(events, winners).select(EVENT)
        passed = related.with_event_ids(passed, source)
        ids = frames.stacked(frames.having(passed, found.distinct()).select(EVENT), self.ids)
        self.ids = self._save("ids", ids.distinct()).rows
        return frames.having(passed, self.ids).drop(EVENT)

    def _keep_quarantined(self, read: Read) -> None:
        if read.has_quarantined:
            keep = shields.lacks_group(self.question.binding)
            found = self._described(read.in_bucket("quarantined"), keep)
            self.quarantined += [found] * bool(found.count)

    def _described(self, records: DataFrame, keep: str) -> Saved:
        """Those of the groups in doubt, and those for which `keep` holds."""

        def saved(by_fields: bool) -> Saved:
            rows = shields.described(
                records, self.question.binding, self.question.bindings, by_fields
            )
            in_doubt = frames.having(rows.where(f"not {keep}"), self.question.groups)
            with self.run.engine.explaining():
                return self._save("set-aside", in_doubt, *[rows.where(keep)] * (keep != "false"))

        try:
            return saved(by_fields=True)
        except Refused:
            # What a rule keeps out may be just what the key's expression fails on.
            return saved(by_fields=False)

    def _save(self, name: str, rows: DataFrame, *more: DataFrame) -> Saved:
        self.sifted += 1
        return self.question.shelf.save(f"{name}-{self.sifted}", rows, *more)
