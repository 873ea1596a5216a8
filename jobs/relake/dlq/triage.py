"""Deciding, for each open letter, whether it is sent, parked or held. Nothing here does I/O."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import groupby
from operator import attrgetter
from typing import Literal

from relake.dlq.letter import Letter

DEFAULT_ATTEMPTS = 3
Hold = Literal["behind", "superseded", "not_due", "exhausted", "hopeless", "gone"]


@dataclass(frozen=True)
class Policy:
    order: Literal["key", "none"] = "key"
    superseded: Literal["hold", "send"] = "hold"
    backoff: tuple[timedelta, ...] = ()
    max_attempts: int | None = None
    park: str | None = None
    follow: bool = False
    fixed: bool = False

    @property
    def is_ladder(self) -> bool:
        """A ladder retries blindly. A plain redrive is someone saying that the cause is mended."""
        return bool(self.backoff or self.park or self.follow)

    def exhausted(self, letter: Letter) -> bool:
        """Unless asked, a letter gets one redrive however often others had tried it."""
        counts = self.is_ladder or self.max_attempts or letter.returned_from or letter.copy_of
        return bool(counts) and letter.attempts >= (self.max_attempts or DEFAULT_ATTEMPTS)

    def due(self, letter: Letter) -> int:
        delay = self.backoff[min(letter.attempts, len(self.backoff)) - 1]
        return letter.timestamp + delay // timedelta(milliseconds=1)


@dataclass
class Triage:
    send: list[Letter] = field(default_factory=list)
    park: list[Letter] = field(default_factory=list)
    held: dict[Hold, list[Letter]] = field(default_factory=lambda: defaultdict(list))
    twins: dict[str, list[Letter]] = field(default_factory=dict)
    """By place: the other open letters that hold the same origin record, and share its fate."""


def triage(
    still_open: Sequence[Letter],
    selected: Collection[str],
    superseded: Collection[str],
    corrected: Collection[str],
    policy: Policy,
    now: int,
    limit: int | None,
) -> Triage:
    """`still_open` is in origin order, and has the unselected too: they also make others wait."""
    result = Triage()
    waiting: set[tuple[str, bytes | None]] = set()
    judges_causes = policy.is_ladder and not policy.fixed
    for letter in _without_twins(still_open, selected, result.twins):
        if limit is not None and len(result.send) + len(result.park) >= limit:
            break
        hold: Hold | None = None
        if letter.place not in selected:
            pass
        elif letter.pointer:
            hold = "gone"
        elif policy.exhausted(letter):
            hold = "exhausted"
        elif judges_causes and not letter.cause.retry_helps and letter.place not in corrected:
            hold = "hopeless"
        elif letter.place in superseded:
            hold = "superseded"
        elif waiting and (letter.rank[0], letter.key) in waiting:
            hold = "behind"
        elif policy.backoff and policy.due(letter) > now:
            hold = "not_due"
        else:
            result.send.append(letter)
            continue
        if policy.park and hold in ("exhausted", "hopeless"):
            result.park.append(letter)
            continue
        if hold:
            result.held[hold] += [letter, *result.twins.get(letter.place, ())]
        if policy.order == "key" and letter.key is not None:
            waiting.add((letter.rank[0], letter.key))
    return result


def _without_twins(
    letters: Sequence[Letter], selected: Collection[str], twins: dict[str, list[Letter]]
) -> Sequence[Letter]:
    """A consumer that restarts writes some of its dead letters twice. Each is sent once."""
    if len(set(map(attrgetter("rank"), letters))) == len(letters):
        return letters
    kept = []
    for _, same_origin in groupby(letters, attrgetter("rank")):
        alike = defaultdict(list)
        for letter in same_origin:
            alike[letter.key, letter.value].append(letter)
        for copies in alike.values():
            first = max(copies, key=lambda letter: (letter.place in selected, letter.attempts))
            kept.append(first)
            if len(copies) > 1:
                twins[first.place] = [letter for letter in copies if letter is not first]
    return kept
