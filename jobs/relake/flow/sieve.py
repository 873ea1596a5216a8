"""Keeping, of all the records that are read as evidence, those of one sink's doubts."""

from dataclasses import dataclass, field

from pyspark.sql import DataFrame

from relake.changes.names import AT
from relake.checks.records import IS_EVENT
from relake.evidence import related, shields
from relake.evidence.doubts import AGAIN, EARLIER, LATER, group_of
from relake.evidence.groups import flagged
from relake.evidence.question import Question
from relake.evidence.related import ASKED, EVENT, PENDING, Evidence
from relake.flow.identify import renumbered
from relake.flow.intake import Intake
from relake.flow.run import Run
from relake.flow.surroundings import Read, Stretch, Surroundings
from relake.model.errors import Refused
from relake.model.range import Span
from relake.model.records import RECORD
from relake.model.sink import upstream_of
from relake.sinks import state
from relake.systems import frames
from relake.systems.shelf import Saved


@dataclass
class Sieve:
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

    def sift(self, read: Read, stretch: Stretch) -> None:
        self._keep_quarantined(read)
        question, passed = self.question, read.passed
        needs_earlier = question.stored_events or any(need["earlier"] for need in self.needs)
        if stretch.is_earlier and not needs_earlier:
            found = related.after_winners(
                passed, question.doubts, question.binding, question.bindings
            )
            records = frames.having(passed, found)
        else:
            records = self._related(passed)
        flags = {ASKED: "false", PENDING: str(stretch.is_pending).lower()}
        if (kept := self._save("kept", frames.extend(records, flags))).count:
            self.kept.append(kept)

    def evidence(
        self, taken: Intake, surroundings: Surroundings, read: tuple[Span, ...]
    ) -> Evidence:
        """The range itself is sifted only if there is something to decide again."""
        binding, records, quarantined, filtered = self.question.binding, None, None, None
        receipt = surroundings.receipt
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
            shelf = self.question.shelf.within("ids")
            records = renumbered(saved, self.question.bindings, shelf).rows
        if binding.name in receipt.replace and self.in_range.rejected.count:
            described = self._described(self.in_range.in_bucket("filtered"))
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
        if read.has_quarantined and (found := self._described(read.in_bucket("quarantined"))).count:
            self.quarantined.append(found)

    def _described(self, records: DataFrame) -> Saved:
        """Those of the groups in doubt, and those whose fields give no group."""
        question, lacks_group = self.question, shields.lacks_group(self.question.binding)

        def saved(by_fields: bool) -> Saved:
            rows = shields.described(records, question.binding, question.bindings, by_fields)
            rows = flagged(rows, {"_rl_in_doubt": question.groups}, question.groups.columns)
            with self.run.engine.explaining():
                return self._save("set-aside", rows.where(f"_rl_in_doubt or {lacks_group}"))

        try:
            return saved(by_fields=True)
        except Refused:
            # What a rule keeps out may be just what the key's expression fails on.
            return saved(by_fields=False)

    def _save(self, name: str, rows: DataFrame, *more: DataFrame) -> Saved:
        self.sifted += 1
        return self.question.shelf.save(f"{name}-{self.sifted}", rows, *more)
