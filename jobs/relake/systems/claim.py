"""The right to write a job's tables, held by one process at a time.

Object stores have no lock, but they list what was just written. So each contender writes its own
file and then looks: of two that overlap, at least one sees the other and steps back.
"""

import json
import os
import random
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any

import psutil

from relake.model.errors import PassingTrouble, RelakeError
from relake.systems import files, progress

RENEW_SECONDS, EXPIRY_SECONDS = 10, 50


class Claim:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._name = f"{uuid.uuid4().hex}.json"
        self._location = f"{folder}/{self._name}"
        self._holder = {"format": 1, "host": socket.gethostname(), **_process(os.getpid())}
        self._renewing = threading.Lock()

    def confirm(self) -> None:
        """Called before each effect: a process that stalled may have lost its claim."""
        with self._renewing:
            if not files.exists(self._location):
                raise PassingTrouble("This run stalled, and another took its claim. Run again.")
            self._write()

    def _write(self) -> None:
        files.write(self._location, json.dumps(self._holder).encode())

    def _rival(self) -> str | None:
        """Tries to take the claim, and says who holds it if that fails."""
        self._write()
        claims = {f.base_name: f for f in files.listing(self._folder) if f.extension == "json"}
        # Both times are the storage's own, so no machine's clock matters.
        now = claims.pop(self._name).mtime_ns
        for name, file in claims.items():
            holder = _holder_of(f"{self._folder}/{name}")
            if now - file.mtime_ns < EXPIRY_SECONDS * 1e9 and not _known_dead(holder):
                files.remove(self._location)
                return f"process {holder.get('pid', '?')} on {holder.get('host', 'another host')}"
            files.remove(f"{self._folder}/{name}")
        return None

    def _keep_renewing(self, done: threading.Event) -> None:
        while not done.wait(RENEW_SECONDS):
            with suppress(RelakeError):
                self.confirm()


@contextmanager
def claimed(folder: str, wait: timedelta) -> Iterator[Claim]:
    claim = Claim(folder)
    deadline = time.monotonic() + wait.total_seconds()
    while rival := claim._rival():
        if time.monotonic() >= deadline:
            raise PassingTrouble(f"Another run holds the claim: {rival}. Run again, or use --wait.")
        with progress.step(f"Waiting for {rival}"):
            time.sleep(random.uniform(0.2, 1))
    done = threading.Event()
    renewer = threading.Thread(target=claim._keep_renewing, args=(done,), daemon=True)
    renewer.start()
    try:
        yield claim
    finally:
        done.set()
        renewer.join()
        with suppress(RelakeError):
            files.remove(claim._location)


def _holder_of(location: str) -> dict[str, Any]:
    try:
        return dict(json.loads(files.read(location)))
    except RelakeError, ValueError:
        return {}


def _process(pid: int) -> dict[str, Any]:
    # Containers may share a host name, but process ids mean the same only in one namespace.
    namespace = "/proc/self/ns/pid"
    return {"pid": pid, "namespace": os.stat(namespace).st_ino if os.path.exists(namespace) else 0}


def _known_dead(holder: dict[str, Any]) -> bool:
    """On the same machine there is no need to wait for a killed run's claim to expire."""
    here = holder.get("host") == socket.gethostname()
    if not (here and holder["namespace"] == _process(0)["namespace"]):
        return False
    try:
        return bool(psutil.Process(holder["pid"]).status() == psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return True
