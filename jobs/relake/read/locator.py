"""From one position, in any of its forms, to an offset in each partition."""

from dataclasses import dataclass
from datetime import datetime

from relake.model.errors import Refused, UsageError
from relake.model.position import EARLIEST, LATEST, Offsets, Position, Saved, parse_offsets
from relake.model.range import Partition, Retained
from relake.model.values import located
from relake.read.checkpoint import checkpoint_offsets
from relake.read.log import Log
from relake.systems import files
from relake.systems.workspace import Workspace


@dataclass(frozen=True)
class Locator:
    log: Log
    retained: dict[Partition, Retained]
    workspace: Workspace | None
    folder: str = "."
    """Where a relative path starts."""

    def offsets(self, position: Position) -> Offsets:
        """A time that nothing matches is the log's end, open transactions included."""
        if isinstance(position, datetime):
            found = self.log.first_stamped(self.retained, position)
            return {key: found.get(key, kept.written) for key, kept in self.retained.items()}
        if isinstance(position, Saved):
            position = self._saved(position)
        if isinstance(position, int):
            position = dict.fromkeys(self.retained, position)
        if absent := [str(key) for key in self.retained if key not in position]:
            raise UsageError(
                f"The offsets leave out {', '.join(absent[:10])}. Give every partition (-2 is"
                " earliest and -1 is latest), or narrow the range with --partitions."
            )
        return {
            key: {EARLIEST: kept.start, LATEST: kept.end}.get(position[key], position[key])
            for key, kept in self.retained.items()
        }

    def _saved(self, saved: Saved) -> Offsets | int:
        match saved.kind:
            case "file":
                location = located(saved.name, self.folder)
                return parse_offsets(files.read_named_text(location, "offsets file"), location)
            case "group":
                return self._consumers(self.log.committed(saved.name), f"The group {saved.name!r}")
            case "checkpoint":
                offsets = checkpoint_offsets(saved.name, self.folder)
                return self._consumers(offsets, f"The checkpoint {saved.name}")
        if self.workspace is None:
            raise UsageError(f"`{saved.kind}` is a position in a job's history. Give a job file.")
        if saved.kind == "run":
            receipt = self.workspace.find(saved.name)
            ends = [(span.source, span.topic_id, span.arrived) for span in receipt.range]
            return self._ours(ends, f"run {receipt.run}")
        coverage = self.workspace.memory().coverage
        known = self._ours([(c.source, c.topic_id, c.position) for c in coverage], "`last-run`")
        topics = {partition.topic for partition in known}
        return {p: known.get(p, 0 if p.topic in topics else EARLIEST) for p in self.retained}

    def _consumers(self, offsets: Offsets, whose: str) -> Offsets:
        """A consumer with no offset in a partition has read nothing of it."""
        if not offsets.keys() & self.retained.keys():
            raise Refused(f"{whose} has no offsets for these topics. Check its name.")
        for partition, kept in self.retained.items():
            if offsets.get(partition, 0) > kept.written:
                # A live consumer may have moved on since the log's end was read.
                self.retained[partition] = self.log.retained([partition.topic])[partition]
                if offsets[partition] > self.retained[partition].written:
                    raise _recreated(partition, whose)
        return {key: offsets.get(key, EARLIEST) for key in self.retained}

    def _ours(self, saved: list[tuple[Partition, str | None, int]], whose: str) -> Offsets:
        for partition, topic_id, offset in saved:
            kept = self.retained.get(partition)
            if kept and (offset > kept.written or _differ(topic_id, kept.topic_id)):
                raise _recreated(partition, f"The position of {whose}")
        return {partition: offset for partition, _, offset in saved}


def _differ(one: str | None, other: str | None) -> bool:
    return None not in (one, other) and one != other


def _recreated(partition: Partition, whose: str) -> Refused:
    return Refused(
        f"{whose} does not fit {partition}: the topic was recreated, or this is another cluster."
        " Run once with `--from earliest` to start on the new topic."
    )
