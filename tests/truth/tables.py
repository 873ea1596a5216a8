"""What each kind of table holds, as a plain consumer computes it from a key's records."""

from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import product

from truth.log import DELETED

FIELDS = ("event_id", "k", "v", "status", "amount", "day")


@dataclass(frozen=True)
class Bug:
    """What the consumer did to a stretch of records: dropped, mangled or doubled them."""

    effect: str = ""
    stretch: range = range(0)

    def hit(self, record):
        return self.effect if record.number in self.stretch else ""


NO_BUG = Bug()


def standing(records, bug=NO_BUG):
    """One record for each event, in order. A resend is skipped, and a correction replaces."""
    seen, taken = {}, {}
    for record in records:
        if not record.sound or seen.get(record.event["event_id"]) == record.event:
            continue
        name = record.event["event_id"]
        seen[name] = record.event
        if bug.hit(record) != "dropped":
            taken[name] = mangled(record) if bug.hit(record) == "mangled" else record
    return sorted(taken.values(), key=lambda record: record.number)


def mangled(record):
    event = dict(record.event)
    if event.get("amount") is not None:
        event["amount"] += 1000
    if event.get("status") not in (None, DELETED) and record.number % 2:
        event["status"] = "MANGLED"
    return replace(record, event=event)


@dataclass
class Table:
    """Rows are tuples of `columns`. A key's rows, sorted, are what is right or wrong."""

    name: str
    columns: tuple
    key: str = "k"
    watermark: bool = True
    deletes: bool = False
    options: dict = field(default_factory=dict)
    """The sink's settings in the job file."""
    bug: Bug = NO_BUG

    @property
    def identity(self):
        """The columns that the consumer's MERGE matches on."""
        return (self.key,)

    def records_of(self, key, records):
        return [it for it in records if it.event and it.event[self.key] == key]

    def ranked(self, records):
        """Oldest first. The sort is stable, so the later record wins a tie."""
        return sorted(records, key=lambda it: it.event["v"] if self.watermark else 0)

    def rows(self, records, bug=NO_BUG):
        """The rows of one key, from that key's records."""
        events = [
            it.event | {"copies": 1 + (bug.hit(it) == "doubled")}
            for it in self.ranked(standing(records, bug))
        ]
        rows = self.fold(events) if events else []
        return ordered(self.row(row) for row in rows for _ in range(row.get("copies", 1)))

    def row(self, values):
        return tuple(values.get(column) for column in self.columns)

    def truths(self, consumed, lag):
        """The key's rows at the consumer's position and each later one, by the lag they take in."""
        queues = [[it for it in lag if it.partition == p] for p in {it.partition for it in lag}]
        prefixes = ([queue[:n] for n in range(len(queue) + 1)] for queue in queues)
        later = (frozenset(it for part in parts for it in part) for parts in product(*prefixes))
        return {
            taken: self.rows([*consumed, *(it for it in lag if it in taken)]) for taken in later
        }

    def deciding(self, records, stored):
        """The records that show `stored` to be wrong. By default, those that the bug hit."""
        return [it for it in standing(records) if self.bug.hit(it)]


class Newest(Table):
    """One whole row for each key: a state table, or with `event_id` as its key an events table."""

    def fold(self, events):
        return [] if self.deletes and events[-1].get("status") == DELETED else events[-1:]

    def deciding(self, records, stored):
        return self.ranked(standing(records))[-1:]


class Patched(Table):
    def gives(self, event, column):
        if self.options["partial"] == "absent":
            return column in event
        return event.get(column) is not None

    def fold(self, events):
        given = [(name, it[name]) for it in events for name in it if self.gives(it, name)]
        return [dict(given)]

    def deciding(self, records, stored):
        newest_first, true = self.ranked(standing(records))[::-1], self.rows(records)
        if len(stored) != 1 or not true:
            return newest_first
        pairs = zip(self.columns, stored[0], true[0], strict=True)
        wrong = [column for column, held, right in pairs if held != right]
        givers = ([it for it in newest_first if self.gives(it.event, name)] for name in wrong)
        return [found[0] for found in givers if found]


class Intervals(Table):
    """SCD2 over `v`, tracking `status`."""

    identity = ("k", "valid_from")

    def fold(self, events):
        rows = []
        for v, event in {event["v"]: event for event in events}.items():
            current = rows[-1] if rows and rows[-1]["is_current"] else None
            if current and current["status"] == event["status"]:
                current |= event
                continue
            if current:
                current |= {"valid_to": v, "is_current": False}
            if event["status"] != DELETED:
                rows.append(event | {"valid_from": v, "valid_to": None, "is_current": True})
        return rows


class Sums(Table):
    def fold(self, events):
        total = sum(event["amount"] * event.get("copies", 1) for event in events)
        count = sum(event.get("copies", 1) for event in events)
        return [{self.key: events[0][self.key], "total": total, "events": count}]


def ordered(rows):
    return tuple(sorted(rows, key=repr))


def lacking(rows, others):
    return list((Counter(rows) - Counter(others)).elements())
