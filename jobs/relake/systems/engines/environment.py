"""pyspark and Sail take some settings from the environment alone."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

CONNECT_MODE = "SPARK_CONNECT_MODE_ENABLED"
"""Decides whether `pyspark.sql.functions` builds JVM columns or Spark Connect ones."""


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
