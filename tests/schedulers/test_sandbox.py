from datetime import UTC, datetime

import pytest

from relake import UsageError
from relake.testing import Sandbox
from support.lab import DELETING, event


@pytest.fixture
def production(embedded_lab):
    """A job file that names a broker, a consumer, a secret and remote storage."""
    kafka = {"bootstrap.servers": "${BROKERS:-unused}", "sasl.password": "${PASSWORD:-x}"}
    source = {"topics": ["t", "u"], "dump": None, "kafka": kafka, "consumer": "group:live"}
    sink = {**DELETING, "table": "sales.state"}
    embedded_lab.job(source, {"workspace": "s3://lake/workspace"}, state=sink)
    embedded_lab.file.write_text(embedded_lab.file.read_text().replace(":-x}", "}"))
    return embedded_lab.file


def test_records_in_and_rows_out(production, tmp_path, engine):
    job = Sandbox(production, tmp_path / "box", engine=engine, variables={"PASSWORD": "unused"})
    assert job.rows("state") == []
    job.send(event("b", 10), event("b", 9), event("a", 1), b"\xff")
    when = datetime(2026, 1, 1, tzinfo=UTC)
    job.send(event("c", 1), topic="u", partition=4, timestamp=when, key="c", headers=[("h", "1")])

    result = job.run()

    assert (result.receipt.engine, result.records.quarantined) == (engine, 1)
    assert job.rows("state") == [event("a", 1), event("b", 10), event("c", 1)]
    place = job.rows("state", "k", "_kafka")[-1]["_kafka"]
    assert (place["topic"], place["partition"], place["timestamp"]) == ("u", 4, when)


def test_a_second_run_goes_on_from_the_first(production, tmp_path):
    job = Sandbox(production, tmp_path / "box", engine="embedded", variables={"PASSWORD": "unused"})
    with pytest.raises(UsageError, match="Call `send` first"):
        job.run()
    job.send(event("a", 1), event("b", 1))
    job.run()
    job.send(event("a", 2, "DELETED"))
    assert job.run("last-run").records.offsets == 1
    assert job.rows("state", "k") == [{"k": "b"}]
