"""What a run reads of a whole log for its keys in doubt. Nothing here imports relake."""

from dataclasses import dataclass

from model import rules
from model.rules import Position, Row, is_later


@dataclass(frozen=True)
class Doubt:
    key: str
    earlier: bool
    later: bool = True
    at: Position | None = None
    """Of the range's winner."""


@dataclass(frozen=True)
class Reading:
    """A part of the log."""

    log: list
    spans: dict
    has_watermark: bool
    absence_counts: bool

    def holds(self, at):
        return bool(at) and at.offset in self.spans.get(at.partition, ())

    @property
    def records(self):
        return [record for record in self.log if self.holds(record.at)]

    def bucket(self, record):
        return rules.bucket(record, self.has_watermark)

    def _rows(self, bucket):
        decoded = (each for each in self.records if isinstance(each.value, dict))
        return [Row(each.value, each.at) for each in decoded if self.bucket(each) == bucket]

    @property
    def copies(self):
        return self._rows("accepted")

    @property
    def events(self):
        return self.one_pass(self.copies)

    def one_pass(self, copies):
        return rules.one_pass(copies, self.absence_counts)

    def are_equal(self, copy, other):
        return not rules.is_corrected([copy, other], self.absence_counts)

    def shields(self, table, key, deleting):
        """The quarantined records that a key's row, or its absence, may have come from."""
        of_key = (each for each in self._rows("quarantined") if each[table.key] == key)
        return [each for each in of_key if table.of(key) or (deleting and each.deletes)]

    def widened(self, doubts):
        """One read serves every doubt. Between partitions, a later record is one stamped later."""
        onward = [doubt for doubt in doubts if doubt.later]
        spans = {}
        for number, span in self.spans.items():
            places = [record.at for record in self.log if record.at.partition == number]
            winners = [doubt.at for doubt in onward if doubt.at and doubt.at.partition != number]
            rivals = [at.offset for at in places for w in winners if at.timestamp >= w.timestamp]
            start = 0 if any(doubt.earlier for doubt in doubts) else min([span.start, *rivals])
            end = max([span.stop, *(at.offset + 1 for at in places if onward)])
            spans[number] = range(start, end)
        return Reading(self.log, spans, self.has_watermark, self.absence_counts)


def is_behind_one(event, shields):
    """A shield with a key lacks its watermark here, so only its place can rule it out."""
    return any(not event.at or is_later(shield, event) for shield in shields)
