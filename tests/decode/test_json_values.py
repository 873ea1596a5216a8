"""One JSON value in one typed field: read exactly, or quarantined by the field's name."""

import math
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from support.decoding import Decoded, job_with

ONE_PM = datetime(2027, 1, 1, 13, tzinfo=UTC)


def decoded(kind, spelled, timezone=None):
    return Decoded(job_with({"v": kind}, timezone), f'{{"v": {spelled}}}')


@pytest.mark.parametrize(
    ("kind", "spelled", "expected"),
    [
        ("decimal(18,2)", '"12.50"', Decimal("12.50")),
        ("decimal(18,2)", "12.5", Decimal("12.50")),
        ("decimal(18,2)", "12.5000", Decimal("12.50")),
        ("decimal(18,2)", "1.25e1", Decimal("12.50")),
        ("decimal(18,2)", "-3", Decimal(-3)),
        ("decimal(2,2)", "0.99", Decimal("0.99")),
        ("decimal(38,10)", "9" * 28 + "." + "9" * 10, Decimal("9" * 28 + "." + "9" * 10)),
        ("long", '"7"', 7),
        ("long", "7.0", 7),
        ("long", "7e2", 700),
        ("long", "9007199254740993", 2**53 + 1),
        ("long", "9007199254740993.0", 2**53 + 1),
        ("long", "-9223372036854775808", -(2**63)),
        ("tinyint", "-128", -128),
        ("string", "42", "42"),
        ("string", "1.10", "1.10"),
        ("string", "true", "true"),
        ("string", "1" * 30, "1" * 30),
        ("string", '""', ""),
        ("string", r'"\ud55c\ud83d\ude00\u0000"', "한😀\0"),
        ("boolean", '"TRUE"', True),
        ("boolean", "false", False),
        ("double", "0.1", 0.1),
        ("double", '"-Infinity"', -math.inf),
        ("float", "0.5", 0.5),
        ("binary", '"aGk="', b"hi"),
        ("date", '"2027-01-01"', date(2027, 1, 1)),
        ("timestamp", '"2027-01-01T13:00:00Z"', ONE_PM),
        ("timestamp", '"2027-01-01 22:00:00+09:00"', ONE_PM),
        ("timestamp", '"2027-01-01T22:00+0900"', ONE_PM),
        ("timestamp", '"2027-01-01T13:00:00.1234569Z"', ONE_PM.replace(microsecond=123456)),
        ("timestamp_ntz", '"2027-01-01 13:00:00"', datetime(2027, 1, 1, 13)),
        ("epoch_seconds", "1798808400", ONE_PM),
        ("epoch_seconds", "1798808400.25", ONE_PM.replace(microsecond=250000)),
        ("epoch_millis", '"1798808400000"', ONE_PM),
        ("epoch_micros", "1798808400000001", ONE_PM.replace(microsecond=1)),
        ("long", "null", None),
        ("array<long>", '[1, null, "3"]', [1, None, 3]),
        ("array<long>", "[]", []),
        ("map<string,long>", '{"a": 1, "b": null}', [("a", 1), ("b", None)]),
        ("map<int,string>", '{"1": "a"}', [(1, "a")]),
        ("struct<a:long,b:string>", '{"a": 1}', {"a": 1, "b": None}),
        ("struct<a:long>", "{}", {"a": None}),
        ("array<struct<a:array<long>>>", '[{"a": [1]}, null]', [{"a": [1]}, None]),
    ],
)
def test_ordinary_spellings_are_read(kind, spelled, expected):
    assert decoded(kind, spelled).event == {"v": expected}


@pytest.mark.parametrize(
    ("kind", "spelled", "reason"),
    [
        ("decimal(18,2)", "1.005", "v: decimal(18,2) would round"),
        ("decimal(18,2)", '"1,5"', "v: expected a decimal"),
        ("decimal(4,2)", "100", "v: the number does not fit"),
        ("decimal(18,2)", "1e999999999", "v: the number does not fit"),
        ("decimal(18,2)", "1e-999999999", "would round"),
        ("decimal(18,2)", '"NaN"', "v: expected a decimal"),
        ("tinyint", "200", "v: the number does not fit"),
        ("long", "9223372036854775808", "v: the number does not fit"),
        ("long", "7.5", "v: the number has a fraction"),
        ("long", "true", "found a boolean"),
        ("long", '""', "found an empty string"),
        ("long", '"1_000"', "v: expected a long"),
        ("long", '"٧"', "v: expected a long"),
        ("long", r'"7\n"', "v: expected a long"),
        ("double", "1e400", "v: the number does not fit"),
        ("float", "1e39", "v: the number does not fit"),
        ("float", "1e-50", "v: the number does not fit"),
        ("boolean", "1", "v: expected true or false"),
        ("string", '{"a": 1}', "found an object"),
        ("binary", '"not base64"', "v: expected base64"),
        ("date", '"2027-02-30"', "v: no such day"),
        ("date", '"2027-01-01T13:00:00Z"', "v: expected a date"),
        ("timestamp", "1798808400000", "epoch_millis"),
        ("timestamp", '"now"', "v: expected a time"),
        ("timestamp", '"2027-01-01T13:00:00"', "v: the time names no zone"),
        ("timestamp", '"0001-01-01T00:00:00+09:00"', "outside the years"),
        ("timestamp_ntz", '"2027-01-01T13:00:00Z"', "v: the time names a zone"),
        ("epoch_seconds", "1798808400000", "outside the years"),
        ("array<long>", "1", "v: expected an array"),
        ("struct<a:long>", "[]", "v: expected an object"),
        ("array<struct<a:long>>", '[{"a": 1}, {"a": "x"}]', "v[].a: expected a long"),
        ("map<string,long>", '{"a": "x"}', "v[]: expected a long"),
        ("map<int,long>", '{"x": 1}', "v: expected a"),
        ("map<int,long>", '{"1": 1, "01": 2}', "v: two keys are the same number"),
    ],
)
def test_anything_else_is_quarantined_by_the_fields_name(kind, spelled, reason):
    result = decoded(kind, spelled)
    assert reason in result.reason
    assert result.classes == ["type"]


def test_a_time_with_no_zone_is_in_the_jobs():
    assert decoded("timestamp", '"2027-01-01 22:00:00"', "Asia/Seoul").event == {"v": ONE_PM}


@pytest.mark.parametrize("clock", ["2027-03-14 02:30:00", "2027-11-07 01:30:00"])
def test_a_time_that_clocks_skip_or_repeat_is_not_guessed(clock):
    assert "skip or repeat" in decoded("timestamp", f'"{clock}"', "America/New_York").reason


@pytest.mark.parametrize("kind", ["long", "decimal(5,2)", "timestamp", "date", "array<long>"])
def test_a_reason_never_holds_the_value(kind):
    assert "hunter2" not in decoded(kind, '"hunter2"').reason


def test_a_fault_deep_in_one_record_leaves_its_neighbours():
    job = job_with({"lines": "array<struct<tags:array<long>>>"})
    lines = [[{"tags": [1, 2]}, {"tags": []}], None, [{"tags": [3]}, {"tags": ["x"]}], [{}]]
    result = Decoded(job, *({"lines": each} for each in lines))
    assert result.buckets == [None, None, "quarantined", None]
    assert result.column("lines") == [lines[0], None, [{"tags": None}]]
