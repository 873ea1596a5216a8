"""Event ids that are unique only within their topic, which would pass for corrections."""

from pyspark.sql import DataFrame

from relake.changes import dedup, hashing, names
from relake.changes.names import AT
from relake.model import sql
from relake.model.errors import Refused
from relake.model.origin import OF_FAILURES
from relake.model.records import KAFKA
from relake.model.sink import EventsSink
from relake.model.source import Source
from relake.sinks.binding import Binding
from relake.systems import frames


def refuse_clashes_in_the_range(copies: DataFrame, source: Source) -> None:
    """`copies` is from `dedup.copies`. An id clashes if its topics have no version in common."""
    if len(source.topics) == 1 or not _may_clash(source):
        return
    ids = [column for column in copies.columns if column.startswith(dedup.ID)]
    copies = frames.extend(copies, {"topic": _origin_topic(AT)})
    topics = {"one": "min(topic)", "other": "max(topic)"}
    versions = frames.grouped(copies, [*ids, "content"], topics)
    spread = {"first": "min(one)", "last": "max(other)", "shared": "max(one != other)"}
    clashes = frames.grouped(versions, ids, spread).where("`first` != `last` and not shared")
    found = frames.measured(
        clashes, {"ids": "count(*)", "topics": "min(concat(`first`, ' and ', `last`))"}
    )
    if found["ids"]:
        raise _refusal(f"{found['ids']:,} event ids name other events in {found['topics']}", source)


def refuse_clashes_with_the_table(rows: DataFrame, binding: Binding, source: Source) -> None:
    """A damaged copy differs too. So it takes most of those that meet, and other timestamps."""
    layout, target = binding.layout, binding.target
    can_tell = isinstance(binding.sink, EventsSink) and layout.positioned and target.snapshot
    if not (can_tell and _may_clash(source)):
        return
    stored, keys = target.rows(), names.keys(layout)
    if len(source.topics) == 1:
        stored = stored.where(f"{AT}.topic != {sql.text(source.topics[0])}")
        if frames.only(stored, [AT]).isEmpty():
            return
    content = hashing.row_hash(
        layout.columns, [column for column in layout.compared if column not in layout.added]
    )
    facts = {"topic": _origin_topic(AT), "stamp": f"{AT}.timestamp", "content": content}
    ours = frames.select(rows, frames.as_they_are(keys) | facts)
    theirs = {f"held_{name}": value for name, value in facts.items()}
    met = frames.beside(frames.select(stored, frames.as_they_are(keys) | theirs), ours, keys)
    found = frames.measured(
        met.where("topic != held_topic"),
        {
            "met": "count(*)",
            "ids": "count_if(content != held_content and not (stamp <=> held_stamp))",
            "topics": "min(concat(held_topic, ' and ', topic))",
        },
    )
    if found["met"] and 2 * found["ids"] > found["met"]:
        raise _refusal(
            f"sinks.{binding.name}: {found['ids']:,} event ids name other events in"
            f" {found['topics']}, and the table holds those of the first",
            source,
        )


def _may_clash(source: Source) -> bool:
    """Debezium's ids hold their table, and a position holds its topic."""
    is_chosen = source.event_id or (source.identity and source.envelope != "debezium")
    by_topic = any({KAFKA, "topic"} <= sql.names_in(part) for part in source.identity)
    return bool(is_chosen) and not by_topic and not source.correct_across_topics


def _origin_topic(at: str) -> str:
    """Origin headers have been followed already, but a writer of dead letters need not set any."""
    return f"regexp_replace({at}.topic, {sql.text(OF_FAILURES)}, '')"


def _refusal(finding: str, source: Source) -> Refused:
    parts = ", ".join(sql.plain_name(part) or part for part in source.identity)
    return Refused(
        f"{finding}, so one of each pair would be lost as a correction. Nothing was written. If"
        f" each topic numbers its own events, set `event_id: [_kafka.topic, {parts}]` under"
        " `source`. If one topic corrects the other's, set `source.correct_across_topics: true`."
    )
