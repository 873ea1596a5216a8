"""Running relake as a user does."""

import json
import subprocess
import sys
from dataclasses import dataclass

COMMAND = [sys.executable, "-m", "relake"]


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def relake(*arguments, timeout=1200, **options):
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=timeout, **options
    )
    assert "Traceback" not in done.stderr, done.stderr
    return Ran(done.returncode, done.stdout, done.stderr)
