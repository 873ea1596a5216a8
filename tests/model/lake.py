"""What runs and undos do to tables, in plain Python. Nothing here imports relake."""

from collections import Counter
from dataclasses import dataclass, replace

from model import rules
from model.built import KINDS, total
from model.direct import Direct
from model.evidence import Reading
from model.rules import Row, by
from model.verdicts import Table, same

SUMS = ("total", "events")


@dataclass
class Run:
    """What a receipt must say, and what an undo needs."""

    records: Counter
    corrections: int
    outcomes: dict
    changes: dict
    """For each sink and changed key, the rows before and after."""
    deletes_before: dict
    guessed: set
    """The keys whose rows fit some orders of their tied events, which have no positions."""

    @property
    def wrote(self):
        return any(self.changes.values())


class Lake:
    """Sinks are named for their kind. The log is whole, and no consumer is behind on it."""

    def __init__(self, sinks):
        self.tables = {name: Table("event_id" if name == "events" else "k") for name in sinks}
        self.log, self.runs = [], []

    def run(self, spans, lucky=()):
        """Of the `guessed` keys, the `lucky` ones are taken in an order that fits their rows."""
        tables = self.tables
        asked = Reading(self.log, spans, "unversioned" not in tables, "absent" in tables)
        before = {name: replace(table) for name, table in tables.items()}
        events = before.get("events")
        own = events.rows if events and events.positioned and not events.foreign else None

        direct = {n: Direct(n, t, asked, own) for n, t in tables.items() if n not in KINDS}
        outcomes = _settle(direct, asked)
        built = {
            name: KINDS[name](name, table, asked, events, tables["events"], lucky)
            for name, table in tables.items()
            if name in KINDS
        }
        outcomes |= _settle(built, asked)

        counts, accepted = Counter(map(asked.bucket, asked.records)), len(asked.events)
        counts["duplicates"], counts["accepted"] = counts["accepted"] - accepted, accepted
        counts["offsets"] = len(asked.records)
        copies = by("event_id", asked.copies).values()
        corrections = sum(rules.is_corrected(each, asked.absence_counts) for each in copies)
        changes = {name: _changes(before[name].rows, tables[name].rows) for name in tables}
        deletes = {name: table.deletes for name, table in before.items()}
        guessed = {key for sink in built.values() for key in sink.guessed}
        self.runs.append(Run(+counts, corrections, outcomes, changes, deletes, guessed))
        return self.runs[-1]

    def undo(self):
        """Gives, for each sink but totals, how many keys were left to another writer."""
        while not (run := self.runs.pop()).wrote:
            pass
        events_before = self.tables["events"].rows if "events" in self.tables else {}
        kept = {}
        for name, table in self.tables.items():
            table.deletes = run.deletes_before[name]
            if name == "totals":
                _follow(table, run, events_before, self.tables["events"])
                continue
            kept[name] = 0
            for key, (before, after) in run.changes[name].items():
                if same(table.of(key), after):
                    table.put(key, before)
                else:
                    kept[name] += 1
        return kept


def _settle(sinks, asked):
    """Decides the keys in doubt again, writes the tables, and counts each one's outcomes."""
    read = asked.widened([doubt for sink in sinks.values() for doubt in sink.doubts])
    outcomes = {}
    for name, sink in sinks.items():
        sink.decide_again(read)
        table, outcomes[name] = sink.table, Counter()
        for key, verdict in sink.verdicts.items():
            surplus = len(table.of(key)[1:]) - len(verdict.rows[1:])
            outcomes[name] += Counter({verdict.outcome: 1, "deduplicated": surplus})
            if verdict.outcome != "unchanged" or name != "history":
                table.put(key, verdict.rows)
            if verdict.remembers and name not in KINDS:
                table.deletes = table.deletes | {key: [*table.deletes.get(key, []), verdict.winner]}
    return outcomes


def _follow(table, run, events_before, events):
    """A total that the run moved by just its events follows them. Any other is like any row."""

    def by_key(changes):
        pairs = changes.values()
        return [by("k", (row for pair in pairs for row in pair[side])) for side in (0, 1)]

    def moved(key, rows, sides):
        stored = rows[0] if rows else total(key, [])
        minus, plus = (total(key, side.get(key, [])) for side in sides)
        return {column: stored[column] + plus[column] - minus[column] for column in SUMS}

    done, undone = by_key(run.changes["events"]), by_key(_changes(events_before, events.rows))
    for key, (before, after) in run.changes["totals"].items():
        if moved(key, before, done) == moved(key, after, ({}, {})):
            sums = moved(key, table.of(key), undone)
            stays = key in by("k", events.all_rows()) or any(sums.values())
            table.put(key, [Row({"k": key, **sums})] * stays)
        elif same(table.of(key), after):
            table.put(key, before)


def _changes(before, after):
    sides = {key: (before.get(key, []), after.get(key, [])) for key in {*before, *after}}
    return {key: pair for key, pair in sides.items() if not same(*pair)}
