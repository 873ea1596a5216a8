"""What the log still has, and so what it can prove."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime

from relake.model import sql
from relake.model.range import Partition, Retained, Span


@dataclass(frozen=True)
class Horizon:
    retained: Mapping[Partition, Retained]
    complete_since: datetime | None = None
    """Retention has dropped no record stamped after this. None where that cannot be said."""

    @property
    def is_compacted(self) -> bool:
        return any(kept.compacted for kept in self.retained.values())

    @property
    def is_whole(self) -> bool:
        return not (self.is_compacted or any(kept.start for kept in self.retained.values()))

    @property
    def end(self) -> int:
        """Grows with every record that arrives."""
        return sum(kept.end for kept in self.retained.values())

    @property
    def spans(self) -> tuple[Span, ...]:
        return tuple(self.span(key, kept.start, kept.end) for key, kept in self.retained.items())

    def span(self, source: Partition, start: int, end: int) -> Span:
        kept = self.retained[source]
        return Span(
            topic=source.topic,
            partition=source.number,
            topic_id=kept.topic_id,
            compacted=kept.compacted,
            start=start,
            end=end,
            arrived=end,
        )

    def reaches(self, at: str) -> str:
        """SQL: whether the log has kept what came after this position. Never null."""
        return in_spans(at, self.spans)

    def has_record(self, at: str) -> str:
        """SQL: whether the record at this position is certainly still there. Never null."""
        return in_spans(at, (span for span in self.spans if not span.compacted))


def in_spans(at: str, spans: Iterable[Span]) -> str:
    return sql.holds(
        sql.any_of(
            f"{in_partition(f'{at}.', span)} and {at}.offset >= {span.start}"
            f" and {at}.offset < {span.arrived}"
            for span in spans
        )
    )


def in_partition(prefix: str, span: Span) -> str:
    same_topic = f"{prefix}topic = {sql.text(span.topic)}"
    if span.topic_id:
        same_topic += f" and coalesce({prefix}topic_id = {sql.text(span.topic_id)}, true)"
    return f"{same_topic} and {prefix}partition = {span.partition}"
