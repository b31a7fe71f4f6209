"""Runs work in threads, within limits."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import copy_context
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")


def in_parallel(work: Callable[[T], R], items: Sequence[T], workers: int) -> list[R]:
    """Return ``work(item)`` for each item, in order. After an error no more are started, and it is raised."""
    if len(items) <= 1:
        return [work(item) for item in items]
    results: list[Any] = [None] * len(items)
    errors: list[BaseException] = []
    positions = iter(range(len(items)))

    def serve() -> None:
        for position in positions:
            if errors:
                return
            try:
                results[position] = work(items[position])
            except BaseException as error:
                errors.append(error)

    # Daemons, so that a task that is stopped or timed out doesn't wait for a silent server.
    threads = [
        threading.Thread(target=copy_context().run, args=(serve,), daemon=True)
        for _ in range(min(workers, len(items)))
    ]
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    except BaseException as error:
        errors.append(error)
        raise
    if errors:
        raise errors[0]
    return results


class Allowance:
    """
    Something that threads share, such as connections or memory.

    :param limit: How much there is.
    """

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self._used = 0
        self._freed = threading.Condition()

    @contextmanager
    def take(self, amount: int = 1) -> Iterator[None]:
        """Wait for a share, and hold it during the block."""
        with self._freed:
            self._freed.wait_for(lambda: not self._used or self._used + amount <= self.limit)
            self._used += amount
        try:
            yield
        finally:
            with self._freed:
                self._used -= amount
                self._freed.notify_all()

    def shrink(self) -> bool:
        """Allow one fewer than are held now, as a server refused the caller's. False if it was alone."""
        with self._freed:
            could = self._used > 1 or self.limit > 1
            self.limit = max(1, min(self.limit, self._used) - 1)
            return could
