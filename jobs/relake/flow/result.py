"""What a command gives back to Python: the receipt, and the rows behind it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from relake.model.errors import UsageError
from relake.model.receipt import Check, Receipt, Records, SinkReceipt
from relake.model.records import QUARANTINE

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from relake.systems.shelf import Shelf


@dataclass(frozen=True, repr=False)
class Result:
    receipt: Receipt
    shelf: Callable[[], Shelf] = field(compare=False)
    """Starts an engine only if rows are asked for."""

    @property
    def run(self) -> str:
        return self.receipt.run

    @property
    def status(self) -> str:
        return self.receipt.status

    @property
    def records(self) -> Records:
        return self.receipt.records

    @property
    def sinks(self) -> dict[str, SinkReceipt]:
        return self.receipt.sinks

    @property
    def checks(self) -> tuple[Check, ...]:
        return self.receipt.checks

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return self.receipt.model_dump(mode="json")

    def changes(self, sink: str) -> DataFrame:
        """A row for each changed key, with `_outcome`, `_changed` and the rows `_before`."""
        from relake.changes.changeset import ChangeSet

        if sink not in self.sinks:
            raise UsageError(
                f"This run has no sink {sink!r}. It has: {', '.join(self.sinks) or 'none'}."
            )
        shelf, part = self.shelf(), self.sinks[sink]
        with shelf.engine.in_use():
            return ChangeSet.open(shelf.at(part.effect.folder), part.layout).for_people()

    def quarantine(self) -> DataFrame:
        """The records that this run quarantined, with their bytes, class and reason."""
        from relake.flow.plan import QUARANTINED
        from relake.systems import frames

        shelf = self.shelf()
        with shelf.engine.in_use():
            if not self.records.quarantined:
                return frames.empty(shelf.engine.spark, QUARANTINE)
            return frames.only(shelf.open(QUARANTINED).rows, QUARANTINE.fields)

    def __repr__(self) -> str:
        import click

        from relake.report.text import receipt_text

        return click.unstyle(receipt_text(self.receipt))

    def _repr_html_(self) -> str:
        from relake.report.html import receipt_html

        return receipt_html(self.receipt)
