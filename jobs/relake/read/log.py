"""A source of records, be it Kafka or a dump."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Protocol

from relake.model.batch import Slice
from relake.model.job import Job
from relake.model.range import Partition, Retained, Span


class Log(Protocol):
    @property
    def id(self) -> str | None: ...

    def retained(self, topics: Sequence[str]) -> dict[Partition, Retained]: ...

    def first_stamped(self, partitions: Iterable[Partition], at: datetime) -> dict[Partition, int]:
        """The first offset stamped at or after `at`, in the partitions that have one."""

    def oldest_stamps(self, partitions: Iterable[Partition]) -> dict[Partition, int]: ...

    def committed(self, group: str) -> dict[Partition, int]: ...

    def slices(self, spans: Sequence[Span], readers: int, rate: float | None) -> list[Slice]:
        """Cuts `spans` up for that many readers, who together keep to `rate` records a second."""

    def confirm(self, spans: Sequence[Span]) -> None:
        """Refuses if what was just read is not what `spans` named."""


def log_of(job: Job) -> Log:
    if job.source.kafka is None:
        from relake.read.dump import Dump

        return Dump(str(job.source.dump))

    from relake.read.topics import Topics
    from relake.systems.kafka_settings import client_settings

    return Topics(client_settings(job.source.kafka), job.retry_for)
