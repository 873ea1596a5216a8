"""Each way to install, into an empty environment, and then the demo outside the checkout."""

import shutil
import subprocess
import sys
import venv

import pytest

from support.incident import ROOT, incident

pytestmark = pytest.mark.slow

UV = [sys.executable, "-m", "uv"]


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


def from_a_wheel(folder):
    """Built from the files that the Dockerfile copies, and no others."""
    source = folder / "source"
    shutil.copytree(ROOT / "jobs", source / "jobs", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    run(*UV, "build", "--wheel", "--out-dir", folder, source, cwd=folder)
    shutil.rmtree(source)
    venv.create(folder / "venv")
    wheel = next(folder.glob("relake-*.whl"))
    run(*UV, "pip", "install", "--python", "venv", f"{wheel}[lineage,msk]", cwd=folder)


def from_git(folder):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    venv.create(folder / "venv", with_pip=True)
    run(folder / "venv/bin/pip", "install", "--no-compile", f"git+{ROOT.as_uri()}", cwd=folder)


@pytest.mark.parametrize("install", [from_a_wheel, from_git])
def test_an_installed_relake_runs_the_demo(install, tmp_path):
    install(tmp_path)

    def relake(*arguments):
        return run(tmp_path / "venv/bin/relake", *arguments, cwd=tmp_path)

    assert "Applied and proven" in relake("demo")
    assert "jars are in" in relake("jars")
    job = incident(tmp_path / "job")
    relake("run", job, "--from", "earliest")
    relake("show", job, "last", "--html", "page.html")
    assert "<svg" in (tmp_path / "page.html").read_text()
    shutil.rmtree(tmp_path / "venv")  # over a gigabyte
