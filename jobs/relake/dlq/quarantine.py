"""A job's quarantine as dead letters, which are redriven straight into its sinks."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from operator import attrgetter

from msgspec import Struct

from relake.dlq.corrections import Change, corrected, examples
from relake.dlq.courier import sole_handler
from relake.dlq.ledger import Action, Entry, Ledger, row_for
from relake.dlq.letter import Letter, letters_in
from relake.dlq.masking import Mask
from relake.dlq.redrive import Orders
from relake.dlq.selection import Selection
from relake.flow.access import Access
from relake.flow.replay import Replay
from relake.model.batch import Batch
from relake.model.errors import Refused, UsageError
from relake.model.origin import Header
from relake.model.receipt import Receipt
from relake.read.quarantine import Quarantined, QuarantineLog, entries_in
from relake.systems.workspace import new_run


class QuarantineInbox:
    name = "the quarantine"
    keeps_handled = False

    def __init__(self, access: Access) -> None:
        if access.job is None:
            raise UsageError("A quarantine belongs to a job. Give its job file.")
        self.access, self.job, self.topics = access, access.job, access.job.source.topics
        self.ledger = Ledger(access.workspace.path("dead-letters/quarantine"), lambda: access.kafka)
        self.letters: list[Letter] = []
        self.entries: dict[str, Quarantined] = {}
        self.ends: dict[int, int] = {}
        self._folders: tuple[str, ...] = ()

    @property
    def log(self) -> QuarantineLog:
        return QuarantineLog(self.entries.values())

    def retention(self) -> None:
        """An entry stays until a run accepts it."""

    def refresh(self) -> bool:
        workspace = self.access.workspace
        folders, moved = workspace.memory().quarantine, self.ledger.refresh()
        if folders == self._folders:
            return moved
        found = [entry for folder in folders for entry in entries_in(workspace.path(folder))]
        letters = list(map(self._letter, found))
        self.entries = {letter.place: entry for letter, entry in zip(letters, found, strict=True)}
        self.letters, self._folders = sorted(letters, key=attrgetter("rank")), folders
        return True

    def states(self) -> dict[str, Action]:
        """A redriven entry that is here again, after an undo or a replay, is open again."""
        return {
            place: action
            for place, action in self.ledger.states().items()
            if action != "redriven" or place not in self.entries
        }

    def whole_headers(self, letters: Sequence[Letter]) -> dict[str, list[Header]]:
        return {letter.place: self.entries[letter.place].as_dead_letter for letter in letters}

    def _letter(self, entry: Quarantined) -> Letter:
        record = entry.offset, entry.timestamp, entry.key, entry.value, entry.as_dead_letter
        batch = Batch(entry.source, *([part] for part in record))  # type: ignore[arg-type]
        [letter] = letters_in(batch, self.job.dead_letter_causes)
        if entry.topic_id:
            # A recreated topic has other records at the same offsets.
            letter.place = f"{entry.topic_id[:6].replace('-', '_')}/{letter.place}"
        return letter


class Replayed(Struct, frozen=True):
    """What a redrive of a quarantine did, or in a preview would do."""

    source: str
    executed: bool
    redriven: int
    held: int
    """The selected entries that the job still does not accept."""
    changes: list[Change]


def replayed(
    selection: Selection, orders: Orders, mask: Mask, execute: bool
) -> tuple[Replayed, Receipt | None]:
    inbox = selection.inbox
    assert isinstance(inbox, QuarantineInbox)
    if not execute:
        return _replayed(inbox, selection, orders, mask, execute)
    with sole_handler(inbox, orders.wait, selection.asked.allow_gaps):
        return _replayed(inbox, selection, orders, mask, execute)


def _replayed(
    inbox: QuarantineInbox, selection: Selection, orders: Orders, mask: Mask, execute: bool
) -> tuple[Replayed, Receipt | None]:
    letters = selection.open_letters()
    if not letters:
        return Replayed(inbox.name, execute, 0, 0, []), None
    values = corrected(letters, orders.corrections, selection.expressions)
    entries = [
        inbox.entries[each.place]._replace(value=values.get(each.place, each.value))
        for each in letters
    ]
    _refuse_two_generations(entries)
    # Entries that still fail are no sign of a systemic fault: they were failing already.
    source = inbox.job.source.but(max_quarantined="100%", mask=selection.expressions.masked)
    replay = Replay(
        inbox.job.but(source=source),
        engine=selection.expressions.engine,
        records=QuarantineLog(entries),
    )
    if execute:
        rows = [row_for(letter, letter.value) for letter in letters]
        run = new_run(datetime.now(UTC))
        # Ahead of the run, so that a kill cannot leave entries resolved with no record of it.
        number = inbox.ledger.add(Entry("redriven", run, orders.incident, orders.reason, rows))
        try:
            receipt = replay.run(
                "earliest", "latest", past_consumer=True, quarantine=True, wait=orders.wait
            ).receipt
        except Refused, UsageError:
            inbox.ledger.settle(number, [letter.place for letter in letters])
            raise
        inbox.refresh()
        inbox.ledger.settle(number, [e.place for e in letters if e.place in inbox.entries])
    else:
        receipt = replay.plan("earliest", "latest", past_consumer=True, quarantine=True).receipt
    changes = examples(letters, values, orders.corrections, mask)
    held = len(letters) - receipt.resolved
    return Replayed(inbox.name, execute, receipt.resolved, held, changes), receipt


def _refuse_two_generations(entries: Sequence[Quarantined]) -> None:
    ids = defaultdict(set)
    for entry in entries:
        ids[entry.source.topic].add(entry.topic_id)
    for topic in (topic for topic, found in ids.items() if len(found) > 1):
        raise Refused(
            f"These entries are from before and after {topic!r} was recreated, and a run reads one"
            " of those at a time. Redrive each by itself, with --where on _kafka.timestamp."
        )
