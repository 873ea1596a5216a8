"""Debezium's changes end as their database did, whatever their log positions say."""

import json
from datetime import UTC, date, datetime
from itertools import pairwise

import pytest

from relake import Refused
from support import cli
from support.changes import UNAVAILABLE, change
from support.decoding import Decoded, job_with
from support.lab import EVENTS, START_MS, buckets

CHANGES = {"envelope": "debezium", "schema": {"k": "long", "name": "string"}}
STATE = {"kind": "state", "key": "k"}
HISTORY = {"kind": "history", "of": "log", "key": "k", "track": "name"}
SINKS = {"log": EVENTS, "of_log": STATE | {"of": "log"}, "alone": STATE, "history": HISTORY}


def row(op, k, name=None, was=None, **source):
    before = {"before": {"k": k, "name": was}} if was else {}
    return change(op, {"k": k, "name": name}, **source) | before


def binlog(file, pos=4, number=0, ts_ms=1000):
    return {"file": f"binlog.{file:06}", "pos": pos, "row": number, "ts_ms": ts_ms}


def document(op, k, name, **source):
    return change(op, json.dumps({"k": k, "name": name}), collection="c", **source)


def key_of(sent):
    image = sent["after"] or sent["before"]
    return str((json.loads(image) if isinstance(image, str) else image)["k"])


def send(lab, changes):
    for sent in changes:
        lab.send(sent, key=key_of(sent), timestamp=START_MS)


BACK_AND_FORTH = [
    row("c", 1, "a", **binlog(1)),
    *(row("u", 1, new, old, **binlog(1, 90)) for old, new in pairwise("abab")),
]
LOGS = {
    "postgres, a transaction open during the snapshot": (
        [
            row("r", 1, "old", lsn=300, ts_ms=5000),
            row("r", 2, "old", lsn=300, ts_ms=5000),
            row("u", 1, "new", lsn=200, ts_ms=4000),
            row("d", 2, lsn=210, ts_ms=4000),
        ],
        [(1, "new")],
    ),
    "mysql, a compressed transaction": (
        [row("u", 1, "earlier", **binlog(1, number=3)), row("u", 1, "later", **binlog(1))],
        [(1, "later")],
    ),
    "mysql, back and forth in a compressed transaction": (BACK_AND_FORTH, [(1, "b")]),
    "mysql, a failover": (
        [row("c", 1, "old", **binlog(412)), row("u", 1, "new", **binlog(7, ts_ms=2000))],
        [(1, "new")],
    ),
    "mysql, a reset binlog that repeats a change and its position": (
        [
            row("u", 1, "on", "off", **binlog(1, 4, ts_ms=1000)),
            row("u", 1, "off", "on", **binlog(1, 90, ts_ms=2000)),
            row("u", 1, "on", "off", **binlog(1, 4, ts_ms=3000)),
        ],
        [(1, "on")],
    ),
    "mongodb, updates during the snapshot": (
        [document("r", 1, "old", ts_ms=5500, ord=-1), document("u", 1, "new", ts_ms=5000, ord=1)],
        [(1, "new")],
    ),
    "mongodb, back and forth in a transaction": (
        [document("u", 1, name, ord=1) for name in "aba"],
        [(1, "a")],
    ),
}
UNKNOWN_CONNECTOR = [row("u", 1, name, vgtid=str(n)) for n, name in enumerate("aba")], [(1, "a")]
EVERY_LOG = LOGS | {"a connector with no known position": UNKNOWN_CONNECTOR}


def assert_holds(lab, expected, events):
    assert lab.rows("of_log", "k", "name") == lab.rows("alone", "k", "name") == expected
    assert [
        each[:2] for each in lab.rows("history", "k", "name", "is_current") if each[2]
    ] == expected
    assert len(lab.dicts("log")) == events


@pytest.mark.parametrize("log", EVERY_LOG)
def test_the_tables_end_as_the_database_did_though_the_end_is_resent(lab, log):
    changes, expected = EVERY_LOG[log]
    send(lab, [sent | {"ts_ms": 10_000} for sent in changes])
    send(lab, [sent | {"ts_ms": 60_000} for sent in changes[-3:]])

    result = lab.job(CHANGES, **SINKS).run("earliest")

    assert_holds(lab, expected, len(changes))
    assert result.records.duplicates == len(changes[-3:])


@pytest.mark.parametrize("log", EVERY_LOG)
def test_a_run_that_begins_at_the_last_change_ends_the_same(embedded_lab, log):
    changes, expected = EVERY_LOG[log]
    send(embedded_lab, changes)
    job = embedded_lab.job(CHANGES, **SINKS)

    job.run(0, len(changes) - 1)
    job.run("last-run")

    assert_holds(embedded_lab, expected, len(changes))
    assert job.verify("earliest").status == "matches"


