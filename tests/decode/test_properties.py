"""What holds for any input."""

import json
from datetime import UTC
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from relake.decode import scalars
from relake.decode.formats import format_of
from relake.decode.shortcuts import read_ordinary
from relake.model import types
from relake.systems.arrow import arrow_type
from support.changes import change
from support.decoding import Decoded, held, job_with

KINDS = [*types.SCALARS, "decimal(18,2)", "decimal(38,0)", "decimal(3,3)", "decimal(38,37)"]
ZONES = st.sampled_from([None, *map(ZoneInfo, ["UTC", "America/New_York", "Australia/Lord_Howe"])])
DIGITS = st.text("0123456789", min_size=1, max_size=40)
NUMERALS = st.builds(
    "{}{}{}".format,
    st.sampled_from(["", "", "-", "+"]),
    DIGITS | st.just("0"),
    st.just("") | DIGITS.map(".{}".format) | st.sampled_from(["e2", ".", "\n", ".0"]),
)
CLOCKS = st.builds(
    "{:04}-{:02}-{:02}{}{}".format,
    st.integers(1895, 2045) | st.integers(0, 9999),
    st.integers(0, 13),
    st.integers(0, 32),
    st.sampled_from(
        ["", "T02:30:00", " 01:45:00.5", "T23:59:60", "T24:00:00", "T12:00:00.1234567"]
    ),
    st.sampled_from(["", "", "Z", "+09:00", "-0330", "+24:00", "+09"]),
)
FAMILIES = [
    st.integers() | st.integers(-(2**63) - 1, 2**63),
    NUMERALS,
    NUMERALS.map(scalars.Number),
    CLOCKS,
    st.floats(),
    st.floats(width=32),
    st.decimals(places=2),
    st.dates(),
    st.datetimes(),
    st.datetimes(timezones=st.just(UTC)),
    st.booleans() | st.text(max_size=5) | st.binary(max_size=5) | st.just([]) | st.just({}),
]
COLUMNS = st.one_of(
    st.lists(st.none() | family, min_size=1, max_size=4)
    for family in [*FAMILIES, st.one_of(FAMILIES)]
)


@settings(max_examples=600)
@given(COLUMNS, ZONES)
def test_a_shortcut_gives_what_the_rules_give_or_nothing(values, zone):
    for kind in map(types.parse, KINDS):
        for value, short in zip(values, read_ordinary(values, kind, zone), strict=True):
            if short.is_valid:
                ruled = pa.scalar(scalars.read(value, kind, zone), arrow_type(kind))
                assert repr(short) == repr(ruled), kind


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("long", 1),
        ("string", "a"),
        ("double", scalars.Number("0.5")),
        ("decimal(18,2)", "12.50"),
        ("timestamp", "2027-01-01T13:00:00.123Z"),
        ("epoch_millis", 1798808400000),
    ],
)
def test_ordinary_values_take_the_shortcut(kind, value):
    assert read_ordinary([value], types.parse(kind), None).null_count == 0


FIELDS = {f"f{at}": kind for at, kind in enumerate(KINDS)} | {
    "list": "array<struct<f0:string,list:array<long>>>",
    "map": "map<int,decimal(5,2)>",
}
JOB = job_with(FIELDS, "Asia/Seoul", track_absent=True)
NAMES = st.sampled_from([*FIELDS, "1", "schema", "payload"])
DOCUMENTS = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | NUMERALS | CLOCKS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=6,
)
VALUES = st.dictionaries(NAMES, DOCUMENTS, max_size=3).map(json.dumps).map(str.encode)


@st.composite
def damaged(draw):
    value = draw(VALUES)
    at = draw(st.integers(0, len(value)))
    return value[:at] + draw(st.binary(max_size=2)) + value[at + draw(st.integers(0, 2)) :]


@settings(max_examples=200)
@given(st.lists(st.none() | st.binary() | VALUES | damaged(), min_size=1, max_size=4))
def test_no_bytes_crash_it_and_no_record_depends_on_its_neighbours(values):
    together = Decoded(JOB, *values)
    alone = [Decoded(JOB, value) for value in values]
    assert together.reasons == [reason for each in alone for reason in each.reasons]
    assert repr(together.events) == repr([event for each in alone for event in each.events])


