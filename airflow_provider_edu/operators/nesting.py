"""Looks inside the lists and dicts that a task's arguments and results come in."""

from collections.abc import Callable, Iterator
from typing import Any


def leaves(value: Any) -> Iterator[Any]:
    """Yield what is inside nested lists and dicts."""
    if isinstance(value, dict | list | tuple | set):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    else:
        yield value


def map_values(value: Any, change: Callable[[Any], Any]) -> Any:
    """Apply ``change`` inside plain lists, tuples and dicts. One in which nothing changes isn't copied."""
    if type(value) not in (dict, list, tuple):
        return change(value)
    before = list(value.values() if isinstance(value, dict) else value)
    after = [map_values(item, change) for item in before]
    if all(new is old for new, old in zip(after, before, strict=True)):
        return value
    return dict(zip(value, after, strict=True)) if isinstance(value, dict) else type(value)(after)


def pulled(value: Any) -> Any:
    """Return a value with a list for the results of each mapped task, which Airflow pulls only when asked."""
    from airflow.sdk.execution_time.lazy_sequence import LazyXComSequence

    return map_values(value, lambda item: pulled(list(item)) if isinstance(item, LazyXComSequence) else item)
