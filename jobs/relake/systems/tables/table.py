"""What relake needs of a Delta table."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Protocol

from pyspark.sql import DataFrame

from relake.model import types
from relake.model.errors import PassingTrouble
from relake.model.receipt import Bound, Effect, Layout
from relake.systems.parquet import Flagged

ACTION, PLANNED_HASHES, COPIES, KEYLESS = "_rl_action", "_rl_planned", "_rl_copies", "_rl_keyless"
MARKER_PREFIX = "relake job="
KEEP_THE_ROWS = (
    *("OPTIMIZE", "REORG", "VACUUM", "COMPUTE STATS", "CLUSTER BY", "UPGRADE "),
    *("SET ", "UNSET ", "ADD ", "CHANGE COLUMN", "DROP CONSTRAINT", "UPDATE FIELD METADATA"),
    "UPDATE TABLE METADATA",
)
ADD_NO_ROWS = ("DELETE", "TRUNCATE", "UPDATE", "RESTORE", "FSCK")
DELETED_ROWS_METRICS = (
    *("numDeletedRows", "numTargetRowsDeleted"),  # Spark's
    *("num_deleted_rows", "num_target_rows_deleted"),  # delta-rs's
)
FileStatistics = Mapping[str, Any]
"""Of one data file: `min.COLUMN`, `max.COLUMN` and `null_count.COLUMN`, where they are known."""


@dataclass(frozen=True)
class Snapshot:
    version: int
    id: str
    path: str
    schema: Mapping[str, Any]
    """As the Delta log has it, with nullability and column metadata."""
    partition_by: tuple[str, ...] = ()
    properties: Mapping[str, str] = field(default_factory=dict)

    @property
    def columns(self) -> types.Struct:
        columns = types.from_json(self.schema)
        assert isinstance(columns, types.Struct)
        return columns

    def annotated(self, key: str) -> dict[str, Any]:
        """The columns whose metadata has `key`, with its value."""
        fields = self.schema["fields"]
        return {f["name"]: f["metadata"][key] for f in fields if key in f["metadata"]}

    @property
    def constraints(self) -> dict[str, str]:
        prefix = "delta.constraints."
        named = self.properties.items()
        return {key.removeprefix(prefix): sql for key, sql in named if key.startswith(prefix)}

    @property
    def has_required_columns(self) -> bool:
        return not all(each["nullable"] for each in self.schema["fields"])

    @property
    def has_required_nested_fields(self) -> bool:
        nested = json.dumps([each["type"] for each in self.schema["fields"]])
        return bool(re.search(r'"(nullable|containsNull|valueContainsNull)": false', nested))


def overtaken(location: str) -> PassingTrouble:
    """Another writer committed first, and nothing of ours landed."""
    return PassingTrouble(
        f"Another writer keeps committing to {location} before this run can. Pause it or lengthen"
        " its trigger, and run again."
    )


def needs_column_mapping(columns: types.Struct) -> bool:
    """Spark will not create a table with these characters in a name without it."""
    return any(re.search(r"[ ,;{}()\n\t=]", name) for name in types.field_names(columns))


@dataclass(frozen=True)
class Commit:
    version: int
    operation: str
    marker: str | None
    files_added: int
    files_removed: int
    time: datetime
    parameters: Mapping[str, str]
    """The operation's own, such as a DELETE's `predicate` or a RESTORE's `version`."""
    rows_deleted: int | None = None
    """None where its metrics do not say."""

    @property
    def is_relakes(self) -> bool:
        return (self.marker or "").startswith(MARKER_PREFIX)

    @property
    def deletes_rows(self) -> bool:
        """Whether it was told to remove rows, and may have. An overwrite only loses them."""
        clauses = ("matchedPredicates", "notMatchedBySourcePredicates")
        can_delete = self.operation in ("DELETE", "TRUNCATE") or (
            self.operation == "MERGE" and any(self._does("delete", each) for each in clauses)
        )
        return can_delete and self.rows_deleted != 0

    @property
    def is_an_upsert(self) -> bool:
        """A MERGE that inserts too, and deletes only the keys that its source names."""
        sweeps = self._does("delete", "notMatchedBySourcePredicates")
        return self._does("insert", "notMatchedPredicates") and not sweeps

    @property
    def delete_predicate(self) -> str | None:
        return self.parameters.get("predicate") if self.operation == "DELETE" else None

    @property
    def adds_rows(self) -> bool:
        return self.changes_data and not self.operation.startswith(ADD_NO_ROWS)

    def _does(self, action: str, clause: str) -> bool:
        return bool(re.search(rf'"actionType": ?"{action}"', str(self.parameters.get(clause))))

    @property
    def changes_data(self) -> bool:
        """An operation that is not known to leave the rows alone is taken to change them."""
        if self.operation.startswith(KEEP_THE_ROWS):
            return False
        is_a_plain_write = self.operation.startswith(("CREATE TABLE", "WRITE"))
        if is_a_plain_write and (self.version == 0 or self.parameters.get("mode") == "Append"):
            return self.files_added > 0
        return True


