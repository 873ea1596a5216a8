"""pyspark and Sail take some settings from the environment alone."""

import os
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

CONNECT_MODE = "SPARK_CONNECT_MODE_ENABLED"
"""Decides whether `pyspark.sql.functions` builds JVM columns or Spark Connect ones."""

_mode_changed = threading.Condition()
_users: list[tuple[int, str | None]] = []
"""Each thread that relies on CONNECT_MODE, and the value that it needs."""
_found: dict[str, str | None] = {}
_one_at_a_time = threading.RLock()


@contextmanager
def connect_mode(is_connect: bool) -> Iterator[None]:
    """The process has one mode, so a thread that needs the other waits for its turn."""
    user = thread, value = threading.get_ident(), "1" if is_connect else None
    with _mode_changed:
        _mode_changed.wait_for(lambda: all(t == thread or v == value for t, v in _users))
        if not _users:
            _found[CONNECT_MODE] = os.environ.get(CONNECT_MODE)
        _users.append(user)
        _set({CONNECT_MODE: value})
    try:
        yield
    finally:
        with _mode_changed:
            del _users[len(_users) - 1 - _users[::-1].index(user)]
            _set({CONNECT_MODE: _users[-1][1]} if _users else _found)
            _mode_changed.notify_all()


@contextmanager
def starting(is_connect: bool) -> Iterator[None]:
    """An engine reads the environment as it starts, so only one starts at a time."""
    # pyspark says so on import, but relake's rows go through Arrow and never through pandas.
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas", FutureWarning)
    with connect_mode(is_connect), _one_at_a_time:
        yield


@contextmanager
def environment(values: Mapping[str, str | None]) -> Iterator[None]:
    found = {name: os.environ.get(name) for name in values}
    _set(values)
    try:
        yield
    finally:
        _set(found)


def _set(values: Mapping[str, str | None]) -> None:
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
