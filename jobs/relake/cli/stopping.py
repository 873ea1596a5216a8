"""SIGTERM and Ctrl-C. A run may die at any point, so stopping can be quick as well as tidy."""

import atexit
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

SIGNALS = (signal.SIGINT, signal.SIGTERM)
GRACE_SECONDS = 15
"""Half of what Kubernetes allows before it kills a pod."""
TIDYING_SECONDS = 2

stopped = threading.Event()


def stoppable(command: Callable[[], int], give_up: Callable[[], int]) -> int:
    """A signal raises KeyboardInterrupt in `command`, and the process ends with its exit code.

    If it has not given one in time, as when it waits for a query, `give_up` does.
    """
    if threading.current_thread() is not threading.main_thread():
        return command()

    def interrupt(*_: object) -> None:
        # A second one would only cut short the saving of the receipt.
        if not stopped.is_set():
            stopped.set()
            threading.Timer(GRACE_SECONDS, lambda: _leave(give_up())).start()
            raise KeyboardInterrupt

    found = {number: signal.signal(number, interrupt) for number in SIGNALS}
    try:
        exit_code = command()
        if stopped.is_set():
            # An interrupt can leave a gRPC lock held, which pyspark's exit handler waits for.
            tidying = threading.Thread(target=atexit._run_exitfuncs, daemon=True)
            tidying.start()
            tidying.join(TIDYING_SECONDS)
            _leave(exit_code)
        return exit_code
    finally:
        for number, handler in found.items():
            signal.signal(number, handler)


def _leave(exit_code: int) -> NoReturn:
    """An ordinary exit would wait for every thread that is still reading or querying."""
    import psutil

    from relake.systems import files

    children = psutil.Process().children(recursive=True)
    for child in children:
        with suppress(psutil.NoSuchProcess):
            child.terminate()
    for child in psutil.wait_procs(children, timeout=3)[1]:
        with suppress(psutil.NoSuchProcess):
            child.kill()
    files.remove_scratch_folders()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(exit_code)
