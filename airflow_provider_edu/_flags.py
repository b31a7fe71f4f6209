"""Reads arguments that may have been through a template, which turns every value into text."""

import ast
from datetime import datetime
from typing import Any

from airflow.sdk import timezone

from airflow_provider_edu.exceptions import ConfigurationError


def as_flag(value: Any, name: str) -> bool:
    """Return what ``value`` says. Python alone would take the text ``False`` for true."""
    text = str(value).strip().lower()
    if text in ("true", "yes", "1"):
        return True
    if text in ("false", "no", "0", "none", ""):
        return False
    raise ConfigurationError(f"{name} must be true or false, not {value!r}")


def as_path(value: Any, kind: str) -> str:
    """Return a path as text. An empty one would mean the root or the working folder."""
    if _is_blank(value):
        raise ConfigurationError(f"The {kind} path is empty. Check the template that fills it")
    return str(value)


def as_time(value: Any, name: str) -> datetime | None:
    """Return a time in UTC, or None. One without a zone is in Airflow's."""
    if _is_blank(value):
        return None
    try:
        moment = value if isinstance(value, datetime) else datetime.fromisoformat(str(value).strip())
    except ValueError:
        raise ConfigurationError(f"{name} must be a time in ISO 8601, not {value!r}") from None
    return timezone.convert_to_utc(moment)


def as_texts(value: Any, name: str) -> list[str]:
    """Return nothing, one value, a list, or the text of a list, as a list of texts."""
    if isinstance(value, str) and value.strip().startswith(("['", '["', "[]")):
        try:
            value = ast.literal_eval(value.strip())
        except (SyntaxError, ValueError):
            raise ConfigurationError(f"{name} begins like a list, but isn't one") from None
    if value is None or isinstance(value, str | int):
        return [] if _is_blank(value) else [str(value)]
    return [str(item) for item in value]


def _is_blank(value: Any) -> bool:
    # A template gives "None" for a skipped task's result, and for the run before the first.
    return str(value).strip() in ("", "None")
