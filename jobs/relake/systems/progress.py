"""Progress on stderr: bars on a terminal, and log lines everywhere."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

Advance = Callable[[int], None]

log = logging.getLogger("relake")
notices = log.getChild("notices")
"""What the user should hear of, though nothing failed."""
_displays: list[Progress] = []


@contextmanager
def bars() -> Iterator[None]:
    """Draw the steps taken inside as bars, which vanish at the end."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    console = Console(stderr=True)
    with Progress(
        *columns, TimeElapsedColumn(), console=console, transient=True, redirect_stdout=False
    ) as display:
        _displays.append(display)
        try:
            yield
        finally:
            _displays.pop()


def clear() -> None:
    """Takes the bars off the screen, so that output can follow. The next step brings them back."""
    for display in _displays:
        display.stop()


@contextmanager
def step(description: str, total: int | None = None) -> Iterator[Advance]:
    started = time.monotonic()
    log.info("%s", description)
    if _displays:
        display = _displays[-1]
        display.start()
        task = display.add_task(description, total=total)
        try:
            yield lambda done: display.advance(task, done)
        finally:
            display.remove_task(task)
    else:
        yield lambda done: None
    log.debug("%s took %.2f s", description, time.monotonic() - started)
