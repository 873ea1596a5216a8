"""Protobuf, as confluent-kafka's serializer writes it."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
import requests
from hypothesis import given
from hypothesis import strategies as st

from relake.model import types
from relake.model.errors import UsageError
from support.decoding import Decoded, job_reading, job_with
from support.protos import compiled
from support.registry import Writer

EVERYTHING = """
import "google/protobuf/duration.proto";
import "google/protobuf/struct.proto";
import "google/protobuf/timestamp.proto";
import "google/protobuf/wrappers.proto";
import "google/type/date.proto";
import "address.proto";
message Order {
  enum Status { NEW = 0; PAID = 1; }
  message Line { string sku = 1; }
  int64 version = 1;
  string note = 2;
  optional int32 rating = 3;
  Status status = 4;
  uint64 serial = 5;
  repeated Line lines = 6;
  map<int32, Address> stops = 7;
  oneof payment { string card = 8; bytes token = 9; }
  google.protobuf.Timestamp at = 10;
  google.protobuf.Int64Value count = 11;
  google.protobuf.Duration took = 12;
  google.protobuf.Struct extra = 13;
  google.type.Date due = 14;
  Order parent = 15;
}
message Refund { int64 version = 2; }
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("protos")


@pytest.fixture(scope="module")
def messages(folder):
    return compiled(folder, order=EVERYTHING, address="message Address { string city = 1; }")


@pytest.fixture(scope="module")
def full(messages):
    return messages["shop.Order"](
        version=-1,
        rating=0,
        status="PAID",
        serial=2**64 - 1,
        lines=[{"sku": "a"}, {}],
        stops={2: {"city": "Busan"}, 1: {}},
        token=b"\xff",
        at={"seconds": -1, "nanos": 999_999_999},
        count={},
        took={"seconds": 1, "nanos": 5},
        extra={"a": [True]},
        due={"year": 2027, "month": 1, "day": 2},
    )


FULL = {
    "version": -1,
    "note": "",
    "rating": 0,
    "status": "PAID",
    "serial": Decimal(2**64 - 1),
    "lines": [{"sku": "a"}, {"sku": ""}],
    "stops": [(1, {"city": ""}), (2, {"city": "Busan"})],
    "card": None,
    "token": b"\xff",
    "at": datetime(1969, 12, 31, 23, 59, 59, 999999, UTC),
    "count": 0,
    "took": Decimal("1.000000005"),
    "extra": '{"a": [true]}',
    "due": date(2027, 1, 2),
}


def job_on_file(path, schema=None, **source):
    return job_with(schema, format="protobuf", schema_file=str(path), **source)


@pytest.mark.parametrize("in_headers", [False, True])
def test_every_kind_of_field_is_read_through_references(local, full, in_headers):
    writer = Writer(local.url, in_headers=in_headers)
    record = writer.protobuf(full)
    assert Decoded(job_reading(writer, "protobuf"), record).event == FULL


@pytest.mark.parametrize("file", ["order.proto", "all.desc"])
def test_a_schema_file_is_source_or_compiled(folder, full, file):
    assert Decoded(job_on_file(folder / file), full.SerializeToString()).event == FULL


def test_zeros_are_not_nulls_and_only_optional_fields_are_absent(folder, messages):
    schema = {"version": "long", "note": "string", "status": "string", "rating": "int"}
    job = job_on_file(folder / "order.proto", schema, track_absent=True)
    expected = {"version": 0, "note": "", "status": "NEW", "rating": None, "_absent": ["rating"]}
    assert Decoded(job, messages["shop.Order"]().SerializeToString()).event == expected


def test_a_record_says_which_message_it_is(local, messages):
    writer, order = Writer(local.url), messages["shop.Order"]
    sent = [order(version=1), messages["shop.Refund"](version=2), order.Line(sku="a")]
    records = list(map(writer.protobuf, sent))
    result = Decoded(
        job_reading(writer, "protobuf", {"version": "long", "sku": "string"}), *records
    )
    assert (result.column("version"), result.column("sku")) == ([1, 2, None], [None, None, "a"])


