"""Gives our errors to client libraries that are built on ``requests``."""

from collections.abc import Iterator
from contextlib import contextmanager

import httpx
import requests

from airflow_provider_edu.exceptions import LoginError, TransientError
from airflow_provider_edu.hooks.http import check_status


@contextmanager
def reaching(what: str, *wrappers: type[Exception]) -> Iterator[None]:
    """
    Turn a failure to send a request or to read its reply into ours.

    :param what: Begins the message.
    :param wrappers: A library's own errors for such failures.
    """
    failures: tuple[type[Exception], ...] = (requests.RequestException, *wrappers)
    try:
        yield
    except failures as error:
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            raise LoginError(f"{what}: the server's certificate is not trusted") from None
        raise TransientError(f"{what}: the connection failed ({type(error).__name__})") from None


def check_reply(reply: requests.Response, what: str, detail: str = "") -> None:
    """Raise the error that fits any status but success, as for a reply from httpx."""
    wait = {"Retry-After": reply.headers.get("Retry-After", "")}
    check_status(httpx.Response(reply.status_code, headers=wait), what, detail)
