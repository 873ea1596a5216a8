"""Rows that another writer deleted on purpose, which a replay would put back.

The cheapest evidence goes first: the commits' metrics and times, then their predicates and the
statistics of the files that they removed. Only a commit that passes all of those has rows read.
"""

from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from functools import cache
from itertools import islice, takewhile

from pyspark.sql import DataFrame

from relake.changes import hashing, names, order
from relake.changes.changeset import ChangeSet
from relake.changes.names import AT, OUTCOME
from relake.model import sql, types
from relake.model.errors import PassingTrouble, RelakeError, Untrusted
from relake.model.receipt import Bound, SinkReceipt
from relake.model.removal import Removal
from relake.model.sink import StateSink, TotalsSink
from relake.model.timeline import Timeline
from relake.model.times import to_millis
from relake.sinks import shape
from relake.sinks.binding import Binding
from relake.systems import frames
from relake.systems.shelf import Saved, Shelf
from relake.systems.tables import bounds, predicates
from relake.systems.tables.table import Commit, FileStatistics

STAMP = "_rl_stamp"
"""When the row's record was sent, in milliseconds, or 0 where that is not known."""
UPSERTS_READ = 20
"""A live job may delete in every MERGE, and to read them all would be to read its whole past."""
COMMITS_A_QUERY = 50
MOST_FILES = 50
"""The statistics of more files than this would rule out little, and make a very long condition."""


def deleted_on_purpose(
    binding: Binding,
    sink: SinkReceipt,
    changes: ChangeSet,
    timeline: Timeline | None,
    delete_events: Callable[[], DataFrame],
    shelf: Shelf,
) -> Removal | None:
    """The newest commit of another writer that removed keys which `changes` would insert.

    `delete_events` gives the deletes of those keys in the whole log. It is called only when a
    commit has removed such keys, and a delete event could account for that.
    """
    if not sink.inserted or binding.target.snapshot is None:
        return None
    inserted = changes.decided.where(f"{OUTCOME} = 'inserted'")
    inserted = frames.extend(inserted, {STAMP: _stamp(binding, timeline)})
    commits = _deleting_commits(binding, inserted, timeline)
    key_columns = set(map(sql.plain_name, binding.layout.key))
    within = [bound for bound in sink.effect.reach if bound.column in key_columns]

    for commit, possible in _suspects(commits, binding, inserted, shelf):
        asked = inserted.where(possible)
        removed = _removed_by(commit, asked, binding, within, shelf)
        if removed is None:
            count = _judged_without_files(commit, asked, binding)
        elif removed.count and _deletes_rows(binding):
            count = _with_no_event(commit, removed.rows, binding, delete_events).count()
        else:
            count = removed.count
        if count:
            return Removal(
                version=commit.version,
                operation=commit.operation,
                time=commit.time,
                rows=count,
                certain=removed is not None,
            )
    return None


def _stamp(binding: Binding, timeline: Timeline | None) -> str:
    # A total has no record of its own, and is no older than the range that changes it.
    if isinstance(binding.sink, TotalsSink):
        return f"{timeline.start * 1000 if timeline else 0}L"
    stamp = f"unix_millis({AT}.timestamp)"
    return f"if({stamp} <= {to_millis(datetime.now(UTC))}, {stamp}, 0L)"


def _deletes_rows(binding: Binding) -> bool:
    sink = binding.sink
    is_hard = isinstance(sink, StateSink) and not sink.deleted_column
    return is_hard and shape.deletes(sink) != "false"


def _applies_events(commit: Commit, binding: Binding) -> bool:
    """Whether it is shaped like a consumer's write of a batch, and not like an erasure."""
    return commit.is_an_upsert and _deletes_rows(binding)


def _deleting_commits(
    binding: Binding, inserted: DataFrame, timeline: Timeline | None
) -> Iterator[Commit]:
    """Newest first, back to the oldest record that is to be inserted."""

    @cache
    def oldest() -> int:
        return int(frames.measured(inserted, {STAMP: f"min({STAMP})"})[STAMP])

    def is_since(commit: Commit) -> bool:
        time = to_millis(commit.time)
        return bool(timeline and time >= timeline.start * 1000) or time >= oldest()

    upserts = 0
    for commit in takewhile(is_since, binding.target.table.commits()):
        if commit.deletes_rows and not commit.is_relakes:
            is_routine = _applies_events(commit, binding)
            upserts += is_routine
            if not is_routine or upserts <= UPSERTS_READ:
                yield commit


