"""The tasks and the decision that are particular to ``RunDbtDag``."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime, timedelta, tzinfo
from pathlib import Path
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseOperator, Variable
from airflow.sdk.exceptions import AirflowSkipException

from airflow_provider_edu._flags import as_flag
from airflow_provider_edu.exceptions import ConfigurationError
from airflow_provider_edu.operators.dbt import DbtRunOperationOperator, DbtRunOperator

if TYPE_CHECKING:
    from airflow.sdk import Context

    from airflow_provider_edu.hooks.dbt import DbtResult

SWAP_MACRO = Path(__file__).parents[1] / "dbt_macros" / "swap_schemas.sql"

_TICK = timedelta(seconds=1)
_SHORTEST_DAY = timedelta(hours=23)


def refresh_cron(schedule: str | int | None) -> str | None:
    """Return a full refresh schedule as a cron expression."""
    if schedule is None or schedule == "":
        return None
    if str(schedule) in list("0123456"):
        return f"* * * * {(int(schedule) + 1) % 7}"

    from croniter import croniter

    if not (isinstance(schedule, str) and croniter.is_valid(schedule)):
        raise ConfigurationError(
            f"full_refresh_schedule must be cron text or a weekday from 0 (Monday) to 6, not {schedule!r}"
        )
    return schedule


def is_due(cron: str, dag_run: Any, zone: tzinfo) -> bool:
    """Tell whether a cron time falls on the run's day or, if runs are more frequent, since the last one."""
    from croniter import croniter

    start, end = dag_run.data_interval_start, dag_run.data_interval_end
    if not (start and end and timedelta() < end - start < _SHORTEST_DAY):
        day = dag_run.run_after.astimezone(zone)
        midnight = datetime(day.year, day.month, day.day, tzinfo=zone)
        start, end = midnight - _TICK, midnight.replace(hour=23, minute=59, second=59)
    return croniter(cron, start.astimezone(zone)).get_next(float) <= end.timestamp()


class CheckCounter(BaseOperator):
    """Returns how many loads are waiting for dbt, and skips the run if there is no reason for it."""

    def __init__(self, *, variable: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.variable = variable

    def execute(self, context: Context) -> int:
        waiting = _count(self.variable)
        asked = any(as_flag(context["params"][name], name) for name in ("force", "full_refresh"))
        if not (waiting or asked or context["dag_run"].run_type == "asset_triggered"):
            raise AirflowSkipException(f"{self.variable} is 0: nothing was loaded since dbt last succeeded")
        return waiting


class ResetCounter(BaseOperator):
    """Takes off the loads that the run saw when it began. Later ones stay, and cause another run."""

    def __init__(self, *, check: CheckCounter, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.variable, self.check_task_id = check.variable, check.task_id

    def execute(self, context: Context) -> None:
        seen = context["ti"].xcom_pull(task_ids=self.check_task_id)
        store = context["task_state_store"]
        if seen and not store.get("taken_off"):
            # Noted first. Dying in between costs one more dbt run; taking off twice would forget later loads.
            store.set("taken_off", True)
            Variable.set(self.variable, str(max(_count(self.variable) - seen, 0)))


def _count(variable: str) -> int:
    value = str(Variable.get(variable, default="0")).strip()
    if not value.isdecimal():
        raise ConfigurationError(f"The variable {variable} must hold a count of loads. Set it to 1.")
    return int(value)


class SwapSchemas(DbtRunOperationOperator):
    """Publishes the build with the project's ``swap_schemas`` macro."""

    def __init__(
        self, *, run_task_id: str, is_refresh: Callable[[Any, Any], bool], variable: str, **kwargs: Any
    ) -> None:
        super().__init__(op_name="swap_schemas", **kwargs)
        self.run_task_id, self.is_refresh, self.variable = run_task_id, is_refresh, variable

    def execute(self, context: Context) -> dict[str, Any]:
        """Swap, and note whether the next run, which builds on the other side, owes that a full refresh."""
        if is_refresh := self.is_refresh(context["params"], context["dag_run"]):
            Variable.set(self.variable, "true", "The spare schemas have missed a full refresh")
        result = super().execute(context)
        if not is_refresh and Variable.get(self.variable, None):
            Variable.delete(self.variable)
        return result

    def invoke(self, context: Context, artifacts: Path) -> DbtResult:
        from airflow_provider_edu.core.task import load_id
        from airflow_provider_edu.hooks.dbt import DbtError

        # By this id the macro knows a repeat, which must not swap back, from a rebuild in the same run.
        build = context["ti"].xcom_pull(task_ids=self.run_task_id) or {}
        build_id = build.get("invocation_id") or load_id(context)
        self.env.value = {**(self.env.value or {}), "EDU_DBT_BUILD_ID": build_id}
        try:
            return super().invoke(context, artifacts)
        except DbtError as error:
            if error.result and error.result.nodes:
                raise
            advice = f"If the project has no {self.op_name} macro, copy {SWAP_MACRO} into its macros."
            raise DbtError(f"{error} {advice}", error.result) from None


class RebuildSpareViews(DbtRunOperator):
    """
    Points the views that the swap retired at the tables beside them.

    Those tables are last night's, or absent after the first swap, so a view that needs a new table or column
    can't be built yet. Nobody reads them, and the next run builds them all.
    """

    def invoke(self, context: Context, artifacts: Path) -> DbtResult:
        from airflow_provider_edu.hooks.dbt import DbtError

        try:
            return super().invoke(context, artifacts)
        except DbtError as error:
            if not (error.result and error.result.failed):
                raise
            raise AirflowSkipException(f"Some retired views must wait for the next run. {error}") from None
