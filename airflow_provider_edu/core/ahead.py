"""Overlaps two steps of a stream, so that a second core is put to use."""

from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")

_END: Any = object()


def ahead(items: Iterator[T], count: int = 2) -> Generator[T, None, None]:
    """Yield the items while another thread makes the next ``count``."""
    pool = ThreadPoolExecutor(1, thread_name_prefix="edu-ahead")
    try:
        coming = deque(pool.submit(next, items, _END) for _ in range(count))
        while (item := coming.popleft().result()) is not _END:
            coming.append(pool.submit(next, items, _END))
            yield item
    finally:
        pool.shutdown(cancel_futures=True)
        if isinstance(items, Generator):
            items.close()
