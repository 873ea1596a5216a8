"""Waiting out passing trouble."""

import logging
import time
from collections.abc import Callable
from datetime import timedelta
from functools import cache

from tenacity import Retrying, before_sleep_log, retry_if_exception, wait_random_exponential

from relake.model.errors import Outlasted, PassingTrouble
from relake.systems.progress import log


def patiently[T](action: Callable[[], T], patience: timedelta) -> T:
    """The wait starts at the first failure, since a large step may itself take longer."""
    deadline = cache(lambda: time.monotonic() + patience.total_seconds())
    try:
        return Retrying(
            retry=retry_if_exception(_is_worth_waiting_for),
            stop=lambda state: time.monotonic() + state.upcoming_sleep >= deadline(),
            wait=wait_random_exponential(multiplier=0.1, max=10),
            before_sleep=before_sleep_log(log, logging.WARNING),
            reraise=True,
        )(action)
    except PassingTrouble as error:
        raise Outlasted(str(error), error.receipt) from error


def _is_worth_waiting_for(error: BaseException) -> bool:
    return isinstance(error, PassingTrouble) and not isinstance(error, Outlasted)
