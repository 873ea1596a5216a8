"""--where and --set."""

import json

import pytest

from support.cli import relake
from support.letters import INVALID, Desk


@pytest.fixture(scope="module")
def priced(kafka, tmp_path_factory):
    desk = Desk(kafka, tmp_path_factory.mktemp("w"))
    desk.failed("a", '{"amount": 12.50, "user": {"tier": "gold"}, "tags": [1]}')
    desk.failed("b", '{"amount": 7, "Note": "it\'s"}', INVALID)
    desk.failed("c", b"\xff")
    return desk


@pytest.mark.parametrize(
    ("condition", "keys"),
    [
        ("amount > 10", "a"),
        ("amount is null", "c"),
        ("user.tier = 'gold' or note like 'it%'", "ab"),
        ("_error.class = 'downstream' and _kafka.offset > 0", "c"),
        ("_kafka.key = 'b' -- a comment", "b"),
        ("true", "abc"),
    ],
)
def test_where_sees_the_fields_the_position_and_the_error(priced, condition, keys):
    found = priced.json("list", "--where", condition, "--engine", "embedded")["letters"]
    assert "".join(letter["key"] for letter in found) == keys


@pytest.mark.parametrize(
    ("options", "code", "said"),
    [
        (("--where", "amuont > 1"), 2, "Did you mean `amount`?"),
        (("--where", "amount"), 2, "true or false"),
        (("--where", "true) or (true"), 2, "not one SQL expression"),
        (("--where", "amount / 3 > 1", "--engine", "embedded"), 3, "--engine spark"),
        (("--set", "amount=1"), 3, "needs JSON objects"),
        (("--set", "amount.net=1", "--key", "a"), 3, "not an object"),
    ],
)
def test_sql_that_cannot_work_sends_nothing(priced, options, code, said):
    ran = priced.run("redrive", *options, "--execute")
    assert (ran.code, said in ran.err, priced.sent()) == (code, True, []), ran.err


@pytest.mark.parametrize("engine", ["embedded", "spark"])
def test_set_corrects_a_field_and_leaves_every_other_byte(desk, engine):
    rest = ',  "big": 12345678901234567890.10, "é": "\\u00e9", "n": 1e2}'
    desk.failed("a", '{"currency" : "eur"' + rest)
    desk.failed("b", '{"currency" : "\\u0055SD"' + rest)
    desk.failed("c", "{}")
    desk.failed("d", None)
    options = ("--set", "currency=upper(coalesce(currency, 'krw'))", "--engine", engine)
    preview = desk.run("redrive", *options).out.split()
    assert preview[preview.index('"eur"') + 1] == '"EUR"'
    desk.redrive(*options)
    assert desk.values_sent() == [
        ('{"currency" : "EUR"' + rest).encode(),
        ('{"currency" : "\\u0055SD"' + rest).encode(),
        b'{"currency":"KRW"}',
        None,
    ]


def test_what_is_not_trusted_goes_to_spark_and_numbers_stay_exact(desk):
    desk.failed("a", '{"id": 9007199254740993, "price": "1,10"}')
    price = "price=cast(replace(price, ',', '.') as decimal(9, 2))"
    desk.redrive("--set", "id=id + 2", "--set", price)
    assert desk.values_sent() == [b'{"id": 9007199254740995, "price": 1.10}']


def test_a_ladder_parks_only_what_set_did_not_change(desk):
    lot = desk.kafka.topic()
    desk.failed("a", {"status": "paid"}, INVALID)
    desk.failed("b", {"status": "LOST"}, INVALID)
    done = desk.redrive("--park", lot, "--set", "status=upper(status)")
    assert (done["parked"], desk.values_sent()) == (1, [b'{"status": "PAID"}'])


def test_a_masked_field_and_what_is_made_of_it_are_hidden_in_the_preview(desk):
    desk.failed("a", {"name": "zelda"})
    sets = ("--set", "name=upper(name)", "--set", "part=substr(name, 2, 3)")
    changes = desk.json("redrive", "--mask", "name", *sets)["changes"]
    assert [(each["before"], each["after"]) for each in changes] == [("***", "***"), (None, "***")]


@pytest.mark.slow
def test_a_masked_value_that_spark_fails_on_is_not_printed(desk):
    desk.failed("a", {"name": "zelda"})
    ran = relake(*desk.arguments("list", "--mask", "name", "--where", "cast(name as int) > 1"))
    assert (ran.code, "zelda" in ran.out + ran.err) == (3, False)


def test_where_reads_the_jobs_own_format(desk, tmp_path):
    schema = {"type": "record", "name": "Order", "fields": [{"name": "n", "type": "long"}]}
    (tmp_path / "order.avsc").write_text(json.dumps(schema))
    source = {"topics": desk.origin, "kafka": {"bootstrap.servers": desk.kafka.bootstrap}}
    source |= {"format": "avro", "schema_file": "order.avsc"}
    job = tmp_path / "job.yaml"
    job.write_text(json.dumps({"name": "orders", "workspace": "var", "source": source}))
    desk.access = [job]
    desk.failed("one", b"\x02")
    desk.failed("two", b"\x04")
    desk.redrive("--where", "n = 2")
    assert desk.values_sent() == [b"\x04"]
