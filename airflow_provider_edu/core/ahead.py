"""Overlaps two steps of a stream, so that a second core is put to use."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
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


def behind(step: Callable[[Any], T], items: Iterable[Any]) -> Generator[T, None, None]:
    """Yield ``step(item)`` from another thread, in order, while this one fetches the next item."""
    with ThreadPoolExecutor(1, thread_name_prefix="edu-behind") as pool:
        coming: deque[Future[T]] = deque()
        for item in items:
            coming.append(pool.submit(step, item))
            if len(coming) > 1:
                yield coming.popleft().result()
        yield from map(Future.result, coming)
