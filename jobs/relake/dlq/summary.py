"""What is waiting, why, and for how much longer."""

from collections import Counter, defaultdict
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Literal

from msgspec import UNSET, Struct, UnsetType, field, structs

from relake.dlq.causes import Cause
from relake.dlq.letter import Letter
from relake.dlq.masking import Mask
from relake.dlq.selection import Selection
from relake.model.times import to_millis
from relake.report.ages import age, stamp

By = Literal["cause", "origin", "hour"]
SAMPLES = 3
GROUPINGS: dict[By, Callable[[Letter], str]] = {
    "origin": lambda letter: "{}:{}".format(*letter.rank) if letter.origin else "unknown",
    "hour": lambda letter: stamp(letter.timestamp // 3_600_000 * 3_600_000) or "unknown",
}


class Shown(Struct, frozen=True):
    """A letter, as far as it may be seen."""

    place: str
    time: str | None
    origin: str | None
    key: str | None
    attempts: int
    cause: str
    exception: str
    message: str
    value: str | UnsetType | None = UNSET
    headers: list[tuple[str, str | None]] | UnsetType = UNSET


class Group(Struct, frozen=True):
    id: str
    count: int
    """How many are open."""
    oldest_seconds: int | None
    attempts: dict[int, int]
    redriven: int
    came_back: int
    samples: list[Shown]


class CauseGroup(Group, frozen=True):
    kind: str = field(name="class")
    retry_helps: bool
    exception: str
    message: str


class Summary(Struct, frozen=True):
    source: str
    by: By
    open: int
    redriven: int
    parked: int
    discarded: int
    oldest_seconds: int | None
    expires_in_seconds: int | None
    """When the oldest open letter passes the topic's retention. None if time sets no limit."""
    expires_at: str | None
    causes: list[CauseGroup]
    groups: list[Group]
    """By origin or by hour, where that was asked for."""

    def alarms(self, older_than: timedelta | None, more_than: int | None) -> list[str]:
        alarms, oldest = [], self.oldest_seconds
        if older_than is not None and oldest is not None and oldest >= older_than.total_seconds():
            alarms.append(
                f"the oldest is {age(oldest)} old, over {age(older_than.total_seconds())}"
            )
        if more_than is not None and self.open > more_than:
            alarms.append(f"{self.open:,} are open, more than {more_than:,}")
        return alarms


def shown(letter: Letter, mask: Mask, with_values: bool = False) -> Shown:
    return Shown(
        letter.place,
        stamp(letter.timestamp),
        "{}:{}@{}".format(*letter.rank) if letter.origin else None,
        mask.key(letter),
        max(letter.attempts, letter.deliveries),
        letter.cause.id,
        letter.cause.exception,
        mask.message(letter),
        mask.value(letter.value) if with_values else UNSET,
        mask.headers(letter) if with_values else UNSET,
    )


def summarised(selection: Selection, by: By, mask: Mask, now: datetime) -> Summary:
    inbox = selection.inbox
    states, letters = inbox.states(), selection.among(inbox.letters)
    still_open = [each for each in letters if each.place not in states][: selection.asked.limit]
    handled = [letter for letter in letters if letter.place in states]
    returned = {letter.returned_from for letter in inbox.letters}

    def group(name: str, members: list[Letter]) -> Group:
        waiting = [letter for letter in members if letter.place not in states]
        sent = [letter.place for letter in members if states.get(letter.place) == "redriven"]
        attempts = Counter(max(letter.attempts, letter.deliveries) for letter in waiting)
        samples = [shown(letter, mask) for letter in waiting[:SAMPLES]]
        fared = len(sent), len(returned.intersection(sent))
        spread = dict(sorted(attempts.items()))
        return Group(name, len(waiting), _age(waiting, now), spread, *fared, samples)

    def cause_group(members: list[Letter]) -> CauseGroup:
        cause = structs.asdict(mask.cause(members[0]))
        return CauseGroup(**structs.asdict(group(cause.pop("id"), members)), **cause)

    by_cause: dict[Cause, list[Letter]] = defaultdict(list)
    otherwise: dict[str, list[Letter]] = defaultdict(list)
    for letter in (*still_open, *handled):
        by_cause[letter.cause].append(letter)
        if by in GROUPINGS:
            otherwise[GROUPINGS[by](letter)].append(letter)
    causes = map(cause_group, by_cause.values())
    oldest, retention = _age(still_open, now), inbox.retention()
    left = None if oldest is None or retention is None else int(retention.total_seconds()) - oldest
    tally = Counter(states[letter.place] for letter in handled)
    return Summary(
        source=inbox.name,
        by=by,
        open=len(still_open),
        redriven=tally["redriven"],
        parked=tally["parked"],
        discarded=tally["discarded"],
        oldest_seconds=oldest,
        expires_in_seconds=left,
        expires_at=None if left is None else stamp(to_millis(now) + left * 1000),
        causes=sorted(causes, key=lambda cause: (-cause.count, cause.id)),
        groups=[group(*named) for named in sorted(otherwise.items())],
    )


def _age(letters: list[Letter], now: datetime) -> int | None:
    oldest = min((letter.timestamp for letter in letters if letter.timestamp >= 0), default=None)
    return None if oldest is None else max(to_millis(now) - oldest, 0) // 1000
