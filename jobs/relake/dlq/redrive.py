"""Sending dead letters again: one round, or round after round."""

import math
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from msgspec import Struct, structs

from relake.dlq.corrections import Change, Correction, corrected, examples
from relake.dlq.courier import Courier, sole_handler
from relake.dlq.ledger import Entry
from relake.dlq.masking import Mask
from relake.dlq.parcels import Parcels, for_parking, for_redrive
from relake.dlq.selection import Selection
from relake.dlq.superseded import Origins
from relake.dlq.triage import Hold, Policy, Triage, triage
from relake.model.values import exceeds
from relake.systems.workspace import new_run

POLL_SECONDS = 0.5


@dataclass(frozen=True)
class Orders:
    """How to send what the policy lets through."""

    to_topic: str | None = None
    corrections: tuple[Correction, ...] = ()
    rate: float = 100
    max_returned: str = "25%"
    incident: str | None = None
    wait: timedelta = timedelta(minutes=1)

    @property
    def reason(self) -> str | None:
        """For the ledger, which holds no SQL: that may quote a masked value."""
        fields = ", ".join(correction.field for correction in self.corrections)
        return f"corrected {fields}" if fields else None


class Redriven(Struct, frozen=True):
    """What was done, or in a preview what would be."""

    source: str
    executed: bool
    redriven: int
    parked: int
    duplicates: int
    """Further letters of the same origin records, closed without being sent."""
    held: int
    held_by: dict[Hold, int]
    to: dict[str, int]
    causes: dict[str, int]
    changes: list[Change]
    came_back: int = 0
    stopped: bool = False
    """It stopped early, because too many came back."""


@dataclass(frozen=True)
class Round:
    triage: Triage
    sends: Parcels
    parks: Parcels
    changes: list[Change]


class Redrive:
    def __init__(self, selection: Selection, policy: Policy, orders: Orders, mask: Mask) -> None:
        self._selection, self._inbox = selection, selection.inbox
        self._policy, self._orders, self._mask = policy, orders, mask
        self._origins = Origins(self._inbox)
        self._run = new_run(datetime.now(UTC))
        self._last = Round(Triage(), Parcels([]), Parcels([]), [])

    def preview(self) -> Redriven:
        planned = self._planned()
        sends, parks, twins = planned.sends, planned.parks, planned.triage.twins
        return self._result(
            executed=False,
            to=Counter(record[0] for record in sends.records),
            causes=Counter(letter.cause.id for letter in sends.letters),
            parked=len(parks.letters),
            duplicates=sum(len(twins.get(e.place, ())) for e in (*sends.letters, *parks.letters)),
        )

    def once(self) -> Redriven:
        finished = self._round()
        self._inbox.refresh()
        return self._done(stopped=not finished)

    def follow(self, tell: Callable[[Redriven], None]) -> Redriven:
        """Until interrupted. When too many come back, a ladder rests; anything else stops."""
        policy, limit, told = self._policy, self._selection.asked.limit, None
        with suppress(KeyboardInterrupt):
            while limit is None or self._handled() < limit:
                finished = self._round()
                if not (finished or policy.backoff):
                    return self._done(stopped=True)
                if (so_far := self._done(stopped=False)) != told:
                    tell(told := so_far)
                if finished:
                    self._await_work()
                else:
                    time.sleep(policy.backoff[0].total_seconds())
        return self._done(stopped=False)

    def _await_work(self) -> None:
        waiting = self._last.triage.held.get("not_due", ())
        due = min(map(self._policy.due, waiting), default=math.inf) / 1000
        while True:
            time.sleep(POLL_SECONDS)
            fresh = self._inbox.refresh() or len(self._inbox.letters) > self._letters_planned
            if fresh or time.time() >= due:
                return

    def _round(self) -> bool:
        orders, inbox = self._orders, self._inbox
        with sole_handler(inbox, orders.wait, self._selection.asked.allow_gaps) as claim:
            planned, twins = self._planned(), self._last.triage.twins
            parked = Entry("parked", self._run, orders.incident, "retrying cannot help any more")
            Courier(inbox, claim).deliver(planned.parks, parked, twins)
            sent = Entry("redriven", self._run, orders.incident, orders.reason)
            places = {letter.place for letter in planned.sends.letters}

            def keep_coming_back(so_far: int) -> bool:
                inbox.refresh()
                return exceeds(orders.max_returned, self._came_back(places), so_far)

            return Courier(inbox, claim, orders.rate, keep_coming_back).deliver(
                planned.sends, sent, twins
            )

    def _planned(self) -> Round:
        inbox, policy, orders = self._inbox, self._policy, self._orders
        states, limit = inbox.states(), self._selection.asked.limit
        self._letters_planned = len(inbox.letters)
        still_open = [letter for letter in inbox.letters if letter.place not in states]
        selected = self._selection.among(still_open)
        values = corrected(selected, orders.corrections, self._selection.expressions)
        decided = triage(
            still_open,
            {letter.place for letter in selected},
            self._origins.superseded(selected) if policy.superseded == "hold" else (),
            values,
            policy,
            now=time.time_ns() // 1_000_000,
            limit=None if limit is None else limit - self._handled(),
        )
        self._last = Round(
            decided,
            for_redrive(inbox, decided.send, values, orders.to_topic),
            for_parking(inbox, decided.park, policy.park) if policy.park else Parcels([]),
            examples(decided.send, values, orders.corrections, self._mask),
        )
        return self._last

    def _entries(self) -> list[Entry]:
        return [entry for entry in self._inbox.ledger.entries if entry.run == self._run]

    def _handled(self) -> int:
        return sum(not row.twin for entry in self._entries() for row in entry.rows)

    def _came_back(self, places: set[str]) -> int:
        return len(places.intersection(letter.returned_from for letter in self._inbox.letters))

    def _done(self, stopped: bool) -> Redriven:
        entries = self._entries()
        sent = [r for e in entries if e.action == "redriven" for r in e.rows if not r.twin]
        handled, to_topic = self._handled(), self._orders.to_topic
        result = self._result(
            executed=True,
            to=Counter(to_topic or row.origin.topic for row in sent),  # type: ignore[union-attr]
            causes=Counter(row.cause for row in sent),
            parked=handled - len(sent),
            duplicates=sum(len(entry.rows) for entry in entries) - handled,
        )
        came_back = self._came_back({row.place for row in sent})
        return structs.replace(result, came_back=came_back, stopped=stopped)

    def _result(
        self, executed: bool, to: Counter[str], causes: Counter[str], parked: int, duplicates: int
    ) -> Redriven:
        held = {reason: len(letters) for reason, letters in self._last.triage.held.items()}
        return Redriven(
            source=self._inbox.name,
            executed=executed,
            redriven=to.total(),
            parked=parked,
            duplicates=duplicates,
            held=sum(held.values()),
            held_by=held,
            to=dict(to),
            causes=dict(causes),
            changes=self._last.changes,
        )