def rows_deleted(metrics: Mapping[str, Any]) -> int | None:
    """A DELETE of whole files may count no rows, so it is 0 only if no file went."""
    rows = next((int(metrics[key]) for key in DELETED_ROWS_METRICS if key in metrics), None)
    files = int(metrics.get("numRemovedFiles", metrics.get("num_removed_files", 0)))
    return None if files and not rows else rows


@dataclass(frozen=True)
class Inventory:
    """What the log says is live."""

    files: int
    rows: int


@dataclass(frozen=True)
class Written:
    """The rows that a commit writes."""

    rows: DataFrame
    saved: Flagged | None = None
    """The same as they lie in the workspace, for a writer that can do without a query."""


@dataclass(frozen=True)
class Merge:
    """One commit. Its source has an ACTION for each row:

    - `update` replaces the one row with its key, and `delete` removes every row with its key;
    - `insert` adds a row for a key that has none;
    - `reinsert` has a null key, so that it matches nothing, and follows a `delete`.
    """

    sources: Callable[[], Sequence[DataFrame]]
    """Builds the source, in parts that each fit in memory."""
    written: Written
    """Enough by themselves, if no row is removed and the commit can be tied to a version."""
    layout: Layout
    effect: Effect
    keys: Sequence[str]
    """The source's columns for `layout.key`."""
    planned_marks: Mapping[str, str]
    """Each watermark column, and the source's column with the value that the plan saw there."""
    row_hash: str
    """SQL over the target, to find in PLANNED_HASHES."""
    marker: str
    bytes: int
    """About what the source takes, uncompressed."""


class Table(Protocol):
    location: str

    def snapshot(self, version: int | None = None) -> Snapshot | None:
        """The newest by default. None where there is no table."""

    def rows(self, snapshot: Snapshot, within: Sequence[Bound] = ()) -> DataFrame: ...

    def inventory(self, snapshot: Snapshot) -> Inventory: ...

    def commits(self) -> Iterator[Commit]:
        """Newest first, as far back as the log goes."""

    def removed_files(
        self, snapshot: Snapshot, versions: Sequence[int]
    ) -> Mapping[int, Sequence[FileStatistics]]:
        """From the log alone. A version is left out where the log can no longer tell."""

    def whole_files(self, snapshot: Snapshot, region: Sequence[Bound]) -> list[Bound]:
        """Bounds that hold every row of every file that has a row in `region`."""

    def create(self, written: Written, layout: Layout, marker: str) -> None: ...

    def add_columns(self, columns: types.Struct, marker: str) -> None: ...

    def merge(self, merge: Merge, onto: Snapshot) -> None:
        """Raises `overtaken`, with nothing written, unless the rows are still those of `onto`."""
