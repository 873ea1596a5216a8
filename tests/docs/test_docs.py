"""What the docs and the examples show is what the code does."""

import os
import re
import runpy
import shlex
import subprocess
import sys
import sysconfig
from importlib.metadata import entry_points

import click
import pytest
import yaml

from relake import load
from relake.cli import relake
from relake.model.jobfile import parse_job
from support import incident
from support.incident import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language=r"\w*"):
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(command=relake):
    yield command
    for inner in getattr(command, "commands", {}).values():
        yield from commands(inner)


def parse(line):
    """Raises for a command, option or number of arguments that the command line would not take."""
    words = re.split(r"\s[|>]\s|\s&&\s", line)[0]
    command, (_, *words) = relake, shlex.split(words, comments=True)
    while isinstance(command, click.Group) and words and not words[0].startswith("-"):
        command = command.commands[words.pop(0)]
    _, extra, _ = command.make_parser(click.Context(command)).parse_args(words)
    assert extra == [], line


def test_the_reference_and_the_json_schema_are_current():
    for file, text in runpy.run_path(str(ROOT / "tests/docs/reference.py"))["generated"]().items():
        assert file.read_text() == text, "run: python tests/docs/reference.py"


def test_every_command_has_an_example_in_its_help():
    leaves = (each for each in commands() if not isinstance(each, click.Group))
    assert [
        each.name for each in leaves if f" {each.name}" not in each.help.partition("Example")[2]
    ] == []


@every_page
def test_the_commands_shown_exist_with_those_options(page):
    text = "\n".join(blocks(page)).replace("\\\n", " ")
    for line in re.findall(r"^\s*(?:\$ |Next: )?(relake [a-z-].*)", text, re.MULTILINE):
        parse(line)


@every_page
def test_the_job_files_shown_are_valid(page):
    for block in blocks(page, "yaml"):
        if {"name", "source"} <= set(yaml.safe_load(block) or ()):
            variables = dict.fromkeys(re.findall(r"\$\{(\w+)\}", block), "value")
            assert parse_job(block.encode(), str(page), variables).source.topics


@every_page
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^):#]+)[)#]", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("name", ["analysts.md", "testing.md", "deployment.md"])
def test_a_page_can_be_followed_on_the_sample(name, tmp_path):
    page, _ = ROOT / "docs" / name, incident.incident(tmp_path)
    env = os.environ | {"PATH": f"{sysconfig.get_path('scripts')}{os.pathsep}{os.environ['PATH']}"}
    steps = [line for block in blocks(page, "sh") for line in block.splitlines()]
    for code in blocks(page, "python"):
        (tmp_path / "test_shown.py").write_text(code)
        steps.append(f"{sys.executable} {'-m pytest ' * ('def test_' in code)}test_shown.py")
    for step in steps:
        done = subprocess.run(
            step, shell=True, cwd=tmp_path, env=env, capture_output=True, text=True
        )
        said = re.search(r"# exit (\d+)", step)
        assert done.returncode == (int(said[1]) if said else 0), (
            f"{step}\n{done.stdout}{done.stderr}"
        )


def cronjob_arguments():
    spec = yaml.safe_load((ROOT / "conf/cronjob.yaml").read_text())["spec"]["jobTemplate"]["spec"]
    return spec["template"]["spec"]["containers"][0]["args"]


def databricks_arguments():
    jobs = yaml.safe_load((ROOT / "conf/databricks.yml").read_text())["resources"]["jobs"]
    return jobs["relake_orders"]["tasks"][0]["python_wheel_task"]["parameters"]


@pytest.mark.parametrize("example", [cronjob_arguments, databricks_arguments])
def test_a_schedulers_arguments_run_the_job_and_can_be_retried(example, tmp_path):
    job, (command, _, *options) = incident.incident(tmp_path), example()
    (entry,) = entry_points(group="console_scripts", name="relake")
    # Databricks calls the entry point, and takes SystemExit for a failure: both calls must return.
    twice = f"from {entry.module} import {entry.attr} as main; main(); main(); print('returned')"
    out = subprocess.check_output([sys.executable, "-c", twice, command, job, *options], text=True)
    assert out.endswith("returned\n")
    assert [ran.status for ran in load(job).runs()] == ["applied"]
    assert incident.rows_in(tmp_path / "lake/orders") == incident.right_rows(job)
