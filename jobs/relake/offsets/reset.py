"""Moving a group: checked first, backed up, and read back."""

import csv
import re
from dataclasses import dataclass
from datetime import datetime
from urllib.parse import quote

from msgspec import Struct, structs

from relake.flow.access import Access
from relake.model.errors import Refused, Unfinished, UsageError
from relake.model.position import (
    Offsets,
    Position,
    Saved,
    parse_offsets,
    parse_partitions,
    parse_position,
)
from relake.model.range import Partition, Retained
from relake.model.values import located
from relake.offsets.standing import as_csv, unknown_group
from relake.read.locator import Locator
from relake.systems import audit, files
from relake.systems.kafka_groups import Group, group_named, move
from relake.systems.workspace import new_run


@dataclass(frozen=True)
class Wish:
    """A reset in the user's words."""

    group: str
    to: str | None
    topics: tuple[str, ...] = ()
    shift_by: int = 0
    create: bool = False


class Move(Struct, frozen=True):
    topic: str
    partition: int
    before: int | None
    after: int
    lag: int


class Reset(audit.Signed, frozen=True):
    group: str
    partitions: list[Move]
    notes: list[str]
    executed: bool = False
    backup: str | None = None
    restore: str | None = None

    @property
    def offsets(self) -> Offsets:
        return {Partition(each.topic, each.partition): each.after for each in self.partitions}

    @property
    def moves(self) -> list[Move]:
        return [each for each in self.partitions if each.before != each.after]


def planned(access: Access, wish: Wish, now: datetime) -> Reset:
    position = _position(access, wish, now)
    group = group_named(access.kafka, wish.group)
    if group.live:
        raise Refused(
            f"The group {group.name!r} is live ({', '.join(group.members[:5]) or group.state}),"
            " so nothing was moved. Stop its consumers, then run again."
        )
    if not (group.known or wish.create):
        raise unknown_group(access.kafka, group.name, " To make a new one, pass --create.")
    retained = _scope(access, wish, group, position)
    if position is None and (unplaced := sorted(retained.keys() - group.offsets.keys())):
        raise Refused(f"The group has no offset in {unplaced[0]} to shift from. Add --to.")
    locator = Locator(access.kafka, retained, access.history)
    found = locator.offsets(group.offsets if position is None else position)
    moves = [
        _move(partition, group.offsets.get(partition), offset + wish.shift_by, retained[partition])
        for partition, offset in found.items()
    ]
    return Reset(wish.group, moves, _notes(access, group, position, retained))


def executed(access: Access, reset: Reset) -> Reset:
    if not reset.moves:
        return structs.replace(reset, executed=True)
    name = access.workspace.path(f"groups/{quote(reset.group, safe='')}-{new_run(reset.when)}")
    before = {Partition(m.topic, m.partition): m.before for m in reset.partitions}
    if saved := {partition: offset for partition, offset in before.items() if offset is not None}:
        backup = f"{name}.csv"
        files.write(backup, f"{as_csv(saved)}\n".encode())
        back = ("--group", reset.group, "--to", f"@{backup}", "--execute")
        reset = structs.replace(
            reset, backup=backup, restore=access.command("offsets reset", *back)
        )
    move(access.kafka, reset.group, reset.offsets)
    stored = access.kafka.committed(reset.group)
    if wrong := [at for at, offset in reset.offsets.items() if stored.get(at) != offset]:
        raise Unfinished(
            f"{wrong[0]} read back as {stored.get(wrong[0])}, not {reset.offsets[wrong[0]]}:"
            " something still commits for this group without joining it. Stop that, then run"
            " again." + (f" To go back: {reset.restore}" if reset.restore else "")
        )
    done = structs.replace(reset, executed=True)
    audit.save(f"{name}.json", done)
    return done


def _position(access: Access, wish: Wish, now: datetime) -> Position | None:
    if wish.to is None:
        if not wish.shift_by:
            raise UsageError("Say where to move the group: --to POSITION, --shift-by N, or both.")
        return None
    position = parse_position(wish.to, now, access.timezone)
    if isinstance(position, datetime) and position > now:
        raise UsageError(f"{position} is in the future. For the log's end, use --to latest.")
    if isinstance(position, Saved) and position.kind == "file":
        location = located(position.name, ".")
        text = files.read_named_text(location, "offsets file")
        return parse_offsets(_lines_of(wish.group, text), location)
    return position


def _lines_of(group: str, text: str) -> str:
    """An export of several groups has each one's name in a first column."""
    rows = [(line, next(csv.reader([line]), [])) for line in text.splitlines()]
    own = [line for line, cells in rows if len(cells) == 4 and cells[0].strip() == group]
    return "\n".join(own) or text


def _scope(
    access: Access, wish: Wish, group: Group, position: Position | None
) -> dict[Partition, Retained]:
    """The partitions asked for; else those that the offsets name; else the group's topics."""
    given = position if isinstance(position, dict) else None
    topics = [each.partition(":")[0] for each in wish.topics]
    topics = topics or [partition.topic for partition in given or group.offsets]
    topics = topics or list(access.job.source.topics if access.job else ())
    if not topics:
        raise UsageError(f"The group {group.name!r} has no offsets yet. Name a topic with --topic.")
    retained = access.kafka.retained(sorted(set(topics)))
    chosen = set() if wish.topics else set(given or retained)
    for asked in wish.topics:
        known = [partition for partition in retained if partition.topic == asked.partition(":")[0]]
        try:
            chosen.update(parse_partitions(asked, known) if ":" in asked else known)
        except UsageError as error:
            raise UsageError(re.sub("^--partitions", "--topic", str(error))) from None
    if strangers := sorted(chosen - retained.keys()):
        raise Refused(f"There is no partition {strangers[0]}. Take it out of the offsets.")
    if given and not (chosen := chosen & given.keys()):
        raise UsageError("The offsets name none of the partitions in --topic. Check both.")
    return {partition: kept for partition, kept in retained.items() if partition in chosen}


def _move(partition: Partition, before: int | None, after: int, kept: Retained) -> Move:
    if not kept.start <= after <= kept.written:
        raise Refused(
            f"Offset {after:,} is out of range: {partition} runs from {kept.start:,} to"
            f" {kept.written:,}. Nothing was moved. Use earliest or latest, or narrow --topic."
        )
    return Move(*partition, before, after, max(kept.end - after, 0))


def _notes(
    access: Access, group: Group, position: Position | None, retained: dict[Partition, Retained]
) -> list[str]:
    notes = []
    if isinstance(position, datetime):
        found = access.kafka.first_stamped(retained, position)
        if idle := _listed([p for p in retained if p not in found]):
            notes.append(f"No record is as new as that time in {idle}: the group goes to the end.")
        if cut := _listed([p for p, at in found.items() if 0 < at == retained[p].start]):
            notes.append(f"That time is the oldest record kept in {cut}: earlier ones are gone.")
    if group.offsets and (new := _listed(sorted(retained.keys() - group.offsets.keys()))):
        notes.append(f"The group has no offset in {new} yet, so the backup cannot restore that.")
    consumer = access.job.source.consumer or "" if access.job else ""
    if group.name.startswith("spark-kafka-") or consumer.startswith("checkpoint:"):
        notes.append("Spark Structured Streaming ignores a group, and resumes from its checkpoint.")
    return notes


def _listed(partitions: list[Partition]) -> str:
    more = f" and {len(partitions) - 10:,} more" if len(partitions) > 10 else ""
    return ", ".join(map(str, partitions[:10])) + more
