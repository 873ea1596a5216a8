"""A log, a consumer and its tables, drawn at random. Nothing here knows of relake."""

from deltalake import DeltaTable

from truth.consumer import Consumer, read
from truth.log import Producer
from truth.tables import FIELDS, NO_BUG, Bug, Intervals, Newest, Patched, Sums
from truth.topics import CompactedTopic, Dump

STATE = {"kind": "state", "key": "k"}
VERSIONED = STATE | {"watermark": "v"}
DELETES = {"delete_when": "status = 'DELETED'"}
HISTORY = {"kind": "history", "of": "e", "key": "k", "effective_at": "v", "track": "status"}
TOTALS = {"kind": "totals", "of": "e", "sums": {"total": "amount", "events": "1"}}
SINKS = {
    "events": None,
    "state": VERSIONED,
    "state, deletes": VERSIONED | DELETES,
    "state, no watermark": STATE,
    "state, no watermark, deletes": STATE | DELETES,
    "state of events, deletes": VERSIONED | DELETES | {"of": "e"},
    "partial nulls": VERSIONED | {"of": "e", "partial": "nulls"},
    "partial absent": VERSIONED | {"of": "e", "partial": "absent"},
    "history": HISTORY,
    "history, deletes": HISTORY | DELETES,
    "totals by key": TOTALS | {"key": "k"},
    "totals by key, fix": TOTALS | {"key": "k", "drift": "fix"},
    "totals by key, keep": TOTALS | {"key": "k", "drift": "keep"},
    "totals by day": TOTALS | {"key": "day"},
    "totals by day, fix": TOTALS | {"key": "day", "drift": "fix"},
    "totals by day, keep": TOTALS | {"key": "day", "drift": "keep"},
}


def table_for(sink, random):
    if sink["kind"] == "totals":
        return Sums("s", (sink["key"], "total", "events"), sink["key"], options=dict(sink))
    watermark = "watermark" in sink or sink["kind"] == "history"
    columns = ("k", *["v"] * watermark, "status", "amount", *["event_id"] * (random.random() < 0.3))
    options = sink | {"columns": {column: column for column in columns}}
    kind = Patched if "partial" in sink else Newest
    if sink["kind"] == "history":
        kind, columns = Intervals, (*columns, "valid_from", "valid_to", "is_current")
    return kind("s", columns, watermark=watermark, deletes="delete_when" in sink, options=options)


class World:
    def __init__(self, lab, random, sink, kafka=None):
        self.lab, self.random = lab, random
        self.main = sink and table_for(sink, random)
        self.events = None
        if not sink or "of" in sink or random.random() < 0.2:
            self.events = Newest("e", FIELDS, "event_id", False, options={"kind": "events"})
        self.tables = [table for table in (self.events, self.main) if table]
        self.own = not kafka and random.random() < 0.1
        """There is no consumer: a scheduled relake job makes the tables."""
        self.events_are = "shared"
        """Or `new`, `lagging` or `purged`. The consumer writes only shared and purged ones."""
        if self.main and self.events and not self.own:
            self.events_are = random.choice(("shared",) * 3 + ("new", "new", "lagging", "purged"))
        self.position_known = not self.own and random.random() < 0.5
        styles = {"e": random.choice(("append", "merge"))}
        styles["s"] = random.choice(("merge", "merge", "overwrite"))
        self.appender = bool(self.events) and styles["e"] == "append" and not self.own
        partial = (sink or {}).get("partial")
        self.producer = Producer(
            random,
            deletes=bool(self.main and self.main.deletes),
            patches=bool(partial),
            corrections=not self.appender,  # An append cannot correct a row.
            backdates=not kafka,  # A backdated record would not start a segment.
        )
        self.log = self.producer.records
        self.consumer = Consumer(self.log, styles, notes_absent=partial == "absent")
        self.topic = Dump(self.log)
        if kafka:
            self.topic = CompactedTopic(self.log, lab, kafka, self.producer.partitions)
        self.bug = NO_BUG

    @property
    def position(self):
        return self.consumer.position

    @property
    def gone(self):
        return self.topic.gone

    @property
    def written(self):
        """The tables that the consumer keeps up."""
        stopped = self.events_are in ("new", "lagging")
        return [table for table in self.tables if not (stopped and table is self.events)]

    def begin(self):
        random, folder = self.random, self.lab.folder
        self.producer.produce(random.randint(14, 24))
        if self.own:
            return self.topic.publish(self.lab)
        if random.random() < 0.7:
            start = random.randint(4, len(self.log) - 4)
            stretch = range(start, min(start + random.randint(2, 6), len(self.log)))
            self.bug = Bug(random.choice(("dropped", "dropped", "mangled", "doubled")), stretch)
            for table in random.choice([self.tables] * 3 + [self.tables[:1], self.tables[-1:]]):
                table.bug = self.bug
        # The damage is there from the first commit, so no later commit looks like a purge.
        first = random.randint(max(self.bug.stretch.stop, 8), len(self.log))
        for table in self.written:
            self.consumer.create(folder, table, first)
        if self.events_are == "lagging":
            self.consumer.create(folder, self.events, random.randint(3, len(self.log) - 2))
        self.consumer.position = first
        if random.random() < 0.3:
            self.producer.go_live()
            self.producer.produce(2)
        self.consume()
        if self.events_are == "purged":
            day = self.log[random.randint(2, 10)].event or self.log[0].event
            DeltaTable(folder / "e").delete(f"day <= '{day['day']}'")
        return self.produce(random.choice((0, 0, 2, 4)))

    def produce(self, count):
        """What the consumer has yet to read is recent: an older lag cannot be told from damage."""
        self.producer.go_live()
        self.producer.produce(count)
        self.topic.publish(self.lab)

    def consume(self):
        for table in self.written:
            self.consumer.advance(self.lab.folder, table, len(self.log))
        self.consumer.commit(self.lab.folder, self.lab.topic, len(self.log))

    def stored(self):
        return {table.name: read(self.lab.folder, table) for table in self.tables}

    def keys(self, table, *stored):
        known = {it.event[table.key] for it in self.log if it.event}
        return sorted(known.union(*(each[table.name] for each in stored)), key=str)

    def truths(self, table, key):
        consumed, lag = self.log[: self.position], self.log[self.position :]
        return table.truths(table.records_of(key, consumed), table.records_of(key, lag))

    def is_right(self, table, key, stored):
        return stored[table.name][key] in self.truths(table, key).values()
