"""Reads a yes or no that may have been through a template."""

from typing import Any

from airflow_provider_edu.exceptions import ConfigurationError


def as_flag(value: Any, name: str) -> bool:
    """Return what ``value`` says. Python alone would take the text ``False`` for true."""
    text = str(value).strip().lower()
    if text in ("true", "yes", "1"):
        return True
    if text in ("false", "no", "0", "none", ""):
        return False
    raise ConfigurationError(f"{name} must be true or false, not {value!r}")
