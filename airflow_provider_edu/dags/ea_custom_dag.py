"""The DAG that every factory builds on."""

from __future__ import annotations

import inspect
import warnings
from datetime import date, datetime, timedelta
from typing import Any

import attrs
from airflow import sdk  # Its timetables load when they are used, as they bring a cron parser.
from airflow.sdk import (
    DAG,
    AsyncCallback,
    BaseOperator,
    DeadlineAlert,
    DeadlineReference,
    timezone,
)
from dateutil.relativedelta import relativedelta

from airflow_provider_edu.exceptions import ConfigurationError
from airflow_provider_edu.notifications.slack import SlackFailureNotifier, SlackSlaMissNotifier

DAG_KEYWORDS = {field.alias for field in attrs.fields(DAG) if field.init}
_DEFAULTS: dict[str, Any] = {"max_active_runs": 1, "catchup": False, "render_template_as_native_obj": True}


class EACustomDAG(DAG):
    """
    A DAG with one active run, no catch-up and native templates, that reads Airflow 2 configuration.

    A cron or interval schedule gives runs the logical dates that Airflow 2 gave: the start of the interval
    that has just ended. Keywords that a DAG doesn't take are ignored, with one warning that names them.

    :param dag_id: The DAG's id.
    :param slack_conn_id: Adds a Slack alert for each failed task, beside the task's own callbacks, and one
        for a run that outlasts the ``sla`` in ``default_args``. Templates can use it as a macro.
    :param schedule_interval: Another name for ``schedule``.
    :param kwargs: As for ``DAG``. ``start_date`` and ``end_date`` may be text or dates.
    """

    def __init__(
        self, dag_id: str, *, slack_conn_id: str | None = None, schedule_interval: Any = None, **kwargs: Any
    ) -> None:
        if unknown := sorted(kwargs.keys() - DAG_KEYWORDS):
            warnings.warn(f"DAG {dag_id!r} ignores these keywords: {', '.join(unknown)}", stacklevel=2)
        # YAML gives null for an unused option, and anchors share one dict between DAGs.
        options = _DEFAULTS | {
            name: value for name, value in kwargs.items() if name in DAG_KEYWORDS and value is not None
        }
        default_args = options["default_args"] = dict(options.get("default_args", {}))
        options["params"] = dict(options.get("params", {}).items())
        for name in ("start_date", "end_date"):
            for holder in (options, default_args):
                if holder.get(name):
                    holder[name] = _moment(holder[name])

        if (
            schedule_interval is not None
            and options.setdefault("schedule", schedule_interval) != schedule_interval
        ):
            raise ConfigurationError(f"DAG {dag_id!r} has both schedule and schedule_interval. Keep one.")
        start = options.get("start_date") or default_args.get("start_date") or _moment(date.today())
        options["schedule"] = _with_data_intervals(options.get("schedule"), start.tzinfo)

        options["user_defined_macros"] = {
            "slack_conn_id": slack_conn_id,
            **options.get("user_defined_macros", {}),
        }
        sla = default_args.pop("sla", None)
        if sla and slack_conn_id:
            options["deadline"] = [*as_list(options.get("deadline")), _deadline(sla, slack_conn_id)]

        super().__init__(dag_id, **options)
        self.fileloc = _calling_file()

    @property
    def slack_conn_id(self) -> str | None:
        """The connection that this DAG's alerts go through."""
        return (self.user_defined_macros or {}).get("slack_conn_id")

    def add_task(self, task: Any) -> None:
        """Add a task with its failure alert. In ``default_args``, a task's own callback would replace it."""
        super().add_task(task)
        callbacks = as_list(task.on_failure_callback)
        alerted = [each.slack_conn_id for each in callbacks if isinstance(each, SlackFailureNotifier)]
        if self.slack_conn_id and self.slack_conn_id not in alerted:
            task.on_failure_callback = [*callbacks, SlackFailureNotifier(self.slack_conn_id)]


def add_success_callback(task: BaseOperator, callback: Any) -> None:
    """Give a task one or several callbacks, beside those that it has from ``default_args``."""
    task.on_success_callback = [*task.on_success_callback, *as_list(callback)]


def as_list(value: Any) -> list[Any]:
    """Return an option that may hold nothing, one value or several as a list."""
    return list(value) if isinstance(value, list | tuple) else [value] if value else []


def _moment(value: str | date) -> datetime:
    return timezone.coerce_datetime(value) if isinstance(value, datetime) else timezone.parse(str(value))


def _with_data_intervals(schedule: Any, zone: Any) -> Any:
    """Airflow 3 would date a nightly run a day later, and so change the name of its folder."""
    if isinstance(schedule, timedelta | relativedelta):
        return sdk.DeltaDataIntervalTimetable(schedule)
    if isinstance(schedule, str) and schedule not in ("@once", "@continuous"):
        return sdk.CronDataIntervalTimetable(schedule, zone)
    return schedule


def _deadline(sla: timedelta | float, slack_conn_id: str) -> DeadlineAlert:
    # Airflow skips a deadline that counts from the logical date in runs that have none.
    return DeadlineAlert(
        reference=DeadlineReference.DAGRUN_QUEUED_AT,
        interval=sla if isinstance(sla, timedelta) else timedelta(seconds=sla),
        callback=AsyncCallback(SlackSlaMissNotifier, kwargs={"slack_conn_id": slack_conn_id}),
    )


def _calling_file() -> str:
    """Airflow takes a DAG's file to be its constructor's caller, which for a factory is this package."""
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    return frame.f_code.co_filename if frame else ""
