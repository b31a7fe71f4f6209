"""
What the provider's HTTP clients share.

A URL may hold a token, so none reaches a log or an error: callers say in words what they were doing.
"""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import httpx

from airflow_provider_edu.exceptions import (
    AccessDeniedError,
    AlreadyExistsError,
    ConfigurationError,
    LoginError,
    NotFoundError,
    ServiceError,
    TransientError,
)
from airflow_provider_edu.hooks import retrying
from airflow_provider_edu.hooks.support.quiet import quietly

_ERRORS: dict[int, type[ServiceError]] = {
    401: LoginError,
    403: AccessDeniedError,
    404: NotFoundError,
    409: AlreadyExistsError,
    410: NotFoundError,
}


def new_client(**options: Any) -> httpx.Client:
    """Return a client that times out, and that keeps a connection for each thread that uses it."""
    limits = httpx.Limits(max_connections=None, max_keepalive_connections=None)
    return httpx.Client(**{"timeout": retrying.TIMEOUT_SECONDS, "limits": limits, **options})


@contextmanager
def requesting(what: str) -> Iterator[None]:
    """
    Wrap a request and the reading of its reply: httpx logs nothing, and its errors become ours.

    :param what: Begins an error's message, such as ``Downloading a.csv``.
    """
    try:
        with quietly():
            yield
    except (httpx.InvalidURL, httpx.UnsupportedProtocol):
        raise ConfigurationError(f"{what}: the address is not a valid http(s) URL") from None
    except httpx.TimeoutException:
        raise TransientError(f"{what}: the server did not answer in time") from None
    except (httpx.NetworkError, httpx.RemoteProtocolError, httpx.ProxyError) as error:
        if untrusted := _cause(error, ssl.SSLCertVerificationError):
            reason = untrusted.verify_message
            raise LoginError(f"{what}: the server's certificate is not trusted ({reason})") from None
        reason = getattr(_cause(error, OSError), "strerror", None) or type(error).__name__
        raise TransientError(f"{what}: the connection failed ({reason})") from None
    except httpx.HTTPError as error:
        raise ServiceError(f"{what}: {type(error).__name__}") from None


def check_status(response: httpx.Response, what: str, detail: str = "") -> None:
    """
    Raise the error that fits any status but success.

    :param what: Begins the message.
    :param detail: Ends it: the service's own explanation, where that is known to hold no secret.
    """
    status = response.status_code
    if response.is_success:
        return
    message = f"{what}: HTTP {status} {httpx.codes.get_reason_phrase(status)}".rstrip()
    if detail:
        message += f". {detail}"
    if status in retrying.TRANSIENT_STATUSES:
        raise retrying.BusyError(message, response.headers.get("Retry-After"))
    raise _ERRORS.get(status, ServiceError)(message)


def json_of(response: httpx.Response, what: str) -> Any:
    """Return a reply's JSON."""
    try:
        return response.json()
    except ValueError:
        raise ServiceError(f"{what}: the reply is not JSON. Check the connection's address") from None


def _cause(error: BaseException | None, kind: type[BaseException]) -> Any:
    while error is not None and not isinstance(error, kind):
        error = error.__cause__ or error.__context__
    return error
