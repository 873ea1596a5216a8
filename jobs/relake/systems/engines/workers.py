"""Reading slices on this machine's cores. Workers import this module, and no engine."""

import gc
import importlib
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from functools import partial
from multiprocessing import resource_tracker
from typing import TYPE_CHECKING

import pyarrow as pa

from relake.model import types
from relake.model.batch import Slice
from relake.model.errors import PassingTrouble
from relake.systems import progress, record_files
from relake.systems.engines.memory import Budget

if TYPE_CHECKING:
    from loky import ProcessPoolExecutor

Work = Callable[[Slice], Iterator[pa.RecordBatch]]

WORTH_A_POOL = 150_000
"""Offsets, of up to FEW_FIELDS fields. Fewer are read before a worker could start."""
FEW_FIELDS = 10
IDLE_SECONDS = 30
ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1"}
"""Or numpy starts a thread for each core, and they spin."""

_waiting: list[ProcessPoolExecutor] = []
"""The pool that was started for the next read, if any."""


def cores() -> int:
    from loky import cpu_count

    return int(cpu_count())


def count(budget: Budget) -> int:
    return min(cores(), budget.readers)


def start_early(offsets: int, events: types.Struct, readers: int, importing: str) -> None:
    """Lets the readers start while the engine does. If no read follows, they end by themselves."""
    if _is_worth_a_pool(offsets, events, readers) and not _waiting:
        _waiting.append(pool := _pool(readers))
        with _ctrl_c_blocked():
            for _ in range(readers):
                pool.submit(_import, importing)


def spill(
    slices: Sequence[Slice], work: Work, columns: types.Struct, to: str, readers: int
) -> None:
    tasks = [
        partial(_write, part, work, f"{to}/{number:05}.parquet")
        for number, part in enumerate(slices)
    ]
    offsets = sum(part.offsets for part in slices)
    with progress.step("Reading", total=offsets) as advance:
        if _waiting or _is_worth_a_pool(offsets, columns, readers):
            _in_processes(tasks, readers, advance)
        else:
            _in_threads(tasks, readers, advance)


def _is_worth_a_pool(offsets: int, columns: types.Struct, readers: int) -> bool:
    events = types.Struct({n: kind for n, kind in columns.fields.items() if n[0] != "_"})
    fields = max(len(types.field_names(events)), FEW_FIELDS)
    return readers > 1 and offsets * fields >= WORTH_A_POOL * FEW_FIELDS


def _in_threads(
    tasks: Sequence[Callable[[], int]], readers: int, advance: progress.Advance
) -> None:
    pool = ThreadPoolExecutor(readers)
    try:
        for done in as_completed(map(pool.submit, tasks)):
            advance(done.result())
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _in_processes(
    tasks: Sequence[Callable[[], int]], readers: int, advance: progress.Advance
) -> None:
    from loky import BrokenProcessPool

    pool = _waiting.pop() if _waiting else _pool(min(readers, len(tasks)))
    try:
        with _ctrl_c_blocked():
            pending = list(map(pool.submit, tasks))
        for done in as_completed(pending):
            advance(done.result())
    except BrokenProcessPool:
        raise PassingTrouble("A reading process was killed, maybe for memory. Run again.") from None
    finally:
        pool.shutdown(kill_workers=True)


def _pool(readers: int) -> ProcessPoolExecutor:
    # Unlike multiprocessing, loky neither forks our threads nor runs the user's script again.
    from loky import ProcessPoolExecutor

    return ProcessPoolExecutor(
        readers, timeout=IDLE_SECONDS, initializer=_begin, initargs=[os.getpid()], env=ONE_THREAD
    )


def _import(module: str) -> None:
    importlib.import_module(module)


class _NoPandas:
    """pyarrow imports pandas if it can, which is slow, and no worker needs it."""

    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


@contextmanager
def _ctrl_c_blocked() -> Iterator[None]:
    """Workers inherit the block. One that was interrupted as it started would print a traceback."""
    resource_tracker.ensure_running()  # or it starts with the first worker, and lifts the block
    found = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, found)


def _begin(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.disable()  # decoding makes millions of objects, and no cycles
    sys.meta_path.insert(0, _NoPandas())
    threading.Thread(target=_end_with, args=[parent], daemon=True).start()


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


def _write(part: Slice, work: Work, location: str) -> int:
    record_files.write(work(part), location)
    gc.collect(0)
    return part.offsets
