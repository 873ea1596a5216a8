"""Row count and checksum: predicted before the write, and read back from the commit's data."""

from relake.changes.target import Target
from relake.model.receipt import Check, Effect, SinkReceipt, TableState
from relake.systems.tables.table import Commit


def predicted(before: TableState, effect: Effect) -> TableState:
    growth = effect.adds - effect.removes
    checksum = int(before.checksum) - int(effect.removed_checksum) + int(effect.added_checksum)
    return before.but(
        rows=before.rows + growth, covered=before.covered + growth, checksum=str(checksum)
    )


def proven(
    name: str, sink: SinkReceipt, commit: Commit, previous: Target, written: Target
) -> tuple[SinkReceipt, list[Check]]:
    """`previous` is the version just before the commit, which may be newer than the plan's."""
    if previous.version != sink.before.version:
        covers = previous.covering(sink.effect)
        before = previous.state(covers).but(metrics=sink.before.metrics)
        expected = predicted(before, sink.effect).but(metrics=sink.predicted.metrics)
        sink = sink.but(before=before, predicted=expected, checksum_covers=covers)
    after = written.state(sink.checksum_covers).but(metrics=sink.predicted.metrics)
    live_files = previous.inventory.files + commit.files_added - commit.files_removed
    compared = {
        "row_count": (sink.predicted.covered, after.covered),
        "checksum": (sink.predicted.checksum, after.checksum),
        "live_files": (live_files, written.inventory.files),
        "live_rows": (sink.predicted.rows, after.rows),
    }
    checks = [
        Check(
            stage="after",
            sink=name,
            name=what,
            passed=one == other,
            expected=str(one),
            observed=str(other),
        )
        for what, (one, other) in compared.items()
    ]
    return sink.but(after=after), checks
