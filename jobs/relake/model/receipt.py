"""The receipt: what a run read, what it changed, and how that was proven."""

import json
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, PlainSerializer, PlainValidator

from relake.model import types
from relake.model.coverage import Coverage
from relake.model.range import Range, Request, Span, Window
from relake.model.records import KAFKA, POSITION
from relake.model.removal import Removal
from relake.model.timeline import Timeline
from relake.model.values import Frozen

FORMAT = 2
OUTCOMES = ("inserted", "updated", "repaired", "deleted", "unchanged", "stale")
Status = Literal[
    "planned",
    "applied",
    "refused",
    "interrupted",
    "unproven",
    "undone",
    "matches",
    "differs",
    "unchecked",
]


Columns = Annotated[
    types.Struct,
    PlainValidator(
        lambda it: it if isinstance(it, types.Struct) else types.from_json(json.loads(it))
    ),
    PlainSerializer(lambda columns: json.dumps(types.to_json(columns), separators=(",", ":"))),
]


class Part(Frozen):
    """Keys may be added within a format version, so unknown ones are passed over."""

    # Only a job file's keys are described to users, and finding a docstring means parsing source.
    model_config = ConfigDict(extra="ignore", use_attribute_docstrings=False)


class Records(Part):
    """Every offset of the range, each in one bucket."""

    offsets: int = 0
    no_record: int = 0
    after_window: int = 0
    filtered: int = 0
    tombstones: int = 0
    quarantined: int = 0
    duplicates: int = 0
    accepted: int = 0


class Reason(Part):
    """One cause of quarantine."""

    kind: str = Field(alias="class")
    reason: str
    records: int
    example: str
    """A record with this fault, as `topic:partition@offset`."""


class Check(Part):
    stage: Literal["source", "before", "after"]
    sink: str | None = None
    name: str
    passed: bool
    expected: str
    observed: str
    severity: Literal["critical", "warning", "info"] = "critical"
    """Only a critical check's failure stops a run."""


class TableState(Part):
    version: int | None
    """None where the table does not exist."""
    rows: int
    files: int | None = None
    """How many hold its rows. It is not predicted."""
    covered: int
    """How many of the rows the checksum covers."""
    checksum: str
    metrics: dict[str, str | None] = {}


class Bound(Part):
    """A closed interval on one column. The ends are text, to be cast to `type`."""

    column: str
    type: str
    low: str
    high: str


class Layout(Part):
    """How a sink's rows lie in its table: all that a merge needs besides the rows."""

    columns: Columns
    """The table's columns after the run."""
    key: tuple[str, ...]
    watermark: tuple[str, ...] = ()
    compared: tuple[str, ...]
    """The columns that the job produces."""
    generated: tuple[str, ...] = ()
    """The columns that Delta fills in."""
    clocked: dict[str, dict[str, str]] = {}
    """For `insert` and `update`: the columns that are computed at the moment of the commit."""
    masked: tuple[str, ...] = ()
    """The columns whose values may not be shown."""
    added: tuple[str, ...] = ()
    """The columns that the table lacks so far."""
    partition_by: tuple[str, ...] = ()
    cluster_by: tuple[str, ...] = ()

    @property
    def positioned(self) -> bool:
        return self.columns.fields.get(KAFKA) == POSITION

    @property
    def proven(self) -> list[str]:
        """The columns whose values are known before the commit, and so are in the checksum."""
        unknown = set(self.generated).union(*self.clocked.values())
        return [column for column in self.columns.fields if column not in unknown]


class Effect(Part):
    """A saved change set, and what merging it does to a table."""

    folder: str
    removes: int = 0
    adds: int = 0
    removed_checksum: str = "0"
    added_checksum: str = "0"
    region: tuple[Bound, ...] = ()
    """Bounds that hold every row that the merge replaces."""
    reach: tuple[Bound, ...] = ()
    """Bounds that hold every row that the merge writes, too."""
    null_keys: tuple[int, ...] = ()
    """The parts of the key that are null in some row."""
    odd_partitions: bool = False
    """Some partition value is empty, or needs escaping in a path."""
    partitions: int = 0
    """How many partitions it writes to."""