def test_message_picks_the_type_that_a_file_stands_for(folder, messages):
    job = job_on_file(folder / "order.proto", message="Refund")
    assert job.source.fields == types.parse("struct<version:long>")
    with pytest.raises(UsageError, match="no message Nope, only Order, Refund"):
        job_on_file(folder / "order.proto", message="Nope")


def register(writer, text):
    """As Java's serializer does, in text. Gives the prefix for the first message."""
    url = f"{writer.url}/subjects/{writer.topic}-value/versions"
    answer = requests.post(url, json={"schemaType": "PROTOBUF", "schema": text}, timeout=60)
    return b"\0" + answer.json()["id"].to_bytes(4) + b"\0"


def test_each_record_is_read_with_its_own_writers_schema(writer):
    old = register(writer, 'syntax = "proto3"; message Order { int64 id = 1; }')
    new = register(writer, 'syntax = "proto3"; message Order { int64 id = 1; string note = 2; }')
    result = Decoded(job_reading(writer, "protobuf"), old + b"\x08\1", new + b"\x08\2\x12\1x")
    assert result.events == [{"id": 1, "note": None}, {"id": 2, "note": "x"}]


def test_confluents_own_imports_are_known(local):
    writer = Writer(local.url)
    prefix = register(
        writer,
        """syntax = "proto3";
        import "confluent/meta.proto";
        import "confluent/type/decimal.proto";
        message Order {
          confluent.type.Decimal amount = 1 [(confluent.field_meta) = {doc: "net"}];
        }""",
    )
    record = prefix + b"\x0a\x05" + b"\x0a\x01\xfb\x18\x02"
    assert Decoded(job_reading(writer, "protobuf"), record).event == {"amount": Decimal("-0.05")}


def test_a_field_written_as_another_type_is_not_read_as_zero(folder, messages):
    job = job_on_file(folder / "order.proto", {"version": "long"})
    assert Decoded(job, b"\x0a\1x").reason == "version: it was written as another type"


def test_a_missing_required_field_is_a_fault(tmp_path):
    (tmp_path / "a.proto").write_text('syntax = "proto2"; message A { required int32 id = 1; }')
    assert "id: this required field" in Decoded(job_on_file(tmp_path / "a.proto"), b"").reason


def test_imports_start_at_the_root_of_the_source_tree(tmp_path):
    (tmp_path / "shop").mkdir()
    header = 'syntax = "proto3";\r\n'
    (tmp_path / "shop/b.proto").write_text(header + "message B { int32 id = 1; }", "utf-8-sig")
    (tmp_path / "shop/a.proto").write_text(header + 'import "shop/b.proto"; message A { B b = 1; }')
    job = job_on_file(tmp_path / "shop/a.proto")
    assert Decoded(job, b"\x0a\2\x08\7").event == {"b": {"id": 7}}


@pytest.mark.parametrize(
    ("text", "problem"),
    [("message {", "Expected message name"), ('import "gone.proto";', "gone.proto")],
)
def test_a_schema_file_that_does_not_compile_is_one_error(tmp_path, text, problem):
    (tmp_path / "a.proto").write_text(f'syntax = "proto3";\n{text}')
    with pytest.raises(UsageError, match=problem):
        job_on_file(tmp_path / "a.proto")


def test_no_bytes_crash_it(local, full):
    writer = Writer(local.url)
    good = writer.protobuf(full).value
    job = job_reading(writer, "protobuf")

    @given(st.lists(st.tuples(st.integers(5, len(good)), st.binary(max_size=3)), min_size=1))
    def accounted(damages):
        result = Decoded(job, *(good[:at] + junk + good[at + 1 :] for at, junk in damages))
        assert len(result.events) + len(result.reasons) == len(damages)

    accounted()
