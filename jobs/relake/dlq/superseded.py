"""Finding the letters whose key has moved on in the origin topic since they failed."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from relake.dlq.inbox import Inbox, read_all
from relake.dlq.letter import Letter
from relake.model.batch import Batch
from relake.model.origin import laid_out
from relake.model.range import Partition

Sighting = tuple[bytes | None, int, int, bytes | None]
"""A record's key, its offset, the offset that it stands at, and the letter that it is a copy of."""


class Origins:
    """What the origin partitions hold. Each is read once, however often it is asked about."""

    def __init__(self, inbox: Inbox) -> None:
        self._inbox = inbox
        self._read: dict[Partition, range] = {}
        self._keys: dict[Partition, set[bytes | None]] = defaultdict(set)
        self._sightings: dict[Partition, list[Sighting]] = defaultdict(list)

    def superseded(self, letters: Sequence[Letter]) -> set[str]:
        """The places of those that a later record of the same key has overtaken."""
        by_origin: dict[tuple[str, int], list[Letter]] = defaultdict(list)
        for letter in letters:
            if letter.origin:
                by_origin[letter.origin[:2]].append(letter)
        asked = {Partition(*origin): found for origin, found in by_origin.items()}
        self._catch_up(asked)
        failed = self._never_took_effect()
        places = set()
        for partition, found in asked.items():
            dead, newest, copies = failed[partition], dict[bytes | None, int](), set()
            for key, offset, standing, copy_of in self._sightings[partition]:
                if copy_of:
                    copies.add((copy_of.decode(errors="replace"), standing))
                if standing not in dead and offset not in dead and standing > newest.get(key, -1):
                    newest[key] = standing
            newest.pop(None, None)  # records with no key have no order among them
            for letter in found if newest or copies else ():
                offset = letter.rank[2]
                # A copy of an open letter was sent by someone who keeps another ledger.
                if newest.get(letter.key, -1) > offset or (letter.place, offset) in copies:
                    places.add(letter.place)
        return places

    def _never_took_effect(self) -> dict[tuple[str, int], set[int]]:
        """A record that is itself a dead letter overtakes nothing, until it is redriven."""
        states, failed = self._inbox.states(), defaultdict(set)
        for letter in self._inbox.letters if any(self._sightings.values()) else ():
            if (origin := letter.origin) and states.get(letter.place) != "redriven":
                failed[origin[:2]].add(origin.offset)
        return failed

    def _catch_up(self, asked: dict[Partition, list[Letter]]) -> None:
        cluster = self._inbox.access.kafka
        retained = cluster.retained([*filter(cluster.has, {each.topic for each in asked})])
        unread = {}
        for partition in asked.keys() & retained.keys():
            kept, letters = retained[partition], asked[partition]
            start = max(letters[0].rank[2] + 1, kept.start)
            keys, read = {letter.key for letter in letters}, self._read.get(partition)
            # Only the keys asked about are kept, so a new one means reading again.
            if read is not None and read.start <= start and keys <= self._keys[partition]:
                unread[partition] = range(max(read.stop, kept.start), kept.end)
                self._read[partition] = range(read.start, kept.end)
            else:
                unread[partition] = self._read[partition] = range(start, kept.end)
                self._keys[partition], self._sightings[partition] = keys, []
        for partition, sightings in read_all(cluster, unread, self._sighted):
            self._sightings[partition] += sightings

    def _sighted(self, batch: Batch) -> Iterator[tuple[Partition, list[Sighting]]]:
        keys, sightings = self._keys[batch.source], []
        for key, offset, headers in zip(batch.keys, batch.offsets, batch.headers, strict=True):
            if key in keys:
                standing, copy_of = offset, None
                if headers:
                    layout, values = laid_out(headers)
                    origin = layout.origin_in(values)
                    if origin and origin[:2] == batch.source:
                        standing, copy_of = origin.offset, values[layout.copy_of]

                if key is not None or copy_of:
                    sightings.append((key, offset, standing, copy_of))
        yield batch.source, sightings