class SinkReceipt(Part):
    kind: str
    table: str
    table_id: str | None = None
    inserted: int = 0
    updated: int = 0
    repaired: int = 0
    deleted: int = 0
    unchanged: int = 0
    stale: int = 0
    unsure: int = 0
    """Keys that were left as they are, because the evidence to change them could not be had."""
    deduplicated: int = 0
    """Surplus copies removed."""
    repositioned: int = 0
    """Unchanged rows whose `_kafka` moved forward."""
    unexplained: int = 0
    """Rows that no record explains: found by `verify --full`."""
    beyond_retention: int = 0
    """Unexplained rows that may be older than the oldest record kept."""
    kept: int = 0
    """For an undo: keys that another writer has changed since, and that were left alone."""
    indistinct: int = 0
    """For an undo: keys taken back that another writer may have written too, with equal values."""
    deleted_by: Removal | None = None
    """Another writer's commit that removed some of the `inserted` rows. A run is refused."""
    log_end: int | None = None
    """Where a delete event could overtake an insert: the sum of the log's end offsets as read."""
    changed_columns: dict[str, int] = {}
    timeline: tuple[int, ...] = ()
    """For each slot of the run's timeline, the keys that differed and whose winner lies in it."""
    examples: tuple[dict[str, Any], ...] = ()
    """A few changed keys, with their values before and after. Masked fields are hidden."""
    before: TableState
    predicted: TableState
    after: TableState | None = None
    """Read back from the commit. None until then."""
    checksum_covers: tuple[Bound, ...] = ()
    """The rows that the checksums cover. With no bounds, the whole table."""
    layout: Layout
    effect: Effect

    @property
    def differences(self) -> int:
        changed = self.inserted + self.updated + self.repaired + self.deleted
        return changed + self.deduplicated + self.unexplained

    @property
    def writes(self) -> bool:
        return bool(self.effect.removes or self.effect.adds)

    @property
    def committed(self) -> bool:
        return self.after is not None and self.after.version != self.before.version


class Deletes(Part):
    """A sink's remembered deletes."""

    definition: tuple[str, ...]
    """The key and watermark that they were computed with."""
    folders: tuple[str, ...] = ()


class TableMemory(Part):
    """What a job knows of one table. It goes by the table's id, so a sink may be renamed."""

    name: str
    """Tells this entry from any other, also from an earlier one for the same table."""
    sink: str
    location: str
    table_id: str | None = None
    """None until the table exists."""
    version: int | None = None
    """Where the last run left the table."""
    checked: int | None = None
    """The table's history has been read up to this version."""
    exclusive: bool = True
    """Only this workspace's runs have changed its data."""
    made_here: bool = False
    """This job created it."""
    caught_up: bool = False
    """It was given everything that `last-run` has passed."""
    from_offset_zero: bool = False
    """It was given every record from the start of each partition."""
    built_from: str | None = None
    """The `name` of the events table whose every change it has followed."""
    deletes: Deletes | None = None


class Memory(Part):
    """What a job carries from one applied run to the next."""

    coverage: tuple[Coverage, ...] = ()
    tables: tuple[TableMemory, ...] = ()
    quarantine: tuple[str, ...] = ()
    """The workspace folders that hold the open quarantine entries."""


class Receipt(Part):
    format: int = FORMAT
    job: str
    run: str
    run_id: str | None = None
    """The scheduler's own name for the run."""
    status: Status
    action: Literal["run", "verify", "undo"] = "run"
    problem: str | None = None
    """Why the run was refused, interrupted or unproven, and what to do next."""
    engine: str
    engine_reason: str
    started: datetime
    seconds: float = 0
    request: Request | None = None
    range: tuple[Span, ...] = ()
    window: Window = Field(default_factory=Window)
    cluster_id: str | None = None
    gaps: tuple[str, ...] = ()
    replace: dict[str, str] = {}
    restore_deleted: bool = False
    """The run may put back rows that another writer deleted."""
    full: bool = False
    records: Records = Field(default_factory=Records)
    timeline: Timeline | None = None
    corrections: int = 0
    """Event ids whose copies differed, so that the last one stood."""
    looked_outside: int = 0
    """How many offsets beyond the range were read."""
    left_to_appender: int = 0
    """How many recent offsets were cut from the range, since a live job has yet to write them."""
    resumed: tuple[str, ...] = ()
    """The interrupted runs that this command finished first."""
    resolved: int = 0
    """Quarantine entries that this run accepted."""
    quarantine_reasons: tuple[Reason, ...] = ()
    unknown_fields: tuple[str, ...] = ()
    sinks: dict[str, SinkReceipt] = {}
    checks: tuple[Check, ...] = ()
    undoes: tuple[str, ...] = ()
    sequence: int = 0
    """The run's place in the job's history, from when it starts to write. Otherwise 0."""
    follows: int = 0
    """The sequence number of the history that the run was planned against."""
    memory: Memory = Field(default_factory=Memory)
    """The job's memory once this run is applied."""
    reading_digest: str = ""
    writing_digest: str = ""

    @property
    def fixed_range(self) -> Range:
        return Range(spans=self.range, window=self.window, cluster_id=self.cluster_id)

    @property
    def wrote(self) -> bool:
        return any(sink.committed for sink in self.sinks.values())

    @property
    def compared(self) -> int:
        """How many keys got an outcome."""
        counts = (*OUTCOMES, "unsure")
        return sum(getattr(sink, count) for sink in self.sinks.values() for count in counts)

    @property
    def unsure(self) -> int:
        return sum(sink.unsure for sink in self.sinks.values())

    @property
    def failed_checks(self) -> list[Check]:
        return [c for c in self.checks if not c.passed and c.severity == "critical"]
