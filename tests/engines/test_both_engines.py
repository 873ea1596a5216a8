"""The engines store the same rows with the same checksums, and read what the other wrote."""

import os
import re
import socket
import subprocess
import sys

import psutil
import pytest
from chispa import assert_df_equality
from hypothesis import given, settings
from hypothesis import strategies as st

import relake
from relake import Refused, UsageError
from relake.changes import hashing
from relake.model import types
from relake.systems import frames
from relake.systems.engines import sail, workers
from relake.systems.engines.embedded import Embedded
from relake.systems.engines.memory import Budget
from support.cli import relake as command
from support.lab import EVENTS, STATE, Lab, buckets, event, outcomes

AWKWARD = {
    "string": ["", " ", "한글😀", "it's", "x" * 100, "\0"],
    "boolean": [True, False],
    "byte": [-128, 127],
    "short": [-32768, 0],
    "integer": [-(2**31), 1],
    "long": [2**63 - 1, 2**53 + 1, 2**53],
    "float": [0.1, "NaN", "-Infinity", -0.0, 1.0],
    "double": [1.0, "NaN", -0.0, 0.0, 5e-324, "Infinity"],
    "decimal(18,2)": ["1234567890123456.78", "1234567890123456.79", "-0.01"],
    "decimal(38,10)": ["1234567890123456789012345678.0000000001", "0", "-0.0000000001"],
    "binary": ["", "AP8="],
    "date": ["0001-01-01", "1582-10-10", "9999-12-31"],
    "timestamp": [
        "1969-12-31T23:59:59.999999Z",
        "2026-01-01T00:00:00.000001Z",
        "9999-12-30T00:00:00Z",
    ],
    "timestamp_ntz": ["2026-03-08T02:30:00.000001"],
    "epoch_millis": [0, 1767225600123],
    "array<array<long>>": [[], [[1], [2, 3]], [[1, 2], [3]], [None, []], [[None]]],
    "map<string,double>": [{}, {"a": -0.0, "b": None}, {"b": "NaN", "a": 1}],
    "struct<a:string,b:string,c:array<struct<d:decimal(20,2),t:timestamp>>>": [
        *({}, {"a": "x"}, {"b": "x"}),
        {"c": [{"d": "1.5", "t": "2026-01-01T00:00:00.000001Z"}, None, {}]},
    ],
}
FIELDS = {f"c{number}": kind for number, kind in enumerate(AWKWARD)}
ROW = st.fixed_dictionaries(
    {name: st.sampled_from([*AWKWARD[kind], None]) for name, kind in FIELDS.items()}
)


def every_awkward_value():
    choices = {name: [*AWKWARD[kind], None] for name, kind in FIELDS.items()}
    return [{name: each[at % len(each)] for name, each in choices.items()} for at in range(40)]


def test_every_awkward_value_is_stored_alike(spark, tmp_path_factory):
    assert_stored_alike(spark, tmp_path_factory, every_awkward_value())


def test_rows_that_spark_saved_are_appended_as_they_are(spark, embedded_lab):
    lab, source = embedded_lab, {"schema": {"k": "long", "v": "long", **FIELDS}}
    lab.send(*(row | {"k": at, "v": 1} for at, row in enumerate(every_awkward_value())))
    job = lab.job(source, {"timezone": "America/New_York"}, s=STATE)
    on_spark = relake.load(lab.file, engine="spark")

    for start in (0, 20):
        applied = job.apply(on_spark.plan(start, start + 20).run)
        assert outcomes(applied, "s") == {"inserted": 20}

    assert on_spark.verify().status == "matches"


@pytest.mark.slow
@settings(max_examples=3, phases=["generate"])
@given(rows=st.lists(ROW, min_size=40, max_size=40))
def test_any_mix_of_awkward_values_is_stored_alike(spark, tmp_path_factory, rows):
    assert_stored_alike(spark, tmp_path_factory, rows)


def assert_stored_alike(spark, tmp_path_factory, rows):
    source = {"schema": {"k": "long", "v": "long", **FIELDS}}
    found, frames_ = [], []
    for first, second in (("embedded", "spark"), ("spark", "embedded")):
        lab = Lab(tmp_path_factory.mktemp("types"), first)
        lab.send(*(row | {"k": at % 25, "v": 1} for at, row in enumerate(rows)))
        lab.job(source, {"timezone": "America/New_York"}, s=STATE).run(0, 20)
        planned = relake.load(lab.file, engine=first).plan(20)

        applied = relake.load(lab.file, engine=second).apply(planned.run)

        assert relake.load(lab.file, engine=first).verify().status == "matches"
        sink = applied.sinks["s"]
        states = [state.but(files=None) for state in (sink.before, sink.after)]
        found.append((outcomes(applied, "s"), sink.changed_columns, states))
        stored = spark.read.format("delta").load(lab.path("s")).orderBy("k")
        frames_.append(stored.selectExpr("to_json(struct(*)) as row", "unix_micros(c12) as micros"))
    assert found[0] == found[1]
    assert_df_equality(*frames_)


def test_the_row_hash_tells_apart_what_xxhash64_does_not(embedded_lab):
    pairs = {
        "struct<a:string,b:string>": (
            "named_struct('a', 'x', 'b', null)",
            "named_struct('a', null, 'b', 'x')",
        ),
        "array<array<int>>": ("array(array(1), array(2, 3))", "array(array(1, 2), array(3))"),
        "array<int>": ("array(1, null)", "array(null, 1)", "array(1)", "array()", "null"),
        "map<string,int>": ("map('a', 1, 'b', 2)", "map('a', 2, 'b', 1)"),
    }
    engine = Embedded(embedded_lab.job(e=EVENTS).job)
    with engine.in_use():
        for kind, values in pairs.items():
            rows = frames.select(
                engine.spark.range(1),
                {f"v{at}": f"cast({v} as {kind})" for at, v in enumerate(values)},
            )
            hashes = {name: hashing.value_hash(name, types.parse(kind)) for name in rows.columns}
            assert len(set(frames.measured(rows, hashes).values())) == len(values), kind


