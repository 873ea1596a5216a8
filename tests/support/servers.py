"""Starting a server for a test, and leaving none of its processes behind."""

import socket
import subprocess
from contextlib import contextmanager, suppress

import psutil

from relake.systems.broker import LOOPBACK
from support.kafka import eventually

QUICK_JAVA = {"JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1"}
"""A small job ends before the optimising compiler pays for itself."""


@contextmanager
def running(command, log, port=None, **options):
    with log.open("w") as lines:
        process = psutil.Popen(
            list(map(str, command)), stdout=lines, stderr=subprocess.STDOUT, **options
        )
    try:
        if port:
            eventually(lambda: process.poll() is not None or _listens(port), seconds=300)
            assert process.poll() is None, log.read_text()
        yield process
    finally:
        if process.poll() is None:
            for each in [process, *process.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    each.kill()
        process.wait()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0
