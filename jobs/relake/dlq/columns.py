"""Letters as typed columns, for SQL to run over. A dead letter may fit no schema at all."""

from collections.abc import Collection, Mapping, Sequence
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

import pyarrow as pa

from relake.decode.columns import Column
from relake.decode.fault import Faults
from relake.decode.formats import format_of
from relake.decode.scalars import Number
from relake.dlq.documents import json_object, json_text
from relake.dlq.letter import Letter
from relake.model import types
from relake.model.batch import Batch
from relake.model.envelopes import DELIVERY
from relake.model.job import Job
from relake.model.records import HEADERS, KAFKA
from relake.model.times import to_micros
from relake.systems.arrow import arrow_type

ERROR = "_error"
SUGGESTED = 50
PLACE = {"topic": types.STRING, "partition": types.INTEGER, "offset": types.LONG}
OF_KAFKA: dict[str, types.Type] = {
    **PLACE,
    "timestamp": types.TIMESTAMP,
    "key": types.STRING,
    "headers": HEADERS,
}
OF_ERROR = dict.fromkeys(("cause", "class", "exception", "message"), types.STRING)
OF_ERROR |= {"attempts": types.INTEGER}


def columns_for(
    letters: Sequence[Letter], sql: str, job: Job | None, also: Collection[str] = ()
) -> pa.Table:
    """The columns that `sql` may name. Those in `also` are there even if no letter has them."""
    declared = job.source.event_schema.fields if job else {}
    zone = ZoneInfo(job.timezone) if job and job.timezone else None
    documents = _documents(letters, job)
    names = [*declared, *dict.fromkeys(name for each in documents for name in each), *also]
    # SQL ignores case, so of two spellings the one that it uses is taken.
    spelled = {name.casefold(): name for name in sorted(names, key=sql.__contains__)}
    columns = {
        name: _typed(name, [each.get(name) for each in documents], declared.get(name), zone)
        for folded, name in spelled.items()
        if folded and folded in sql.casefold()
    }
    # The others are there for an error to suggest, and so that there is always a column.
    others = [name for name in spelled.values() if name and name not in columns][:SUGGESTED]
    columns |= dict.fromkeys([*others, "_rl_any"], pa.nulls(len(letters), pa.string()))
    if KAFKA in sql.casefold():
        columns[KAFKA] = pa.array([*map(_kafka, letters)], arrow_type(types.Struct(OF_KAFKA)))
    if ERROR in sql.casefold():
        columns[ERROR] = pa.array([*map(_error, letters)], arrow_type(types.Struct(OF_ERROR)))
    return pa.table(columns)


def _documents(letters: Sequence[Letter], job: Job | None) -> list[Mapping[str, Any]]:
    """Each letter's JSON fields, under those that the job's own format reads from it."""
    documents: list[Mapping[str, Any]] = [json_object(letter.value) or {} for letter in letters]
    if job is None:
        return documents
    content = ([getattr(each, part) for each in letters] for part in ("key", "value", "headers"))
    batch = Batch(letters[0].source, range(len(letters)), [0] * len(letters), *content)
    read = {n: v for n, v in format_of(job).parse(batch).columns.items() if n != DELIVERY}
    return [
        {**document, **{name: read[name][row] for name in read if read[name][row] is not None}}
        for row, document in enumerate(documents)
    ]


def _typed(name: str, values: list[Any], declared: types.Type | None, zone: Any) -> pa.Array:
    """As declared if every value fits that, else as the values are, else as text."""
    for kind in filter(None, (declared, _type_of(values))):
        faults: Faults = {}
        column = Column(name, range(len(values)), zone, faults).read(_fitted(values, kind), kind)
        if not faults:
            return column
    return pa.array(map(_as_text, values), pa.string())


def _type_of(values: Sequence[Any]) -> types.Type:
    given = [value for value in values if value is not None]
    kinds = set(map(type, given))
    if kinds == {dict} and (names := dict.fromkeys(name for each in given for name in each)):
        return types.Struct({name: _type_of([each.get(name) for each in given]) for name in names})
    if kinds == {list}:
        return types.Array(_type_of([element for each in given for element in each]))
    if kinds == {bool}:
        return types.BOOLEAN
    if kinds == {int} and all(-(2**63) <= value < 2**63 for value in given):
        return types.LONG
    if given and all(map(_is_number, given)):
        numbers = list(map(Decimal, given))
        scale = max(0, *(-int(number.as_tuple().exponent) for number in numbers))
        whole = max(1, *(number.adjusted() + 1 for number in numbers))
        if whole + scale <= types.MAX_PRECISION:
            return types.Decimal(whole + scale, scale)
    return types.STRING


def _is_number(value: Any) -> bool:
    return isinstance(value, Decimal | Number) or type(value) is int


def _fitted(values: list[Any], kind: types.Type) -> list[Any]:
    return list(map(_as_text, values)) if kind == types.STRING else values


def _as_text(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value and str(value)
    return json_text(value)


def _kafka(letter: Letter) -> tuple[Any, ...]:
    """As in a job's expressions, a record with origin headers stands at its origin."""
    origin = letter.origin
    place = origin[:3] if origin else (*letter.source, letter.offset)
    millis = origin.timestamp if origin and origin.timestamp is not None else letter.timestamp
    key = None if letter.key is None else letter.key.decode(errors="replace")
    return *place, to_micros(millis), key, letter.headers


def _error(letter: Letter) -> tuple[Any, ...]:
    cause, message = letter.cause, letter.message.decode(errors="replace")
    return cause.id, cause.kind, cause.exception, message, letter.attempts