@pytest.mark.parametrize("value", ["한글", "a b", ""])
def test_a_partition_value_that_is_not_plain_goes_to_spark(embedded_lab, spark, value):
    lab = embedded_lab
    lab.send(event("k", 1, value), event("other", 1, value), event("k", 2, "plain"))
    sink = STATE | {"partition_by": "status"}
    with pytest.raises(Refused, match=r"partition value.*--engine spark"):
        lab.job(s=sink).run(0, 2)
    if not value:
        return
    lab.engine = "auto"
    job = lab.job(s=sink)

    assert [job.run(0, 2).receipt.engine, job.run(2).receipt.engine] == ["spark", "spark"]
    assert lab.rows("s") == [("k", 2, "plain"), ("other", 1, value)]


def test_a_filter_on_a_long_decimal_finds_its_row(embedded_lab):
    lab = embedded_lab
    amounts = AWKWARD["decimal(18,2)"][:2]
    lab.send(*({"k": amount, "v": 1, "d": amount} for amount in amounts))
    metrics = {"top": "max(d)", "found": f"count_if(d = {amounts[1]})"}
    job = lab.job(
        {"schema": {"k": "string", "v": "long", "d": "decimal(18,2)"}},
        s=STATE | {"metrics": metrics},
    )
    job.run("earliest")

    result = job.run(0, 1, replace={"s": f"d = {amounts[1]}"})

    assert result.sinks["s"].before.metrics == {"top": amounts[1], "found": "1"}
    # Only a row that the filter finds is looked for outside the range, and so counted as stale.
    assert (result.sinks["s"].unchanged, result.sinks["s"].stale) == (1, 1)


def test_auto_says_which_engine_ran_and_why(embedded_lab, spark):
    lab = embedded_lab
    lab.engine = None
    lab.send(event("k", 1))

    assert lab.job({"where": "v > 0"}, e=EVENTS).verify().receipt.engine == "embedded"
    receipt = lab.job({"where": "v + 1 > 0"}, e=EVENTS).verify().receipt
    assert receipt.engine == "spark"
    assert (
        receipt.engine_reason == "source.where: `v + 1` on long, integer is not on the trusted list"
    )


def test_a_session_that_is_passed_in_is_left_as_it_was(embedded_lab, spark):
    embedded_lab.send(event("k", 1), event("k", 2))
    embedded_lab.job(top={"timezone": "Asia/Seoul"}, s=STATE).run(0, 1)
    # Delta itself changes a few settings when a session first writes a table.
    spark.range(1).write.format("delta").save(embedded_lab.path("first"))
    settings, others = dict(spark.conf.getAll), (dict(os.environ), spark.catalog.listTables())

    result = relake.load(embedded_lab.file, spark).run(1)

    assert (result.receipt.engine, result.changes("s").sparkSession) == ("spark", spark)
    changed = {key for key, _ in set(spark.conf.getAll.items()) ^ set(settings.items())}
    assert changed == {"spark.databricks.delta.lastCommitVersionInSession"}  # Delta's own note
    assert (dict(os.environ), spark.catalog.listTables()) == others


def test_on_a_users_session_the_executors_read(embedded_lab, kafka, spark, monkeypatch):
    lab = embedded_lab
    lab.use_kafka(kafka, partitions=2)
    lab.send(event("a", 1), event("a", 1))
    lab.send(event("b", 1), partition=1)
    lab.job(e=EVENTS)
    monkeypatch.delattr(workers, "spill")
    monkeypatch.setattr("relake.systems.engines.spark.is_our_own", lambda session: False)

    result = relake.load(lab.file, spark).verify()

    assert buckets(result) == {"offsets": 3, "accepted": 2, "duplicates": 1}


def test_the_embedded_engine_leaves_no_port_open():
    port = int(re.search(r":(\d+)", sail.session(Budget.of(None).pool).client._builder.endpoint)[1])

    assert port not in [
        c.laddr.port for c in psutil.Process().net_connections() if c.status == "LISTEN"
    ]
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))
    assert sail.session(Budget.of(None).pool).conf.get("spark.sql.ansi.enabled") == "true"


def test_only_the_spark_engine_needs_java(embedded_lab):
    embedded_lab.send(event("k", 1))
    embedded_lab.job(e=EVENTS)
    without_java = {**os.environ, "JAVA_HOME": str(embedded_lab.folder)}

    def run(engine):
        return command(
            "run", embedded_lab.file, "--from", "0", "--engine", engine, env=without_java
        )

    assert run("auto").code == 0
    assert (run("spark").code, "Install Java 25" in run("spark").err) == (
        UsageError.exit_code,
        True,
    )


def test_a_run_prints_no_warning_of_a_library(lab):
    lab.send(event("a", 1))
    lab.job(s=STATE)

    ran = command("run", lab.file, "--from", "0", "--engine", lab.engine)

    assert (ran.code, "Warning" in ran.err) == (0, False)


def test_a_child_process_survives_the_embedded_engine():
    """Spark's launcher forks like this when `auto` hands a job over. One in twenty would crash."""
    forking = """if True:
        import subprocess
        from relake.systems.engines import sail

        for _ in range(100):
            sail.session(1 << 30).sql("select 1").collect()
            subprocess.run(["true"], preexec_fn=lambda: None, check=True)
    """
    done = subprocess.run([sys.executable, "-c", forking], capture_output=True, timeout=300)

    assert (done.returncode, done.stderr) == (0, b"")
