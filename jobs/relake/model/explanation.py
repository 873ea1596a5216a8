"""Why one key's row looks as it does. Values are text, and masked ones are hidden."""

from relake.model.receipt import Part

Values = dict[str, str | None]
AGREEING = ("unchanged", "stale")


class Seen(Part):
    """One of the key's records."""

    record: str
    """As `topic:partition@offset`."""
    timestamp: str | None
    fate: str
    """`won`, `lost`, `counted`, `duplicate`, `filtered` or `quarantined`."""
    why: str = ""
    values: Values = {}


class Change(Part):
    """What a run did, or would do, to the key."""

    outcome: str
    columns: tuple[str, ...] = ()
    run: str | None = None
    action: str = "run"
    status: str | None = None


class Explanation(Part):
    job: str
    sink: str
    key: Values
    records: tuple[Seen, ...]
    """Oldest first."""
    records_left_out: int
    rows: tuple[Values, ...]
    """What the table holds for the key now."""
    pending: tuple[Change, ...]
    """What a run over this range would do."""
    runs: tuple[Change, ...]
    """The runs that touched the key, oldest first."""
    runs_not_kept: int
    """Runs whose saved rows are gone, so that they may have touched it too."""

    @property
    def differs(self) -> bool:
        return any(change.outcome not in AGREEING for change in self.pending)
