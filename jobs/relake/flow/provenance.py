"""Who has written each table, and what it has been given: what lets a table vouch for a change.

The workspace's memory of a table is checked against the table's own history on every run.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import takewhile

from relake.flow.run import Run, job_marker
from relake.model.errors import Refused
from relake.model.horizon import Horizon
from relake.model.receipt import Deletes, Memory, Receipt, SinkReceipt, TableMemory
from relake.model.sink import upstream_of
from relake.sinks import state
from relake.sinks.binding import Binding
from relake.systems.tables.table import Commit


@dataclass(frozen=True)
class Provenance:
    past: Memory
    tables: Mapping[str, TableMemory]
    """For each of the job's sinks, as its table is now."""
    bindings: Mapping[str, Binding]

    def vouches(self, name: str) -> bool:
        """Whether the table holds just what this workspace's runs have made of their ranges."""
        table, feeding = self.tables[name], upstream_of(self.bindings[name].sink)
        if feeding is None or self.starts_empty(name):
            return table.exclusive
        return table.exclusive and self.tables[feeding].exclusive and self.follows_its_events(name)

    def first_copies(self) -> Binding | None:
        """An events sink that holds every event so far, each at the place where it came first."""
        for name, binding in self.bindings.items():
            table, has_all = (
                self.tables[name],
                state.is_one_for_each_key(binding) and not binding.sink.where,
            )
            if has_all and table.exclusive and table.caught_up and binding.layout.positioned:
                return binding
        return None

    def starts_empty(self, name: str) -> bool:
        return self.tables[name].exclusive and not self.bindings[name].target.inventory.rows

    def follows_its_events(self, name: str) -> bool:
        feeding = upstream_of(self.bindings[name].sink)
        return feeding is not None and self.tables[name].built_from == self.tables[feeding].name

    def has_what_was_dropped(self, feeding: str, name: str, horizon: Horizon) -> bool:
        """Whether this job's own runs put into `feeding` every event of `name` that Kafka lost."""
        events = self.tables[feeding]
        come = {each.source: each.position for each in self.past.coverage}
        return (
            events.exclusive
            and events.caught_up
            and (events.from_offset_zero or self.follows_its_events(name))
            and all(come.get(key, 0) >= kept.start for key, kept in horizon.retained.items())
        )

    def is_another_jobs_record(self, feeding: str, job: str) -> bool:
        """Whether another job made this events table, and nothing shows that it lost any rows."""
        target = self.bindings[feeding].target
        if self.tables[feeding].made_here or not target.inventory.rows:
            return False
        for commit in target.table.commits():
            is_ours = (commit.marker or "").startswith(job_marker(job))
            if commit.version == 0 if is_ours else _may_purge(commit):
                return False
        return True


def recalled(run: Run, receipt: Receipt, bindings: Mapping[str, Binding]) -> Provenance:
    """Refuses a run from `last-run` that would leave a table short."""
    past, runs = run.workspace.memory(), {entry.run for entry in run.workspace.history()}

    def is_ours(commit: Commit) -> bool:
        found = re.match(rf"{re.escape(job_marker(run.job.name))}run=(\S+)", commit.marker or "")
        return found is not None and found[1] in runs

    tables = {}
    for name, binding in bindings.items():
        unknown = TableMemory(name=f"{receipt.run}/{name}", sink=name, location=binding.sink.table)
        tables[name] = _as_it_is_now(binding, past, unknown, is_ours)
    provenance, request = Provenance(past, tables, bindings), receipt.request
    is_to_write = receipt.action == "run" and not receipt.sequence
    if is_to_write and request and request.start.strip().lower() == "last-run":
        _refuse_tables_left_short(provenance)
    return provenance


def _as_it_is_now(
    binding: Binding, past: Memory, unknown: TableMemory, is_ours: Callable[[Commit], bool]
) -> TableMemory:
    snapshot = binding.target.snapshot
    here = {"sink": binding.name, "location": binding.sink.table}
    awaited = [table for table in past.tables if table.table_id is None]
    if snapshot is None:
        never_made = (t for t in awaited if t.location == binding.sink.table and t.version is None)
        return next(never_made, unknown).but(**here, made_here=True)

    known = next((table for table in past.tables if table.table_id == snapshot.id), None)
    table = _checked(known or unknown, binding, is_ours, whole=bool(known or awaited))
    made_here = bool((table or known or unknown).made_here)
    if known is None and made_here:
        # The run that created the table could not know its id beforehand.
        same = (t for t in awaited if t.location == binding.sink.table or t.sink == binding.name)
        if created := next(same, None):
            table = _checked(created, binding, is_ours, whole=True)
    if table is None:
        table = unknown.but(exclusive=False, checked=snapshot.version, made_here=made_here)
    return table.but(**here, table_id=snapshot.id, version=snapshot.version)


