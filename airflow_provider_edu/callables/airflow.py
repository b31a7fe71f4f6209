"""Small helpers for wiring tasks together."""

from collections.abc import Sequence
from typing import Any

from airflow.sdk import get_current_context
from airflow.sdk.exceptions import AirflowSkipException

from airflow_provider_edu.exceptions import ConfigurationError


def xcom_pull_template(task_ids: Any, key: str = "return_value") -> str:
    """
    Return the template that pulls an XCom.

    :param task_ids: A task's id, an operator, or a list of either.
    :param key: The XCom's key.
    """
    if isinstance(task_ids, Sequence) and not isinstance(task_ids, str):
        ids = [getattr(task, "task_id", task) for task in task_ids]
    else:
        ids = getattr(task_ids, "task_id", task_ids)
    return f"{{{{ ti.xcom_pull(task_ids={ids!r}, key={key!r}) }}}}"


def skip_if_not_in_params_list(param_name: str, value: Any, **context: Any) -> None:
    """
    Skip the task unless a value is in one of the run's list params.

    Values are compared as text, since a form gives ``"255901"`` where a template gives ``255901``.

    :param param_name: The param.
    :param value: The value to look for.
    """
    params = context["params"] if "params" in context else get_current_context()["params"]
    if param_name not in params:
        raise ConfigurationError(f"The DAG has no param {param_name!r}. Add it to the DAG's params.")
    chosen = params[param_name]
    if not isinstance(chosen, list | tuple | set):
        chosen = [] if chosen is None else [chosen]
    if str(value) not in map(str, chosen):
        raise AirflowSkipException(f"{value!r} is not in the param {param_name!r}")