PLAIN = {
    "text": "string",
    "flag": "boolean",
    "small": "byte",
    "big": "long",
    "lines": "array<struct<text:string,small:byte,lines:array<long>>>",
    "price": "decimal(18,2)",
    "day": "date",
    "at": "timestamp",
    "millis": "epoch_millis",
}
PLAIN_JOB = job_with(PLAIN, "America/New_York")
WHOLE = st.integers(-129, 128) | st.sampled_from([2**63 - 1, 2**63, -(2**63), -(2**63) - 1])


def mostly(strategy):
    return st.integers(0, 9).flatmap(lambda draw: DOCUMENTS if draw == 7 else st.none() | strategy)


SCALAR_MEMBERS = {"text": mostly(st.text()), "small": mostly(WHOLE), "other": DOCUMENTS}
LINE = st.fixed_dictionaries({}, optional=SCALAR_MEMBERS | {"lines": st.lists(mostly(WHOLE))})
PLAIN_EVENTS = st.fixed_dictionaries(
    {},
    optional=SCALAR_MEMBERS
    | {"flag": mostly(st.booleans()), "big": mostly(WHOLE), "lines": st.lists(mostly(LINE))}
    | {"price": mostly(NUMERALS)}
    | dict.fromkeys(["day", "at", "millis"], mostly(CLOCKS)),
)


@settings(max_examples=400)
@given(PLAIN_EVENTS.map(json.dumps))
def test_typed_slots_give_what_the_rules_give(value):
    """A broken neighbour sends the whole batch through the rules."""
    alone, by_the_rules = Decoded(PLAIN_JOB, value), Decoded(PLAIN_JOB, value, "{")
    assert repr(alone.events) == repr(by_the_rules.events)
    assert alone.reasons == by_the_rules.reasons[:-1]


def test_an_ordinary_batch_takes_the_typed_slots():
    batch = held([{"text": "a", "lines": [{"small": 1}]}]).batch
    assert format_of(PLAIN_JOB).parse(batch).converted().keys() == PLAIN.keys() - {"millis"}


def test_a_time_in_words_is_no_epoch():
    assert Decoded(PLAIN_JOB, {"millis": "2027-01-01T13:00:00Z"}).reason.startswith("millis: ")


@pytest.mark.parametrize("member", ["9" * 5000, "1e999", r'"\ud800"', "NaN"])
def test_an_undeclared_member_fares_the_same_beside_any_neighbour(member):
    value = f'{{"lines": [{{"small": 1, "other": {member}}}]}}'
    fates = {Decoded(PLAIN_JOB, value, *others).buckets[0] for others in ([], ["{"], [{"text": 1}])}
    assert len(fates) == 1


def scrambled(document):
    """The document, with any of its parts perhaps replaced by something else."""
    if isinstance(document, dict):
        same = st.fixed_dictionaries({name: scrambled(part) for name, part in document.items()})
    elif isinstance(document, list):
        same = st.tuples(*map(scrambled, document))
    else:
        same = st.just(document)
    return st.integers(0, 19).flatmap(lambda draw: DOCUMENTS if draw == 7 else same)


ROW = {"n": "BOI=", "day": 1, "by": [[1, "a"]]}
PAIRS = {"type": "map", "keys": {"type": "int32"}, "values": {"type": "string"}}
ENVELOPED = [
    ("debezium", change("u", ROW, lsn=1, sequence="[1]")),
    ("debezium", change("d", {"n": {"scale": 1, "value": "AQ=="}}, file="b.1", pos=1, row=0)),
    ("debezium", change("r", '{"day": {"$date": 1}}', collection="c", ord=1)),
    ("debezium", change("c", {}, commit_lsn="a:b", change_lsn="a:b", event_serial_no=1)),
    ("cloudevents", {"id": "1", "source": "s", "type": "t", "data": {}, "data_base64": "e30="}),
    (None, {"schema": {"type": "struct", "fields": [{"field": "by", **PAIRS}]}, "payload": ROW}),
]


@pytest.mark.parametrize(("envelope", "document"), ENVELOPED)
def test_no_damage_to_an_envelope_crashes_it(envelope, document):
    job = job_with(
        {"n": "decimal(9,2)", "day": "date", "by": "map<string,string>"}, envelope=envelope
    )

    @settings(max_examples=60)
    @given(st.lists(scrambled(document).map(json.dumps), min_size=5, max_size=5))
    def accounted(values):
        assert set(Decoded(job, *values).buckets) <= {None, "quarantined", "filtered"}

    accounted()
