"""The runbook's commands do what its page shows."""

import re
import shlex
from pathlib import Path

from relake.systems.broker import Broker
from support.kafka import Kafka
from support.letters import Desk, called, minutes_ago, spring_headers

PAGE = Path(__file__).parents[2] / "docs" / "dead-letters.md"
STEP = re.compile(r"^\$ relake ((?:.*\\\n)*.*)\n((?:(?!\$ |```).*\n)*)", re.MULTILINE)
THREE_DAYS = str(3 * 86_400_000)


def outage(kafka, folder):
    """31,000 letters from a database outage, 8,400 with a bad currency, and 600 of no JSON."""
    desk = Desk(kafka, folder, partitions=3)
    desk.origin = kafka.topic(3, name="orders")
    desk.dlq = kafka.topic(config={"retention.ms": THREE_DAYS}, name="orders.dlq")
    kafka.topic(name="orders.parked")
    began = minutes_ago(130)

    def fail(number, error, value=None, status="PAID", currency="EUR"):
        email = f"user{number}@example.com"
        value = value or {"status": status, "currency": currency, "email": email}
        where = {"partition": number % 3, "family": spring_headers, "timestamp": began + number}
        desk.failed(f"order-{number}", value, error, **where)

    for number in range(8400):
        said = f"currency 'eur' of order-{number} is not an ISO 4217 code"
        fail(number, ("jakarta.validation.ValidationException", said), None, "CREATED", "eur")
    for number in range(8250, 39_250):
        said = f"Connection is not available, request timed out after {30_000 + number % 9}ms"
        fail(number, ("java.sql.SQLTransientConnectionException", said))
    for number in range(39_250, 39_850):
        said = f"Unrecognized token 'ping{number}'"
        fail(number, ("com.fasterxml.jackson.core.JsonParseException", said), f"ping{number}")
    for number in range(20_000, 20_200):
        desk.consumed(f"order-{number}", {"status": "CANCELLED"}, number % 3)
    assert kafka.producer.flush(60) == 0
    return desk


def run_step(command, bootstrap, data_folder):
    words = shlex.split(command.replace("\\\n", "").replace("localhost:9092", bootstrap))
    ran = called(*words)
    shown = ran.out.replace(bootstrap, "localhost:9092").replace(str(data_folder), "~/.local/share")
    return ran.code, shown


def timeless(text):
    """Without times, ages, generated ids and the column widths that they move."""
    text = re.sub(r"\d{4}-?\d\d-?\d\dT[\d:]+Z(-\w{4})?|\b\d+[dhm]( \d+[hms])?\b", "TIME", text)
    return re.sub(r"orders\.dlq-[\w-]+", "LEDGER", text).split()


def test_forty_thousand_letters_from_alert_to_closed_incident(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    monkeypatch.setenv("RELAKE_USER", "on-call")
    codes = []
    # A broker of its own, because the page's topics have fixed names.
    with Broker(tmp_path / "kafka") as broker:
        desk = outage(Kafka(broker.bootstrap), tmp_path)
        for command, expected in STEP.findall(PAGE.read_text()):
            code, shown = run_step(command, broker.bootstrap, tmp_path)
            assert timeless(shown) == timeless(expected), shown
            codes.append(code)
        sent = desk.sent()
    assert codes == [5] + [0] * 9
    assert len(sent) == len({(each.key(), each.value()) for each in sent}) == 39_200
    assert not any(b'"eur"' in each.value() or each.key() == b"order-20000" for each in sent)
    assert [b"PAID" in each.value() for each in sent if each.key() == b"order-8300"] == [
        False,
        True,
    ]
    assert "INC-2041" in (tmp_path / "INC-2041.html").read_text()
