import itertools
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from relake import UsageError
from support.kafka import eventually
from support.lab import STATE

pytestmark = pytest.mark.slow

STREAM = Path(__file__).parents[1] / "support" / "stream.py"
SCHEMA = {
    "event_id": "string",
    "k": "string",
    "v": "long",
    "amount": "decimal(18,2)",
    "at": "timestamp",
}
SINK = STATE | {
    "columns": {"k": "k", "v": "v", "amount": "amount", "day": "to_date(at)"},
    "on_insert": {"created_at": "current_timestamp()"},
    "on_update": {"updated_at": "current_timestamp()"},
}


def test_a_stretch_is_repaired_beside_a_live_stream(lab, kafka):
    lab.use_kafka(kafka)
    versions = itertools.count(1)
    checkpoint = f"checkpoint:{lab.folder / 'checkpoint'}"
    job = lab.job({"schema": SCHEMA, "consumer": checkpoint}, {"retry_for": "10m"}, s=SINK)

    def send(keys, day):
        for k in keys:
            v = next(versions)
            lab.send(
                {
                    "event_id": v,
                    "k": k,
                    "v": v,
                    "amount": f"{v}.25",
                    "at": f"2026-01-0{day}T12:00:00Z",
                }
            )

    def caught_up():
        assert stream.poll() is None, "the stream died"
        try:
            return job.range(checkpoint, "latest", past_consumer=True).offsets == 0
        except UsageError:
            return False

    def trade():
        while not done.wait(3):
            send([f"live{next(versions) % 7}", "k25"], day=3)

    arguments = [sys.executable, STREAM, kafka.bootstrap, lab.topic, lab.folder]
    stream, done = subprocess.Popen(arguments, start_new_session=True), threading.Event()
    trader = threading.Thread(target=trade)
    try:
        send([f"k{n}" for n in range(20)], day=1)
        eventually(caught_up, 600)
        (lab.folder / "bug").touch()
        for batch in (range(10, 20), range(20, 30)):
            send([f"k{n}" for n in batch], day=2)
            eventually(caught_up, 300)
        (lab.folder / "bug").unlink()
        send(["k25"], day=3)
        eventually(caught_up, 300)
        trader.start()
        version = lab.version("s")
        eventually(lambda: lab.version("s") > version, 300)

        result = job.run(20, 40)

        done.set()
        trader.join()
        send(["k11"], day=3)
        eventually(caught_up, 300)
    finally:
        done.set()
        os.killpg(stream.pid, signal.SIGKILL)
        stream.wait()

    columns = ("k", "v", "amount", "day")
    assert lab.rows("s", *columns) == lab.rows("never_buggy", *columns)
    assert (result.sinks["s"].differences, result.sinks["s"].stale) == (19, 1)
    assert None not in [created for (created,) in lab.rows("s", "created_at")]
