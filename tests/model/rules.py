"""Which record wins, in plain Python. Nothing here imports relake."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import takewhile

FIELDS = ("event_id", "k", "v", "status", "a", "b", "n")


@dataclass(frozen=True)
class Position:
    partition: int
    offset: int
    timestamp: int


@dataclass(frozen=True)
class Record:
    at: Position
    value: dict | str | None
    """An event's fields, text that is not JSON, or a tombstone."""


@dataclass(frozen=True)
class Row:
    """A table's row, an event or a remembered delete. Foreign rows have no position."""

    values: dict
    at: Position | None = None

    def __getitem__(self, column):
        return self.values.get(column)

    @property
    def deletes(self):
        return self["status"] == "DELETED"

    def cut_to(self, columns):
        return Row({column: self[column] for column in columns}, self.at)


def grouped(items, key):
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def by(column, rows):
    return grouped(rows, lambda row: row[column])


def last(rows, pick=max):
    """Offsets decide within a partition, and only then do the partitions' champions meet."""
    placed = grouped((row for row in rows if row.at), lambda row: row.at.partition)
    champions = [pick(group, key=lambda row: row.at.offset) for group in placed.values()]
    return pick(champions, key=lambda row: (row.at.timestamp, row.at.partition), default=rows[0])


def is_later(row, other):
    return bool(row.at and other.at) and row.at != other.at and last([row, other]) is row


def rank(row, watermark):
    if not watermark:
        return 0
    return -1 if row[watermark] is None else row[watermark]


def newest(rows, watermark):
    highest = max(rank(row, watermark) for row in rows)
    return last([row for row in rows if rank(row, watermark) == highest])


def is_newer(row, other, watermark):
    lead = rank(row, watermark) - rank(other, watermark)
    return lead > 0 or (lead == 0 and is_later(row, other))


def bucket(record, has_watermark):
    if record.value is None:
        return "tombstones"
    if isinstance(record.value, str):
        return "quarantined"
    if record.value["status"] == "TEST":
        return "filtered"
    # A delete needs no more than its key and its watermark.
    needed = ["k"] if record.value["status"] == "DELETED" and not has_watermark else ["k", "v"]
    return "quarantined" if None in map(record.value.get, needed) else "accepted"


def is_corrected(copies, absence_counts):
    decoded = [copy.values if absence_counts else copy.cut_to(FIELDS).values for copy in copies]
    return any(each != decoded[0] for each in decoded)


def one_pass(events, absence_counts):
    """One event for each id: the first of equal copies, and otherwise the last."""
    return [
        last(copies, max if is_corrected(copies, absence_counts) else min)
        for copies in by("event_id", events).values()
    ]


def in_order(events, watermark="v"):
    """Newest first. A partition's tied events stand together, behind its last."""
    if not events:
        return []

    def tie(event):
        return rank(event, watermark), event.at and event.at.partition

    together = grouped(events, tie)[tie(newest(events, watermark))]
    together.sort(key=lambda event: -event.at.offset if event.at else 0)
    return together + in_order([event for event in events if event not in together], watermark)


def patched(events, stored, null_clears):
    """Each column's newest value since the last delete. With no delete, at first the table's."""
    ordered = in_order(events)
    winner, events = ordered[0], list(takewhile(lambda event: not event.deletes, ordered))
    stored = stored if events == ordered else None
    values = {}
    for column in FIELDS:
        givers = [
            e for e in events if (column in e.values if null_clears else e[column] is not None)
        ]
        values[column] = givers[0][column] if givers else stored and stored[column]
    return Row(values, winner.at)


def stretches(events, running=None):
    """A key's history: one row for each time that its status stood still, from `running` on."""
    rows, current = [], running and running.values | {"valid_to": None, "is_current": True}
    for moment, rivals in sorted(by("v", events).items()):
        event = last(rivals)
        if current and event["status"] != current["status"]:
            rows.append(current | {"valid_to": moment, "is_current": False})
            current = None
        if not event.deletes:
            opened = {"valid_from": current["valid_from"] if current else moment}
            current = event.cut_to(FIELDS).values | opened | {"valid_to": None, "is_current": True}
    return [Row(values) for values in [*rows, current] if values]
