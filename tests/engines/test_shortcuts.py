"""Each quick way gives what the plain way gives."""

import random
import subprocess
import sys
from operator import itemgetter

import pytest

from relake.changes import order
from relake.flow.engines import on_an_engine
from relake.model import types
from relake.model.records import POSITION, RECORD
from relake.systems import frames
from relake.systems.deferred import deferred
from relake.systems.engines.jvm import JAVA_OPTIONS
from relake.systems.java import java
from relake.systems.shelf import Shelf
from support.lab import EVENTS

RANKED = types.Struct({"n": types.LONG, "k": types.LONG, "mark": types.LONG, "at": POSITION})


@pytest.mark.parametrize("marks", [["mark"], []])
def test_saved_ranks_are_the_plain_ranks(lab, marks):
    draw = random.Random(1).randrange

    def row(n):
        key = draw(60)
        partition = draw(3) if key % 2 else 0
        stamp = f"timestamp_seconds({draw(5)})"
        at = f"struct('t', 'id', {partition}, {draw(9)}, {stamp}, {draw(2)})"
        return f"({n}, {key}, {draw(2)}, cast({at if draw(9) else 'null'} as {POSITION}))"

    def ranks(engine, _):
        shelf, listed = Shelf(engine, lab.path("shelf")), ", ".join(map(row, range(300)))
        given = engine.spark.sql(f"select * from values {listed} as t(n, k, mark, `at`)")
        typed = {name: f"cast(`{name}` as {kind})" for name, kind in RANKED.fields.items()}
        rows, ordering = shelf.save("rows", frames.select(given, typed)).rows, (["k"], "`at`")
        both = (
            order.ranked(rows, *ordering, marks, ["n"]),
            order.saved_ranks(rows, *ordering, marks, ["n"], shelf),
        )
        return [sorted(each.select("n", order.RANK).collect()) for each in both]

    plain, quick = on_an_engine(lab.job(e=EVENTS).job, None, lab.engine, ranks)

    assert len(plain) == 300
    assert quick == plain


@pytest.mark.parametrize("by", [["k"], ["k", "mark"], [RECORD]], ids="+".join)
def test_lacking_keeps_each_row_that_no_key_matches(lab, by):
    """Null equals null, keys may repeat, and one such frame may be made from another."""
    draw, names = random.Random(2).choice, [RECORD, "k", "mark"]
    rows = [(n * 30, draw([None, *"abcdef"]), draw([None, 0, 1])) for n in range(400)]
    keys = [(30, None, 1), (60, "a", None), (60, "a", None), (7, "z", 0)], [(9000, "b", 0)]

    def kept(engine, _):
        def saved(name, values):
            given = engine.spark.createDataFrame(values, f"{RECORD} long, k string, mark long")
            return Shelf(engine, lab.path("shelf")).save(name, given).rows

        left = saved("rows", rows)
        for number, some in enumerate(keys):
            left = frames.lacking(left, frames.only(saved(f"keys{number}", some), by))
        return sorted(map(tuple, left.collect()))

    key_of = itemgetter(*map(names.index, by))
    dropped = {key_of(row) for some in keys for row in some}
    expected = [row for row in rows if key_of(row) not in dropped]

    assert on_an_engine(lab.job(e=EVENTS).job, None, lab.engine, kept) == expected
    assert 0 < len(expected) < len(rows)


def test_a_deferred_module_is_imported_on_first_use(tmp_path, monkeypatch):
    (tmp_path / "slow_to_import.py").write_text("ANSWER = 42")
    monkeypatch.syspath_prepend(tmp_path)

    with deferred("slow_to_import"):
        import slow_to_import

    assert "slow_to_import" not in sys.modules
    assert slow_to_import.ANSWER == 42
    assert sys.modules.pop("slow_to_import").ANSWER == 42


def test_great_expectations_gets_its_statistics_only_when_it_uses_them():
    script = """
import sys
from relake.checks import suites
suites._library()
assert not {"scipy.stats", "altair"} & sys.modules.keys()
from great_expectations.expectations.core import expect_column_kl_divergence_to_be_less_than as kl
assert kl.stats.entropy([1, 0]) == 0
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_java_takes_the_options_for_a_local_spark():
    said = subprocess.check_output([java("This test"), *JAVA_OPTIONS, "-version"], text=True)
    assert "compiler directives added" in said
