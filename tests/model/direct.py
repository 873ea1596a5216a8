"""Events and state sinks, which take their rows from the range. Nothing here imports relake."""

from model.evidence import Doubt, is_behind_one
from model.rules import Row, by, is_later, newest, rank
from model.verdicts import judged


class Direct:
    def __init__(self, name, table, asked, first_copies):
        """`first_copies` are the rows of an events table of the job's own, if it has one."""
        self.table, self.asked, self.is_state = table, asked, name != "events"
        self.watermark = "v" if name == "state" else None
        self.first_copies = first_copies if self.is_state else None
        self.verdicts = {
            key: self._judged(key, newest(rivals, self.watermark))
            for key, rivals in by(table.key, asked.events).items()
        }
        self.doubts = [doubt for key in self.verdicts for doubt in self._doubts(key)]
        for row, event in self._contradicted(table.all_rows(), asked.events):
            is_behind = row["k"] == event["k"] and self._lead(event, row) > 0
            self.doubts += [Doubt(each["k"], earlier=not is_behind) for each in (row, event)]

    def _judged(self, key, winner, **how):
        deletes = self.is_state and winner.deletes
        return judged(self.table, key, winner, self.watermark, deletes, **how)

    def _lead(self, one, other):
        return rank(one, self.watermark) - rank(other, self.watermark)

    def _doubts(self, key):
        verdict, row, gone = self.verdicts[key], self.table.row(key), self.table.deletes.get(key)
        winner, is_stale = verdict.winner, verdict.outcome == "stale"
        # The row or the remembered delete that the winner meets, where their places count.
        met = row or (gone and newest(gone, self.watermark))
        is_tied = row and not self._lead(winner, row)
        by_place = met and (is_tied or not row)

        if is_stale and by_place and self.asked.holds(met.at):
            yield Doubt(key, earlier=True)  # its record is in the range, and did not win
        if self.table.foreign:
            moves_on = row and self._lead(winner, row) > 0 and row["v"] is not None
            if (verdict.changes and not moves_on) or (is_stale and is_tied):
                is_the_same_event = self.watermark and row and row["event_id"] == winner["event_id"]
                yield Doubt(key, earlier=self.is_state and not is_the_same_event, at=winner.at)
            return
        if is_tied and verdict.changes and not self.table.positioned:
            yield Doubt(key, earlier=False, at=winner.at)
        is_ahead = by_place and (
            is_later(winner, met) if self.table.positioned else verdict.changes
        )
        if self.is_state and is_ahead:
            yield Doubt(key, earlier=self.first_copies is None, later=False)  # it may be resent

    def _contradicted(self, rows, events):
        """Each stored row whose event now has another key or watermark, with that event."""
        now = {event["event_id"]: event for event in events if self.is_state}
        pairs = ((row, now[row["event_id"]]) for row in rows if row["event_id"] in now)
        return [(row, e) for row, e in pairs if row["k"] != e["k"] or self._lead(e, row)]

    def _counts(self, copy):
        """Unless earlier records count, one from before the range must be later than a winner."""
        if copy.at.offset >= self.asked.spans[copy.at.partition].start:
            return True
        own = (doubt for doubt in self.doubts if doubt.key == copy[self.table.key])
        is_after = (not doubt.at or is_later(copy, Row({}, doubt.at)) for doubt in own)
        return any(doubt.earlier for doubt in self.doubts) or any(is_after)

    def decide_again(self, read):
        """The range says what to write, so a record outside it can only stop a change."""
        table, keys = self.table, {doubt.key for doubt in self.doubts}
        counted = list(filter(self._counts, read.copies))
        ids = {copy["event_id"] for copy in counted if copy[table.key] in keys}
        copies = [self._placed_first(c, keys) for c in counted if c["event_id"] in ids]
        events = read.one_pass(copies)
        for key in keys:
            stored = table.of(key)
            is_outdated = any(
                _is_outdated(row, event, copies)
                for row, event in self._contradicted(stored, events)
            )
            if rivals := [event for event in events if event[table.key] == key]:
                winner = newest(rivals, self.watermark)
                verdict = self._judged(key, winner, gives_way=is_outdated, was_read=read.holds)
                is_asked = any(read.are_equal(winner, copy) for copy in self.asked.copies)
            elif is_outdated:
                verdict = judged(table, key, stored[0], self.watermark, True, gives_way=True)
            else:
                verdict, is_asked = self.verdicts[key], False

            if not (is_outdated or is_asked):
                verdict = verdict.outranked(stored)
            elif is_behind_one(verdict.winner, read.shields(table, key, self.is_state)):
                verdict = verdict.shielded(stored)
            self.verdicts[key] = verdict

    def _placed_first(self, copy, keys):
        """A resent event stands where the events table saw it first."""
        for first in (self.first_copies or {}).get(copy["event_id"], []):
            is_in_question = self.asked.holds(copy.at) and copy["k"] in keys
            if is_in_question and self.asked.are_equal(copy, first) and is_later(copy, first):
                return Row(copy.values, first.at)
        return copy


def _is_outdated(row, event, copies):
    """A watermark that no copy has is only unexplained, and an id with three keys is not unique."""
    gave = {(copy["k"], copy["v"]) for copy in copies if copy["event_id"] == row["event_id"]}
    is_corrected = event["k"] != row["k"] or (row["k"], row["v"]) in gave
    return is_corrected and len({row["k"], *(key for key, _ in gave)}) <= 2
