"""Kafka as a source of records."""

import math
from collections.abc import Sequence

from relake.model.batch import Slice
from relake.model.errors import Refused
from relake.model.range import Span
from relake.systems.kafka import Cluster
from relake.systems.kafka_reader import KafkaSlice

SMALLEST_SLICE, LARGEST_SLICE = 50_000, 1_000_000


class Topics(Cluster):
    def slices(self, spans: Sequence[Span], readers: int, rate: float | None) -> list[Slice]:
        even = math.ceil(sum(span.offsets for span in spans) / readers)
        size = min(max(even, SMALLEST_SLICE), LARGEST_SLICE)
        stretches = [(span.source, *ends) for span in spans for ends in _cut(span, size)]
        share = rate / max(min(readers, len(stretches)), 1) if rate else None
        return [KafkaSlice(self.settings, *each, self.patience, share) for each in stretches]

    def confirm(self, spans: Sequence[Span]) -> None:
        for topic, topic_id in {span.topic: span.topic_id for span in spans}.items():
            if self.topic_id(topic) != topic_id:
                raise Refused(f"The topic {topic!r} was recreated during the read. Run again.")


def _cut(span: Span, size: int) -> list[tuple[int, int]]:
    parts = math.ceil(span.offsets / size)
    ends = [span.start + span.offsets * (part + 1) // parts for part in range(parts)]
    return list(zip([span.start, *ends], ends, strict=False))
