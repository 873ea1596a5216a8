"""The sinks that are built from an events sink. Nothing here imports relake."""

from itertools import chain, permutations, product

from model import rules
from model.evidence import Doubt, is_behind_one
from model.rules import FIELDS, Row, by, is_later, rank
from model.verdicts import Table, Verdict, alike, judged, same

INTERVAL = (*FIELDS, "valid_from", "valid_to", "is_current")


class Built:
    """`before` and `after` are the events table, around the run's change to it."""

    def __init__(self, name, table, asked, before, after, lucky):
        self.name, self.table, self.asked = name, table, asked
        self.before, self.after = before, after
        old, new = (_placed(events, asked.events) for events in (before, after))
        moved = {key for key in {*old, *new} if not same(old.get(key, []), new.get(key, []))}
        touched = moved | set(by("k", asked.events)) if table.all_rows() else set(new)
        vouches = not (table.foreign or (after.foreign and table.all_rows()))

        self.verdicts, self.doubts, self.guessed = {}, [], set()
        for key in touched:
            orders = list(self._orders(new.get(key, [])))
            gave = [old.get(key, []) if key in moved else events for events in orders]
            verdicts = list(
                filter(None, map(self.judged, [key] * len(orders), gave, orders, strict=False))
            )
            changing = [verdict for verdict in verdicts if verdict.changes]
            standing = [verdict for verdict in verdicts if not verdict.changes]
            if changing and standing:
                self.guessed.add(key)
            if not verdicts:
                continue
            verdict = self.verdicts[key] = ((key in lucky and standing) or changing or standing)[0]
            if verdict.changes and self._has_blind_tie(new.get(key, [])):
                self.doubts.append(Doubt(key, earlier=True))
            if not vouches:
                self.doubts += self.doubts_about(key, verdict)

    def _has_blind_tie(self, events):
        return any(tie[1:] and not all(e.at for e in tie) for tie in by("v", events).values())

    def _orders(self, events):
        """Events that tie, and have no positions, may be taken in any order."""
        placed, blind = [e for e in events if e.at], [e for e in events if not e.at]
        ties = by("v", by_id(blind)).values()
        return ([*placed, *chain(*order)] for order in product(*map(permutations, ties)))

    def doubts_about(self, key, verdict):
        return [Doubt(key, earlier=True)] * verdict.changes

    def decide_again(self, read):
        """A key in doubt is rebuilt from the log, which is believed over the events table."""
        logged, stored = read.events, by("event_id", self.after.all_rows())
        ids = {event["event_id"] for event in logged}
        unread = [rows[0] for event_id, rows in stored.items() if event_id not in ids]
        for event_id, (first, *_) in stored.items():
            for number, event in enumerate(logged):
                is_resent = event["event_id"] == event_id and is_later(event, first)
                if is_resent and alike(event, first):
                    logged[number] = Row(event.values, first.at)

        old, known = by("k", self.before.all_rows()), by("k", logged + unread)
        for key in {doubt.key for doubt in self.doubts}:
            gave = self.judged(key, [], old.get(key, []), Table("k"))
            is_explained = gave and self.same(gave.rows, self.table.of(key))
            shields = [] if is_explained else read.shields(self.table, key, self.name != "totals")
            verdict, is_unsure = self.again(key, old.get(key, []), known.get(key, []), shields)
            del self.verdicts[key]
            if verdict:
                self.verdicts[key] = verdict.shielded(self.table.of(key)) if is_unsure else verdict

    def same(self, rows, others):
        return same(rows, others, (*INTERVAL, "total", "events"))

    def _after_the_hole(self, key, events, shields):
        """Newest first. An event of the range is never left out, although it is behind a shield."""
        ordered, asked = rules.in_order(events), by("event_id", self.asked.copies)
        while self.table.of(key) and ordered[1:]:
            if ordered[-1]["event_id"] in asked or not is_behind_one(ordered[-1], shields):
                break
            ordered.pop()
        return ordered

    def _is_unsure(self, key, events, shields):
        at_stake = events if self.table.of(key) else events[:1]
        return any(is_behind_one(event, shields) for event in at_stake) if events else bool(shields)


