"""A store of dead letters, beside the ledger of what was done with them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from operator import attrgetter
from typing import Protocol

from relake.dlq.ledger import Action, Ledger, Row
from relake.dlq.letter import Letter, fingerprint, letters_in
from relake.flow.access import Access
from relake.model.batch import Batch
from relake.model.errors import Refused
from relake.model.origin import Header, laid_out
from relake.model.range import Partition
from relake.read.log import Log
from relake.systems import progress
from relake.systems.kafka import Cluster
from relake.systems.kafka_reader import KafkaSlice

READERS = 4


class Inbox(Protocol):
    access: Access
    name: str
    keeps_handled: bool
    """Whether a letter is still there once it has been redriven."""
    topics: tuple[str, ...]
    ledger: Ledger
    letters: list[Letter]
    """Every letter that is still kept, open or not, in origin order."""
    ends: dict[int, int]

    @property
    def log(self) -> Log: ...

    def retention(self) -> timedelta | None: ...

    def refresh(self) -> bool:
        """Catches up with the store and the ledger, and says whether either had moved."""

    def states(self) -> dict[str, Action]:
        """By place. A letter that is not here is open."""

    def whole_headers(self, letters: Sequence[Letter]) -> dict[str, list[Header]]:
        """By place, with the stack traces that are too large to keep in memory."""


class TopicInbox:
    keeps_handled = True

    def __init__(self, access: Access, topic: str) -> None:
        self.access, self.name = access, topic
        self.topics: tuple[str, ...] = (topic,)
        self.log = cluster = access.kafka
        self._topic_id = cluster.topic_id(topic)
        # A recreated topic has other records at the same offsets, and so another ledger.
        folder = access.workspace.path(f"dead-letters/{topic}-{self._topic_id or cluster.id}")
        self.ledger = Ledger(folder, lambda: cluster)
        self.letters: list[Letter] = []
        self.ends: dict[int, int] = {}

    def retention(self) -> timedelta | None:
        return self.log.retention(self.name)

    def states(self) -> dict[str, Action]:
        return self.ledger.states()

    def refresh(self) -> bool:
        retained = self.log.retained(self.topics)
        if any(kept.topic_id != self._topic_id for kept in retained.values()):
            raise Refused(f"The topic {self.name!r} was recreated meanwhile. Run again.")
        # After the ends are fixed, so that it has every redrive that those letters came back from.
        moved = self.ledger.refresh()
        unread = {
            partition: range(max(self.ends.get(partition.number, 0), kept.start), kept.end)
            for partition, kept in retained.items()
        }
        patterns = self.access.job.dead_letter_causes if self.access.job else ()
        arrived = read_all(self.log, unread, lambda batch: letters_in(batch, patterns))
        self.ends = {partition.number: kept.end for partition, kept in retained.items()}
        if arrived:
            _follow_pointers(self.log, [letter for letter in arrived if letter.pointer])
            _recognise_returns(self.ledger, arrived)
            self.letters = sorted([*self.letters, *arrived], key=attrgetter("rank"))
        return moved or bool(arrived)

    def whole_headers(self, letters: Sequence[Letter]) -> dict[str, list[Header]]:
        found = _records_at(self.log, ((letter.source, letter.offset) for letter in letters))
        return {f"{source}@{offset}": record[2] for (source, offset), record in found.items()}


def read_all[T](
    cluster: Cluster, stretches: dict[Partition, range], each: Callable[[Batch], Iterable[T]]
) -> list[T]:
    """Several partitions at once, so that their connections and fetches overlap."""
    stretches = {partition: offsets for partition, offsets in stretches.items() if offsets}
    if not stretches:
        return []
    topics = ", ".join(sorted({partition.topic for partition in stretches}))
    wanted = True

    def read(partition: Partition) -> list[T]:
        offsets, found = stretches[partition], list[T]()
        part = KafkaSlice(
            cluster.settings, partition, offsets.start, offsets.stop, cluster.patience
        )
        for batch in part.batches():
            if not wanted:
                break
            found += each(batch)
            advance(len(batch))
        return found

    with (
        progress.step(f"Reading {topics}", sum(map(len, stretches.values()))) as advance,
        ThreadPoolExecutor(READERS) as pool,
    ):
        try:
            return [item for found in pool.map(read, stretches) for item in found]
        finally:
            wanted = False  # or an interrupt would wait for the other readers to finish


Record = tuple[bytes | None, bytes | None, list[Header]]


def _records_at(
    cluster: Cluster, places: Iterable[tuple[Partition, int]]
) -> dict[tuple[Partition, int], Record]:
    """Those that Kafka still has."""
    wanted: dict[Partition, set[int]] = defaultdict(set)
    for partition, offset in places:
        wanted[partition].add(offset)

    def picked(batch: Batch) -> Iterator[tuple[tuple[Partition, int], Record]]:
        for at, offset in enumerate(batch.offsets):
            if offset in wanted[batch.source]:
                record = batch.keys[at], batch.values[at], list(batch.headers[at] or ())
                yield (batch.source, offset), record

    retained = cluster.retained([*filter(cluster.has, {partition.topic for partition in wanted})])
    stretches = {
        partition: range(max(min(offsets), kept.start), min(max(offsets) + 1, kept.end))
        for partition, offsets in wanted.items()
        if (kept := retained.get(partition))
    }
    return dict(read_all(cluster, stretches, picked))


def _follow_pointers(cluster: Cluster, pointers: list[Letter]) -> None:
    places = [(Partition(*letter.rank[:2]), letter.rank[2]) for letter in pointers]
    found = _records_at(cluster, places)
    for letter, place in zip(pointers, places, strict=True):
        if place in found:
            letter.key, letter.value, headers = found[place]
            layout, values = laid_out(headers)
            letter.headers = [headers[at] for at in layout.users]
            # The record pointed at may be a redriven copy, which knows the true origin.
            letter.origin = layout.origin_in(values) or letter.origin
            letter.copy_of = values[layout.copy_of]
            letter.pointer = False


def _recognise_returns(ledger: Ledger, arrived: list[Letter]) -> None:
    """Gives a letter that came back the count and the origin that its writer may have dropped."""
    sent: dict[bytes, list[tuple[dict[int, int], Row]]] = defaultdict(list)
    for entry, row in ledger.rows():
        if entry.action == "redriven" and not row.twin:
            sent[row.fingerprint].append((entry.seen, row))
            sent[row.place.encode()].append((entry.seen, row))
    for letter in arrived if sent else ():
        earlier = sent.get(letter.copy_of or b"") or sent.get(fingerprint(letter.key, letter.value))
        for seen, row in reversed(earlier or ()):
            if letter.offset >= seen.get(letter.source.number, 0):
                letter.returned_from = row.place
                letter.attempts = max(letter.attempts, row.attempt)
                letter.origin = letter.origin or row.origin
                break