def _checked(
    table: TableMemory, binding: Binding, is_ours: Callable[[Commit], bool], whole: bool
) -> TableMemory | None:
    """With what its newer commits say, or None if they have taken away what the last run left.

    Unless `whole`, the history is read only as far back as another writer's first change.
    """
    assert binding.target.snapshot is not None
    now, checked = binding.target.snapshot.version, -1 if table.checked is None else table.checked
    if now < (table.version or 0):
        return None
    oldest = now + 1
    commits = binding.target.table.commits() if now > checked else ()
    for commit in takewhile(lambda each: each.version > checked, commits):
        oldest = min(oldest, commit.version)
        if commit.version == 0 and is_ours(commit):
            table = table.but(made_here=True)
        elif commit.version <= now and _turns_back(commit, table):
            return None
        elif commit.version <= now and commit.changes_data and not is_ours(commit):
            table = table.but(exclusive=False)
            if not whole:
                break
    # Commits that Delta has cleaned out of its log may have been anyone's.
    return table.but(checked=now, exclusive=table.exclusive and oldest == checked + 1)


def _turns_back(commit: Commit, table: TableMemory) -> bool:
    """Whether the commit takes away what the last run left."""
    if table.version is None or commit.version <= table.version:
        return False
    if commit.operation.startswith("RESTORE"):
        to = str(commit.parameters.get("version")).strip('"')
        return not to.isdigit() or int(to) < table.version
    return "REPLACE TABLE" in commit.operation or commit.operation.startswith("TRUNCATE")


def _may_purge(commit: Commit) -> bool:
    is_an_overwrite = commit.parameters.get("mode") == "Overwrite"
    replaces = commit.operation.startswith(("RESTORE", "REPLACE", "CREATE OR REPLACE"))
    return commit.deletes_rows or (commit.version > 0 and (is_an_overwrite or replaces))


def _refuse_tables_left_short(provenance: Provenance) -> None:
    for name in provenance.tables if provenance.past.coverage else ():
        if not _is_caught_up(provenance, name):
            raise Refused(
                f"sinks.{name}: its table has not been given what earlier runs read: it is new, was"
                " restored or recreated, or was left out of a run. Run once with `--from earliest`,"
                " and then go on from `last-run`."
            )


def _is_caught_up(provenance: Provenance, name: str) -> bool:
    """An empty table takes every key of its events sink."""
    feeding = upstream_of(provenance.bindings[name].sink)
    return provenance.tables[
        feeding if feeding and provenance.starts_empty(name) else name
    ].caught_up


def tables_after(
    provenance: Provenance, receipt: Receipt, deletes: Mapping[str, Deletes | None]
) -> tuple[TableMemory, ...]:
    """The memory of each table once this run is applied, before its commits are known."""
    assert receipt.request is not None
    come = {(c.source, c.topic_id): c.position for c in provenance.past.coverage}
    catches_up = not receipt.request.narrowed and all(
        (span.start == 0 or receipt.request.start.lower() == "earliest")
        and span.arrived >= come.get((span.source, span.topic_id), 0)
        for span in receipt.range
    )
    is_whole = catches_up and not any(span.start or span.compacted for span in receipt.range)
    has_gaps = any(span.missing for span in receipt.range)

    # A second diff leaves alone the sinks that are already written.
    written = {t.sink: t for t in reversed(receipt.memory.tables) if t.sink not in deletes}
    tables = []
    for name, table in provenance.tables.items():
        if name in written:
            tables.append(written[name])
            continue
        feeding = upstream_of(provenance.bindings[name].sink)
        if feeding and (provenance.starts_empty(name) or (is_whole and table.exclusive)):
            table = table.but(built_from=provenance.tables[feeding].name)
        tables.append(
            table.but(
                caught_up=catches_up or not come or _is_caught_up(provenance, name),
                from_offset_zero=is_whole or (table.from_offset_zero and not has_gaps),
                deletes=deletes[name],
            )
        )
    in_use = {table.name for table in tables} | {table.table_id for table in tables} - {None}
    # A sink that is put back later still needs its deletes.
    left_out = (
        t for t in provenance.past.tables if t.deletes and not {t.name, t.table_id} & in_use
    )
    return (*tables, *(table.but(caught_up=False, built_from=None) for table in left_out))


def with_commits(receipt: Receipt) -> Receipt:
    """With each table's id and version in the memory, now that the run has written them."""

    def written(table: TableMemory, sink: SinkReceipt | None) -> TableMemory:
        if sink is None or sink.after is None or sink.table != table.location:
            return table
        is_next = sink.before.version == table.checked
        version = sink.after.version if sink.committed else table.version
        checked = version if is_next else table.checked
        return table.but(table_id=sink.table_id, version=version, checked=checked)

    count = len(receipt.sinks)
    own = (written(t, receipt.sinks.get(t.sink)) for t in receipt.memory.tables[:count])
    return receipt.but(memory=receipt.memory.but(tables=(*own, *receipt.memory.tables[count:])))