@pytest.mark.parametrize("log", EVERY_LOG)
def test_with_no_events_sink_it_ends_the_same_and_a_resend_changes_nothing(embedded_lab, log):
    changes, expected = EVERY_LOG[log]
    send(embedded_lab, [sent | {"ts_ms": 10_000} for sent in changes])
    send(embedded_lab, [changes[0] | {"ts_ms": 60_000}])
    job = embedded_lab.job(CHANGES, alone=STATE)
    job.run(0, len(changes) - 1)

    for start in (len(changes) - 1, len(changes)):
        job.run(start, start + 1)
        assert embedded_lab.rows("alone", "k", "name") == expected


@pytest.mark.parametrize("log", [log for log in LOGS if "open" in log or "back and" in log])
@pytest.mark.parametrize("sinks", [SINKS, {"alone": STATE}], ids=["every sink", "alone"])
def test_no_part_of_the_log_makes_a_right_row_wrong(embedded_lab, log, sinks):
    lab, (changes, _) = embedded_lab, LOGS[log]
    send(lab, changes)
    lab.job(CHANGES, **sinks).run("earliest")
    versions = [lab.version(name) for name in sinks]

    job = lab.job(CHANGES, {"workspace": "another"}, **sinks)
    for start in range(len(changes)):
        job.run(start, start + 1)
        assert [lab.version(name) for name in sinks] == versions


@pytest.mark.parametrize("watermark", [{}, {"watermark": "_cdc.position"}])
def test_a_replay_mends_the_released_tables_and_doubles_no_event(embedded_lab, released, watermark):
    lab, expected, count = embedded_lab, [], 0
    for number, (changes, rows) in enumerate(LOGS.values(), 1):
        for sent in changes:
            text = json.dumps(sent)
            for spelling in ('"k": ', '\\"k\\": '):
                text = text.replace(spelling, f"{spelling}{number}")
            send(lab, [json.loads(text)])
        expected += [(10 * number + k, name) for k, name in rows]
        count += len(changes)
    job = lab.job(
        CHANGES, **SINKS | {name: SINKS[name] | watermark for name in ("of_log", "alone")}
    )
    assert released("run", lab.file, "--from", "earliest", "--engine", "embedded").code == 0
    ids = {each["_cdc"]["id"] for each in lab.dicts("log")}
    assert not set(lab.rows("alone", "k", "name")) & set(expected)

    job.run("earliest")

    assert_holds(lab, expected, count)
    assert ids < {each["_cdc"]["id"] for each in lab.dicts("log")}
    assert len({each["_kafka"]["offset"] for each in lab.dicts("log")}) == count
    assert job.verify().status == "matches"


def test_a_history_has_no_stretch_that_a_snapshots_clock_put_out_of_order(lab):
    send(lab, [row("r", 1, "old", lsn=9, ts_ms=5000), row("u", 1, "new", lsn=5, ts_ms=4000)])
    send(lab, [row("u", 1, "newest", lsn=12, ts_ms=7000)])

    lab.job(CHANGES, log=EVENTS, history=HISTORY).run("earliest")

    five, seven = (datetime.fromtimestamp(second, UTC) for second in (5, 7))
    stretches = lab.rows("history", "name", "valid_from", "valid_to")
    assert stretches == [("new", five, seven), ("newest", seven, None)]


@pytest.mark.parametrize("op", ["r", "c"])
def test_equal_rows_of_a_table_with_no_key_are_all_kept(lab, op):
    same, other = row(op, 1, "same", lsn=5), row(op, 2, "other", lsn=5)
    lab.send(same, same, other)
    lab.send(same, partition=1)
    job = lab.job(CHANGES, log=EVENTS)

    assert buckets(job.run("earliest")) == {"offsets": 4, "accepted": 4}
    assert lab.rows("log", "name") == [("other",), ("same",), ("same",), ("same",)]
    assert job.verify("earliest").status == "matches"


def test_equal_rows_are_kept_when_runs_divide_their_snapshot(embedded_lab):
    embedded_lab.send(*[row("r", 1, "same", lsn=5)] * 5)
    job = embedded_lab.job(CHANGES, log=EVENTS)

    for start, end, kept in [(3, 5, 2), (0, 1, 3), (0, 3, 5), (2, 4, 5), (0, 5, 5)]:
        job.run(start, end)
        assert len(embedded_lab.dicts("log")) == kept


@pytest.mark.parametrize("between", [[], [row("c", 2, "later", lsn=6)]])
def test_a_resent_copy_of_equal_rows_adds_none(embedded_lab, between):
    copied = [row("c", 1, "same", lsn=5)] * 2
    restart = 0 if between else 30_000
    embedded_lab.send(*(sent | {"ts_ms": 1} for sent in [*copied, *between]))
    embedded_lab.send(*(sent | {"ts_ms": 1 + restart} for sent in copied))

    result = embedded_lab.job(CHANGES, log=EVENTS).run("earliest")

    assert (result.records.accepted, result.records.duplicates) == (2 + len(between), 2)


