"""A failure is named for what it is, and its message gives away no secret."""

import errno

import pytest
from pyspark.errors import PySparkException

from relake.model.errors import PassingTrouble, Refused, RelakeError, UsageError
from relake.model.jobfile import parse_job
from relake.systems.engines.faults import explaining
from support.lab import EVENTS, event

FULL = "No space left on device"


@pytest.mark.parametrize(
    "folder", ["FORECAST_2027", "OVERFLOW", "[CAST_X] y", "AccessDenied", "timeouts", "Cast error"]
)
@pytest.mark.parametrize(
    ("failure", "exit_code"),
    [
        (lambda path: OSError(errno.ENOSPC, FULL, path), 75),
        (lambda path: OSError(errno.EACCES, "Permission denied", path), 3),
        (lambda path: PySparkException(f"Unable to write {path}: {FULL} (os error 28)"), 75),
    ],
)
def test_a_paths_name_does_not_decide_the_exit_code(folder, failure, exit_code):
    with pytest.raises(RelakeError) as raised, explaining(discreet=False):
        raise failure(f"/lake/{folder}/part-0.parquet")
    assert raised.value.exit_code == exit_code


@pytest.mark.parametrize(
    ("message", "kind"),
    [
        (f"[TASK_WRITE_FAILED] To file:/lake/FORECAST_1.\nCaused by: IOException: {FULL}", 75),
        (f"[TASK_WRITE_FAILED] To s3a://AccessDenied/x.\nCaused by: IOException: {FULL}", 75),
        (f"[CAST_INVALID_INPUT] The value '{FULL} (os error 28)' is malformed", 3),
        ("[NUMERIC_VALUE_OUT_OF_RANGE.WITH_SUGGESTION] 1000 cannot be represented", 3),
        ("[CANNOT_BROADCAST_TABLE] It is too large", 1),
        ("[FAILED_READ_FILE] Cannot read `timeout` of /lake/timeouts/part-0.parquet", 1),
    ],
)
def test_sparks_error_class_decides_it(message, kind):
    with pytest.raises(RelakeError) as raised, explaining(discreet=False):
        raise PySparkException(message)
    assert raised.value.exit_code == kind
    assert isinstance(raised.value, PassingTrouble) == (kind == 75)


def test_more_partitions_than_the_memory_allows_are_refused_by_plan(embedded_lab):
    lab = embedded_lab
    lab.send(*(event(f"k{n}", n % 10_000, f"s{n % 3}") for n in range(40_000)))

    def plan(column):
        return lab.job(top={"memory": "2GB"}, e=EVENTS | {"partition_by": column}).plan("earliest")

    with pytest.raises(Refused, match=r"40,000 partitions by \(k\).*fewer values"):
        plan("k")
    with pytest.raises(Refused, match=r"10,000 partitions by \(v\).*`--engine spark`"):
        plan("v")
    assert plan("status").sinks["e"].inserted == 40_000


JOB = """
name: {name}
workspace: w
source:
  topics: t
  schema: {{id: long}}
  kafka:
    sasl.password: {password}
sinks:
  {sink}: {{kind: events, table: t, transform: "{transform}"}}
"""


def problem_with(name="j", password="p", sink="s", transform="m:f"):
    text = JOB.format(name=name, password=password, sink=sink, transform=transform)
    with pytest.raises(UsageError) as raised:
        parse_job(text.encode(), "/job.yaml", {})
    return str(raised.value)


def test_a_bad_name_is_told_what_a_name_may_hold():
    assert "name: a name may hold letters, digits" in problem_with(name="daily orders")
    assert "sinks.my sink: a name may hold letters, digits" in problem_with(sink="my sink")
    assert "sinks.s.transform: write `module:function`" in problem_with(transform="m.f")


@pytest.mark.parametrize(
    "password",
    ["*Zq7Zq7", "*Zq7$Zq7", "!Zq7Zq7", "!Zq7!Zq7", "!!int Zq7", "!!bool Zq7", '"\\Zq7"', "|Zq7"],
)
def test_no_part_of_an_unquoted_password_is_printed(password):
    problem = problem_with(password=password)
    assert not {"Z", "$"} & set(problem), problem
    assert "quote" in problem.lower()
