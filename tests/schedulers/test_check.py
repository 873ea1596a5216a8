import json
import os
import subprocess
import sysconfig

import jsonschema
import pytest
import yaml

from relake import RelakeError
from relake.flow.offline import check
from relake.model.json_schema import job_schema
from relake.systems.broker import LOOPBACK, free_port
from support.cli import relake
from support.incident import ROOT
from support.lab import SCHEMA, STATE

NOBODY = f"{LOOPBACK}:{free_port()}"


def test_the_example_job_is_valid_with_no_broker():
    env = os.environ | {"KAFKA_BOOTSTRAP": NOBODY}
    ran = relake("check", ROOT / "conf/orders.yaml", "--json", env=env)
    assert (ran.code, ran.json["status"], ran.json["unchecked"]) == (0, "valid", [])


@pytest.mark.parametrize(
    ("sink", "said"),
    [
        ({"watermark": "vv"}, "no column `vv`"),
        ({"delete_when": "status"}, "must be true or false"),
        ({"columns": {"k": "k", "v": "v", "at": "now()"}}, "another value on each run"),
        ({"expectations": {"after": "missing.json"}}, "no expectation suite"),
        ({"expectations": {"after": "empty.json"}}, "has no expectations"),
        ({"table": "s3://lake/state"}, "Make `workspace` a URI"),
    ],
)
def test_check_finds_what_a_run_would(embedded_lab, sink, said):
    (embedded_lab.folder / "empty.json").write_text('{"expectations": []}')
    with pytest.raises(RelakeError, match=said):
        check(embedded_lab.job(state=STATE | sink).job, None)


def test_check_says_what_it_could_not_check(embedded_lab):
    needs_spark = embedded_lab.job(state={**STATE, "transform": "nowhere:nothing"}).job
    assert "--engine spark" in check(needs_spark, None).unchecked[0]
    with pytest.raises(RelakeError, match="cannot be imported"):
        check(needs_spark, "spark")

    embedded_lab.job({"format": "avro", "registry": {"url": f"http://{NOBODY}"}}, state=STATE)
    written = yaml.safe_load(embedded_lab.file.read_text())
    assert written["source"].pop("schema") == SCHEMA
    embedded_lab.file.write_text(yaml.safe_dump(written))
    assert "only the registry has the schema" in relake("check", embedded_lab.file).out


@pytest.mark.parametrize("file", ["conf/orders.yaml", "notebooks/orders.yaml"])
def test_the_json_schema_takes_the_examples_and_not_their_typos(file):
    text = (ROOT / file).read_text()
    jsonschema.validate(yaml.safe_load(text), job_schema())
    for right, wrong in [("watermark:", "watermak:"), ("kind: state", "kind: stat")]:
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(yaml.safe_load(text.replace(right, wrong)), job_schema())


def test_the_schema_command_prints_it():
    assert json.loads(relake("schema").out) == job_schema()


def test_bash_completes_options():
    script = """
        eval "$(relake completion bash)"
        COMP_WORDS=(relake run orders.yaml --metr) COMP_CWORD=3
        _relake_completion relake && echo "${COMPREPLY[@]}"
    """
    env = os.environ | {"PATH": f"{sysconfig.get_path('scripts')}{os.pathsep}{os.environ['PATH']}"}
    assert subprocess.check_output(["bash", "-c", script], env=env) == b"--metrics-file\n"
