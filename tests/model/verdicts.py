"""A table, and what becomes of one of its keys, in plain Python. Nothing here imports relake."""

from collections import Counter
from dataclasses import dataclass, field, replace

from model.rules import FIELDS, Row, is_later, is_newer, newest, rank

CHANGES = ("inserted", "updated", "repaired", "deleted")


@dataclass
class Table:
    key: str
    rows: dict = field(default_factory=dict)
    """Each key's rows. Outside a history they are copies of one row."""
    deletes: dict = field(default_factory=dict)
    """Each key's remembered deletes."""
    positioned: bool = True
    foreign: bool = False
    """Another writer has changed its data."""

    def all_rows(self):
        return [row for rows in self.rows.values() for row in rows]

    def put(self, key, rows):
        self.rows = {**self.rows, key: [r if self.positioned else Row(r.values) for r in rows]}

    def of(self, key):
        return self.rows.get(key, [])

    def row(self, key):
        return next(iter(self.of(key)), None)


@dataclass(frozen=True)
class Verdict:
    outcome: str
    rows: list
    """What the key is left with."""
    winner: Row | None = None
    remembers: bool = False

    @property
    def changes(self):
        return self.outcome in CHANGES

    def outranked(self, stored):
        """A record outside the range wins. The key still loses its surplus copies."""
        return Verdict("stale", stored[:1])

    def shielded(self, stored):
        outcome = "unsure" if self.changes else self.outcome
        return replace(self, outcome=outcome, rows=stored, remembers=False)


def judged(table, key, winner, watermark, deletes=False, gives_way=False, was_read=lambda _: False):
    """The table of outcomes: a key ends in the first that fits.

    A position that `was_read` settles no tie, since the winner was chosen with it in view.
    """
    row = table.row(key)
    gone = [each for each in table.deletes.get(key, []) if not was_read(each.at)]
    rival = row or (newest(gone, watermark) if gone else None)
    if rival and was_read(rival.at):
        rival = Row(rival.values)

    if (not row) if deletes else (row and alike(row, winner)):
        outcome = "unchanged"
    elif rival and not gives_way and is_newer(rival, winner, watermark):
        outcome = "stale"
    elif deletes:
        outcome = "deleted"
    elif not row:
        outcome = "inserted"
    elif rank(row, watermark) < rank(winner, watermark) if watermark else gives_way:
        outcome = "updated"
    else:
        outcome = "repaired"

    rows = [winner] * (not deletes) if outcome in CHANGES else table.of(key)[:1]
    is_past_it = row and winner.at and (not row.at or is_later(winner, row))
    if outcome == "unchanged" and table.key != "event_id" and is_past_it:
        rows = [Row(row.values, winner.at)]
    is_known = gone and not is_newer(winner, newest(gone, watermark), watermark)
    remembers = deletes and outcome != "stale" and not is_known
    return Verdict(outcome, rows, winner, remembers)


def alike(row, other):
    return all(row[column] == other[column] for column in {*row.values, *other.values, *FIELDS})


def same(rows, others, columns=None):
    """As multisets. With `columns`, positions do not count."""

    def shown(row):
        return repr([row[column] for column in columns] if columns else row)

    return Counter(map(shown, rows)) == Counter(map(shown, others))
