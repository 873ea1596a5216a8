"""Telling a change that the database made twice from one that Debezium sent twice.

A change's id is its position and a digest of it. Equal rows of a table with no key share both,
and so does a row that one transaction changes back and forth. Each repeat gets a suffix, and a
resent change gets the suffix that it had. The first has none, since tables already hold that id.
"""

from collections.abc import Sequence

from pyspark.sql import DataFrame

from relake.changes.names import AT
from relake.model.envelopes import CDC, DELIVERY
from relake.model.records import KAFKA, RECORD
from relake.systems import frames
from relake.systems.shelf import Saved, Shelf

ID, TIME = "_rl_change", "_rl_time"
RESTART_MILLIS = 2_000
"""A connector takes longer than this to restart, and far less between the rows of a statement."""
PLACE = ["topic", "partition", "offset"]


def new_ids(events: DataFrame, stored: DataFrame | None, shelf: Shelf) -> Saved | None:
    """The RECORD and ID of each repeat. `stored` has an events sink's ID, TIME and AT."""
    changes = _changes(events)
    ambiguous = changes.where("statement is not null")
    suspects = frames.repeated(ambiguous, ["digest"])
    held = None
    if stored is not None:
        held = frames.having(_held(stored), frames.only(ambiguous, ["digest"]).distinct())
        held = shelf.save("held", held).rows
        elsewhere = frames.lacking(held, frames.only(ambiguous, PLACE))
        suspects = frames.stacked(suspects, elsewhere).distinct()
    found = shelf.save("suspects", suspects)
    if not found.count:
        return None
    numbered = frames.having(shelf.save("numbered", _numbered(changes)).rows, found.rows)
    if held is not None:
        numbered = _after_those_held(shelf.save("repeated", numbered).rows, held)
    numbered = shelf.save("counted", numbered).rows
    timed = frames.beside(numbered, _times_with_no_suffix(numbered, held), ["digest"])
    suffix = (
        "concat(if(time is null or time <=> plain_time, '', concat('-t', cast(time as string))),"
        " if(number > 0, concat('-', cast(number as string)), ''))"
    )
    renamed = frames.extend(timed, {"suffix": suffix}).where("suffix != ''")
    saved = shelf.save(
        "ids", frames.select(renamed, {RECORD: RECORD, ID: "concat(digest, suffix)"})
    )
    return saved if saved.count else None


def kept_ids(events: DataFrame, stored: Sequence[DataFrame], shelf: Shelf) -> Saved | None:
    """The suffixes that tables hold for these very records, whose range may lack the first."""
    if not stored:
        return None
    held = _held(frames.stacked(*stored)).where(f"{ID} != digest")
    ids = frames.grouped(held, [*PLACE, "digest"], {ID: f"max({ID})"})
    found = frames.beside(_changes(events).where("row is not null"), ids, [*PLACE, "digest"])
    saved = shelf.save("kept", frames.only(found.where(f"{ID} is not null"), [RECORD, ID]))
    return saved if saved.count else None


def digest_of(change: str) -> str:
    """SQL for an id without its suffix."""
    return f"substring_index({change}, '-', 2)"


def _placed(at: str) -> dict[str, str]:
    return {part: f"{at}.{part}" for part in PLACE} | {"stamp": f"unix_millis({at}.timestamp)"}


def _changes(events: DataFrame) -> DataFrame:
    delivery = {part: f"{DELIVERY}.{part}" for part in ("statement", "row", "sent", "is_scan")}
    return frames.select(
        events,
        {RECORD: RECORD, "digest": f"{CDC}.id", "attempt": f"{KAFKA}.attempt"}
        | {"clock": f"unix_millis({CDC}.time)"}
        # A scan is stamped with the connector's clock, which says nothing about the change.
        | {"time": f"if({DELIVERY}.is_scan, null, unix_millis({CDC}.time))"}
        | delivery
        | _placed(KAFKA),
    )


def _held(stored: DataFrame) -> DataFrame:
    parts = {"digest": digest_of(ID), ID: ID, TIME: f"unix_millis({TIME})"}
    return frames.select(stored.where(f"{AT}.offset is not null"), parts | _placed(AT))


