"""Whole commands through secured listeners."""

import shlex
import time

import javaproperties
import pytest

from support.cli import relake
from support.lab import Lab
from support.secured import JAAS_PASSWORD, KEY_PASSWORD, SECURITY, STORE_PASSWORD


def properties(secured, folder, protocol, password=JAAS_PASSWORD):
    module = f"{SECURITY}.scram.ScramLoginModule"
    settings = {
        "security.protocol": protocol,
        "group.id": "billing",
        "ssl.truststore.location": str(secured.folder / "trust.jks"),
        "ssl.keystore.location": str(secured.folder / "ann.jks"),
        "ssl.keystore.password": STORE_PASSWORD,
        "ssl.key.password": KEY_PASSWORD,
    }
    if protocol == "SASL_SSL":
        settings["sasl.mechanism"] = "SCRAM-SHA-512"
        settings["sasl.jaas.config"] = f'{module} required username="ann" password="{password}";'
    (folder / "client.properties").write_text(javaproperties.dumps(settings))
    return "--bootstrap-server", secured.address(protocol), "--command-config", "client.properties"


@pytest.mark.parametrize(
    ("protocol", "engine"),
    [
        ("SSL", "embedded"),
        ("SASL_SSL", "embedded"),
        pytest.param("SASL_SSL", "spark", marks=pytest.mark.slow),
    ],
)
def test_init_and_run_go_through_and_keep_no_secret(secured, topic, tmp_path, protocol, engine):
    started = relake(
        "init", *properties(secured, tmp_path, protocol), "--topic", topic, cwd=tmp_path
    )
    command = shlex.split(started.out.splitlines()[-1])[1:]
    ran = relake(*command, "--engine", engine, cwd=tmp_path)
    assert ran.code == 0, ran.err
    assert "not used: group.id" in ran.err
    assert Lab(tmp_path / "lake", None).rows(f"{topic}_events", "id") == [(1,), (2,)]
    (tmp_path / "client.properties").unlink()
    kept = [file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()]
    everything = b"".join([*kept, (started.out + started.err + ran.out + ran.err).encode()])
    for secret in (JAAS_PASSWORD[:5], KEY_PASSWORD, "PRIVATE KEY"):
        assert secret.encode() not in everything


def test_a_wrong_password_is_a_refusal_at_once(secured, topic, tmp_path):
    relake("init", *properties(secured, tmp_path, "SASL_SSL"), "--topic", topic, cwd=tmp_path)
    properties(secured, tmp_path, "SASL_SSL", "hunter2")
    began = time.monotonic()
    ran = relake("run", f"{topic}.yaml", "--from", "earliest", cwd=tmp_path)
    assert time.monotonic() - began < 30, "passing trouble would be retried for two minutes"
    assert (ran.code, "invalid credentials" in ran.err, "hunter2" in ran.err) == (3, True, False)
