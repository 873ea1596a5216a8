"""Which dead letters a command is about."""

import typing
from dataclasses import dataclass
from datetime import datetime

from relake.dlq.expressions import Expressions
from relake.dlq.inbox import Inbox
from relake.dlq.letter import Letter
from relake.model.causes import CauseClass
from relake.model.errors import UsageError
from relake.model.range import Partition, Range, Request, Span
from relake.model.times import to_millis
from relake.read.resolve import Setting, resolve


@dataclass(frozen=True)
class Select:
    """A selection in the user's words."""

    start: str | None = None
    end: str | None = None
    partitions: str | None = None
    allow_gaps: bool = False
    causes: tuple[str, ...] = ()
    key: str | None = None
    where: str | None = None
    limit: int | None = None


class Selection:
    """`open_ended` also takes the letters that arrive from now on."""

    def __init__(
        self,
        inbox: Inbox,
        asked: Select,
        expressions: Expressions,
        now: datetime,
        open_ended: bool = False,
    ) -> None:
        self.inbox, self.asked, self.expressions = inbox, asked, expressions
        self._open_ended = open_ended
        self._range: Range | None = None
        self._matches: dict[str, bool] = {}
        inbox.refresh()
        if not (asked.start is asked.end is asked.partitions is None):
            request = Request(
                start=asked.start or "earliest",
                end=asked.end,
                partitions=asked.partitions,
                allow_gaps=asked.allow_gaps,
            )
            setting = Setting(topics=inbox.topics, timezone=inbox.access.timezone)
            self._range = resolve(request, setting, inbox.log, inbox.access.history, now)
            inbox.refresh()
        if asked.causes and not open_ended:
            self._check_causes()

    def open_letters(self) -> list[Letter]:
        """The selected letters that are open, up to the limit."""
        states = self.inbox.states()
        still_open = [letter for letter in self.inbox.letters if letter.place not in states]
        return self.among(still_open)[: self.asked.limit]

    def among(self, letters: list[Letter]) -> list[Letter]:
        """The limit is left to the caller, who knows what it counts."""
        letters = self._plainly_among(letters)
        if self.asked.where is None:
            return letters
        if any(letter.place not in self._matches for letter in letters):
            # Handled letters too, so that a rerun finds the same fields with the same types.
            every = self._plainly_among(self.inbox.letters)
            matching = {each.place for each in self.expressions.matching(every, self.asked.where)}
            self._matches = {letter.place: letter.place in matching for letter in every}
        return [letter for letter in letters if self._matches[letter.place]]

    def _plainly_among(self, letters: list[Letter]) -> list[Letter]:
        asked = self.asked
        if self._range:
            spans: dict[Partition, Span] = {span.source: span for span in self._range.spans}
            letters = [each for each in letters if self._in_range(each, spans.get(each.source))]
        if named := set(asked.causes):
            letters = [
                each for each in letters if each.cause.id in named or each.cause.kind in named
            ]
        if asked.key is not None:
            key = asked.key.encode(errors="surrogateescape")
            letters = [letter for letter in letters if letter.key == key]
        return letters

    def _in_range(self, letter: Letter, span: Span | None) -> bool:
        if span is None or letter.offset < span.start:
            return False
        if letter.offset < span.arrived or self._open_ended:
            return True
        window = self._range.window if self._range else None
        if window is None or window.end is None or letter.offset >= span.end:
            return False
        since = to_millis(window.start) if window.start else 0
        return since <= letter.timestamp < to_millis(window.end)

    def _check_causes(self) -> None:
        known = {letter.cause.id for letter in self.inbox.letters}
        known |= {row.cause for _, row in self.inbox.ledger.rows()}
        for cause in self.asked.causes:
            if cause not in known and cause not in typing.get_args(CauseClass):
                raise UsageError(
                    f"No letter in {self.inbox.name} has the cause {cause!r}. Give an id or a class"
                    " from `relake dlq summary`."
                )
