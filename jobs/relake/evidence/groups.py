"""What is known of each group in doubt, for a sink that is built from an events sink."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame

from relake.changes.names import AT
from relake.model import sql
from relake.model.horizon import Horizon
from relake.model.times import to_millis
from relake.sinks.binding import Binding
from relake.systems import frames
from relake.systems.shelf import Shelf

LOGGED = "_rl_logged"
"""The event was read in this run. Otherwise only the events sink has it."""
IN_TABLE = "_rl_in_table"
"""The events sink has the event."""

HAS_ROWS = "_rl_has_rows"
EXPLAINED = "_rl_explained"
"""The group's rows are what its events sink gave, which vouches for what retention has dropped."""
UNBROKEN = "_rl_unbroken"
"""No event of the group has been lost to retention or compaction."""
SHIELDED = "_rl_shielded"
"""A quarantined record may have gone into the group's rows."""


@dataclass(frozen=True)
class Trust:
    """What the history of an events sink's table says of it."""

    has_what_was_dropped: bool
    """This job's own runs have given it every event that the log has lost."""
    is_followed: bool
    """The sink has followed its every change, and nobody else has made one."""
    is_anothers: Callable[[], bool]
    """Another job made it, and it shows no purge. Finding out reads its whole history."""
    has_drift: bool

    def by_drift(self) -> bool:
        """`drift` is the user's word that another job's events table is complete."""
        return self.has_drift and self.is_anothers()


@dataclass(frozen=True)
class Case:
    binding: Binding
    horizon: Horizon
    stored: DataFrame
    """The table's rows of these groups."""
    before: DataFrame
    """A row for each event that the events sink had before this run."""
    events: DataFrame
    """A row for each known event."""
    in_range: DataFrame
    """A row for each event of the range, of any group."""
    facts: DataFrame
    """One row for each group."""
    shelf: Shelf

    def within_retention(self, moment: str, of_event: str) -> str:
        """SQL: whether the log has every event that could stand for this time, or a later one.

        `of_event` is each event's own such time. It may run ahead of Kafka's, as a due date does.
        """
        since, kind = self.horizon.complete_since, frames.columns_of(self.events).fields[of_event]
        if since is None or str(kind) not in ("date", "timestamp", "timestamp_ntz"):
            return "false"
        lead = f"max({_micros(of_event)} - unix_micros({AT}.timestamp))"
        read = (
            frames.only(rows, [of_event, AT]) for rows in (self.events.where(LOGGED), self.in_range)
        )
        ahead = frames.measured(frames.stacked(*read), {"lead": lead})["lead"]
        if ahead is None:
            return "false"
        return sql.holds(f"{_micros(moment)} > {to_millis(since) * 1000 + max(ahead, 0)}")


def _micros(moment: str) -> str:
    return f"unix_micros(cast({moment} as timestamp))"


def flagged(
    rows: DataFrame, flags: Mapping[str, DataFrame | None], by: Sequence[str] | None = None
) -> DataFrame:
    """With a column for each flag: whether that frame has a row with the same `by`."""
    by = by or rows.columns
    for flag, members in flags.items():
        if members is None:
            rows = frames.extend(rows, {flag: "false"})
            continue
        counted = frames.grouped(members, by, {flag: "count(*)"})
        rows = frames.extend(frames.beside(rows, counted, by), {flag: f"{flag} is not null"})
    return rows