def _numbered(changes: DataFrame) -> DataFrame:
    """Counts each change's repeats within one sending of its statement.

    A sending ends where a partition goes on to another statement, or where the connector pauses
    and then begins the statement again.
    """
    in_the_log = "order by offset, attempt"
    previous = f"lag(statement) over (partition by topic, partition {in_the_log})"
    rows = frames.extend(changes, {"enters": f"if({previous} <=> statement, 0, 1)"})
    # Records with no key are spread over the partitions, so only the connector's clock orders them.
    spread = {"lane": "if(row is null, -1, partition)", "turn": "if(row is null, sent, 0)"}
    rows = frames.extend(rows.where("statement is not null"), spread)
    as_sent = "order by turn, partition, offset, attempt"
    lane = f"over (partition by topic, lane, statement {as_sent})"
    of_row = f"over (partition by topic, lane, statement, row {as_sent})"
    restarts = (
        f"sent - lag(sent) {lane} >= {RESTART_MILLIS} and digest = first_value(digest) {lane}"
        f" and not (is_scan and clock <=> lag(clock) {lane})"
    )
    # A row with a key cannot change in the same way twice running, and a redriven record is a copy.
    is_echo = (
        f"(row is not null and digest = lag(digest) {of_row} and time <=> lag(time) {of_row})"
        f" or (partition = lag(partition) {lane} and offset = lag(offset) {lane})"
    )
    flags = {"restarts": f"if({restarts}, 1, 0)", "counts": f"if({is_echo}, 0, 1)"}
    sending = {
        "visit": f"sum(enters) over (partition by topic, partition, statement {in_the_log})",
        "session": f"sum(restarts) {lane}",
    }
    rows = frames.extend(frames.extend(rows, flags), sending)
    so_far = f"sum(counts) over (partition by topic, digest, time, visit, session {as_sent})"
    return frames.extend(rows, {"number": f"greatest({so_far} - 1, 0)"})


def _after_those_held(numbered: DataFrame, held: DataFrame) -> DataFrame:
    """A range may begin within a sending, whose other repeats the table then holds."""
    change = ["topic", "digest"]
    begins = {"first": "min(offset)", "began": "min(stamp)"}
    kinds = {"keyless": "max(row is null)", "scanned": "max(is_scan)"}
    others = frames.lacking(held, frames.only(numbered, PLACE))
    others = frames.beside(others, frames.grouped(numbered, change, begins | kinds), change)
    just_before = f"abs(began - stamp) < {RESTART_MILLIS}"
    others = others.where(
        f"if(keyless, scanned or {just_before}, {just_before} and offset < `first` - 1)"
    )
    counts = frames.grouped(others, ["topic", "digest", TIME], {"earlier": "count(*)"})
    # The rows of a scan count whatever their clock, and other changes only at their own time.
    by_time = frames.select(counts, frames.as_they_are([*change, "earlier"]) | {"time": TIME})
    in_all = frames.grouped(counts, change, {"scanned_earlier": "sum(earlier)"})
    rows = frames.beside(frames.beside(numbered, by_time, [*change, "time"]), in_all, change)
    earlier = "if(visit = 1 and session = 0, if(is_scan, scanned_earlier, earlier), null)"
    rows = frames.extend(rows, {"number": f"number + coalesce({earlier}, 0)"})
    return frames.only(rows, numbered.columns)


def _times_with_no_suffix(numbered: DataFrame, held: DataFrame | None) -> DataFrame:
    """A new server's log may repeat a position. The time that the table holds keeps the bare id."""
    times = frames.grouped(numbered, ["digest"], {"plain_time": "max(time)"})
    if held is None:
        return times
    # A record's own time is taken over the table's, which may be damaged.
    read = frames.grouped(numbered, PLACE, {"time": "max(time)"})
    bare = frames.beside(held.where(f"{ID} = digest"), read, PLACE)
    kept = frames.grouped(bare, ["digest"], {"kept": f"max(coalesce(time, {TIME}))"})
    times = frames.beside(times, kept, ["digest"])
    return frames.select(times, {"digest": "digest", "plain_time": "coalesce(kept, plain_time)"})
