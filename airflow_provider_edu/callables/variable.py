"""Reads and changes Airflow variables, such as the count of loads that dbt has yet to see."""

import logging
from collections.abc import Callable
from typing import Any

from airflow.sdk import Variable
from airflow.sdk.exceptions import AirflowSkipException

from airflow_provider_edu._flags import as_flag

log = logging.getLogger(__name__)


def update_variable(var: str, value: Any, **context: Any) -> None:
    """
    Set a variable.

    :param var: The variable's name.
    :param value: The new value, or a function of the current one. That is text: ``"0"`` if unset.
    """
    if callable(value):
        value = value(Variable.get(var, default="0"))
    Variable.set(var, str(value))
    log.info("Updated the variable %s", var)


def check_variable(
    var: str, condition: Callable[[Any], Any], force: bool | str = False, **context: Any
) -> None:
    """
    Skip the task unless a variable meets a condition.

    :param var: The variable's name.
    :param condition: A function of its value. That is text: ``"0"`` if unset.
    :param force: Don't skip, whatever the value.
    """
    if not as_flag(force, "force") and not condition(Variable.get(var, default="0")):
        raise AirflowSkipException(f"The variable {var} does not meet the condition")