KEY_CHANGE = [row("c", 1, "large", lsn=1), row("d", 1, lsn=2), row("c", 2, UNAVAILABLE, lsn=2)]


@pytest.mark.parametrize("sink", ["alone", "of_log", "history"])
def test_a_key_change_that_would_lose_a_large_value_waits_for_a_snapshot(lab, sink):
    send(lab, KEY_CHANGE)
    job = lab.job(CHANGES, log=EVENTS, **{sink: SINKS[sink]})
    with pytest.raises(Refused, match=r"1 rows changed their key.*incremental snapshot"):
        job.run("earliest")

    send(lab, [row("r", 2, "large", lsn=3)])
    job.run("earliest")
    job.run(0, 3)

    assert lab.rows(sink, "k", "name") == [(2, "large")]


def test_a_lost_value_is_null_if_the_job_says_so(embedded_lab):
    send(embedded_lab, KEY_CHANGE)
    embedded_lab.job(CHANGES | {"lost_values": "ignore"}, alone=STATE).run("earliest")
    assert embedded_lab.rows("alone", "k", "name") == [(2, None)]


def test_an_events_sink_must_keep_which_values_were_not_sent(embedded_lab):
    send(embedded_lab, [row("c", 1, "large", lsn=1), row("u", 1, UNAVAILABLE, lsn=2)])
    columns = {"k": "k", "body": "name", "_cdc": "_cdc"}

    def run(**more):
        log = EVENTS | {"columns": columns | more}
        embedded_lab.job(CHANGES, log=log, of_log=SINKS["of_log"]).run("earliest")

    with pytest.raises(Refused, match=r"in 'body'.*Add `_absent: _absent`"):
        run()
    run(_absent="_absent")
    assert embedded_lab.rows("of_log", "k", "body") == [(1, "large")]


def wrapped(sent, **names):
    fields = [{"field": field, "type": "int64", "name": name} for field, name in names.items()]
    image = {"type": "struct", "fields": fields}
    images = [image | {"field": "before"}, image | {"field": "after"}]
    return {"schema": {"type": "struct", "fields": images}, "payload": sent}


@pytest.mark.parametrize(
    ("kind", "name", "ends"),
    [
        ("timestamp_ntz", "MicroTimestamp", (-9223372036832400000, 9223372036825200000)),
        ("timestamp_ntz", "Timestamp", (-(2**63), 2**63 - 1)),
        ("timestamp", "ZonedTimestamp", ("-infinity", "infinity")),
        ("epoch_micros", None, (-9223372036832400000, 9223372036825200000)),
        ("date", "Date", (-2147472691, 2146033979)),
        ("date", None, (-2147472691, -2147472692)),
    ],
)
def test_infinity_is_the_largest_time(kind, name, ends):
    changes = [change("u", {"at": end}) for end in ends]
    if name:
        changes = [wrapped(sent, at=f"io.debezium.time.{name}") for sent in changes]
    times = Decoded(job_with({"at": kind}, envelope="debezium"), *changes).column("at")
    if kind == "date":
        assert times == [date.min, date.max]
    else:
        assert [each.replace(tzinfo=None) for each in times] == [datetime.min, datetime.max]


def test_a_change_from_infinity_keeps_the_id_that_was_released(embedded_lab, released):
    sent = row("u", 1, "ended") | {"before": {"until": 9223372036825200000}}
    embedded_lab.send(wrapped(sent, until="io.debezium.time.MicroTimestamp"))
    job = embedded_lab.job(CHANGES, log=EVENTS)
    assert released("run", embedded_lab.file, "--from", "earliest").code == 0

    assert job.run("earliest").sinks["log"].unchanged == 1


def test_init_takes_a_number_for_a_date_only_by_its_name_and_its_size(embedded_lab):
    numbers = {"qty_on_hand": 5, "on_order": 19_000, "orders_per_day": 19_000, "day": 3}
    numbers |= {"is_on": 1, "day_rate": 900}
    embedded_lab.send(change("c", {"id": 1, **numbers, "paid_on": 19439}))
    folder = embedded_lab.folder

    cli.relake("init", "--dump", "dump.jsonl", "--topic", "t", "--key", "id", cwd=folder)
    assert cli.relake("run", "t.yaml", "--from", "earliest", cwd=folder).code == 0

    (stored,) = embedded_lab.dicts("lake/t")
    assert {name: stored[name] for name in numbers} == numbers
    assert "_rl_" not in (folder / "t.yaml").read_text()
    assert stored["paid_on"] == date(2023, 3, 23)


def test_no_rule_judges_the_placeholders_in_a_delete(embedded_lab):
    lab = embedded_lab
    placeholders = row("d", 1) | {"before": {"k": 1, "name": ""}}
    send(lab, [row("c", 1, "a"), row("c", 2, "b"), placeholders])

    lab.job(CHANGES | {"rules": {"named": "name != ''"}}, s=STATE).run("earliest")

    assert lab.rows("s", "k") == [(2,)]
