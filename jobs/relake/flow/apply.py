"""Applying a plan. The order of effects is what makes a run resumable:

1. The receipt says `interrupted` before the first commit, so the next run finds this one.
2. Each sink gets one commit, which carries the run's marker. Before any attempt, the table's
   history is searched for that marker, so no change is applied twice.
3. A sink that is built from another is committed after it.
4. The job's memory moves with the last receipt, once every sink is proven.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from relake.changes import merge
from relake.changes.target import Target
from relake.checks import partitions, proof
from relake.flow import freshness
from relake.flow.assess import require_plain_partitions
from relake.flow.commits import followed_by, how_to_recover, own_commit, stands
from relake.flow.provenance import with_commits
from relake.flow.run import Run, marker
from relake.flow.stopping import stopped
from relake.model import types
from relake.model.errors import (
    Outlasted,
    PassingTrouble,
    RelakeError,
    Unfinished,
    Untrusted,
)
from relake.model.receipt import Receipt, SinkReceipt
from relake.systems import progress
from relake.systems.claim import Claim
from relake.systems.retry import patiently
from relake.systems.tables.table import Commit, Table

MOST_DIFFS = 5
"""How often a run diffs again before it gives way to a writer that keeps changing its keys."""


class Unproven(Unfinished):
    """The table does not hold what was predicted."""


@dataclass
class Applier:
    run: Run
    receipt: Receipt
    claim: Claim
    replan: Callable[[Run, Receipt], Receipt]
    diffs: int = 0

    def apply(self, diff_first: bool = False) -> Receipt:
        """Commits and proves every sink. The caller then closes the run."""
        try:
            resuming = bool(self.receipt.sequence)
            if not resuming:
                self._save(status="interrupted", sequence=self.run.workspace.sequence() + 1)
            for name in self.receipt.sinks:
                self._patiently(partial(self._prove_if_landed, name))
            if (resuming and self._forget_rolled_back()) or diff_first:
                self._patiently(self._diff_again)
            for name in list(self.receipt.sinks):
                self._patiently(partial(self._settle, name))
        except (Unproven, Untrusted) as error:
            error.receipt = self.receipt
            raise
        except (Exception, KeyboardInterrupt) as error:
            raise stopped(self.run, self.receipt, self.claim, error) from error
        return with_commits(self.receipt)

    def _patiently(self, step: Callable[[], object]) -> None:
        def explained() -> None:
            with self.run.engine.explaining():
                step()

        patiently(explained, self.run.job.retry_for)

    def _forget_rolled_back(self) -> bool:
        """A commit that was rolled back during the interruption has to be made again."""
        sinks = self.receipt.sinks
        lost = {name: sinks[name].but(after=None) for name in sinks if self._is_rolled_back(name)}
        self.receipt = self.receipt.but(sinks=sinks | lost)
        return bool(lost)

    def _is_rolled_back(self, name: str) -> bool:
        sink = self.receipt.sinks[name]
        if not sink.committed or stands(self.run, self.receipt, name):
            return False
        # The RESTORE may have been to a version that still has the commit in it.
        target = self._target(name)
        return target.snapshot is None or merge.still_fits(self.run.changes(sink), target)

    def _settle(self, name: str) -> None:
        if self._prove_if_landed(name):
            return
        target = self._made_ready(name)
        sink = self.receipt.sinks[name]
        if not sink.writes:
            self._record(name, sink.but(after=sink.before))
            return
        require_plain_partitions(name, sink, self.run.engine.name)
        partitions.refuse_too_many(name, sink, self.run.engine)
        with progress.step(f"Writing {name}"):
            self.claim.confirm()
            merge.commit(self.run.changes(sink), sink.effect, target, marker(self.receipt, name))
        if not self._prove_if_landed(name):
            raise PassingTrouble(f"The commit to {sink.table} is not in its history.")

    def _made_ready(self, name: str) -> Target:
        """The table at a version that the sink's change set fits."""
        while True:
            target = self._target(name)
            if not freshness.fits(self.run, self.receipt.sinks[name], target):
                self._diff_again()
            elif not self._added_columns(name, target):
                return target

    def _diff_again(self) -> None:
        self.diffs += 1
        if self.diffs > MOST_DIFFS:
            raise Outlasted(
                f"Another writer changed the same keys {MOST_DIFFS} times during the run. Run"
                " again, end the range earlier, or pause that writer."
            )
        self.receipt = self.replan(self.run, self.receipt)
        self._save()

    def _added_columns(self, name: str, target: Target) -> bool:
        stored = (target.snapshot or target.layout).columns.fields
        lacking = {c: t for c, t in target.layout.columns.fields.items() if c not in stored}
        if not (lacking and self.receipt.sinks[name].writes):
            return False
        with progress.step(f"Adding columns to {name}"):
            target.table.add_columns(types.Struct(lacking), f"{marker(self.receipt, name)} columns")
        return True

    def _prove_if_landed(self, name: str) -> bool:
        sink = self.receipt.sinks[name]
        if sink.after is not None:
            return True
        table = self.run.engine.table(sink.table)
        commit = own_commit(table, self.receipt, name)
        if commit is None:
            return False
        with progress.step(f"Proving {name}"), self._unless_vacuumed(table, commit):
            snapshot = table.snapshot(commit.version)
            written = Target(self.run.engine.spark, table, snapshot, sink.layout)
            sink, checks = proof.proven(name, sink, commit, written)
            sink = sink.but(table_id=snapshot.id if snapshot else sink.table_id)
        self.receipt = self.receipt.but(checks=(*self.receipt.checks, *checks))
        if failed := [check.name for check in checks if not check.passed]:
            problem = how_to_recover(name, sink, failed, commit, table)
            self._record(name, sink, status="unproven", problem=problem)
            raise Unproven(problem)
        self._record(name, sink)
        return True

    @contextmanager
    def _unless_vacuumed(self, table: Table, commit: Commit) -> Iterator[None]:
        """Trying again would never end, since the files that the proof reads are gone."""
        try:
            with self.run.engine.explaining():
                yield
        except RelakeError as error:
            if isinstance(error, PassingTrouble) or not followed_by("VACUUM", commit, table):
                raise
            problem = (
                f"Version {commit.version} of {table.location} cannot be proven, because a VACUUM"
                " has removed its files. Take the run back with `relake undo`; then run again."
            )
            self._save(status="unproven", problem=problem)
            raise Unproven(problem) from error

    def _target(self, name: str) -> Target:
        sink = self.receipt.sinks[name]
        table = self.run.engine.table(sink.table)
        return Target(self.run.engine.spark, table, table.snapshot(), sink.layout)

    def _record(self, name: str, sink: SinkReceipt, **changes: object) -> None:
        self.receipt = self.receipt.but(sinks={**self.receipt.sinks, name: sink}, **changes)
        if sink.committed:
            self._save()

    def _save(self, **changes: object) -> None:
        self.claim.confirm()
        self.receipt = self.run.workspace.save(self.receipt.but(**changes))
