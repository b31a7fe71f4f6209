"""Runs users' transform scripts."""

from collections.abc import Sequence
from typing import Any

from airflow_provider_edu.exceptions import EduError
from airflow_provider_edu.hooks.process import run_process


class ScriptError(EduError):
    """A user's script failed."""


def run_script(command: Sequence[Any], subject: str) -> None:
    """Run a script on ``subject``. What it prints goes to the log, and never into the error."""
    if code := run_process(command):
        raise ScriptError(f"The script ended with exit code {code} for {subject}")
