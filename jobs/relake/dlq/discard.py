"""Giving up on dead letters, on the record."""

from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from msgspec import Struct, structs

from relake.dlq.courier import Courier, sole_handler
from relake.dlq.ledger import Entry, row_for
from relake.dlq.letter import Letter
from relake.dlq.parcels import for_parking
from relake.dlq.selection import Selection
from relake.dlq.superseded import Origins
from relake.systems.workspace import new_run


class Discarded(Struct, frozen=True):
    source: str
    executed: bool
    discarded: int
    parked: int
    causes: dict[str, int]
    ledger: str


@dataclass(frozen=True)
class Discard:
    selection: Selection
    reason: str
    park: str | None = None
    incident: str | None = None
    only_superseded: bool = False

    def preview(self) -> Discarded:
        letters = self._letters()
        if self.park:
            for_parking(self.selection.inbox, letters, self.park)
        return self._result(letters, executed=False)

    def execute(self, wait: timedelta) -> Discarded:
        inbox, run = self.selection.inbox, new_run(datetime.now(UTC))
        entry = Entry("parked" if self.park else "discarded", run, self.incident, self.reason)
        with sole_handler(inbox, wait, self.selection.asked.allow_gaps) as claim:
            letters = self._letters()
            if self.park:
                Courier(inbox, claim).deliver(for_parking(inbox, letters, self.park), entry, {})
            elif letters:
                rows = [row_for(letter, letter.value) for letter in letters]
                claim.confirm()
                inbox.ledger.add(structs.replace(entry, rows=rows))
        return self._result(letters, executed=True)

    def _letters(self) -> list[Letter]:
        letters = self.selection.open_letters()
        if not self.only_superseded:
            return letters
        superseded = Origins(self.selection.inbox).superseded(letters)
        return [letter for letter in letters if letter.place in superseded]

    def _result(self, letters: list[Letter], executed: bool) -> Discarded:
        inbox = self.selection.inbox
        discarded, parked = (0, len(letters)) if self.park else (len(letters), 0)
        causes = dict(Counter(letter.cause.id for letter in letters))
        return Discarded(inbox.name, executed, discarded, parked, causes, inbox.ledger.folder)
