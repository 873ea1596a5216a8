"""Planning: read the range, diff each sink, gather evidence, and check. Writes to no sink."""

import secrets
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from relake.checks import accounting, exploded, suites, table
from relake.checks.lost_values import refuse_lost_values
from relake.checks.records import IS_EVENT, rows_of
from relake.evidence.related import Evidence
from relake.flow import memory, provenance
from relake.flow.admission import admit, masked_fields
from relake.flow.appender import behind_appenders
from relake.flow.compare import Diffed, Planned, SinkPlanner
from relake.flow.gather import gather
from relake.flow.identify import may_lack_values
from relake.flow.intake import Intake, take_in
from relake.flow.provenance import Provenance
from relake.flow.run import Run
from relake.flow.surroundings import Surroundings
from relake.model.coverage import advanced
from relake.model.errors import Refused
from relake.model.job import Job
from relake.model.receipt import Memory, Receipt
from relake.model.records import RECORD
from relake.model.sink import upstream_of
from relake.report import logs
from relake.sinks import state
from relake.sinks.binding import Binding
from relake.sinks.rebuilt import Upstream
from relake.systems import frames, progress

QUARANTINED = "quarantine"


def plan(run: Run, draft: Receipt) -> Receipt:
    job, request = run.job, draft.request
    assert request is not None
    logs.announce(draft)
    bindings = admit(job, run.engine, request.where, draft.replace)
    for binding in bindings.values() if draft.action == "run" else ():
        table.refuse_unsafe_log_store(binding, job, run.engine)
        table.refuse_unwritable(binding)
    draft = behind_appenders(run, draft, bindings)
    known = provenance.recalled(run, draft, bindings)
    if job.has_suites:
        suites.preload()

    intake = take_in(
        job, draft.fixed_range, run.log, bindings, run.shelf, request.where, request.rate
    )
    parts = (intake.records, intake.rejected.rows, intake.duplicates.rows, intake.accepted)
    found = accounting.account(*parts, draft.fixed_range)
    receipt = draft.but(
        records=found.records,
        timeline=found.timeline,
        corrections=found.corrections,
        quarantine_reasons=found.reasons,
        unknown_fields=found.unknown_fields,
    )
    if found.records.quarantined:
        run.shelf.save(QUARANTINED, intake.quarantined(receipt.run))
    with refusing(receipt):
        accounting.refuse_systemic_faults(found, job, intake.records)
        _refuse_unfit_events(job, receipt, intake, bindings)
    if job.source.expectations:
        with progress.step("Checking the source's expectations"):
            events = frames.only(intake.accepted.where(IS_EVENT), job.source.event_schema.fields)
            checks = suites.judge(
                job.source.expectations, events, "source", None, masked_fields(job)
            )
        receipt = receipt.but(checks=tuple(checks))
    return _plan_sinks(run, receipt, intake, bindings, known)


def replan(run: Run, receipt: Receipt) -> Receipt:
    """Diffs and checks the sinks that are not yet written again, from the saved records."""
    assert receipt.request is not None
    bindings = admit(run.job, run.engine, receipt.request.where, receipt.replace)
    known = provenance.recalled(run, receipt, bindings)
    return _plan_sinks(run, receipt, Intake.open(run.shelf, run.job), bindings, known)


@contextmanager
def refusing(receipt: Receipt) -> Iterator[None]:
    """A refusal keeps what the run had found by then."""
    try:
        yield
    except Refused as error:
        error.receipt = error.receipt or receipt
        raise


def _refuse_unfit_events(
    job: Job, receipt: Receipt, intake: Intake, bindings: Mapping[str, Binding]
) -> None:
    exploded.refuse_rows_that_collide(intake.accepted, bindings)
    if receipt.replace and not (receipt.records.accepted or receipt.records.tombstones):
        raise Refused(
            "--replace takes the range for the whole truth, and the job accepts no record of it."
            " Check --from and --to, and the job's `where` and rules."
        )
    keeps_values = receipt.action == "run" and job.source.lost_values == "refuse"
    if keeps_values and may_lack_values(intake.read):
        refuse_lost_values(intake.accepted, bindings)


