"""Plan, apply, run, verify and undo, each as a few steps over the same mechanism."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from relake.changes.target import Target
from relake.flow import digests, freshness, intake, undo
from relake.flow.admission import admit
from relake.flow.apply import Applier
from relake.flow.commits import refuse_forgotten_commit, refuse_while_unproven
from relake.flow.jobs import refuse_another_jobs_run
from relake.flow.ownership import refuse_unnamed_table, relocated
from relake.flow.plan import plan, replan
from relake.flow.publish import check_publishing, publish
from relake.flow.run import Run, marker
from relake.flow.stopping import abandoned
from relake.model.errors import Refused, RelakeError, Untrusted
from relake.model.job import Job
from relake.model.receipt import Receipt, Status
from relake.read.log import Log
from relake.report import logs
from relake.systems import files
from relake.systems.claim import Claim
from relake.systems.engines.engine import Engine
from relake.systems.shelf import Shelf
from relake.systems.tables.table import Written
from relake.systems.workspace import Workspace


@dataclass(frozen=True)
class Commands:
    job: Job
    log: Log
    engine: Engine
    engine_reason: str

    def plan(self, draft: Receipt) -> Receipt:
        run, draft = (
            self._run(draft),
            self._here(draft).but(follows=freshness.settled(self._workspace)),
        )
        try:
            receipt = plan(run, draft)
            check_publishing(run, receipt)
            return self._workspace.save(timed(receipt))
        except BaseException as error:
            if isinstance(error, Refused) and error.receipt and not isinstance(error, Untrusted):
                refused = timed(error.receipt).but(status="refused", problem=str(error))
                error.receipt = self._workspace.save(refused)
                run.shelf.drop(intake.RECORDS)
            else:
                with suppress(RelakeError):
                    run.shelf.drop("")
            raise

    def rehearse(self, receipt: Receipt, folder: str) -> None:
        """Writes each sink as it would be, for analysts to query."""
        for name, sink in receipt.sinks.items():
            table = self.engine.table(sink.table)
            snapshot = None if sink.before.version is None else table.snapshot(sink.before.version)
            held = Target(self.engine.spark, table, snapshot, sink.layout).rows()
            changes = self._run(receipt).changes(sink)
            layout = sink.layout.but(partition_by=(), cluster_by=())
            self.engine.table(f"{folder}/{name}").create(
                Written(changes.applied_to(held)), layout, f"rehearsal of {marker(receipt, name)}"
            )

    def verify(self, draft: Receipt) -> tuple[Receipt, Shelf]:
        run = self._run(draft, scratch=True)
        try:
            receipt = timed(plan(run, self._here(draft)))
        except Refused as error:
            error.receipt = error.receipt and timed(error.receipt).but(
                status="refused", problem=str(error)
            )
            raise
        return receipt.but(status=_finding(receipt)), run.shelf

    def run(self, draft: Receipt, claim: Claim) -> Receipt:
        # If the embedded engine gave up part of the way, Spark carries on from there.
        if begun := self._workspace.interrupted():
            return self.apply(begun, claim)
        return self.apply(self.plan(draft), claim, just_planned=True)

    def resume(self, named: str, claim: Claim, is_own: bool) -> bool:
        """Finishes an interrupted run, or says that it has set it aside.

        One that wrote nothing may have been stopped on purpose, so it needs its own command.
        """
        receipt = self._workspace.find(named)
        run = self._run(receipt)
        is_wanted = is_own and (
            receipt.action == "undo" or not freshness.is_edited(self.job, receipt)
        )
        if not is_wanted and (aside := abandoned(run, relocated(run, receipt))):
            claim.confirm()
            # Its plan was for the tables that it names, wherever the job's own are now.
            sinks = {n: sink.but(table=receipt.sinks[n].table) for n, sink in aside.sinks.items()}
            self._workspace.save(aside.but(sinks=sinks))
            return False
        self.apply(receipt, claim)
        return True

    def apply(self, receipt: Receipt, claim: Claim, just_planned: bool = False) -> Receipt:
        is_undo = receipt.action == "undo"
        run, began, diff_first = self._run(receipt), datetime.now(UTC), False
        if not just_planned:
            logs.announce(receipt)
            refuse_another_jobs_run(self.job, receipt)
            admit(self.job, self.engine)
            receipt = relocated(run, receipt) if receipt.sequence else receipt
            for name in receipt.sinks if is_undo else ():
                refuse_unnamed_table(self.job, receipt, name)
            diff_first = not is_undo and freshness.is_outdated(run, receipt)
            if not is_undo:
                refuse_forgotten_commit(run, receipt)
        if not (is_undo or receipt.sequence):
            refuse_while_unproven(run)
        if not (just_planned or receipt.sequence):
            freshness.refuse_damaged_rows(run, receipt)
            check_publishing(run, receipt)
        applier = Applier(run, self._here(receipt), claim, undo.plan_undo if is_undo else _again)
        receipt = applier.apply(diff_first)
        publish(run, receipt, claim)
        seconds = receipt.seconds + (datetime.now(UTC) - began).total_seconds()

        claim.confirm()
        for undone in receipt.undoes:
            self._workspace.save(self._workspace.find(undone).but(status="undone"))
        closed = receipt.but(
            status="undone" if is_undo else "applied", problem=None, seconds=seconds
        )
        self._workspace.save(closed)
        with suppress(RelakeError):
            self._tidy(run, closed)
        return closed

    def undo(self, draft: Receipt, named: str, claim: Claim | None) -> tuple[Receipt, Shelf]:
        """With no claim, only a preview."""
        # If the embedded engine gave up part of the way, Spark carries on from there.
        if claim and (begun := self._workspace.interrupted()) and begun.run == draft.run:
            return self.apply(begun, claim), self._run(begun).shelf
        run = self._run(draft, scratch=claim is None)
        draft = self._here(draft).but(undoes=undo.runs_to_undo(run, named, claim is not None))
        if not draft.undoes:
            return draft.but(status="undone"), run.shelf
        receipt = timed(undo.plan_undo(run, draft))
        return (self.apply(receipt, claim, just_planned=True) if claim else receipt), run.shelf

    def _tidy(self, run: Run, receipt: Receipt) -> None:
        run.shelf.drop(intake.RECORDS)
        # The newest change can always be undone, even if a wrong clock makes it look old.
        newest_change = next((each.run for each in self._workspace.applied() if each.wrote), "")
        self._workspace.drop_rows_before(
            datetime.now(UTC) - self.job.keep, {receipt.run, newest_change}
        )

    @property
    def _workspace(self) -> Workspace:
        return Workspace(self.job.workspace)

    def _here(self, receipt: Receipt) -> Receipt:
        return receipt.but(engine=self.engine.name, engine_reason=self.engine_reason)

    def _run(self, receipt: Receipt, scratch: bool = False) -> Run:
        is_private = scratch and self.engine.on_this_machine
        root = files.scratch_folder() if is_private else self.job.workspace
        return Run(self.job, self.engine, self.log, Shelf(self.engine, root, f"runs/{receipt.run}"))


def _again(run: Run, receipt: Receipt) -> Receipt:
    follows, digest = freshness.settled(run.workspace), digests.writing(run.job)
    return replan(run, receipt).but(follows=follows, writing_digest=digest)


def _finding(verified: Receipt) -> Status:
    differences = any(sink.differences for sink in verified.sinks.values())
    if differences or verified.unsure or verified.failed_checks:
        return "differs"
    return "matches" if verified.compared else "unchecked"


def timed(receipt: Receipt) -> Receipt:
    return receipt.but(seconds=round((datetime.now(UTC) - receipt.started).total_seconds(), 3))