def _suspects(
    commits: Iterator[Commit], binding: Binding, inserted: DataFrame, shelf: Shelf
) -> Iterator[tuple[Commit, str]]:
    """The commits that may have removed inserted rows, each with SQL for those rows."""
    layout, snapshot = binding.layout, binding.target.snapshot
    assert snapshot is not None
    # A stored row may differ from the wanted one in anything but its key.
    key_columns = set(map(sql.plain_name, layout.key))
    keyed = types.Struct({c: kind for c, kind in layout.columns.fields.items() if c in key_columns})

    def with_rows(conditions: Sequence[tuple[Commit, str]]) -> list[tuple[Commit, str]]:
        counts = {str(c.version): f"count_if({sql.holds(rows)})" for c, rows in conditions}
        found = frames.measured(inserted, counts) if counts else {}
        return [(commit, rows) for commit, rows in conditions if found[str(commit.version)]]

    def named_by(commit: Commit) -> str:
        is_earlier = f"{STAMP} <= {to_millis(commit.time)}"
        return sql.all_of([is_earlier, predicates.may_match(commit.delete_predicate, keyed)])

    while batch := list(islice(commits, COMMITS_A_QUERY)):
        if not (named := with_rows([(commit, named_by(commit)) for commit in batch])):
            continue
        versions = [commit.version for commit, _ in named]
        with shelf.engine.explaining():
            files = binding.target.table.removed_files(snapshot, versions)
        yield from with_rows(
            [(c, sql.all_of([rows, _in_any(files.get(c.version), keyed)])) for c, rows in named]
        )


def _in_any(files: Sequence[FileStatistics] | None, columns: types.Struct) -> str:
    if not files or len(files) > MOST_FILES:
        return "true"
    return sql.any_of(bounds.condition(bounds.of_file(file, columns)) for file in files)


def _was(column: str) -> str:
    return f"_rl_was_{column}"


def _removed_by(
    commit: Commit, asked: DataFrame, binding: Binding, within: Sequence[Bound], shelf: Shelf
) -> Saved | None:
    """Each key that the commit removed, with the row that it had. None if that cannot be read."""
    layout, target = binding.layout, binding.target
    keys, marks = names.keys(layout), names.marks(layout)
    content = hashing.row_hash(layout.columns, layout.compared)
    ours = frames.select(asked, frames.as_they_are([*keys, AT]) | {"_rl_content": content})
    theirs = {_was(column): column for column in [*marks, AT]} | {_was("content"): content}
    try:
        with shelf.engine.explaining():
            if (earlier := target.at(commit.version - 1)).snapshot is None:
                return None
            before = frames.having(earlier.rows(within), frames.only(ours, keys))
            held = shelf.save("held", frames.select(before, frames.as_they_are(keys) | theirs))
            if not held.count:
                return held
            after = frames.only(target.at(commit.version).rows(within), keys)
            stayed = frames.having(after, frames.only(held.rows, keys).distinct())
            gone = order.newest(
                frames.lacking(held.rows, stayed), keys, _was(AT), list(map(_was, marks))
            )
            return shelf.save("removed", frames.beside(gone, ours, keys))
    except RelakeError as error:
        if isinstance(error, PassingTrouble | Untrusted) and "FileNotFound" not in str(error):
            raise
        return None  # VACUUM has taken the files, or the log no longer reaches that version


def _judged_without_files(commit: Commit, asked: DataFrame, binding: Binding) -> int:
    if _applies_events(commit, binding):
        return 0
    return asked.where(predicates.may_match(commit.delete_predicate, binding.produced)).count()


def _with_no_event(
    commit: Commit, removed: DataFrame, binding: Binding, delete_events: Callable[[], DataFrame]
) -> DataFrame:
    """The removed keys that no delete event accounts for."""
    keys, marks = names.keys(binding.layout), names.marks(binding.layout)
    came_first = f"coalesce(unix_millis(_rl_deleted_at.timestamp), 0) <= {to_millis(commit.time)}"
    accounts, doubted = [came_first], removed
    if not _applies_events(commit, binding):
        # A key may be deleted, created again and then erased. The event accounts only for the
        # removal of a row that is older than it, which the wanted row is not.
        doubted = removed.where(f"_rl_content != {_was('content')} or {order.later(AT, _was(AT))}")
        if not doubted.count():
            return removed
        on_a_tie = order.later(_was(AT), "_rl_deleted_at")
        accounts.append(f"not {order.greater(list(map(_was, marks)), marks, on_a_tie)}")
    deletes = frames.having(delete_events(), frames.only(doubted, keys))
    deletes = frames.select(deletes, frames.as_they_are([*keys, *marks]) | {"_rl_deleted_at": AT})
    explained = frames.beside(deletes, doubted, keys).where(sql.all_of(accounts))
    return frames.lacking(removed, frames.only(explained, keys))