class State(Built):
    def judged(self, key, old, new, table=None, was_read=lambda _: False):
        table = table or self.table
        row = table.row(key)
        winner, gave = self._given(new, row), self._given(old, row)
        gave = None if gave and gave.deletes else gave
        if not (winner or gave):
            return None
        gives_way = row and gave and alike(row, gave)
        deletes = not winner or winner.deletes
        verdict = judged(table, key, winner or gave, "v", deletes, gives_way, was_read)
        return Verdict(verdict.outcome, verdict.rows, rules.newest(new or old, "v"))

    def _given(self, events, stored):
        if not events:
            return None
        if self.name == "rebuilt" or rules.newest(events, "v").deletes:
            return rules.newest(events, "v")
        return rules.patched(events, stored, null_clears=self.name == "absent")

    def _is_whole(self, event):
        if self.name == "rebuilt" or event.deletes:
            return True
        given = [
            c for c, value in event.values.items() if value is not None or self.name == "absent"
        ]
        return set(given) == set(FIELDS)

    def doubts_about(self, key, verdict):
        row, winner = self.table.row(key), verdict.winner
        is_plain = row and self._is_whole(winner) and self.asked.holds(winner.at)
        lead = row and rank(winner, "v") - rank(row, "v")
        moves_on = is_plain and lead > 0 and row["v"] is not None
        # A patch may have been dropped, although the row has moved on.
        is_open = verdict.outcome == "stale" and (lead == 0 or self.name != "rebuilt")
        is_doubted = (verdict.changes and not moves_on) or is_open
        earlier = not is_plain or (verdict.outcome == "stale" and self.name != "rebuilt")
        return [Doubt(key, earlier=earlier, at=winner.at)] * is_doubted

    def again(self, key, old, known, shields):
        events = self._after_the_hole(key, known, shields)
        whole = next((n for n, event in enumerate(events) if self._is_whole(event)), len(events))
        events = events[: whole + 1]
        verdict = self.judged(key, old, events, was_read=lambda _: True)
        return verdict, self._is_unsure(key, events, shields)


class Totals(Built):
    def _has_blind_tie(self, events):
        return False

    def _orders(self, events):
        return [events]

    def judged(self, key, old, new, table=None):
        if not (old or new):
            return None
        table = table or self.table
        gives_way = old and table.row(key) and alike(table.row(key), total(key, old))
        return judged(table, key, total(key, new), None, not new, gives_way)

    def again(self, key, old, known, shields):
        return self.judged(key, old, known), bool(shields)


class History(Built):
    def judged(self, key, old, new, table=None):
        """Rows from before the first known event stay, and the last of them may go on."""
        if not (old or new):
            return None
        stored, first = (table or self.table).of(key), min(event["v"] for event in (*old, *new))
        earlier = [row for row in stored if row["valid_from"] < first]
        running = next((row for row in earlier if (row["valid_to"] or first) >= first), None)
        rows = [row for row in earlier if row is not running] + rules.stretches(new, running)
        return Verdict("unchanged" if self.same(rows, stored) else "repaired", rows)

    def again(self, key, old, known, shields):
        events = self._after_the_hole(key, known, shields)
        instants = {row[end] for row in self.table.of(key) for end in ("valid_from", "valid_to")}
        instants -= {None}
        now = {(event["event_id"], event["v"]) for event in known}
        moved = [e for e in old if (e["event_id"], e["v"]) not in now and e["v"] in instants]
        since = min((event["v"] for event in (*events, *moved)), default=0)
        unknown = instants - {event["v"] for event in (*known, *old)}
        is_lost = shields and any(instant > since for instant in unknown)
        return self.judged(key, moved, events), is_lost or self._is_unsure(key, events, shields)


KINDS = {"totals": Totals, "history": History} | dict.fromkeys(
    ("rebuilt", "absent", "nulls"), State
)


def total(key, events):
    return Row({"k": key, "total": sum(row["n"] or 0 for row in events), "events": len(events)})


def by_id(events):
    """Without an event's surplus copies."""
    return [copies[0] for copies in by("event_id", events).values()]


def _placed(table, read):
    """The stored events by key. Those with no position take it from the ones that were read."""
    places = {event["event_id"]: event.at for event in read}
    return by("k", (Row(r.values, r.at or places.get(r["event_id"])) for r in table.all_rows()))
