"""Another writer's commit that removed rows on purpose."""

from datetime import datetime

from relake.model.values import Frozen


class Removal(Frozen):
    """It holds neither the predicate nor a key, since those name whoever was erased."""

    version: int
    operation: str
    time: datetime
    rows: int
    """How many of the rows that the plan would insert."""
    certain: bool
    """False where the commit's files are gone, so that only the log could be asked."""

    def __str__(self) -> str:
        commit = f"{self.operation} (version {self.version}, {self.time:%Y-%m-%dT%H:%M:%SZ})"
        removed = "removed" if self.certain else "has been vacuumed, and may have removed"
        return (
            f"another writer's {commit} {removed} {self.rows:,} of the rows that a run would"
            " insert. If they are meant to be gone, keep their events out with `source.where`. If"
            " not, pass --restore-deleted to put them back."
        )
