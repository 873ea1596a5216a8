"""A random log, keyed by `k`, with what real topics hold besides tidy events."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

KEYS = 5
STATUSES = ("NEW", "PAID", "HELD")
DELETED = "DELETED"


@dataclass(frozen=True, eq=False)
class Record:
    number: int
    """Its place in the order of arrival, over all partitions."""
    partition: int
    offset: int
    arrived: datetime
    stamped: datetime
    key: str
    event: dict | None
    """None where the value is not JSON."""
    remark: str

    @property
    def sound(self):
        return self.event is not None and (self.event.get("amount") or 0) < 10_000

    @property
    def value(self):
        return json.dumps(self.event) if self.event else '{"cut sho'

    def __str__(self):
        fields = {name: it for name, it in (self.event or {}).items() if name != "note"}
        shown = " ".join(
            f"{name}={it}" if name in ("v", "amount") or it is None else it
            for name, it in fields.items()
        )
        place = f"#{self.number} {self.partition}@{self.offset} {self.stamped:%dT%H:%M:%S}"
        return f"{place} {shown or self.key} {self.remark}".rstrip()


class Producer:
    """Writes some days of old records, and after `go_live` records of the last few minutes."""

    def __init__(self, random, *, deletes, patches, corrections, backdates):
        self.random, self.records, self.live = random, [], False
        self.deletes, self.patches, self.backdates = deletes, patches, backdates
        self.partitions = random.choice((1, 1, 2, 3))
        self.odds = {"": 10, "resend": 2, "late": 2, "tie": 1.5, "correction": 1.5 * corrections}
        if random.random() < 0.25:
            self.odds |= {"breaks a rule": 0.8, "not JSON": 0.5}
        self.now = datetime.now(UTC).replace(microsecond=0)
        self.clock = self.now.replace(hour=0, minute=0, second=0) - timedelta(days=7)

    def go_live(self):
        if not self.live:
            self.live, self.clock = True, self.now - timedelta(minutes=3)

    def produce(self, count):
        for _ in range(count):
            self.records.append(self._record())

    def _record(self):
        random, number = self.random, len(self.records)
        self.clock += timedelta(seconds=1) if self.live else timedelta(hours=5)
        # A dump shows only the partitions that have a record, so each gets one at once.
        index = number if number < self.partitions else random.randrange(KEYS)
        key, partition = f"k{index}", index % self.partitions
        earlier = [it.event for it in self.records if it.key == key and it.sound]
        remark = random.choices(*zip(*self.odds.items(), strict=True))[0] if earlier else ""
        event, remark = self._event(remark, key, earlier)
        stamped = self.clock
        if remark == "late" and not self.live:
            happened = self.clock - timedelta(hours=random.choice((7, 31)))
            event["day"] = f"{happened:%F}"
            stamped = happened if self.backdates and random.random() < 0.5 else stamped
        offset = sum(it.partition == partition for it in self.records)
        return Record(number, partition, offset, self.clock, stamped, key, event, remark)

    def _event(self, remark, key, earlier):
        random, number = self.random, len(self.records)
        top = max((event["v"] for event in earlier), default=0)
        if remark == "not JSON":
            return None, remark
        if remark in ("resend", "correction"):
            # Nobody can tell a resend of a corrected event from a second correction.
            old = random.choice(earlier)
            if all(it == old for it in earlier if it["event_id"] == old["event_id"]):
                corrected = {"amount": 100 + number} if remark == "correction" else {}
                return old | corrected, remark
            remark = ""
        v = {"late": top - random.choice((3, 15)), "tie": top}.get(remark, top + 10)
        status = DELETED if self.deletes and random.random() < 0.22 else random.choice(STATUSES)
        # Few amounts, of both signs, so that different sets of events often sum to the same.
        given = {"status": status, "amount": random.choice((5, 7, -7, 1, 20, -5))}
        if self.patches:
            given = {name: it for name, it in given.items() if random.random() < 0.6}
            given = {name: it if random.random() < 0.85 else None for name, it in given.items()}
        if remark == "breaks a rule":
            given["amount"] = 99_999
        head = {"event_id": f"e{number}", "k": key, "v": v}
        return head | given | {"day": f"{self.clock:%F}", "note": f"n{number}"}, remark
