"""One sink's doubts, with what it takes to gather their evidence and to decide again."""

from collections.abc import Mapping
from dataclasses import dataclass

from pyspark.sql import DataFrame

from relake.evidence.doubts import Standing
from relake.evidence.related import identified
from relake.sinks.binding import Binding
from relake.sinks.rebuilt import Upstream
from relake.systems import frames
from relake.systems.shelf import Shelf


@dataclass(frozen=True)
class StoredEvents:
    """The events sink's events of the groups in doubt, as rows of the sink built from it."""

    upstream: Upstream
    before: DataFrame
    after: DataFrame

    @classmethod
    def of(
        cls, groups: DataFrame, binding: Binding, upstream: Upstream, shelf: Shelf
    ) -> StoredEvents:
        def saved(name: str, events: DataFrame) -> DataFrame:
            rows = frames.having(identified(events, binding, upstream), groups)
            return shelf.save(f"stored-events-{name}", rows).rows

        return cls(upstream, saved("before", upstream.before), saved("after", upstream.after))


@dataclass(frozen=True)
class Question:
    binding: Binding
    bindings: Mapping[str, Binding]
    standing: Standing
    doubts: DataFrame
    groups: DataFrame
    """Each group in doubt, once."""
    stored_events: StoredEvents | None
    """For a sink that is built from an events sink."""
    shelf: Shelf
