"""summary and list."""

import pytest

from support.cli import relake
from support.letters import INVALID, TIMEOUT, Desk, called, minutes_ago


@pytest.fixture(scope="module")
def mixed(kafka, tmp_path_factory):
    desk = Desk(kafka, tmp_path_factory.mktemp("w"), 2, dlq_config={"retention.ms": "10800000"})
    for number in range(3):
        error = (TIMEOUT[0], f"Read timed out after {number}00 ms")
        desk.failed(f"k{number}", {"n": number}, error, timestamp=minutes_ago(120))
    desk.failed("k\x1b[2J", b"\xff", INVALID, partition=1, headers=[("x-attempt", "2")])
    return desk


def test_summary_groups_by_cause_and_says_when_the_oldest_expires(mixed):
    found = mixed.json("summary")
    figures = [(c["count"], c["class"], c["retry_helps"], c["attempts"]) for c in found["causes"]]
    assert figures == [(3, "downstream", True, {"1": 3}), (1, "validation", False, {"2": 1})]
    assert found["oldest_seconds"] == pytest.approx(7200, abs=300)
    assert found["expires_in_seconds"] == pytest.approx(3600, abs=300)
    text = mixed.run("summary").out
    assert text.startswith(f"4 open dead letters in {mixed.dlq}, with 2 causes.")
    assert "Read timed out after <*> ms" in text
    assert "\x1b" not in text + mixed.run("list", "--values").out


def test_summary_groups_by_origin_or_hour(mixed):
    by_origin = mixed.json("summary", "--by", "origin")["groups"]
    assert [(g["id"][-2:], g["count"]) for g in by_origin] == [(":0", 3), (":1", 1)]
    assert mixed.json("summary", "--by", "hour")["groups"][-1]["count"] == 1


@pytest.mark.parametrize(
    ("options", "code"),
    [
        (("--fail-older-than", "1h"), 5),
        (("--fail-older-than", "3h"), 0),
        (("--fail-older-than", "1h", "--cause", "validation"), 0),
        (("--fail-more-than", 3), 5),
        (("--fail-more-than", 4), 0),
    ],
)
def test_the_fail_flags_alert(mixed, options, code):
    assert mixed.run("summary", *options).code == code


@pytest.mark.parametrize(
    ("options", "offsets"),
    [
        (("--key", "k1"), [1]),
        (("--limit", 2), [0, 1]),
        (("--from", 1, "--to", 3), [1, 2]),
        (("--from", "-1h"), [3]),
        (("--to", "-1h"), [0, 1, 2]),
    ],
)
def test_list_selects(mixed, options, offsets):
    places = [letter["place"] for letter in mixed.json("list", *options)["letters"]]
    assert places == [f"{mixed.dlq}:0@{offset}" for offset in offsets]


def test_values_are_shown_only_when_asked_for(mixed):
    assert "value" not in mixed.json("list")["letters"][0]
    assert mixed.json("list", "--values")["letters"][0]["value"] == '{"n": 0}'


def test_a_job_file_adds_patterns_and_masks(desk, tmp_path):
    job = tmp_path / "job.yaml"
    job.write_text(f"""
name: orders
workspace: var
source:
  topics: {desk.origin}
  kafka: {{bootstrap.servers: "{desk.kafka.bootstrap}"}}
  schema: {{name: string}}
  mask: name
dead_letter_causes:
  - {{match: Overdrawn, class: validation, retry: true}}
""")
    desk.access = [job]
    desk.failed("k", {"name": "Zelda"}, ("Overdrawn", "no funds for Zelda"))
    [cause] = desk.json("summary")["causes"]
    assert (cause["class"], cause["retry_helps"]) == ("validation", True)
    assert cause["message"] == "no funds for ***"


def test_a_mask_holds_in_every_output_and_file(desk, tmp_path):
    error = ("Rejected", "Zelda Quux has no card 4111")
    value = {"user": [{"Name": "Zelda Quux"}], "note": "for Zelda Quux", "total": 12.5}
    desk.failed("Zelda Quux", value, error, headers=[("who", "Zelda")])
    desk.failed("Zelda", b'{"name": "Zelda', error)
    page = tmp_path / "incident.html"
    commands = [
        ("summary",),
        ("list", "--values"),
        ("redrive",),
        ("discard", "--reason", "r", "--limit", 1, "--execute"),
        ("close", "--incident", "I", "--note", "n", "--html", page),
    ]
    assert "Zelda" in desk.run("summary").out
    seen = [
        desk.run(*c, "--mask", "name", *form).out for c in commands for form in (["--json"], [])
    ]
    seen += [file.read_text() for file in tmp_path.rglob("*.*") if file.is_file()]
    assert "12.5" in "".join(seen)
    assert "Zelda" not in "".join(seen)


def test_with_no_job_file_the_workspace_is_the_users_data_folder(desk, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    properties = tmp_path / "client.properties"
    properties.write_bytes(b"\xef\xbb\xbfclient.id=triage\r\n\r\n")
    desk.access = ["--bootstrap-server", desk.kafka.bootstrap, "--command-config", properties]
    desk.failed("k", "v")
    desk.redrive()
    assert list((tmp_path / "data" / "relake").rglob("000001.json"))


def test_triage_and_redrive_import_no_engine(desk, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    desk.failed("k", "v")
    imports = "".join(
        relake(*desk.arguments(*command)).err for command in (["summary"], ["redrive", "--execute"])
    )
    assert ("confluent_kafka" in imports, "pyspark" in imports) == (True, False)


def test_an_unknown_topic_or_no_cluster_is_a_usage_error(desk):
    assert called("dlq", "summary", *desk.access, "--topic", "absent").code == 2
    assert "--bootstrap-server" in called("dlq", "summary", "--topic", "t").err