def _plan_sinks(
    run: Run, receipt: Receipt, intake: Intake, bindings: Mapping[str, Binding], known: Provenance
) -> Receipt:
    shelf = run.shelf.within(f"plan-{secrets.token_hex(4)}")
    done = {name: sink for name, sink in receipt.sinks.items() if sink.after}
    surroundings, looked_outside = Surroundings(run, receipt, bindings), receipt.looked_outside
    planned: dict[str, Planned] = {}

    def upstream(name: str) -> Upstream:
        feeding = bindings[name]
        in_range = rows_of(intake.accepted, feeding, bindings)
        if not state.is_one_for_each_key(feeding):
            in_range = state.winners(in_range, feeding)
        if name in done:
            return Upstream(feeding, run.changes(done[name]), True, in_range)
        return Upstream(feeding, planned[name].changes, False, in_range)

    def planner(binding: Binding) -> SinkPlanner:
        feeding, own = upstream_of(binding.sink), shelf.within(f"sinks/{binding.name}")
        events = upstream(feeding) if feeding else None
        shared = (run, receipt, intake, bindings, known, surroundings)
        return SinkPlanner(*shared, binding.name, events, own)

    def first_diff(sink: SinkPlanner) -> Diffed:
        with progress.step(f"Comparing {sink.name}"):
            return sink.diff()

    def conclude(sink: SinkPlanner, diffed: Diffed, evidence: Evidence | None) -> Planned:
        with progress.step(f"Checking {sink.name}"):
            return sink.checked(sink.within_the_review(sink.decide_again(diffed, evidence)))

    with refusing(receipt), ThreadPoolExecutor(run.engine.side_by_side) as pool:
        # A sink that is built from another needs that one's final change set.
        for is_derived in (False, True):
            due = [b for b in bindings.values() if bool(upstream_of(b.sink)) == is_derived]
            sinks = [planner(binding) for binding in due if binding.name not in done]
            diffs = list(pool.map(first_diff, sinks))
            questions = [each.question for each in diffs if each.question]
            evidence, offsets = gather(questions, intake, surroundings, shelf.within("gathering"))
            looked_outside += offsets
            concluded = pool.map(conclude, sinks, diffs, (evidence.get(s.name) for s in sinks))
            planned |= {sink.name: each for sink, each in zip(sinks, concluded, strict=True)}
    shelf.drop("gathering")

    kept = [check for check in receipt.checks if check.sink is None or check.sink in done]
    receipt = receipt.but(
        sinks={name: done.get(name) or planned[name].sink for name in bindings},
        checks=(*kept, *(check for each in planned.values() for check in each.checks)),
        looked_outside=looked_outside,
    )
    if receipt.action == "verify":
        return receipt
    if failed := receipt.failed_checks:
        listed = "; ".join(f"{c.sink or 'source'}, {c.name}: {c.observed}" for c in failed[:5])
        raise Refused(
            f"{len(failed)} of the checks failed: {listed}. Mend the data or the suite.", receipt
        )
    return _remembering(run, receipt, intake, known, planned)


def _remembering(
    run: Run,
    receipt: Receipt,
    intake: Intake,
    known: Provenance,
    planned: Mapping[str, Planned],
) -> Receipt:
    assert receipt.request is not None
    past, settled = known.past, intake.passed.select(RECORD)
    # A quarantine entry may be the last copy of its record, so it stays while its key is unsure.
    for unsure in (each.unsure for each in planned.values() if each.unsure is not None):
        settled = frames.lacking(settled, unsure)
    quarantine, resolved = memory.quarantine_after(
        past.quarantine, receipt, intake, settled, run.stored
    )
    deletes = {name: each.deletes for name, each in planned.items()}
    coverage = past.coverage if receipt.request.narrowed else advanced(past.coverage, receipt.range)
    tables = provenance.tables_after(known, receipt, deletes)
    after = Memory(coverage=coverage, tables=tables, quarantine=quarantine)
    return receipt.but(resolved=resolved, memory=after)
