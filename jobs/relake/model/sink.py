"""The `sinks` section of a job file."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, ValidationInfo, model_validator

from relake.model.values import (
    Frozen,
    Limit,
    Location,
    Name,
    OneOrMore,
    Sql,
    Text,
    beside_the_job,
)


def is_catalog_name(table: str) -> bool:
    part = r"(?:\w+|`[^`]+`)"
    return bool(re.fullmatch(rf"{part}(\.{part}){{1,2}}", table))


def _table(table: str, info: ValidationInfo) -> str:
    return table if is_catalog_name(table) else beside_the_job(table, info)


Key = Annotated[OneOrMore[Sql], Field(min_length=1)]


class Suites(Frozen):
    """Great Expectations suites for a sink. Both are judged before the first write."""

    before: Location | None = None
    """For the table as it is. A table that does not exist yet has nothing to judge."""
    after: Location | None = None
    """For the table as it will be."""


class TableSink(Frozen):
    """What every sink has."""

    table: Annotated[Text, AfterValidator(_table)]
    """A path, a URI, or a catalog name such as `sales.orders`."""
    where: Sql | None = None
    """Drops events before a winner is picked. It never removes a row."""
    on_insert: dict[Text, Sql] = {}
    """Columns written when a row is inserted, and never compared."""
    on_update: dict[Text, Sql] = {}
    """Columns written when a row is changed, and never compared."""
    partition_by: OneOrMore[Text] = ()
    """Partition columns, for a table that relake creates."""
    cluster_by: OneOrMore[Text] = ()
    """Clustering columns, for a table that relake creates."""
    evolve: bool = False
    """Adds the columns that the table lacks."""
    max_removed: Limit = "1%"
    """How many rows may go with no delete event: a share of the range's keys, or a count."""
    look_outside: bool = True
    """Reads beyond the range for the changes that the table cannot vouch for."""
    sole_writer: bool = False
    """Says that nothing else writes this table, so that on S3 it needs no log store."""
    metrics: dict[Text, Sql] = {}
    """Named aggregates, measured before and after."""
    expectations: Suites = Field(default_factory=Suites)
    """Suites for the table before and after."""
    scope: Literal["table", "range"] = "table"
    """What suites and metrics see: the whole table, or the range's keys."""

    @model_validator(mode="after")
    def _has_one_layout(self) -> Self:
        if self.partition_by and self.cluster_by:
            raise ValueError("give `partition_by` or `cluster_by`, not both")
        return self


class ShapedSink(TableSink):
    """A sink whose rows are made from events, one for one."""

    columns: dict[Text, Sql] = {}
    """Each column and its expression. By default, every field."""
    transform: Annotated[str, Field(pattern=r"^[\w.]+:\w+$")] | None = None
    """In place of `columns`: `module:function`, from DataFrame to DataFrame, keeping `_kafka`."""

    @model_validator(mode="after")
    def _has_one_shape(self) -> Self:
        if self.columns and self.transform:
            raise ValueError("give `columns` or `transform`, not both")
        return self


class EventsSink(ShapedSink):
    """One row for each event id."""

    kind: Literal["events"]
    key: OneOrMore[Sql] = ()
    """The stored columns that hold the event id, where relake cannot tell."""


class StateSink(ShapedSink):
    """One row for each key: the newest."""

    kind: Literal["state"]
    key: Key
    """Expressions over the stored columns that identify a row."""
    watermark: OneOrMore[Sql] = ()
    """Expressions over the stored columns, compared in order. With none, Kafka's order decides."""
    of: Name | None = None
    """An events sink to rebuild the touched keys from."""
    delete_when: Sql | None = None
    """Which events delete their key."""
    deleted_column: Text | None = None
    """Keeps a deleted key in the table, with this column true."""
    tombstones: Literal["ignore", "delete"] | None = None
    """What a record with a null value means."""
    partial: Literal["absent", "nulls"] | None = None
    """Events are patches. With `absent` an explicit null clears a column; with `nulls` it keeps."""

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if self.tombstones == "delete" and (self.watermark or self.of):
            raise ValueError(
                "`tombstones: delete` is only for a sink with no `watermark` and no `of`,"
                " because a tombstone has no fields"
            )
        if self.partial and not self.of:
            raise ValueError("`partial` needs `of: <events sink>`, to see a key's earlier patches")
        if self.partial and self.transform:
            raise ValueError("`partial` needs `columns`, not `transform`")
        return self


class HistorySink(ShapedSink):
    """One row for each stretch of time in which a key's tracked columns stood still."""

    kind: Literal["history"]
    of: Name
    """The events sink to rebuild the touched keys from."""
    key: Key
    """The stored columns that identify a thing."""
    effective_at: Sql
    """When an event takes effect."""
    track: OneOrMore[Text] = ()
    """The columns whose change starts a new row. By default, every column."""
    delete_when: Sql | None = None
    """Which events close their key's row."""
    valid_from: Text = "valid_from"
    """The column for a row's start."""
    valid_to: Text = "valid_to"
    """The column for a row's end, which is exclusive, and null while the row is open."""
    is_current: Text = "is_current"
    """The column that marks an open row."""


class TotalsSink(TableSink):
    """Sums for each key, over an events sink."""

    kind: Literal["totals"]
    of: Name
    """The events sink to sum."""
    key: Key
    """The events sink's columns to group by."""
    sums: Annotated[dict[Text, Sql], Field(min_length=1)]
    """Each column, and the expression that it sums."""
    drift: Literal["fix", "keep"] | None = None
    """For totals that disagree with their events: recompute them, or move them by each change."""


Sink = Annotated[EventsSink | StateSink | HistorySink | TotalsSink, Field(discriminator="kind")]


def upstream_of(sink: Sink) -> str | None:
    return None if isinstance(sink, EventsSink) else sink.of
