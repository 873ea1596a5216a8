"""What runs and undos do to tables, in plain Python. Nothing here imports relake."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import partial

from model import rules
from model.rules import FIELDS, Row, by, is_later, is_newer, newest, rank

SUMS = ("total", "events")


@dataclass
class Table:
    key: str
    rows: dict = field(default_factory=dict)
    """Each key's rows."""
    deletes: dict = field(default_factory=dict)
    positioned: bool = True
    exists: bool = False
    foreign: bool = False
    """Another writer has committed to it."""

    def all_rows(self):
        return [row for rows in self.rows.values() for row in rows]

    def put(self, key, rows):
        self.exists |= bool(rows)
        self.rows = {**self.rows, key: [r if self.positioned else Row(r.values) for r in rows]}

    def of(self, key):
        return self.rows.get(key, [])


@dataclass
class Run:
    """What a receipt must say, and what an undo needs."""

    records: Counter
    corrections: int
    outcomes: dict
    changes: dict
    """For each sink and changed key, the rows before and after."""
    deletes_before: dict

    @property
    def wrote(self):
        return any(self.changes.values())


class Lake:
    """Sinks are named for their kind."""

    def __init__(self, sinks):
        self.tables = {name: Table("event_id" if name == "events" else "k") for name in sinks}
        self.log, self.runs = [], []
        self.absence_counts = "absent" in sinks

    def run(self, spans):
        records = [r for r in self.log if r.at.offset in spans.get(r.at.partition, ())]
        events = self._one_pass(records)
        before = {name: table.rows for name, table in self.tables.items()}
        deletes = {name: dict(table.deletes) for name, table in self.tables.items()}

        outcomes = {}
        for name, table in self.tables.items():
            if name in ("events", "state", "unversioned"):
                settle = partial(self._replay, name, events)
            else:
                settle = partial(self._rebuild, name, events, before["events"])
            outcomes[name] = self._looking_outside(name, table, spans, settle)

        counts = Counter(map(self._bucket, records))
        counts["duplicates"], counts["accepted"] = counts["accepted"] - len(events), len(events)
        counts["offsets"] = len(records)
        copies = by("event_id", self._events(records)).values()
        corrections = sum(rules.is_corrected(each, self.absence_counts) for each in copies)
        changes = {name: _changes(before[name], self.tables[name].rows) for name in self.tables}
        self.runs.append(Run(+counts, corrections, outcomes, changes, deletes))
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
                _follow(table, run, events_before, self.tables["events"].rows)
                continue
            kept[name] = 0
            for key, (before, after) in run.changes[name].items():
                if _same(table.of(key), after):
                    table.put(key, before)
                else:
                    kept[name] += 1
        return kept

    def _one_pass(self, records):
        return rules.one_pass(self._events(records), self.absence_counts)

    def _events(self, records):
        return [Row(each.value, each.at) for each in records if self._bucket(each) == "accepted"]

    def _bucket(self, record):
        return rules.bucket(record, has_watermark="unversioned" not in self.tables)

    def _replay(self, name, events, table, is_overruled):
        watermark = "v" if name == "state" else None
        deleting = name != "events"

        counts = Counter()
        for key, rivals in by(table.key, events).items():
            winner = newest(rivals, watermark)
            deletes = deleting and winner.deletes
            row = _survivor(table.of(key), winner, watermark)
            remembered = table.deletes.get(key)

            stale = any(each and is_newer(each, winner, watermark) for each in (row, remembered))
            wanted = None if deletes else winner
            stale = stale or is_overruled(key, row, winner, wanted)

            outcome = _settle(
                table, key, row, wanted, counts, stale, _is_behind(row, winner, watermark)
            )
            if deleting and outcome == "unchanged" and row and is_newer(winner, row, watermark):
                table.put(key, [Row(row.values, winner.at)])
            if deletes and not stale:
                table.deletes = {**table.deletes, key: winner}
        return counts

    def _looking_outside(self, name, table, spans, settle):
        """Calls `settle` on a copy to learn which keys are in doubt, and then with the answers."""
        watermark = None if name in ("events", "unversioned") else "v"
        ties, inserts = {}, set()

        def doubt(key, row, winner, wanted):
            if not row and wanted:
                inserts.add(key)
            tied = row and rank(row, watermark) == rank(winner, watermark)
            if tied and not (wanted and _alike(row, wanted)):
                ties[key] = row, wanted
            return False

        def gives(event, row):
            deletes = name != "events" and event.deletes
            return deletes if row is None else not deletes and _alike(event, row)

        def seen(records, keys):
            """Only the keys in doubt are read, so a correction to another key is not seen."""
            if all(r.at.offset in spans[r.at.partition] for r in records):
                return {}
            events = [event for event in self._events(records) if event[table.key] in keys]
            return by(table.key, rules.one_pass(events, self.absence_counts))

        if table.exists and (table.foreign or not table.positioned):
            settle(replace(table), doubt)
        onward = [r for r in self.log if r.at.offset >= spans[r.at.partition].start]
        stale = {k for k, e in seen(self.log, inserts).items() if gives(newest(e, watermark), None)}
        for key, events in seen(self.log if name == "unversioned" else onward, ties).items():
            row, wanted = ties[key]
            ordered = rules.in_order(events, watermark)
            first = next((e for e in ordered if gives(e, row) or gives(e, wanted)), None)
            if first and gives(first, row):
                stale.add(key)
        return settle(table, lambda key, *_: key in stale)

    def _rebuild(self, name, events, events_before, table, is_overruled):
        events_now = self.tables["events"].rows
        changed = _changes(events_before, events_now).values()
        touched = {row["k"] for row in events}
        touched |= {row["k"] for sides in changed for side in sides for row in side}
        old, new = _placed(events_before, events), _placed(events_now, events)
        if not table.exists:
            touched = set(new)
        ties = [tie for key in touched for tie in by("v", new.get(key, [])).values() if tie[1:]]
        if any(event.at is None for tie in ties for event in tie):
            whole = self._one_pass(self.log)
            old, new = _placed(events_before, whole), _placed(events_now, whole)

        counts = Counter()
        state = partial(_state, is_overruled=is_overruled)
        rebuild = {"totals": _total, "history": _history}.get(name, state)
        for key in touched:
            rebuild(name, table, key, old.get(key, []), new.get(key, []), counts)
        return counts


