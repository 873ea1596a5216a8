"""A verdict says what it rests on."""

from support import cli
from support.lab import STATE, event


def first_line(result):
    return repr(result).splitlines()[0]


def test_verify_with_no_range_finds_the_rows_that_no_record_explains(embedded_lab):
    lab = embedded_lab
    lab.send(event("right", 1), event("high", 1))
    lab.write("s", event("right", 1), event("high", 2000), event("bogus", 1))
    job = lab.job(s=STATE)

    ran = cli.relake("verify", lab.file, "--json")

    assert (ran.code, ran.json["sinks"]["s"]["unexplained"]) == (5, 2)
    assert first_line(job.verify("earliest")) == (
        "Matches: the tables agree with the range."
        " Not compared: 1 key newer than the range's records."
    )


def test_a_live_writers_newest_rows_are_not_unexplained(embedded_lab):
    lab = embedded_lab
    lab.send(event("k", 1), event("same", 1), event("k", 2), event("new", 1))
    lab.write("s", event("k", 2), event("same", 1), event("new", 1))

    assert lab.job({"consumer": "2"}, s=STATE).verify().status == "matches"


def test_a_verdict_over_nothing_says_so(embedded_lab):
    lab = embedded_lab
    lab.send("{broken", event("k", 1))
    job = lab.job({"max_quarantined": "100%"}, s=STATE)

    assert first_line(job.verify("latest")) == "Unchecked: the range has no record."
    assert first_line(job.verify(0, 1)) == "Unchecked: every record was quarantined."
    assert first_line(job.run(0, 1)) == "Nothing to change: every record was quarantined."


def test_a_run_commits_the_rest_and_exits_5_with_its_unsure_keys(embedded_lab):
    lab = embedded_lab
    lab.send(event("k", 1), event("lost", 1), event("k", 2, "BAD"))
    lab.write("s", event("k", 2, "BAD"))
    lab.job({"rules": {"good": "status != 'BAD'"}}, s={"kind": "state", "key": "k"})

    ran = cli.relake("run", lab.file, "--from", "earliest")

    assert ran.code == 5
    assert ran.out.startswith(
        "Applied and proven: 1 row in 1 table changed."
        " Left alone for lack of evidence: 1 unsure key."
    )
    assert "unsure: k=k" in ran.out
    assert "look_outside: false" in ran.out
    assert cli.relake("verify", lab.file).code == 5
