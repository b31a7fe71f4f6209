"""The one policy for waiting on a service and for trying it again."""

import logging
import random
import time
from collections.abc import Callable
from email.utils import parsedate_to_datetime
from itertools import count
from typing import TypeVar

from airflow_provider_edu.exceptions import TransientError

log = logging.getLogger(__name__)

T = TypeVar("T")

#: How long a server may stay silent.
TIMEOUT_SECONDS = 60.0
ATTEMPTS = 6
FIRST_WAIT_SECONDS = 1.0
LONGEST_WAIT_SECONDS = 60.0
#: A server that asks for more patience than this is left to the task's own retries.
LONGEST_RETRY_AFTER_SECONDS = 600.0
#: The HTTP statuses that mean "later".
TRANSIENT_STATUSES = frozenset({408, 429, 500, 502, 503, 504, 509})


class BusyError(TransientError):
    """
    A server asked to be tried later.

    :param message: What happened.
    :param retry_after: Seconds to wait, or the text of a ``Retry-After`` header.
    """

    def __init__(self, message: str, retry_after: float | str | None = None) -> None:
        super().__init__(message)
        self.retry_after = _seconds(retry_after)


def retry(work: Callable[[], T], *, max_seconds: float | None = None) -> T:
    """
    Call ``work`` until it raises no :class:`TransientError`, with growing waits in between.

    Calls may nest: an error that an inner call gave up on is not tried again by an outer one.

    :param work: What to do. It must be safe to repeat.
    :param max_seconds: Give up after waiting this long in all, rather than after ``ATTEMPTS`` tries.
    """
    waited = 0.0
    for attempt in count(1):
        try:
            return work()
        except TransientError as error:
            backoff = min(FIRST_WAIT_SECONDS * 2 ** min(attempt - 1, 30), LONGEST_WAIT_SECONDS)
            asked = getattr(error, "retry_after", None) or 0.0
            wait = max(asked, backoff * random.uniform(0.5, 1))
            if max_seconds is None:
                spent = attempt >= ATTEMPTS or asked > LONGEST_RETRY_AFTER_SECONDS
            else:
                spent = waited + wait > max_seconds
            if spent or getattr(error, "given_up", False):
                error.given_up = True  # type: ignore[attr-defined]
                raise
            log.warning("%s. Trying again in %.1f s", str(error).rstrip("."), wait)
        time.sleep(wait)
        waited += wait
    raise AssertionError("unreachable")


def _seconds(retry_after: float | str | None) -> float | None:
    if retry_after is None:
        return None
    try:
        return float(retry_after)
    except ValueError:
        try:
            return parsedate_to_datetime(str(retry_after)).timestamp() - time.time()
        except ValueError:
            return None
