import pytest

from relake import UsageError
from relake.model import types
from relake.model.jobfile import parse_job

JOB = """\
name: orders
workspace: ../var
source:
  topics: orders
  kafka:
    bootstrap.servers: ${BROKERS:-localhost:9092}
    sasl.password: ${PASSWORD}
  schema:
    id: string
    no: long
    price: DECIMAL(18, 2)
    lines: 'array<struct<`a b`: int, tags: map<string, string>>>'
    address: {city: string}
sinks:
  orders:
    kind: state
    table: lake/orders
    key: id
    watermark: [no]
"""
PASSWORD = "0123: #'hunter2"


def parsed(text, encoding="utf-8"):
    return parse_job(text.encode(encoding), "/jobs/conf/orders.yaml", {"PASSWORD": PASSWORD})


def test_values_stay_as_they_were_typed():
    job = parsed(JOB)

    assert (job.workspace, job.sinks["orders"].table) == ("/jobs/var", "/jobs/conf/lake/orders")
    assert (job.source.topics, job.sinks["orders"].watermark) == (("orders",), ("no",))
    assert job.source.kafka["sasl.password"].get_secret_value() == PASSWORD
    assert job.source.fields.fields["price"] == types.Decimal(18, 2)
    assert (
        str(job.source.fields.fields["lines"])
        == "array<struct<`a b`:integer,`tags`:map<string,string>>>"
    )
    assert "hunter2" not in repr(job)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(encoding):
    assert parsed(JOB.replace("\n", " \r\n\r\n"), encoding) == parsed(JOB)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "watermark",
            "watermrak",
            "sinks.orders.watermrak: unknown key. Did you mean `watermark`?",
        ),
        ("topics", "topic", "source.topic: unknown key. Did you mean `topics`?"),
        ("workspace: ../var\n", "", "workspace: this key is required"),
        ("    key: id\n", "", "sinks.orders.key: this key is required"),
        ("kind: state", "kind: stat", "sinks.orders: `kind` is one of"),
        ("${PASSWORD}", "${UNSET}", "source.kafka.sasl.password: ${UNSET} is not set"),
        ("${PASSWORD}", "[hunter2]", "source.kafka"),
        ("${PASSWORD}", "'hunter2", "line "),
        ("no: long", "no: lng", "source.schema: no: 'lng' is not a type"),
        ("no: long", "no: decimal", "give the decimal its precision"),
        ("no: long", "ID: long", "declared twice"),
        ("{city: string}", "{rent: decimal(9,2)}", "quote a type with a comma"),
        ("no: long", "id: long", "line 10: the key 'id' appears twice"),
        ("key: id", "key: id\n    of: nothing", "sinks.orders.of: 'nothing' is not an events sink"),
        ("key: id", "key: id\n    tombstones: delete", "only for a sink with no `watermark`"),
        ("name: orders", "name: orders\ntimezone: KST", "timezone: 'KST' is not a time zone"),
        ("../var", "lake/orders/var", "VACUUM"),
        (JOB, "", "expected `key: value` lines"),
    ],
)
def test_an_error_gives_the_file_the_key_and_the_fix(old, new, message):
    with pytest.raises(UsageError) as error:
        parsed(JOB.replace(old, new))

    assert str(error.value).startswith("/jobs/conf/orders.yaml: ")
    assert message in str(error.value)
    assert "hunter2" not in str(error.value)
