"""discard and close."""

import json
from pathlib import Path

from relake.dlq.incident import stretches
from support.letters import INVALID, records

FATES = ("total", "redriven", "discarded", "parked", "open")


def test_an_incident_accounts_for_every_letter_and_closes_once_none_is_open(desk, monkeypatch):
    monkeypatch.setenv("RELAKE_USER", "on-call")
    lot, page = desk.kafka.topic(), desk.workspace / "page.html"
    desk.failed("a", "v")
    for key in "bcd":
        desk.failed(key, "v", (INVALID[0], "<script>bad()</script>"))
    filed = ("--incident", "INC-1")
    closing = ("close", *filed, "--note", "<b>pool</b> resized", "--html", page, "--json")

    desk.redrive("--cause", "downstream", *filed)
    assert desk.run("discard", "--reason", "only a look").out.startswith("Would discard 3")
    desk.json("discard", "--key", "b", "--park", lot, "--reason", "for later", *filed, "--execute")
    early = desk.run(*closing)
    assert (early.code, [early.json[fate] for fate in FATES]) == (5, [4, 1, 0, 1, 2])

    desk.json("discard", "--reason", "load test", *filed, "--execute")
    desk.kafka.trim(desk.dlq, 1)
    done = desk.run(*closing)
    assert (done.code, [done.json[fate] for fate in FATES]) == (0, [4, 1, 2, 1, 0])
    step = done.json["steps"][-1]
    assert (step["who"], step["reason"]) == ("on-call", "load test")
    assert step["records"] == [f"{desk.dlq}:0@2-3"]
    assert json.loads(Path(done.json["saved_at"]).read_text()) == done.json
    assert done.json["format"] == 1
    assert [each.key() for each in records(desk.kafka, lot)] == [b"b"]
    assert desk.redrive()["redriven"] == 0
    assert "&lt;b&gt;pool" in page.read_text()
    assert "<script>" not in page.read_text()


def test_a_discard_needs_a_reason(desk):
    assert desk.run("discard", "--reason", " ", "--execute").code == 2


def test_places_are_joined_into_stretches():
    assert stretches(["t:0@10", "t:0@9", "t:0@12", "t:1@13"]) == ["t:0@9-10", "t:0@12", "t:1@13"]
