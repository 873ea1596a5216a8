"""One sink's part of a plan: its rows against its table, its doubts, and its change set."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, partial

from pyspark.sql import DataFrame

from relake.changes.changeset import BEFORE, DECIDED, ChangeSet
from relake.changes.diff import Comparison, Wanted, change_set, compare, overruled
from relake.changes.names import AT, OUTCOME
from relake.changes.outcomes import CHANGES
from relake.changes.reviewed import unreviewed
from relake.changes.tally import tally
from relake.checks import event_ids, partitions
from relake.checks.records import IS_EVENT
from relake.checks.table import refuse_unfilled_partitions
from relake.evidence import corrections, doubts, rebuilding, related, winners
from relake.evidence.doubts import Earlier, Standing, group_of
from relake.evidence.groups import Trust
from relake.evidence.question import Question, StoredEvents
from relake.evidence.related import Evidence
from relake.flow import assess, memory, wanting
from relake.flow.erasures import checked_for_erasures
from relake.flow.intake import Intake
from relake.flow.provenance import Provenance
from relake.flow.run import Run
from relake.flow.surroundings import Surroundings
from relake.model.errors import Refused
from relake.model.horizon import in_spans
from relake.model.receipt import Check, Deletes, Receipt, SinkReceipt
from relake.model.sink import StateSink, TotalsSink
from relake.sinks import shape
from relake.sinks.binding import Binding
from relake.sinks.kept_fields import with_kept_fields
from relake.sinks.rebuilt import Upstream
from relake.systems import frames
from relake.systems.shelf import Shelf


@dataclass(frozen=True)
class Planned:
    sink: SinkReceipt
    checks: list[Check]
    deletes: Deletes | None
    changes: ChangeSet
    unsure: DataFrame | None
    """The RECORD of each that the run read for an unsure key."""


@dataclass(frozen=True)
class Diffed:
    """A sink after its first diff."""

    comparison: Comparison
    question: Question | None
    """None if nothing is in doubt."""


@dataclass(frozen=True)
class SinkPlanner:
    """The stages of one sink, in the order in which `plan` calls them."""

    run: Run
    receipt: Receipt
    intake: Intake
    bindings: Mapping[str, Binding]
    provenance: Provenance
    surroundings: Surroundings
    name: str
    upstream: Upstream | None
    shelf: Shelf

    @property
    def binding(self) -> Binding:
        return self.bindings[self.name]

    def diff(self) -> Diffed:
        binding, standing, unordered = self.binding, self._standing, None
        if self.upstream:
            is_final = standing.vouches or not binding.sink.look_outside
            wanted, unordered = wanting.from_an_events_sink(
                binding, self.upstream, is_final, self.shelf
            )
        else:
            accepted = self.receipt.records.accepted
            wanted = wanting.from_the_range(binding, self.intake.accepted, accepted, self.shelf)
            event_ids.refuse_clashes_with_the_table(wanted.rows, binding, standing.source)
        wanted = replace(wanted, rows=with_kept_fields(wanted.rows, binding))
        comparison = compare(self._with_claims(wanted), binding.target, self.shelf)
        is_asking = binding.sink.look_outside
        return Diffed(comparison, self._question(comparison, unordered) if is_asking else None)

    def decide_again(self, diffed: Diffed, evidence: Evidence | None) -> Comparison:
        if diffed.question is None or evidence is None:
            return diffed.comparison
        if self.upstream is None:
            return winners.decided_again(diffed.comparison, diffed.question, evidence)
        trust = self._trust(self.upstream.binding.name, evidence)
        return rebuilding.decided_again(diffed.comparison, diffed.question, evidence, trust)

    def within_the_review(self, comparison: Comparison) -> Comparison:
        """Only a second diff has a plan before it."""
        planned, layout = self.receipt.sinks.get(self.name), self.binding.layout
        if planned is None or planned.layout.key != layout.key:
            return comparison
        reviewed = replace(self.run.changes(planned), layout=layout)
        if planned.layout.compared != layout.compared:  # a run that has begun bears with edits
            reviewed = replace(
                reviewed, before=frames.like(self.binding.target.rows(), reviewed.before)
            )
        vetoes = unreviewed(comparison, reviewed, group_of(self.binding))
        return overruled(comparison, self.shelf.save("unreviewed", vetoes))

    def checked(self, comparison: Comparison) -> Planned:
        run, receipt, binding, name = self.run, self.receipt, self.binding, self.name
        wanted, target = comparison.wanted, binding.target
        changes = change_set(comparison, target, self.shelf)
        # Filling an empty table is no damage.
        counted = tally(changes, wanted.count, receipt.timeline if target.inventory.rows else None)
        sink = assess.described(binding.sink.kind, changes, counted, target)
        sink = checked_for_erasures(binding, sink, changes, self.surroundings, self.shelf)
        deletes = known = self.provenance.tables[name].deletes
        if receipt.action == "run":
            if sink.inserted and self._may_be_deleted_unseen:
                sink = sink.but(log_end=self.surroundings.horizon.end)
            refuse_unfilled_partitions(binding, sink.inserted)
            assess.refuse_mass_removal(binding, changes, counted, wanted.count)
            assess.refuse_unsafe_write(name, sink, changes, target, run.engine.name)
            partitions.refuse_too_many(name, sink, run.engine)
            if not self.upstream and (counted.new_deletes or known):
                any_new, rewrite = bool(counted.new_deletes), self._replaces_by_position
                deletes = memory.deletes_after(
                    known, wanted.remembered, changes, any_new, rewrite, self.shelf
                )
        sink, checks = assess.judged(binding, sink, changes, wanted.rows)
        self.shelf.drop_all_but(BEFORE, DECIDED)
        unsure = self._unsure(changes) if sink.unsure else None
        return Planned(sink, checks, deletes, changes, unsure)

    def _unsure(self, changes: ChangeSet) -> DataFrame:
        keys = frames.only(changes.decided.where(f"{OUTCOME} = 'unsure'"), group_of(self.binding))
        return related.of_groups(self.intake.passed, keys.distinct(), self.binding, self.bindings)

    def _question(self, comparison: Comparison, unordered: DataFrame | None) -> Question | None:
        binding, standing, shelf = self.binding, self._standing, self.shelf.within("evidence")
        found = doubts.in_doubt(comparison, binding, standing) + self._corrected()
        if unordered is not None:
            changed = (frames.having(pairs.where(CHANGES), unordered) for pairs in comparison.pairs)
            guessed = frames.only(frames.stacked(*changed), unordered.columns)
            found.append(doubts.as_doubts(guessed, Earlier.ALL, again=True))
        if not found or not (saved := shelf.save("doubts", frames.stacked(*found))).count:
            return None
        groups = shelf.save("groups", frames.only(saved.rows, group_of(binding)).distinct()).rows
        stored = StoredEvents.of(groups, binding, self.upstream, shelf) if self.upstream else None
        return Question(binding, self.bindings, standing, saved.rows, groups, stored, shelf)

    @property
    def _standing(self) -> Standing:
        request = self.receipt.request
        assert request is not None
        spans, vouches = self.surroundings.in_range, self.provenance.vouches(self.name)
        is_direct_state = isinstance(self.binding.sink, StateSink) and not self.upstream
        first_copies = self.provenance.first_copies() if is_direct_state else None
        return Standing(vouches, self.run.job.source, spans, request.narrowed, first_copies)

    @property
    def _may_be_deleted_unseen(self) -> bool:
        """A consumer that deletes a key which it never stored leaves no trace in the table."""
        sink = self.binding.sink
        is_shared = sink.look_outside and not self.provenance.vouches(self.name)
        return is_shared and shape.deletes(sink) != "false"

    @property
    def _replaces_by_position(self) -> bool:
        return self.receipt.replace.get(self.name) == ""

    def _with_claims(self, wanted: Wanted) -> Wanted:
        """With what the run says of the table's other rows, and what earlier runs deleted."""
        name, receipt, layout = self.name, self.receipt, self.binding.layout
        replacing = receipt.replace.get(name)
        forgetting = receipt.range if self._replaces_by_position else ()
        if self._replaces_by_position:
            if not layout.positioned:
                raise Refused(
                    f"sinks.{name}: the table has no `_kafka` column to tell which rows came from"
                    f' the range. Say which rows you mean: --replace {name}="SQL".'
                )
            replacing = in_spans(AT, receipt.range)
        known = None if self.upstream else self.provenance.tables[name].deletes
        return replace(
            wanted,
            remembered=memory.remembered_deletes(
                name, known, wanted.rows, layout, self.run.stored, forgetting
            ),
            replacing=replacing,
            doubting=_older_than_the_log(receipt) if receipt.full else None,
        )

    def _corrected(self) -> list[DataFrame]:
        """Doubts about the rows that an event of the range gave under another key or watermark."""
        binding, source = self.binding, self.run.job.source
        ids = doubts.stored_event_id(binding, source)
        # The id of a change is a digest of it, so it is never corrected.
        if not (ids and binding.target.inventory.rows) or source.envelope == "debezium":
            return []
        events = binding.rows(self.intake.accepted.where(IS_EVENT))
        found = corrections.contradicted(binding.target.rows(), events, ids, binding.layout)
        saved = self.shelf.save("contradicted", found)
        return corrections.as_doubts(saved.rows, binding.layout) if saved.count else []

    def _trust(self, feeding: str, evidence: Evidence) -> Trust:
        known, sink = self.provenance, self.binding.sink
        return Trust(
            has_what_was_dropped=known.has_what_was_dropped(feeding, self.name, evidence.horizon),
            is_followed=known.tables[feeding].exclusive and known.follows_its_events(self.name),
            is_anothers=cache(partial(known.is_another_jobs_record, feeding, self.run.job.name)),
            has_drift=isinstance(sink, TotalsSink) and sink.drift is not None,
        )


def _older_than_the_log(receipt: Receipt) -> str:
    """SQL for the rows whose records Kafka may have dropped, which can only be counted."""
    trimmed = [span for span in receipt.range if span.start > 0 or span.compacted]
    if not trimmed:
        return "false"
    return f"not {in_spans(AT, (span for span in receipt.range if not span.compacted))}"
