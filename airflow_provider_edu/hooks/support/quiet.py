"""Keeps libraries from logging our requests, which hold tokens and rows. Other users keep their logs."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_TALKATIVE = ("httpx", "httpcore.http11", "httpcore.proxy")
_TALKATIVE_AT_DEBUG = ("botocore.auth", "botocore.endpoint", "botocore.parsers")

_in_our_request = ContextVar("in_our_request", default=False)
for _name in (*_TALKATIVE, *_TALKATIVE_AT_DEBUG):
    logging.getLogger(_name).addFilter(lambda record: not _in_our_request.get())


@contextmanager
def quietly() -> Iterator[None]:
    """Drop what httpx and botocore would log about the requests in the block."""
    token = _in_our_request.set(True)
    try:
        yield
    finally:
        _in_our_request.reset(token)
