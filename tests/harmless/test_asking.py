"""What a command may be asked, and what its answer rests on."""

import pyarrow as pa
import pytest

from relake.model.errors import Refused
from support.lab import STATE, event


@pytest.fixture
def lab(embedded_lab):
    embedded_lab.send(event("a", 1), event("b", 1))
    return embedded_lab


def test_verify_with_no_range_is_full(lab):
    job = lab.job(s=STATE)
    job.run("earliest")
    lab.write("s", event("no record", 1), schema=pa.schema(lab.delta("s").schema().to_arrow()))
    assert (job.verify().status, job.verify().sinks["s"].unexplained) == ("differs", 1)
    assert job.verify("earliest").status == "matches"
    assert job.verify(where="k = 'a'").status == "matches"


def test_verify_over_no_record_is_unchecked(lab):
    job = lab.job(s=STATE)
    job.run("earliest")
    assert job.verify("latest").status == "unchecked"
    assert job.verify(where="k = 'other'").status == "unchecked"


@pytest.mark.parametrize("command", ["plan", "run"])
@pytest.mark.parametrize(
    "asked",
    [{"limit": 1}, {"partitions": [0]}, {"where": "k = 'a'"}, {"start": "latest"}],
    ids=str,
)
def test_replace_needs_a_range_that_can_be_the_whole_truth(lab, command, asked):
    job = lab.job(s=STATE)
    job.run("earliest")
    with pytest.raises(Refused, match="whole truth"):
        getattr(job, command)(**{"start": "earliest"} | asked, replace={"s": "status = 'OK'"})
    assert lab.version("s") == 0
