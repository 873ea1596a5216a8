"""Waiting out passing trouble."""

import logging
from collections.abc import Callable
from datetime import timedelta
from typing import TypeVar

from tenacity import (
    Retrying,
    before_sleep_log,
    retry_if_exception_type,
    stop_before_delay,
    wait_random_exponential,
)

from relake.model.errors import PassingTrouble
from relake.systems.progress import log

T = TypeVar("T")


def patiently(action: Callable[[], T], patience: timedelta) -> T:
    return Retrying(
        retry=retry_if_exception_type(PassingTrouble),
        stop=stop_before_delay(patience),
        wait=wait_random_exponential(multiplier=0.1, max=10),
        before_sleep=before_sleep_log(log, logging.WARNING),
        reraise=True,
    )(action)
