"""The job file, its dump, its table and its workspace, all on a real S3 server."""

import json
import os
import shutil
import uuid
from contextlib import suppress

import pytest
from pyarrow import fs

from relake.systems.broker import LOOPBACK, free_port
from support import incident
from support.cli import relake
from support.kafka import eventually
from support.servers import QUICK_JAVA, running

pytestmark = pytest.mark.slow

KEY, SECRET = "tester", "not-a-real-secret"


class Store:
    def __init__(self, port):
        endpoint = f"http://{LOOPBACK}:{port}"
        self.variables = {
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_REGION": "us-east-1",
            "AWS_ALLOW_HTTP": "true",
        }
        self.files = fs.S3FileSystem(
            access_key=KEY,
            secret_key=SECRET,
            region="us-east-1",
            endpoint_override=endpoint,
            allow_bucket_creation=True,
        )

    def is_ready(self):
        with suppress(OSError):
            self.files.create_dir("lake")
            with self.files.open_output_stream("lake/ready") as stream:
                stream.write(b"yes")
            return True

    def upload(self, folder):
        prefix = f"lake/{uuid.uuid4().hex}"
        for file in filter(os.path.isfile, folder.rglob("*")):
            with self.files.open_output_stream(f"{prefix}/{file.relative_to(folder)}") as stream:
                stream.write(file.read_bytes())
        return f"s3://{prefix}"

    def relake(self, *arguments, **variables):
        ran = relake(*arguments, "--json", env=os.environ | QUICK_JAVA | self.variables | variables)
        assert SECRET not in ran.out + ran.err
        return ran

    def rows(self, root):
        return incident.rows_in(f"{root}/lake/orders", self.variables)


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    if not shutil.which("weed"):
        pytest.skip("seaweedfs is not installed")
    folder, port = tmp_path_factory.mktemp("s3"), free_port()
    user = {"name": KEY, "credentials": [{"accessKey": KEY, "secretKey": SECRET}]}
    (folder / "users").write_text(json.dumps({"identities": [user | {"actions": ["Admin"]}]}))
    command = ["weed", "server", "-dir=.", f"-ip={LOOPBACK}", f"-ip.bind={LOOPBACK}", "-s3"]
    command += ["-s3.config=users", f"-s3.port={port}", "-s3.port.iceberg=0"]
    command += ["-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=0"]
    command += [f"-{part}.port={free_port()}" for part in ("master", "volume", "filer")]
    command += [f"-{part}.port.grpc={free_port()}" for part in ("master", "volume", "filer", "s3")]
    with running(command, folder / "log", port, cwd=folder):
        store = Store(port)
        eventually(store.is_ready)
        yield store


def test_a_job_that_lives_on_s3_is_repaired_retried_and_undone(s3, tmp_path, engine):
    job = incident.incident(tmp_path)
    incident.edit(job, lambda it: it["sinks"]["orders"].update(sole_writer=True))
    events = {"kind": "events", "table": "lake/events", "sole_writer": True}
    incident.edit(job, lambda it: it["sinks"].update(events=events))
    root = s3.upload(tmp_path)
    damaged, uri = s3.rows(root), f"{root}/orders.yaml"
    run = ["run", uri, "--from", "earliest", "--run-id", "hour-1", "--engine", engine]

    first = s3.relake(*run, "--receipt", f"{root}/receipt.json")
    assert first.code == 0, first.err
    assert first.json["engine"] == engine
    assert incident.counts_in(first.json) == incident.right_counts(job)
    assert first.json["sinks"]["events"]["after"]["rows"] == first.json["records"]["accepted"]
    assert s3.rows(root) == incident.right_rows(job)
    with s3.files.open_input_stream(f"{root.removeprefix('s3://')}/receipt.json") as saved:
        assert json.load(saved) == first.json

    assert s3.relake(*run).json["run"] == first.json["run"]
    assert s3.relake("verify", uri, "--engine", "embedded").json["status"] == "matches"
    undone = s3.relake("undo", uri, "last", "--execute", "--engine", engine)
    assert undone.code == 0, undone.err
    assert s3.rows(root) == damaged


def test_a_table_with_no_shared_log_store_is_refused(s3, tmp_path, engine):
    incident.incident(tmp_path)
    root = s3.upload(tmp_path)
    damaged = s3.rows(root)
    ran = s3.relake("run", f"{root}/orders.yaml", "--from", "earliest", "--engine", engine)
    assert ran.code == 3
    assert "sole_writer: true" in ran.err
    assert s3.rows(root) == damaged


def test_wrong_credentials_are_refused_without_being_shown(s3, tmp_path):
    incident.incident(tmp_path)
    ran = s3.relake("runs", f"{s3.upload(tmp_path)}/orders.yaml", AWS_SECRET_ACCESS_KEY="wrong-one")
    assert ran.code == 3, ran.err
    assert "wrong-one" not in ran.out + ran.err