def _placed(stored, read):
    """The stored events by key. Those with no position take it from the ones that were read."""
    places = {event["event_id"]: event.at for event in read}
    rows = [row for rows in stored.values() for row in rows]
    return by("k", (Row(row.values, row.at or places.get(row["event_id"])) for row in rows))


def _state(name, table, key, old, new, counts, is_overruled):
    def given(events, stored):
        if not events or newest(events, "v").deletes:
            return None
        if name == "rebuilt":
            return newest(events, "v")
        return rules.patched(events, stored, null_clears=name == "absent")

    row = _survivor(table.of(key), None, "v")
    wanted, was_wanted = given(new, row), given(old, row)
    if not (new or was_wanted):
        return  # with no winner, the key has no outcome
    explained = row and was_wanted and _alike(row, was_wanted)
    stale = row and not explained and (not new or is_newer(row, newest(new, "v"), "v"))
    if new and not explained:
        stale = stale or is_overruled(key, row, newest(new, "v"), wanted)
    outcome = _settle(table, key, row, wanted, counts, stale, _is_behind(row, wanted, "v"))
    if outcome == "unchanged" and row and wanted.at and (not row.at or is_later(wanted, row)):
        table.put(key, [Row(row.values, wanted.at)])


def _total(name, table, key, old, new, counts):
    total = _sum(key, new)
    row = _survivor(table.of(key), total, None)
    explained = row and _alike(row, _sum(key, old))
    _settle(table, key, row, total if new else None, counts, behind=explained)


def _follow(table, run, events_before, events_now):
    """A total that the run moved by just its events follows them. Any other is like any row."""

    def by_key(changes):
        pairs = changes.values()
        return [by("k", (row for pair in pairs for row in pair[side])) for side in (0, 1)]

    def moved(key, rows, sides):
        stored = _survivor(rows, None, None) or _sum(key, [])
        minus, plus = (_sum(key, side.get(key, [])) for side in sides)
        return {column: stored[column] + plus[column] - minus[column] for column in SUMS}

    done, undone = by_key(run.changes["events"]), by_key(_changes(events_before, events_now))
    for key, (before, after) in run.changes["totals"].items():
        if moved(key, before, done) == moved(key, after, ({}, {})):
            sums = moved(key, table.of(key), undone)
            stays = key in _placed(events_now, []) or any(sums.values())
            table.put(key, [Row({"k": key, **sums})] * stays)
        elif _same(table.of(key), after):
            table.put(key, before)


def _sum(key, events):
    return Row({"k": key, "total": sum(row["n"] or 0 for row in events), "events": len(events)})


def _history(name, table, key, old, new, counts):
    """Rows from before the first known event are only ever closed."""
    if old or new:
        first = min(event["v"] for event in (*old, *new))
        earlier = [row for row in table.of(key) if row["valid_from"] < first]
        ends = (min(row["valid_to"] or first, first) for row in earlier)
        closed = (
            Row(row.values | {"valid_to": end, "is_current": False})
            for row, end in zip(earlier, ends, strict=True)
        )
        table.put(key, [*closed, *rules.stretches(new)])


def _survivor(rows, winner, watermark):
    """Of a key's copies, the one that counts: the newest, and in a tie the right one."""
    if not rows:
        return None
    best = newest(rows, watermark)
    tied = [row for row in rows if not is_newer(best, row, watermark)]
    return next((row for row in [best, *tied] if winner and _alike(row, winner)), best)


def _is_behind(row, wanted, watermark):
    return row and wanted and rank(row, watermark) < rank(wanted, watermark)


def _settle(table, key, row, wanted, counts, stale=False, behind=False):
    """The table of outcomes: a key ends in the first that fits."""
    if (row and wanted and _alike(row, wanted)) or not (row or wanted):
        outcome = "unchanged"
    elif stale:
        outcome = "stale"
    elif not wanted:
        outcome = "deleted"
    elif not row:
        outcome = "inserted"
    elif behind:
        outcome = "updated"
    else:
        outcome = "repaired"
    counts += Counter({outcome: 1, "deduplicated": len(table.of(key)[1:])})
    kept = row if outcome in ("unchanged", "stale") else wanted
    table.put(key, [kept] if kept else [])
    return outcome


def _alike(row, other):
    return all(row[column] == other[column] for column in {*row.values, *other.values, *FIELDS})


def _same(rows, others):
    return Counter(map(repr, rows)) == Counter(map(repr, others))


def _changes(before, after):
    sides = {key: (before.get(key, []), after.get(key, [])) for key in {*before, *after}}
    return {key: pair for key, pair in sides.items() if not _same(*pair)}
