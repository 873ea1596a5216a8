"""A job: one source, and the tables that it feeds."""

from datetime import timedelta
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import (
    AfterValidator,
    Field,
    SecretStr,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)

from relake.model.causes import CausePattern
from relake.model.envelopes import for_changes, timed
from relake.model.sink import EventsSink, Sink, upstream_of
from relake.model.source import Source
from relake.model.values import Duration, Frozen, Location, Name, Size

EngineChoice = Literal["auto", "spark", "embedded"]


def _known_zone(zone: str) -> str:
    try:
        ZoneInfo(zone)
    except ZoneInfoNotFoundError, ValueError, OSError:
        raise ValueError(f"{zone!r} is not a time zone: use a name such as Asia/Seoul") from None
    return zone


class Job(Frozen):
    """The top level of a job file."""

    name: Name
    """Names the job in receipts and commits."""
    workspace: Location
    """A path or URI for receipts, saved rows, quarantine and remembered deletes."""
    timezone: Annotated[str, AfterValidator(_known_zone)] | None = None
    """Reads times that name no zone. Expressions run in it, else in UTC."""
    engine: EngineChoice = "auto"
    """Which engine runs the job."""
    memory: Size | None = None
    """The most that a run takes on one machine, such as `4GB`. By default half of what there is."""
    keep: Duration = timedelta(days=30)
    """How long a run's saved rows stay, and so how long it can be undone."""
    retry_for: Duration = timedelta(minutes=2)
    """How long passing faults are retried."""
    spark: dict[str, SecretStr] = {}
    """Settings for the `spark` engine."""
    source: Source
    """Where the records are, and how they become events."""
    sinks: dict[Name, Sink] = Field(default_factory=dict)
    """The tables to write, by name."""
    dead_letter_causes: tuple[CausePattern, ...] = ()
    """Patterns that `relake dlq` tries, in order, before its own."""

    @model_validator(mode="before")
    @classmethod
    def _patches_need_absence(cls, written: Any) -> Any:
        match written:
            case {"source": dict(source), "sinks": dict(sinks)} if any(
                isinstance(sink, dict) and sink.get("partial") == "absent"
                for sink in sinks.values()
            ):
                return {**written, "source": {**source, "track_absent": True}}
        return written

    @field_validator("sinks", mode="wrap")
    @classmethod
    def _changes_give_defaults(
        cls, written: Any, validate: ValidatorFunctionWrapHandler, info: ValidationInfo
    ) -> Any:
        if getattr(info.data.get("source"), "envelope", None) != "debezium":
            return validate(written)
        return for_changes(validate(timed(written)))

    @model_validator(mode="after")
    def _sinks_fit_together(self) -> Self:
        tables: dict[str, str] = {}
        for name, sink in self.sinks.items():
            upstream = upstream_of(sink)
            if upstream and not isinstance(self.sinks.get(upstream), EventsSink):
                raise ValueError(f"sinks.{name}.of: {upstream!r} is not an events sink of this job")
            if (other := tables.setdefault(sink.table, name)) != name:
                raise ValueError(f"sinks.{name}.table: sink {other!r} writes the same table")
            if f"{self.workspace}/".startswith(f"{sink.table}/"):
                raise ValueError(f"workspace: move it out of sink {name!r}, or VACUUM deletes it")
        return self

    @property
    def sinks_in_order(self) -> dict[str, Sink]:
        """Every sink, after the one that it is built from."""
        return dict(sorted(self.sinks.items(), key=lambda named: bool(upstream_of(named[1]))))

    @property
    def has_suites(self) -> bool:
        suites = [sink.expectations for sink in self.sinks.values()]
        return bool(self.source.expectations) or any(each.before or each.after for each in suites)
