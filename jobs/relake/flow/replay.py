"""A loaded job: what `relake.load` gives, and what the command line calls."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property, partial
from typing import TYPE_CHECKING, Unpack

from relake.flow import drafts, retries
from relake.flow.jobs import (
    read_job,
    refuse_another_jobs_workspace,
    refuse_local_workspace,
    with_schema,
)
from relake.flow.requests import Narrowing, Where, replacements, request_of
from relake.flow.result import Result
from relake.model.errors import Refused, Unfinished, UsageError
from relake.model.job import Job
from relake.model.range import Range, Request
from relake.model.receipt import Receipt
from relake.model.values import duration, located, size
from relake.read.log import Log, log_of
from relake.systems import files
from relake.systems.workspace import Workspace

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from relake.flow.commands import Commands
    from relake.flow.explained import Explained
    from relake.systems.claim import Claim
    from relake.systems.shelf import Shelf

Wait = str | timedelta


def load(
    path: str | os.PathLike[str],
    spark: SparkSession | None = None,
    engine: str | None = None,
    memory: str | int | None = None,
) -> Replay:
    """Opens a job file. A session that is passed in, or already active, is left as it was found."""
    job = read_job(path)
    try:
        return Replay(job if memory is None else job.but(memory=size(memory)), spark, engine)
    except ValueError as error:
        raise UsageError(f"{error}.") from None


@dataclass(frozen=True)
class Replay:
    """A refusal raises. Differences that `verify` finds do not."""

    job: Job
    spark: SparkSession | None = None
    engine: str | None = None
    records: Log | None = None
    """Read in place of the job's own source."""

    def range(
        self, start: Where, end: Where | None = None, **narrowing: Unpack[Narrowing]
    ) -> Range:
        """Resolves a range to offsets, and checks retention. Starts no engine."""
        return drafts.resolved(self.job, request_of(start, end, **narrowing), self._log())

    def plan(
        self,
        start: Where,
        end: Where | None = None,
        *,
        replace: Mapping[str, str] | None = None,
        restore_deleted: bool = False,
        into: str | os.PathLike[str] | None = None,
        **narrowing: Unpack[Narrowing],
    ) -> Result:
        """Reads, diffs, checks and saves the run. `into` also rehearses it in that folder."""
        refuse_local_workspace(self.job)
        folder = into and located(os.fspath(into), ".")
        for name in self.job.sinks if folder else ():
            if files.listing(f"{folder}/{name}"):
                raise Refused(f"{folder}/{name} is not empty. Rehearse into a new folder.")
        log = self._log()
        request = request_of(start, end, **narrowing)
        replacing = replacements(replace or {}, self.job, request)
        draft = self._draft(request, log, replacing).but(restore_deleted=restore_deleted)

        def plan(commands: Commands) -> Receipt:
            receipt = commands.plan(draft)
            if folder:
                commands.rehearse(receipt, folder)
            return receipt

        return self._result(self._on_an_engine(plan, log))

    def apply(self, run: str = "last", *, wait: Wait = "30m") -> Result:
        """Applies a planned run, or finishes an interrupted one."""
        run = self._workspace.find(run).run
        with self._claim(wait) as claim:
            if self._is_applied(run):
                return self.show(run)
            with self._resuming(claim, lambda each: each.run == run) as resumed:
                return self._result(self._apply(run, claim, resumed))

    def run(
        self,
        start: Where,
        end: Where | None = None,
        *,
        replace: Mapping[str, str] | None = None,
        restore_deleted: bool = False,
        run_id: str | None = None,
        wait: Wait = "30m",
        **narrowing: Unpack[Narrowing],
    ) -> Result:
        """Finishes a run that was interrupted as it wrote; then plans and applies.

        A `run_id` fixes the range.
        """
        request, log = request_of(start, end, **narrowing), self._log()
        replacing = replacements(replace or {}, self.job, request)

        def is_own(each: Receipt) -> bool:
            if run_id or each.run_id:
                return each.run_id == run_id
            return retries.is_same_command(each, request, replacing)

        with self._claim(wait) as claim:
            if earlier := self._workspace.with_run_id(run_id) if run_id else None:
                resolve = partial(drafts.resolved, self.job, request, log)
                retries.refuse_another_range(earlier, request, replacing, resolve)
                if earlier.status != "refused" and self._is_applied(earlier.run):
                    return self._result(earlier)
            with self._resuming(claim, is_own) as resumed:
                if earlier and not self._needs_a_new_plan(earlier.run):
                    return self._result(self._apply(earlier.run, claim, resumed))
                draft = self._draft(request, log, replacing, run_id, again=earlier)
                draft = draft.but(restore_deleted=restore_deleted, resumed=resumed)
                return self._result(self._on_an_engine(lambda c: c.run(draft, claim), log))

    def verify(
        self,
        start: Where | None = None,
        end: Where | None = None,
        *,
        full: bool = False,
        **narrowing: Unpack[Narrowing],
    ) -> Result:
        """Says whether the tables agree with the range. `full` also lists unexplained rows.

        With no range and no narrowing, it is `full`.
        """
        request = request_of("earliest" if start is None else start, end, full=full, **narrowing)
        full = full or (start is None and end is None and not request.narrowed)
        log = self._log()
        draft = self._draft(request, log).but(action="verify", full=full)
        return self._result(*self._on_an_engine(lambda commands: commands.verify(draft), log))

    def undo(self, run: str = "last", *, execute: bool = False, wait: Wait = "30m") -> Result:
        """Takes back the newest run that changed something. Only a preview unless `execute`."""
        draft, log = drafts.blank(self._described).but(action="undo"), self._log()
        if not execute:
            refuse_another_jobs_workspace(self.job)
            return self._result(*self._on_an_engine(lambda c: c.undo(draft, run, None), log))

        def is_own(each: Receipt) -> bool:
            return run in ("last", each.run, *each.undoes[-1:])

        with self._claim(wait) as claim:
            unfinished = self._workspace.interrupted()
            with self._resuming(claim, is_own, undos_only=True) as resumed:
                if unfinished and unfinished.action == "undo" and is_own(unfinished):
                    return self.show(unfinished.run)
                draft = draft.but(resumed=resumed)
                return self._result(*self._on_an_engine(lambda c: c.undo(draft, run, claim), log))

    def explain(
        self,
        key: object,
        start: Where = "earliest",
        end: Where | None = None,
        *,
        sink: str | None = None,
        **narrowing: Unpack[Narrowing],
    ) -> Explained:
        """Says why a key's row looks as it does. A key of several parts is a tuple."""
        from relake.flow.explain import explain
        from relake.flow.explained import Explained, sink_to_explain, unjudged

        name, log = sink_to_explain(self.job, sink), self._log()
        values = [str(part) for part in (key if isinstance(key, tuple | list) else [key])]
        draft = self._draft(request_of(start, end, **narrowing), log).but(action="verify")
        lenient = Replay(unjudged(self._described), self.spark, self.engine)
        return Explained(lenient._on_an_engine(lambda c: explain(c, draft, name, values), log))

    def runs(self, limit: int | None = None) -> list[Result]:
        """The job's runs, oldest first; with `limit`, only the newest."""
        entries = self._workspace.entries()[-limit if limit else 0 :]
        return [self._result(self._workspace.read(entry)) for entry in entries]

    def show(self, run: str = "last") -> Result:
        return self._result(self._workspace.find(run))

    @contextmanager
    def _resuming(
        self, claim: Claim, is_own: Callable[[Receipt], bool], undos_only: bool = False
    ) -> Iterator[tuple[str, ...]]:
        """Finishes or sets aside each interrupted run, and gives those that it finished."""
        finished: list[str] = []

        def resume(each: Receipt) -> bool:
            return self._on_an_engine(
                lambda commands: commands.resume(each.run, claim, is_own(each)), self._log()
            )

        with retries.reporting(finished):
            while (each := self._workspace.interrupted()) and (each.undoes or not undos_only):
                if resume(each):
                    finished.append(each.run)
            yield tuple(finished)

    def _is_applied(self, run: str) -> bool:
        """Raises for a run that never can be."""
        receipt = self._workspace.find(run)
        if receipt.status == "unproven":
            raise Unfinished(
                f"Run {run} is unproven, and is never resumed. {receipt.problem}", receipt
            )
        if receipt.status == "applied" or (receipt.action, receipt.status) == ("undo", "undone"):
            return True
        if receipt.status not in ("planned", "interrupted"):
            raise Refused(
                f"Run {run} is {receipt.status}, so it cannot be applied. Start a new run."
            )
        return False

    def _needs_a_new_plan(self, run: str) -> bool:
        from relake.flow.freshness import is_edited

        receipt = self._workspace.find(run)
        is_outdated = receipt.status == "planned" and is_edited(self._described, receipt)
        return is_outdated or receipt.status == "refused"

    def _apply(self, run: str, claim: Claim, resumed: tuple[str, ...]) -> Receipt:
        others = tuple(each for each in resumed if each != run)

        def saved() -> Receipt:
            receipt = self._workspace.find(run)
            return receipt.but(resumed=tuple(dict.fromkeys((*receipt.resumed, *others))))

        if self._is_applied(run):
            return saved()
        return self._on_an_engine(lambda commands: commands.apply(saved(), claim), self._log())

    def _draft(
        self,
        request: Request,
        log: Log,
        replace: dict[str, str] | None = None,
        run_id: str | None = None,
        again: Receipt | None = None,
    ) -> Receipt:
        fixed = again.fixed_range if again else drafts.resolved(self.job, request, log)
        if replace and not fixed.offsets:
            raise Refused(
                "--replace says that the range is the whole truth, but the range is empty, so every"
                " row that matches would go. Check --from and --to with `relake range`."
            )
        draft = drafts.over(fixed, self._described, run_id)
        draft = draft.but(request=request, replace=replace or {})
        if self.spark is None:
            _start_readers(self._described, fixed)
        return draft.but(run=again.run) if again else draft

    def _on_an_engine[T](self, action: Callable[[Commands], T], log: Log) -> T:
        from relake.flow.commands import Commands
        from relake.flow.engines import on_an_engine

        job = self._described
        return on_an_engine(
            job,
            self.spark,
            self.engine,
            lambda engine, why: action(Commands(job, log, engine, why)),
        )

    def _result(self, receipt: Receipt, shelf: Shelf | None = None) -> Result:
        def saved() -> Shelf:
            from relake.flow.engines import on_an_engine
            from relake.systems.shelf import Shelf

            root, folder = self.job.workspace, f"runs/{receipt.run}"
            return shelf or on_an_engine(
                self.job, self.spark, self.engine, lambda engine, _: Shelf(engine, root, folder)
            )

        return Result(receipt, saved)

    @contextmanager
    def _claim(self, wait: Wait) -> Iterator[Claim]:
        from relake.flow.lineage import traced
        from relake.systems.claim import claimed

        refuse_local_workspace(self.job)
        files.make_folder(self.job.workspace)
        with claimed(self._workspace.path("claims"), duration(wait)) as claim, traced(self.job):
            refuse_another_jobs_workspace(self.job)
            yield claim

    def _log(self) -> Log:
        return self.records or log_of(self.job)

    @cached_property
    def _described(self) -> Job:
        return with_schema(self.job)

    @property
    def _workspace(self) -> Workspace:
        return Workspace(self.job.workspace)


def _start_readers(job: Job, fixed: Range) -> None:
    from relake.systems.engines import memory, workers

    readers = workers.count(memory.Budget.of(job.memory))
    workers.start_early(fixed.offsets, job.source.event_schema, readers, "relake.decode.formats")
