"""When a database's change takes effect, for a history."""

from collections.abc import Sequence

from pyspark.sql import DataFrame

from relake.changes import order
from relake.changes.names import AT
from relake.model.envelopes import CHANGE_TIME
from relake.model.sink import HistorySink
from relake.systems import frames


def in_log_order(
    rows: DataFrame, sink: HistorySink, things: Sequence[str], start: str
) -> DataFrame:
    """No change starts before one that came earlier in its partition.

    A snapshot's rows have the connector's clock, which can be past the time of the next change.
    So can a server's, after a failover.
    """
    if sink.effective_at != CHANGE_TIME:
        return rows
    by = ", ".join([*things, *(f"{AT}.{part}" for part in order.PARTITION)])
    latest = f"max({start}) over (partition by {by} order by {AT}.offset, {AT}.attempt)"
    rows = frames.extend(rows, {"_rl_latest": latest})
    clamped = {start: f"if({AT}.offset is null, {start}, _rl_latest)"}
    return frames.extend(rows, clamped).drop("_rl_latest")
