"""Drops a run's temporary tables once the run no longer needs them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import timedelta
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from airflow.sdk import TriggerRule
from airflow.sdk.bases.decorator import get_unique_task_id
from airflow.sdk.definitions._internal.contextmanager import DagContext

from airflow_provider_edu.exceptions import CheckError
from airflow_provider_edu.model import Table
from airflow_provider_edu.operators.base import TEMPORARY_TABLES, AqlOperator, Withheld
from airflow_provider_edu.operators.nesting import leaves, pulled

if TYPE_CHECKING:
    from airflow.sdk import DAG, Context


class CleanupOperator(AqlOperator):
    """
    Drop the run's temporary tables, as a teardown that waits for every task that doesn't wait for it.

    If a task failed they are kept, so that clearing that task is enough to finish the run. A later run's
    cleanup drops them after seven days.

    :param tables_to_cleanup: Drop only these, as far as they are temporary.
    :param run_sync_mode: Accepted, and without effect.
    :param skip_on_failure: Accepted, and without effect.
    """

    template_fields: Sequence[str] = ("tables_to_cleanup",)

    def __init__(
        self,
        *,
        tables_to_cleanup: Any = None,
        task_id: str | None = None,
        retries: int = 3,
        retry_delay: timedelta | float = timedelta(seconds=10),
        run_sync_mode: bool = False,
        skip_on_failure: bool = True,
        **kwargs: Any,
    ) -> None:
        self.tables_to_cleanup = Withheld(tables_to_cleanup or [])
        self.takes_all = not tables_to_cleanup
        if dag := kwargs.get("dag") or DagContext.get_current():
            # It follows the whole DAG, so a group that held it would be both before and after others.
            kwargs["task_group"] = dag.task_group
        super().__init__(
            task_id=get_unique_task_id(task_id or "cleanup", dag, kwargs.get("task_group")),
            retries=retries,
            retry_delay=retry_delay,
            **{**kwargs, "trigger_rule": TriggerRule.ALL_DONE_SETUP_SUCCESS},
        )
        self.as_teardown()
        if dag:
            # dag.test() in a script doesn't call prepare_template, and this is the only hook that it has.
            dag.validate = partial(_connect_and_validate, dag)  # type: ignore[method-assign]

    def prepare_template(self) -> None:
        """Wait for all other tasks. Airflow calls this once the DAG's file has declared them all."""
        later = self.get_flat_relative_ids(upstream=False)
        # Not just the last ones: a task is marked skipped or failed while some of its upstream still run.
        # A setup is left out, since a direct edge would make this task its teardown.
        for task in self.dag.tasks:
            if not (task.task_id in later or task.is_setup or isinstance(task, CleanupOperator)):
                self.set_upstream(task)

    def execute(self, context: Context) -> None:
        from airflow_provider_edu.core.temporary import KEPT_FOR, Origin, drop_temporary, run_key

        ti, listed = context["ti"], _temporary(self.tables_to_cleanup.value)
        failed = ti.get_ti_count(
            ti.dag_id,
            task_ids=sorted(self.upstream_task_ids),
            run_ids=[ti.run_id],
            states=["failed", "upstream_failed"],
        )
        if failed:
            self.log.info("A task failed, so this run's temporary tables are kept for %s days", KEPT_FOR.days)
        has_ended = _test_of_ending(ti)

        def is_unwanted(origin: Origin) -> bool:
            if origin.run == run_key(ti.run_id):
                return self.takes_all and not failed
            return origin.expired and has_ended(origin.run)

        makers = [task.task_id for task in self.dag.tasks if _makes_tables(task)]
        made = _temporary(ti.xcom_pull(task_ids=makers, key=TEMPORARY_TABLES))
        chosen = made if self.takes_all else listed
        drop_temporary([] if failed else chosen, ti.dag_id, beside=made, is_unwanted=is_unwanted)
        if failed and self.on_failure_fail_dagrun:
            raise CheckError("A task failed. With on_failure_fail_dagrun, this task decides the run's state")


def _makes_tables(task: Any) -> bool:
    return issubclass(task.operator_class, AqlOperator) and bool(task.operator_class.output_fields)


def _temporary(results: Any) -> list[Table]:
    found = leaves(pulled(results))
    return [item for item in found if isinstance(item, Table) and item.temp and item.name and item.conn_id]


def _test_of_ending(ti: Any) -> Callable[[str], bool]:
    """Return a test of whether a run has ended, by its key. An old one may be waiting, or newly cleared."""
    from airflow_provider_edu.core.temporary import run_key

    @cache
    def run_ids() -> dict[str, str]:
        return {run_key(run_id): run_id for run_id in ti.get_task_states(ti.dag_id, task_ids=[ti.task_id])}

    @cache
    def has_ended(key: str) -> bool:
        return key not in run_ids() or ti.get_dagrun_state(ti.dag_id, run_ids()[key]) in ("success", "failed")

    return has_ended


def _connect_and_validate(dag: DAG) -> None:
    for task in dag.tasks:
        if isinstance(task, CleanupOperator):
            task.prepare_template()
    type(dag).validate(dag)
