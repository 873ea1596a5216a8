"""Sending parcels at a set pace, with the ledger ahead of every send."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta

from msgspec import structs

from relake.dlq.inbox import Inbox
from relake.dlq.ledger import Entry, row_for
from relake.dlq.letter import Letter
from relake.dlq.parcels import Parcels
from relake.model.errors import RelakeError
from relake.model.range import Partition
from relake.systems import progress
from relake.systems.claim import Claim, claimed
from relake.systems.kafka_writer import Outgoing, Writer, ends_of

ENTRY_LETTERS, ENTRY_SECONDS = 50_000, 60
UNPACED_STEP, STEPS_A_SECOND = 2000, 20
LOOK_SECONDS = 1.0


@contextmanager
def sole_handler(inbox: Inbox, wait: timedelta, allow_gaps: bool) -> Iterator[Claim]:
    """Inside, no other command handles these letters, and the ledger is whole and current."""
    with claimed(f"{inbox.ledger.folder}/claim", wait) as claim:
        inbox.refresh()
        inbox.ledger.recover(allow_gaps)
        yield claim


@dataclass
class Courier:
    inbox: Inbox
    claim: Claim
    rate: float = 0
    """Records a second, or 0 for no limit."""
    should_stop: Callable[[int], bool] = lambda sent: False
    """Asked about once a second, with how many were sent so far."""

    def deliver(self, parcels: Parcels, draft: Entry, twins: Mapping[str, list[Letter]]) -> bool:
        """Records them in entries like `draft`, and says whether all were sent."""
        total = len(parcels.records)
        if not total:
            return True
        writer = Writer(self.inbox.access.kafka, parcels.destinations.values())
        size = (
            min(int(self.rate * ENTRY_SECONDS) + 1, ENTRY_LETTERS) if self.rate else ENTRY_LETTERS
        )
        self._sent, self._next_send, self._looked = 0, 0.0, time.monotonic()
        with progress.step(f"Sending to {', '.join(parcels.destinations)}", total) as advance:
            for at in range(0, total, size):
                letters, records = parcels.letters[at : at + size], parcels.records[at : at + size]
                number = self._announce(letters, records, draft, twins)
                try:
                    sent = self._send(writer, records, advance)
                except KeyboardInterrupt:
                    with suppress(RelakeError):
                        writer.flush()
                        self.inbox.ledger.settle(number)
                    raise
                self.inbox.ledger.settle(number, [letter.place for letter in letters[sent:]])
                if sent < len(records):
                    return False
        return True

    def _announce(
        self,
        letters: Sequence[Letter],
        records: list[Outgoing],
        draft: Entry,
        twins: Mapping[str, list[Letter]],
    ) -> int:
        rows = [row_for(letter, record[3]) for letter, record in zip(letters, records, strict=True)]
        for letter in letters if twins else ():
            rows += (
                row_for(twin, twin.value, letter.place) for twin in twins.get(letter.place, ())
            )
        partitions = {record[:2] for record in records}
        ends = ends_of(self.inbox.access.kafka, (Partition(*each) for each in partitions))
        self.claim.confirm()
        return self.inbox.ledger.add(
            structs.replace(draft, rows=rows, ends=ends, seen=self.inbox.ends)
        )

    def _send(self, writer: Writer, records: list[Outgoing], advance: progress.Advance) -> int:
        step = max(int(self.rate / STEPS_A_SECOND), 1) if self.rate else UNPACED_STEP
        for at in range(0, len(records), step):
            some = records[at : at + step]
            if self.rate:
                self._pace(len(some))
            if time.monotonic() - self._looked >= LOOK_SECONDS:
                writer.flush()
                self.claim.confirm()
                if self.should_stop(self._sent):
                    return at
                self._looked = time.monotonic()
            writer.write(some)
            self._sent += len(some)
            advance(len(some))
        writer.flush()
        return len(records)

    def _pace(self, count: int) -> None:
        """Time lost to a stall is not made up, so that the rate is never passed."""
        now = time.monotonic()
        time.sleep(max(self._next_send - now, 0))
        self._next_send = max(self._next_send, now) + count / self.rate
