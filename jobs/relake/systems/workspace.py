"""A job's workspace: write-once receipts, and the folders of saved rows that they name."""

import hashlib
import json
import re
import secrets
from collections.abc import Iterable, Iterator, Set
from datetime import datetime
from functools import cache
from typing import NamedTuple

from relake.model.errors import Refused, UsageError
from relake.model.migrations import migrated
from relake.model.receipt import FORMAT, Memory, Receipt
from relake.systems import files

RECEIPT_NAME = re.compile(
    r"(?P<run>[\w-]+)\.(?P<step>\d+)\.(?P<sequence>\d+)\.(?P<status>\w+)\.json"
)
RUN_TIME = "%Y%m%dT%H%M%SZ"


class Entry(NamedTuple):
    """A run's newest receipt. Its name says enough that history is one listing."""

    run: str
    step: int
    sequence: int
    status: str

    @property
    def name(self) -> str:
        return f"{self.run}.{self.step:03}.{self.sequence}.{self.status}.json"


@cache
def _entry(name: str) -> Entry | None:
    found = RECEIPT_NAME.fullmatch(name)
    return found and Entry(
        found["run"], int(found["step"]), int(found["sequence"]), found["status"]
    )


def _newest(steps: Iterable[Entry]) -> Iterable[Entry]:
    return {entry.run: entry for entry in sorted(steps)}.values()


def new_run(now: datetime, run_id: str | None = None) -> str:
    return f"{now:{RUN_TIME}}-{_suffix(run_id) if run_id else secrets.token_hex(2)}"


def _suffix(run_id: str) -> str:
    return hashlib.sha256(run_id.encode()).hexdigest()[:16]


class Workspace:
    def __init__(self, root: str) -> None:
        self.root = root

    def path(self, folder: str) -> str:
        return f"{self.root}/{folder}"

    def entries(self) -> list[Entry]:
        """Every run, oldest first."""
        listed = files.listing(self.path("receipts"))
        steps = {entry: file.mtime_ns or 0 for file in listed if (entry := _entry(file.base_name))}
        # Ids tell time to the second only, so a run's first file breaks the tie.
        written = {entry.run: steps[entry] for entry in sorted(steps, reverse=True)}
        return sorted(_newest(steps), key=lambda e: (e.run.partition("-")[0], written[e.run], e))

    def history(self) -> list[Entry]:
        """The runs that began to write, newest first. Their order never depends on a clock."""
        begun = [entry for entry in _newest(self._steps()) if entry.sequence]
        return sorted(begun, key=lambda entry: entry.sequence, reverse=True)

    def applied(self) -> Iterator[Receipt]:
        """The applied runs that were not undone, newest first."""
        return (self.read(entry) for entry in self.history() if entry.status == "applied")

    def interrupted(self) -> Receipt | None:
        """The newest run that began to write, and is not finished."""
        return next((self.read(e) for e in self.history() if e.status == "interrupted"), None)

    def memory(self) -> Memory:
        newest = next(self.applied(), None)
        return newest.memory if newest else Memory()

    def find(self, run: str) -> Receipt:
        entries = self.entries()
        named = [entry for entry in entries if run in (entry.run, "last")]
        if not named:
            known = f"The newest is {entries[-1].run}." if entries else "There are none yet."
            raise UsageError(f"{self.root} has no run {run!r}. {known} `relake runs` lists them.")
        return self.read(named[-1])

    def with_run_id(self, run_id: str) -> Receipt | None:
        named = (entry for entry in self.entries() if entry.run.endswith(f"-{_suffix(run_id)}"))
        return next(map(self.read, named), None)

    def sequence(self) -> int:
        return max((entry.sequence for entry in self.history()), default=0)

    def drop_rows_before(self, cutoff: datetime, sparing: Set[str]) -> None:
        """Receipts, open quarantine and remembered deletes are elsewhere, and stay."""
        oldest = f"{cutoff:{RUN_TIME}}"
        for run in files.names_in(self.path("runs")):
            if run < oldest and run not in sparing:
                files.remove(self.path(f"runs/{run}"))

    def read(self, entry: Entry) -> Receipt:
        location = self.path(f"receipts/{entry.name}")
        try:
            stored = json.loads(files.read(location))
            if stored["format"] > FORMAT:
                raise Refused(f"A newer relake wrote {location}. Upgrade relake to open it.")
            return Receipt.model_validate(migrated(stored))
        except ValueError, KeyError, TypeError:
            raise Refused(
                f"The receipt {location} is damaged. Restore it, or move it away to fall back on"
                " the run's previous step."
            ) from None

    def save(self, receipt: Receipt) -> Receipt:
        steps = [entry.step for entry in self._steps() if entry.run == receipt.run]
        entry = Entry(receipt.run, max(steps, default=0) + 1, receipt.sequence, receipt.status)
        files.make_folder(self.root)
        files.write(self.path(f"receipts/{entry.name}"), receipt.model_dump_json().encode())
        return receipt

    def _steps(self) -> Iterator[Entry]:
        return filter(None, map(_entry, files.names_in(self.path("receipts"))))
