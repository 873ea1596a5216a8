"""What a sample shows of a topic's events."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from relake.decode.documents import Row
from relake.decode.fault import Unreadable
from relake.decode.formats import envelope_of
from relake.decode.shapes import widest
from relake.model import sql, types
from relake.model.envelopes import CDC, DELIVERY
from relake.model.errors import UsageError
from relake.model.job import Job
from relake.model.source import RESERVED_PREFIXES
from relake.starter.infer import STRAYS, Inference
from relake.starter.sample import Sampled

BY_POSITION = ("_kafka.topic", "_kafka.partition", "_kafka.offset")
CORRECTIONS = 0.1
"""Past this share of ids reused for other content, the field is no event id."""


@dataclass(frozen=True)
class Survey:
    rows: Sequence[Row]
    fields: Mapping[str, types.Type]
    notes: Mapping[tuple[str, ...], str]
    left_out: Sequence[str]
    """Fields that no one type holds, or whose names cannot be used."""


def surveyed(job: Job, records: Sequence[Sampled]) -> Survey:
    """The writer's types where it gave any, and guesses for the rest."""
    envelope = envelope_of(job)
    rows, faults, described = [], Counter[str](), {}
    for key, value, headers in records:
        try:
            if (row := envelope.open(key, value, headers)) is not None:
                rows.append(row)
                kind = envelope.kind(value, headers)
                described[id(kind)] = kind
        except Unreadable as error:
            faults[str(error)] += 1
    # A delete's other columns are filler.
    rows = [row for row in rows if not _is_delete(job, row)] or rows
    added = {*job.source.enveloped, DELIVERY}
    rows = [{n: v for n, v in row.items() if n not in added} for row in rows]
    written = widest(reversed(described.values()))
    known = dict(written.fields) if isinstance(written, types.Struct) else {}
    inference = Inference(from_debezium=job.source.envelope == "debezium")
    taken = set(map(str.lower, known))
    rest = [{name: row[name] for name in row if name.lower() not in taken} for row in rows]
    fields = {
        name: kind
        for name, kind in (known | inference.fields(rest)).items()
        if not name.lower().startswith(RESERVED_PREFIXES)
    }
    if not fields:
        why = f" Most often, {faults.most_common(1)[0][0]}." if faults else ""
        raise UsageError(f"The sampled records have no field to store.{why} Check the topic.")
    left_out = sorted({name for row in rows for name in row} - fields.keys())
    return Survey(rows, fields, inference.notes, left_out)


def event_id(survey: Survey) -> tuple[str, ...]:
    """A field that is named as an event id and behaves as one, or else the position."""
    named = [name for name in survey.fields if squashed(name) in ("eventid", "eventuuid")]
    for name in named:
        given = [row for row in survey.rows if row.get(name) is not None]
        ids, contents = {str(row[name]) for row in given}, set(map(repr, given))
        is_always_there = len(given) >= (1 - STRAYS) * len(survey.rows)
        if is_always_there and len(contents) - len(ids) <= max(CORRECTIONS * len(ids), 1):
            return (expression_for(name),)
    # A field called event_id is the default, so here the position must be spelled out.
    return BY_POSITION if "event_id" in map(str.lower, named) else ()


def squashed(name: str) -> str:
    """The same for `orderId`, `order_id` and `Order ID`."""
    return re.sub(r"[\W_]", "", name.lower())


def expression_for(*path: str) -> str:
    plain = re.compile(r"(?!(null|true|false|user|current_\w+)$)[a-z_]\w*", re.ASCII | re.I)
    return ".".join(name if plain.fullmatch(name) else sql.name(name) for name in path)


def _is_delete(job: Job, row: Row) -> bool:
    return job.source.envelope == "debezium" and row[CDC]["op"] == "d"
