import shutil

import pytest

import relake
from support import cli
from support.lab import DELETING, EVENTS, STATE, event
from support.pages import MARKUP, SECRET, Page, hostile_run


def fates(explained):
    return [(seen.record, seen.fate, seen.why) for seen in explained.explanation.records]


def test_every_record_of_the_key_has_a_fate(lab):
    lab.send(event("a", 2, "FIRST"), event("b", 9), event("a", 2, "SECOND"), event("a", 1))
    lab.send(event("a", 1), event("a", 5, "BAD"), event("a", 6, "TEST"))
    lab.send("{not json", key="a")
    source = {"where": "status != 'TEST'", "rules": {"good": "status != 'BAD'"}}

    explained = lab.job(source, state=STATE).explain("a")

    *decoded, undecoded = fates(explained)
    assert decoded == [
        ("t:0@0", "lost", "same v, and earlier"),
        ("t:0@2", "won", "the latest with the highest v"),
        ("t:0@3", "lost", "lower v"),
        ("t:0@4", "duplicate", ""),
        ("t:0@5", "quarantined", "good"),
        ("t:0@6", "filtered", ""),
    ]
    assert undecoded[:2] == ("t:0@7", "quarantined")
    assert "A run would leave it inserted" in repr(explained)


def test_it_lists_the_runs_that_touched_the_key_and_no_others(embedded_lab):
    job, runs = embedded_lab.job(state=DELETING), []
    for each in (event("a", 1), event("b", 1), event("a", 2, "DELETED")):
        embedded_lab.send(each)
        runs.append(job.run("earliest").run)

    found = job.explain("a").explanation
    assert [(each.run, each.outcome) for each in found.runs] == [
        (runs[0], "inserted"),
        (runs[2], "deleted"),
    ]
    assert found.records[-1].why == "highest v; it deletes the key"
    assert (found.rows, found.differs) == ((), False)
    assert "newer than the range" in repr(job.explain("a", 0, 1))

    shutil.rmtree(embedded_lab.folder / "workspace/runs" / runs[0])
    assert "The rows of 1 run are no longer kept" in repr(job.explain("a"))


def test_other_sinks_and_keys_of_several_parts(embedded_lab):
    embedded_lab.send(event("a", 1), event("a", 1), event("a", 2))
    totals = {"kind": "totals", "of": "events", "key": "k", "sums": {"total": "v"}}
    job = embedded_lab.job(events=EVENTS, totals=totals, pairs={**STATE, "key": ["k", "v"]})
    job.run("earliest")

    summed = job.explain("a", sink="totals")
    assert [fate for _, fate, _ in fates(summed)] == ["counted", "duplicate", "counted"]
    assert summed.explanation.rows == ({"k": "a", "total": "3"},)
    assert [fate for _, fate, _ in fates(job.explain("a-1-OK", sink="events"))] == [
        "won",
        "duplicate",
    ]
    assert fates(job.explain(("a", 2))) == [("t:0@2", "won", "the only event")]
    assert "has no event in the range" in repr(job.explain(("a", "not a number")))
    with pytest.raises(relake.UsageError, match=r"\(k, v\)\. Give --key once for each part"):
        job.explain("a")
    with pytest.raises(relake.UsageError, match="no sink 'nope'"):
        job.explain("a", sink="nope")


def test_a_busy_key_still_shows_its_winner(embedded_lab):
    embedded_lab.send(event("a", 1000), *(event("a", version) for version in range(300)))
    found = embedded_lab.job(state=STATE).explain("a").explanation
    assert (found.records[0].fate, found.records[-1].record) == ("won", "t:0@300")
    assert len(found.records) + found.records_left_out == 301
    assert found.records_left_out


def test_a_key_stays_text_and_masks_hold(embedded_lab):
    hostile_run(embedded_lab)
    ran = cli.relake("explain", embedded_lab.file, "--key", MARKUP, "--json")
    assert [seen["fate"] for seen in ran.json["records"]] == ["won"]
    html = relake.load(embedded_lab.file, engine="embedded").explain(MARKUP)._repr_html_()
    assert MARKUP in Page(html).text
    assert "script" not in Page(html).tags
    assert SECRET not in ran.out + html
