"""Copying a run's new quarantine entries to `source.dead_letter_topic`, each exactly once."""

import time
from collections.abc import Iterator

from relake.flow.plan import QUARANTINED
from relake.flow.run import Run
from relake.model.errors import Refused, RelakeError, Unfinished, UsageError
from relake.model.origin import COPY_OF
from relake.model.range import Partition
from relake.model.receipt import Receipt
from relake.read.quarantine import entries_in
from relake.systems import audit, files, progress
from relake.systems.claim import Claim
from relake.systems.kafka import Cluster
from relake.systems.kafka_settings import client_settings
from relake.systems.kafka_writer import (
    SETTLE_SECONDS,
    Ends,
    Outgoing,
    Writer,
    copied_since,
    destination,
    ends_of,
)


class Publishing(audit.Versioned, frozen=True):
    """Saved before the first send, so that a resumed run knows where to look for its copies."""

    ends: Ends


class Publisher:
    """Making one checks that every entry can be published, so that comes before any write."""

    def __init__(self, run: Run, receipt: Receipt, topic: str) -> None:
        source = run.job.source
        assert source.kafka is not None
        if topic in source.topics:
            raise UsageError("source.dead_letter_topic: the job reads that topic. Name another.")
        self._run, self._receipt = run, receipt
        self._cluster = Cluster(client_settings(source.kafka), run.job.retry_for)
        self._topic = destination(self._cluster, topic)
        for place, record in self._new_entries():
            if objection := self._topic.objection(record):
                raise Refused(
                    f"source.dead_letter_topic: {place} cannot be published: {objection}. Change"
                    " that topic's settings, or name another."
                )

    def publish(self, claim: Claim) -> None:
        if not self._receipt.records.quarantined:
            return
        topic, arrived = self._topic, set[str]()
        began = _began(self._run)
        claim.confirm()
        if files.exists(began):
            time.sleep(SETTLE_SECONDS)
            # A copy that has expired since is of no use to anyone, so it is sent again.
            arrived, _ = copied_since(self._cluster, audit.load(began, Publishing).ends)
        else:
            partitions = (Partition(topic.topic, number) for number in range(topic.partitions))
            audit.save(began, Publishing(ends_of(self._cluster, partitions)))
        with progress.step(f"Publishing to {topic.topic}"):
            writer = Writer(self._cluster, [topic])
            writer.write(record for place, record in self._new_entries() if place not in arrived)
            writer.flush()

    def _new_entries(self) -> Iterator[tuple[str, Outgoing]]:
        """The job's memory is still the one from before this run."""
        if not self._receipt.records.quarantined:
            return
        workspace, topic = self._run.workspace, self._topic
        folders = map(workspace.path, workspace.memory().quarantine)
        known = {entry[:3] for folder in folders for entry in entries_in(folder)}
        own = entries_in(workspace.path(self._run.shelf.name_of(QUARANTINED)))
        for entry in (each for each in own if each[:3] not in known):
            place = f"{self._receipt.job}/{entry.source}@{entry.offset}"
            headers = [*entry.as_dead_letter, (COPY_OF, place.encode())]
            partition = topic.partition_for(entry.key, entry.source.number)
            yield place, (topic.topic, partition, entry.key, entry.value, headers)


def has_begun_publishing(run: Run) -> bool:
    return files.exists(_began(run))


def _began(run: Run) -> str:
    return run.workspace.path(run.shelf.name_of("publishing.json"))


def check_publishing(run: Run, receipt: Receipt) -> Publisher | None:
    """A job that reads a dump has no cluster to publish to."""
    source = run.job.source
    if source.dead_letter_topic and source.kafka is not None and receipt.action == "run":
        return Publisher(run, receipt, source.dead_letter_topic)
    return None


def publish(run: Run, receipt: Receipt, claim: Claim) -> None:
    """Comes before the run is closed, so that a run that fails here is resumed."""
    try:
        if publisher := check_publishing(run, receipt):
            publisher.publish(claim)
    except (RelakeError, KeyboardInterrupt) as error:
        if not receipt.wrote:
            raise
        raise Unfinished(
            f"{str(error) or 'Stopped.'} Run {receipt.run} has written its sinks, but not yet"
            " published to source.dead_letter_topic. The same command finishes it.",
            receipt,
        ) from None
