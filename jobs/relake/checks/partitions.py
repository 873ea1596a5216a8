"""A commit that writes to more partitions than this machine's memory allows."""

from relake.model import types
from relake.model.errors import OutOfMemory, Refused
from relake.model.receipt import SinkReceipt
from relake.systems.engines.engine import Engine


def refuse_too_many(name: str, sink: SinkReceipt, engine: Engine) -> None:
    """Spark writes one partition at a time, so it can take over what the embedded engine cannot."""
    budget, count = engine.budget, sink.effect.partitions
    if budget is None:
        return
    writing = f"would write to {count:,} partitions by ({', '.join(sink.layout.partition_by)})"
    if count > budget.listed_files:
        raise Refused(
            f"sinks.{name}: the run {writing}, and `--memory` allows {budget.listed_files:,}. For"
            " a new table, give `partition_by` a column with fewer values, such as a date."
            " Otherwise replay a shorter range, raise `--memory`, or use a cluster."
        )
    kinds = types.within(sink.layout.columns)
    leaves = sum(isinstance(kind, types.Scalar | types.Decimal) for kind in kinds)
    if engine.name == "embedded" and count > budget.open_files(leaves):
        raise OutOfMemory(f"sinks.{name} {writing}, which needs more than `--memory` allows")
