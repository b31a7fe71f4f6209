"""Describes a trigger to the triggerer."""

import inspect
from typing import Any


def serialized(trigger: object) -> tuple[str, dict[str, Any]]:
    """Return a trigger's class path and its constructor's arguments, which it keeps under their own names."""
    kind = type(trigger)
    arguments = {name: getattr(trigger, name) for name in inspect.signature(kind).parameters}
    return f"{kind.__module__}.{kind.__qualname__}", arguments
