"""From a change set to its part of the receipt: counts, prediction, metrics and suites."""

from pyspark.sql import DataFrame

from relake.changes import names
from relake.changes.changeset import ChangeSet
from relake.changes.effect import effect_of
from relake.changes.names import STAYS, UNBACKED
from relake.changes.outcomes import CHANGES
from relake.changes.tally import Tally
from relake.changes.target import Target
from relake.checks import metrics, proof, suites
from relake.checks.examples import examples
from relake.checks.table import refuse_broken_constraints
from relake.evidence.doubts import group_of
from relake.model.errors import Refused, Untrusted
from relake.model.receipt import Check, SinkReceipt
from relake.model.values import FEW, exceeds
from relake.sinks.binding import Binding
from relake.systems import frames


def described(kind: str, changes: ChangeSet, counted: Tally, target: Target) -> SinkReceipt:
    effect = effect_of(changes)
    covers = target.covering(effect)
    before = target.state(covers)
    has_examples = target.inventory.rows and (
        effect.adds or effect.removes or counted.counts["unexplained"] or counted.counts["unsure"]
    )
    return SinkReceipt(
        kind=kind,
        table=target.table.location,
        table_id=target.snapshot.id if target.snapshot else None,
        changed_columns=counted.changed_columns,
        timeline=counted.timeline,
        examples=examples(changes) if has_examples else (),
        before=before,
        predicted=proof.predicted(before, effect),
        checksum_covers=covers,
        layout=target.layout,
        effect=effect,
    ).but(**counted.counts)


def refuse_unsafe_write(
    name: str, sink: SinkReceipt, changes: ChangeSet, target: Target, engine: str
) -> None:
    require_plain_partitions(name, sink, engine)
    refuse_broken_constraints(name, changes, sink.effect, target.snapshot)


def require_plain_partitions(name: str, sink: SinkReceipt, engine: str) -> None:
    if sink.effect.odd_partitions and engine == "embedded":
        raise Untrusted(f"sinks.{name} gets a partition value that is empty or not plain")


def refuse_mass_removal(binding: Binding, changes: ChangeSet, counted: Tally, keys: int) -> None:
    limit, rows = binding.sink.max_removed, binding.target.inventory.rows
    copies, strays = counted.differing_copies, counted.unbacked
    if strays:  # those that new rows of their group replace are not lost
        group, decided = group_of(binding), changes.decided
        renewed = frames.only(decided.where(f"{CHANGES} and {STAYS}"), group)
        strays = frames.lacking(decided.where(UNBACKED), renewed).count()
    if not exceeds(limit, copies + strays, keys, few=min(FEW, rows // FEW)):
        return
    key = ", ".join(binding.layout.key)
    what, cause = "share a key with a different row and", f"The key ({key}) is probably wrong"
    if strays > copies:
        what, cause = "have no event behind them and", "Check the range, the key and --replace"
    raise Refused(
        f"sinks.{binding.name}: {copies + strays:,} of the table's {rows:,} rows {what} would be"
        f" removed, which is past `max_removed` ({limit}). {cause}; if they should go, set"
        f" `max_removed: {copies + strays}` on the sink."
    )


def judged(
    binding: Binding, sink: SinkReceipt, changes: ChangeSet, wanted: DataFrame
) -> tuple[SinkReceipt, list[Check]]:
    """Metrics and suites, on the table as it is and as it will be."""
    spec, layout = binding.sink, binding.layout
    if not (spec.metrics or spec.expectations.before or spec.expectations.after):
        return sink, []
    before = binding.target.rows()
    after = changes.applied_to(before) if sink.writes else before
    if spec.scope == "range":
        keys = frames.only(wanted, names.keys(layout))
        before, after = frames.having(before, keys), frames.having(after, keys)
    before, after = (frames.only(rows, layout.columns.fields) for rows in (before, after))

    masked = {column.lower() for column in layout.masked}
    checks = []
    if spec.expectations.before and binding.target.snapshot:
        checks += suites.judge(spec.expectations.before, before, "before", binding.name, masked)
    if spec.expectations.after:
        checks += suites.judge(spec.expectations.after, after, "after", binding.name, masked)
    was = metrics.measure(spec.metrics, before, layout)
    will_be = metrics.measure(spec.metrics, after, layout) if sink.writes else was
    measured = sink.but(
        before=sink.before.but(metrics=was), predicted=sink.predicted.but(metrics=will_be)
    )
    return measured, checks
