"""Planning: read the range, diff each sink, and judge every check. Writes to no sink."""

import secrets
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from relake.checks import accounting, event_ids, exploded, suites, table
from relake.checks.records import IS_EVENT, rows_of
from relake.flow import memory, wanting
from relake.flow.admission import admit, masked_fields
from relake.flow.compare import Planned, compared
from relake.flow.intake import Intake, take_in
from relake.flow.outside import Outside
from relake.flow.run import Run
from relake.model.coverage import advanced
from relake.model.errors import Refused
from relake.model.receipt import Memory, Receipt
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
        table.refuse_unwritable(binding)
        if run.engine.name == "spark":
            table.refuse_unsafe_log_store(binding)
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
        exploded.refuse_rows_that_collide(intake.accepted, bindings)
    if job.source.expectations:
        with progress.step("Checking the source's expectations"):
            events = frames.only(intake.accepted.where(IS_EVENT), job.source.event_schema.fields)
            checks = suites.judge(
                job.source.expectations, events, "source", None, masked_fields(job)
            )
        receipt = receipt.but(checks=tuple(checks))
    return _plan_sinks(run, receipt, intake, bindings)


def replan(run: Run, receipt: Receipt) -> Receipt:
    """Diffs and checks the sinks that are not yet written again, from the saved records."""
    assert receipt.request is not None
    bindings = admit(run.job, run.engine, receipt.request.where, receipt.replace)
    return _plan_sinks(run, receipt, Intake.open(run.shelf, run.job), bindings)


@contextmanager
def refusing(receipt: Receipt) -> Iterator[None]:
    """A refusal keeps what the run had found by then."""
    try:
        yield
    except Refused as error:
        error.receipt = error.receipt or receipt
        raise


def _plan_sinks(
    run: Run, receipt: Receipt, intake: Intake, bindings: Mapping[str, Binding]
) -> Receipt:
    shelf = run.shelf.within(f"plan-{secrets.token_hex(4)}")
    done = {name: sink for name, sink in receipt.sinks.items() if sink.after}
    past = run.workspace.memory()
    outside = Outside(run, receipt, intake, bindings, shelf.within("outside"))
    planned: dict[str, Planned] = {}

    def upstream(name: str) -> Upstream:
        feeding = bindings[name]
        in_range = rows_of(intake.accepted, feeding, bindings)
        if not state.is_one_for_each_key(feeding):
            in_range = state.winners(in_range, feeding)
        if name in done:
            return Upstream(feeding, run.changes(done[name]), True, in_range)
        return Upstream(feeding, planned[name].changes, False, in_range)

    def plan_one(binding: Binding) -> Planned:
        own = shelf.within(f"sinks/{binding.name}")
        with progress.step(f"Comparing {binding.name}"):
            if feeding := upstream_of(binding.sink):
                wanted = wanting.from_an_events_sink(binding, upstream(feeding), outside, own)
            else:
                wanted = wanting.from_the_range(
                    binding, intake.accepted, receipt.records.accepted, own
                )
                event_ids.refuse_clashes_with_the_table(wanted.rows, binding, run.job.source)
            if not wanted.never_stale:
                wanted = replace(wanted, second_opinion=partial(outside.stale_keys, binding))
            return compared(run, receipt, binding, wanted, past, own)

    with refusing(receipt), ThreadPoolExecutor(run.engine.side_by_side) as pool:
        for is_derived in (False, True):
            due = [
                b
                for b in bindings.values()
                if b.name not in done and bool(upstream_of(b.sink)) == is_derived
            ]
            planned |= dict(zip((b.name for b in due), pool.map(plan_one, due), strict=True))
    shelf.drop("outside")

    kept = [check for check in receipt.checks if check.sink is None or check.sink in done]
    receipt = receipt.but(
        sinks={name: done.get(name) or planned[name].sink for name in bindings},
        checks=(*kept, *(check for each in planned.values() for check in each.checks)),
        looked_outside=receipt.looked_outside + outside.offsets_read,
    )
    if receipt.action == "verify":
        return receipt
    if failed := receipt.failed_checks:
        listed = "; ".join(f"{c.sink or 'source'}, {c.name}: {c.observed}" for c in failed[:5])
        raise Refused(
            f"{len(failed)} of the checks failed: {listed}. Mend the data or the suite.", receipt
        )
    deletes = {
        name: receipt.memory.deletes[name] for name in done if name in receipt.memory.deletes
    }
    deletes |= {name: each.deletes for name, each in planned.items() if each.deletes}
    return _remembering(run, receipt, intake, past.but(deletes=past.deletes | deletes))


def _remembering(run: Run, receipt: Receipt, intake: Intake, past: Memory) -> Receipt:
    assert receipt.request is not None
    quarantine, resolved = memory.quarantine_after(past.quarantine, receipt, intake, run.stored)
    coverage = past.coverage if receipt.request.narrowed else advanced(past.coverage, receipt.range)
    return receipt.but(resolved=resolved, memory=past.but(coverage=coverage, quarantine=quarantine))
