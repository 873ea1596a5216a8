from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from relake.model.timeline import MOST_SLOTS, Timeline
from support.cli import relake
from support.lab import START_MS, STATE, event
from support.pages import MARKUP, SECRET, Page, hostile_run

HOUR_MS = 3_600_000


def test_the_page_is_self_contained_and_keeps_records_as_text(embedded_lab):
    result = hostile_run(embedded_lab)
    file = embedded_lab.folder / "page.html"
    assert relake("show", embedded_lab.file, "last", "--html", file).code == 0

    for html in (file.read_text(), result._repr_html_()):
        page = Page(html)
        assert MARKUP in page.text
        assert not page.tags & {"script", "img", "link"}
        assert not page.attributes & {"src", "href", "onerror"}
        assert "\u202e" not in html
        assert SECRET not in html
        assert "4222" not in html
        assert "(masked)" in page.text
        assert page.text.index("Applied and proven") < page.text.index("relake undo")


def test_a_refused_run_has_a_page_that_says_why(embedded_lab):
    embedded_lab.send("{not json")
    embedded_lab.job(state=STATE)
    assert relake("run", embedded_lab.file, "--from", "earliest").code == 3
    file = embedded_lab.folder / "page.html"
    assert relake("show", embedded_lab.file, "last", "--html", file).code == 0
    assert "max_quarantined" in Page(file.read_text()).text


def test_the_timeline_puts_damage_where_its_records_are(lab):
    for hour, key in enumerate("abc"):
        lab.send(event(key, 1), event(key, 2), partition=hour, timestamp=START_MS + hour * HOUR_MS)
    lab.send("{not json", timestamp=START_MS)
    lab.write("state", event("a", 2), event("b", 1), event("c", 2))

    receipt = lab.job(state=STATE).verify().receipt

    def by_hour(counts):
        slots = zip(receipt.timeline.slots, counts, strict=True)
        return {(begins * 1000 - START_MS) / HOUR_MS: count for begins, count in slots if count}

    assert by_hour(receipt.timeline.records) == {0: 3, 1: 2, 2: 2}
    assert by_hour(receipt.sinks["state"].timeline) == {1: 1}


@given(st.lists(st.integers(0, 2**40) | st.integers(0, 5000), min_size=2), st.integers(0))
def test_timelines_merge_exactly_and_stay_small(seconds, cut):
    ones = [Timeline(start=second, seconds=1, records=(1,)) for second in seconds]
    cut = 1 + cut % (len(ones) - 1)
    whole = Timeline.merged([Timeline.merged(ones[:cut]), Timeline.merged(ones[cut:])])

    counts = Counter(second - second % whole.seconds for second in seconds)
    assert whole.records == tuple(counts[begins] for begins in whole.slots)
    assert sum(whole.records) == len(seconds)
    assert len(whole.records) <= MOST_SLOTS
