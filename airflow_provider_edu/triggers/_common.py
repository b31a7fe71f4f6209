"""What the triggers share."""

import asyncio
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import copy_context
from typing import Any, TypeVar

T = TypeVar("T")


def serialized(trigger: object) -> tuple[str, dict[str, Any]]:
    """Return a trigger's class path and its constructor's arguments, which it keeps under their own names."""
    kind = type(trigger)
    arguments = {name: getattr(trigger, name) for name in inspect.signature(kind).parameters}
    return f"{kind.__module__}.{kind.__qualname__}", arguments


async def in_own_thread(look: Callable[[], T]) -> T:
    """
    Wait for a call to a server.

    With ``asyncio.to_thread``, a silent server would hold up the triggerer's exit, and a few would use up
    the threads that all triggers share.
    """
    outcome: Future[T] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(look())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=copy_context().run, args=(run,), daemon=True).start()
    return await asyncio.wrap_future(outcome)
