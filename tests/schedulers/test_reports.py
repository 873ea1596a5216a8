import json
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from prometheus_client.parser import text_string_to_metric_families

from relake import Refused
from relake.systems.broker import LOOPBACK, free_port
from support.cli import relake
from support.lab import STATE, event


def reported(lab, *command):
    receipt, metrics = lab.folder / "out/receipt.json", lab.folder / "out/relake.prom"
    options = ["--receipt", receipt, "--metrics-file", metrics, "--log-format", "json", "--json"]
    ran = relake(command[0], lab.file, *command[1:], *options)
    assert json.loads(receipt.read_text()) == ran.json
    samples = {
        (
            sample.name,
            *(v for k, v in sorted(sample.labels.items()) if k != "relake_job"),
        ): sample.value
        for family in text_string_to_metric_families(metrics.read_text())
        for sample in family.samples
    }
    return ran, samples, list(map(json.loads, ran.err.splitlines()))


def test_a_run_leaves_its_receipt_metrics_and_json_logs(embedded_lab):
    embedded_lab.send(event("a", 1), "{not json", event("b", 1), partition=2)
    embedded_lab.job(state=STATE)

    ran, samples, lines = reported(embedded_lab, "run", "--from", "earliest")

    assert samples["relake_exit_code", "run"] == ran.code == 0
    assert samples["relake_keys", "run", "inserted", "state"] == 2
    assert samples["relake_offsets", "quarantined", "run"] == 1
    assert samples["relake_end_offset", "run", "2", "t"] == 3
    assert {line["run"] for line in lines} == {ran.json["run"]}
    places = [
        (li["level"], li["topic"], li["partition"], li["offset"]) for li in lines if "topic" in li
    ]
    assert places == [("info", "t", 2, 0), ("warning", "t", 2, 1)]


def test_a_failure_is_reported_in_the_same_places(embedded_lab):
    embedded_lab.file.write_text("name: [")
    ran, samples, lines = reported(embedded_lab, "run", "--from", "earliest")
    assert ran.code == ran.json["error"]["exit_code"] == samples["relake_exit_code", "run"] == 2
    assert (lines[-1]["level"], lines[-1]["exit_code"]) == ("error", 2)


def test_a_receipt_that_cannot_be_written_stops_the_run_before_it_starts(embedded_lab):
    embedded_lab.send(event("a", 1))
    embedded_lab.job(state=STATE)
    ran = relake("run", embedded_lab.file, "--from", "earliest", "--receipt", embedded_lab.folder)
    assert (ran.code, embedded_lab.version("state")) == (2, None)
    assert "--receipt" in ran.err


@pytest.mark.parametrize("command", ["plan", "run"])
def test_a_local_workspace_with_remote_tables_is_refused(embedded_lab, command, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{LOOPBACK}:{free_port()}")
    embedded_lab.send(event("a", 1))
    job = embedded_lab.job(state={**STATE, "table": "s3://lake/state"})
    with pytest.raises(Refused, match="Make `workspace` a URI"):
        getattr(job, command)("earliest")
    assert not (embedded_lab.folder / "workspace").exists()


@pytest.fixture
def lineage(monkeypatch):
    """The events that a collector on loopback is sent. It rejects them if told to."""

    class Collector(BaseHTTPRequestHandler):
        events, answer = [], 200

        def do_POST(self):
            self.events.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(self.answer)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer((LOOPBACK, 0), Collector) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv(
            "OPENLINEAGE_URL", f"http://user:hunter2@{LOOPBACK}:{server.server_port}"
        )
        yield Collector
        server.shutdown()


def test_runs_emit_lineage(embedded_lab, lineage):
    embedded_lab.send(event("a", 1), event("b", 1), "{not json")
    job = embedded_lab.job(state=STATE)
    job.verify()
    job.run("earliest")
    with pytest.raises(Refused):
        job.run(2)

    start, complete, _, fail = lineage.events
    assert [each["eventType"] for each in lineage.events] == ["START", "COMPLETE", "START", "FAIL"]
    assert start["run"]["runId"] == complete["run"]["runId"] != fail["run"]["runId"]
    assert start["inputs"][0]["name"] == embedded_lab.path("dump.jsonl")
    (table,) = complete["outputs"]
    assert (table["namespace"], table["name"]) == ("file", embedded_lab.path("state"))
    assert table["outputFacets"]["outputStatistics"]["rowCount"] == 2
    assert "max_quarantined" in fail["run"]["facets"]["errorMessage"]["message"]


def test_a_broken_collector_does_not_fail_the_run(embedded_lab, lineage):
    lineage.answer = 400
    embedded_lab.send(event("a", 1))
    embedded_lab.job(state=STATE)
    ran = relake("run", embedded_lab.file, "--from", "earliest", env=os.environ)
    assert ran.code == 0
    assert "was not sent" in ran.err
    assert "hunter2" not in ran.out + ran.err
