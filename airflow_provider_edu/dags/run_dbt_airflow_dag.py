"""A DAG that seeds, runs, tests and publishes a dbt project."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from airflow.sdk import BaseOperator, Param, TaskGroup, Variable

from airflow_provider_edu._flags import as_flag
from airflow_provider_edu.dags import _dbt_steps as steps
from airflow_provider_edu.dags.ea_custom_dag import EACustomDAG, add_success_callback, as_list
from airflow_provider_edu.exceptions import ConfigurationError
from airflow_provider_edu.operators.dbt import DbtRunOperator, DbtSeedOperator, DbtTestOperator

Vars = Mapping[str, Any] | str | None

_PARAMS = {
    "force": "Run even if nothing was loaded since the last run.",
    "full_refresh": "Rebuild incremental models from nothing.",
}


class RunDbtDag:
    """
    Holds, in ``dag``, a DAG that runs ``dbt seed``, ``run`` and ``test``. :meth:`build_dbt_run` adds them.

    :param environment: Ends the tasks' ids, as in ``dbt_run_prod``. Templates can use it as a macro.
    :param dbt_repo_path: The dbt project's folder.
    :param dbt_target_name: The profile's target.
    :param dbt_bin_path: The dbt executable.
    :param full_refresh: Make every run a full refresh. The run param ``full_refresh`` asks for one.
    :param full_refresh_schedule: When runs are full refreshes: a cron expression, or a weekday (Monday is 0).
    :param seed_vars: Project variables for ``dbt seed``.
    :param run_vars: Project variables for ``dbt run``.
    :param test_vars: Project variables for ``dbt test``.
    :param opt_swap: Once the tests pass, publish the build with the project's ``swap_schemas`` macro.
    :param opt_dest_schema: The schema to publish it as.
    :param opt_swap_target: The profile's target for that schema. By default it has the schema's name.
    :param upload_artifacts: First build the models of the ``dbt_artifacts`` package, whose hook fills them.
    :param dbt_incrementer_var: An Airflow variable that counts finished loads. At 0 the run skips, unless the
        param ``force`` is set. A successful run takes off the loads that it saw.
    :param trigger_dags_on_run_success: DAGs to trigger once the new data is live: after ``dbt run`` or, with
        ``opt_swap``, after the swap.
    :param kwargs: As for :class:`~airflow_provider_edu.dags.ea_custom_dag.EACustomDAG`. ``schedule`` may be
        the assets of the tables that dbt reads.
    """

    def __init__(
        self,
        environment: str,
        dbt_repo_path: str,
        dbt_target_name: str,
        dbt_bin_path: str,
        *,
        full_refresh: bool | str = False,
        full_refresh_schedule: str | int | None = None,
        seed_vars: Vars = None,
        run_vars: Vars = None,
        test_vars: Vars = None,
        opt_swap: bool = False,
        opt_dest_schema: str | None = None,
        opt_swap_target: str | None = None,
        upload_artifacts: bool = False,
        dbt_incrementer_var: str | None = None,
        trigger_dags_on_run_success: Sequence[str] | str | None = None,
        **kwargs: Any,
    ) -> None:
        self.environment = environment
        self.dbt_repo_path, self.dbt_target_name, self.dbt_bin_path = (
            dbt_repo_path,
            dbt_target_name,
            dbt_bin_path,
        )
        self.full_refresh = as_flag(full_refresh, "full_refresh")
        self.full_refresh_cron = steps.refresh_cron(full_refresh_schedule)
        self.seed_vars, self.run_vars, self.test_vars = seed_vars, run_vars, test_vars
        self.opt_swap, self.opt_dest_schema = as_flag(opt_swap, "opt_swap"), opt_dest_schema
        self.opt_swap_target = opt_swap_target or opt_dest_schema
        self.upload_artifacts = as_flag(upload_artifacts, "upload_artifacts")
        self.dbt_incrementer_var = dbt_incrementer_var
        self.trigger_dags_on_run_success = as_list(trigger_dags_on_run_success)
        if self.opt_swap and not opt_dest_schema:
            raise ConfigurationError("opt_swap needs opt_dest_schema, the schema to publish the build as")

        params = {name: Param(False, text, type=["boolean", "string"]) for name, text in _PARAMS.items()}
        macros = {"environment": environment, "is_full_refresh": self.is_full_refresh}
        kwargs["params"] = params | dict((kwargs.get("params") or {}).items())
        kwargs["user_defined_macros"] = {**macros, **(kwargs.get("user_defined_macros") or {})}
        # A laxer rule, shared with other DAGs, would publish a build whose tests failed.
        kwargs["default_args"] = {**(kwargs.get("default_args") or {}), "trigger_rule": "all_success"}
        self.dag = EACustomDAG(**kwargs)

    def is_full_refresh(self, params: Mapping[str, Any], dag_run: Any) -> bool:
        """Decide, when a run's task starts, whether it is a full refresh."""
        return self._asks_for_refresh(params, dag_run) or bool(
            self.opt_swap and Variable.get(self._spare_variable, None)
        )

    @property
    def _spare_variable(self) -> str:
        return f"edu_spare_needs_refresh_{self.dag.dag_id}"

    def _asks_for_refresh(self, params: Mapping[str, Any], dag_run: Any) -> bool:
        if self.full_refresh or as_flag(params["full_refresh"], "The param full_refresh"):
            return True
        return bool(
            self.full_refresh_cron and steps.is_due(self.full_refresh_cron, dag_run, self.dag.timezone)
        )

    def build_dbt_run(self, on_success_callback: Any = None) -> None:
        """
        Add the tasks.

        :param on_success_callback: Called when the swap succeeds or, without one, the tests.
        """
        with self.dag:
            with TaskGroup("run_dbt", prefix_group_id=False) as group:
                run, test = self._build()
                swap, views = self._swap(run, after=test) if self.opt_swap else (None, None)
            add_success_callback(swap or test, on_success_callback)
            self._trigger_dags(after=views or run)
            if self.dbt_incrementer_var:
                check = steps.CheckCounter(task_id="check_dbt_variable", variable=self.dbt_incrementer_var)
                check >> group
                (views or test) >> steps.ResetCounter(task_id="reset_dbt_variable", check=check)

    def _dbt(self, operator: type[BaseOperator], step: str, **options: Any) -> BaseOperator:
        project = {"dir": self.dbt_repo_path, "target": self.dbt_target_name, "dbt_bin": self.dbt_bin_path}
        return operator(task_id=f"dbt_{step}_{self.environment}", **{**project, **options})

    def _build(self) -> tuple[BaseOperator, BaseOperator]:
        """Return the tasks that run and test the models."""
        refresh = "{{ is_full_refresh(params, dag_run) }}"
        seed = self._dbt(DbtSeedOperator, "seed", vars=self.seed_vars, full_refresh=True)
        run = self._dbt(DbtRunOperator, "run", vars=self.run_vars, full_refresh=refresh)
        test = self._dbt(DbtTestOperator, "test", vars=self.test_vars)
        seed >> run >> test
        if self.upload_artifacts:
            artifacts = {"select": "package:dbt_artifacts", "vars": self.run_vars}
            self._dbt(DbtRunOperator, "build_artifact_tables", **artifacts) >> seed
        return run, test

    def _swap(self, run: BaseOperator, after: BaseOperator) -> tuple[BaseOperator, BaseOperator]:
        """Return the swap, and the task after which the published schemas are whole."""
        swap = self._dbt(
            steps.SwapSchemas,
            "swap",
            run_task_id=run.task_id,
            is_refresh=self._asks_for_refresh,
            variable=self._spare_variable,
            arguments={"dest_schema": self.opt_dest_schema},
            vars=self.run_vars,
        )
        # On Snowflake a view names its tables' schema, so after a swap it reads from the other side.
        views = {"select": "config.materialized:view", "allow_empty": True, "vars": self.run_vars}
        live_views = self._dbt(DbtRunOperator, "rebuild_live_views", target=self.opt_swap_target, **views)
        after >> swap >> live_views >> self._dbt(steps.RebuildSpareViews, "rebuild_spare_views", **views)
        return swap, live_views

    def _trigger_dags(self, after: BaseOperator) -> None:
        for dag_id in self.trigger_dags_on_run_success:
            # Imported only if needed: it brings in Airflow's database models.
            from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator

            after >> TriggerDagRunOperator(task_id=f"trigger_{dag_id}", trigger_dag_id=dag_id)
