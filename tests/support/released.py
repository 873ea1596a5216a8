"""The released relake, to make the workspaces and tables that an upgrade has to open."""

import io
import os
import subprocess
import tarfile
from pathlib import Path

import pytest

from support import cli

COMMIT = "8831341"


class Released:
    """`released("run", job_file, "--from", "earliest")` is `support.cli.relake` on that code."""

    def __init__(self, folder):
        command = ["git", "archive", COMMIT, "jobs"]
        try:
            archive = subprocess.run(
                command, cwd=Path(__file__).parents[2], capture_output=True, check=True
            )
        except OSError, subprocess.CalledProcessError:
            pytest.skip(f"the released code needs git, and a clone that has commit {COMMIT}")
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            files.extractall(folder, filter="data")
        self.path = str(folder / "jobs")

    @property
    def environment(self):
        """For any other Python process that should import the released code."""
        return os.environ | {"PYTHONPATH": self.path}

    def __call__(self, *arguments, **options):
        return cli.relake(*arguments, env=self.environment, **options)
