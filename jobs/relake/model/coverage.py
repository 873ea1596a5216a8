"""How far a job has come in each partition: the meaning of `last-run`."""

from relake.model.range import Partition, Span
from relake.model.values import Frozen


class Coverage(Frozen):
    topic: str
    partition: int
    topic_id: str | None
    position: int
    """Every offset from the first run's start up to here was applied."""
    ahead: tuple[tuple[int, int], ...] = ()
    """Stretches applied beyond a break, which `position` joins once the break is filled."""

    @property
    def source(self) -> Partition:
        return Partition(self.topic, self.partition)

    def covering(self, span: Span) -> Coverage:
        position = self.position
        ahead: list[tuple[int, int]] = []
        for start, end in sorted([*self.ahead, (span.start - span.missing, span.arrived)]):
            if start <= position:
                position = max(position, end)
            elif ahead and start <= ahead[-1][1]:
                ahead[-1] = (ahead[-1][0], max(ahead[-1][1], end))
            elif start < end:
                ahead.append((start, end))
        return self.but(position=position, ahead=tuple(ahead))


def advanced(before: tuple[Coverage, ...], spans: tuple[Span, ...]) -> tuple[Coverage, ...]:
    """The coverage once an unnarrowed run over `spans` is applied."""
    after = {each.source: each for each in before}
    known_topics = {(each.topic, each.topic_id) for each in before}
    for span in spans:
        known = after.get(span.source)
        if known is None or known.topic_id != span.topic_id:
            # A partition added to a known topic starts at 0; a new topic starts with this run.
            position = 0 if (span.topic, span.topic_id) in known_topics else span.start
            known = Coverage(
                topic=span.topic,
                partition=span.partition,
                topic_id=span.topic_id,
                position=position,
            )
        after[span.source] = known.covering(span)
    ids = {span.topic: span.topic_id for span in spans}
    return tuple(
        each for each in after.values() if ids.get(each.topic, each.topic_id) == each.topic_id
    )
