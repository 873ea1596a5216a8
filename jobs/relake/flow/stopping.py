"""What a run that stops while it applies says of itself. A scheduler reads only the exit code."""

from contextlib import suppress

from relake.flow.commits import is_rolled_back, own_commit, was_written
from relake.flow.publish import has_begun_publishing
from relake.flow.run import Run
from relake.model.errors import PassingTrouble, RelakeError, Unfinished
from relake.model.receipt import Receipt
from relake.systems.claim import Claim


def stopped(run: Run, receipt: Receipt, claim: Claim, error: BaseException) -> RelakeError:
    """Says honestly whether a sink was written, and leaves the run to be resumed if so."""
    known = _known(error)
    if _may_have_written(run, receipt):
        known = Unfinished(
            f"{known} Run {receipt.run} has written some of its sinks. The same command finishes"
            " it, and `relake undo` takes it back."
        )
    resumable = isinstance(known, Unfinished | PassingTrouble)
    checks = error.receipt.checks if isinstance(error, RelakeError) and error.receipt else ()
    shown = receipt.but(status="interrupted" if resumable else "refused", problem=str(known))
    known.receipt = shown.but(checks=checks or shown.checks)
    with suppress(RelakeError):
        claim.confirm()
        run.workspace.save(shown if resumable else known.receipt)
    return known


def abandoned(run: Run, receipt: Receipt) -> Receipt | None:
    """An interrupted run, out of the job's history. None if it has had an effect that stands."""
    written = [name for name in receipt.sinks if was_written(run, receipt, name)]
    if has_begun_publishing(run) or not all(_is_restored(run, receipt, name) for name in written):
        return None
    sinks = {name: sink.but(after=None) for name, sink in receipt.sinks.items()}
    if written:
        problem = "It was interrupted, and a RESTORE has taken back what it wrote."
    else:
        problem = "It was interrupted before it wrote anything, and a later command set it aside."
    # A plan can be applied at any time, since it is diffed again. An undo has to be the newest.
    status = "planned" if receipt.action == "run" and not written else "refused"
    return receipt.but(status=status, problem=problem, sequence=0, sinks=sinks)


def _is_restored(run: Run, receipt: Receipt, name: str) -> bool:
    table = run.engine.table(receipt.sinks[name].table)
    commit = own_commit(table, receipt, name)
    return commit is not None and is_rolled_back(commit, table)


def _known(error: BaseException) -> RelakeError:
    match error:
        case KeyboardInterrupt():
            return PassingTrouble(str(error) or "Stopped.")
        case RelakeError():
            return error
    return RelakeError(f"An unexpected {type(error).__name__}: {error}.")


def _may_have_written(run: Run, receipt: Receipt) -> bool:
    try:
        return any(was_written(run, receipt, name) for name in receipt.sinks)
    except Exception:
        return True
