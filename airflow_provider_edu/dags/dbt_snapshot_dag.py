"""A DAG that takes dbt's snapshots."""

from typing import Any

from airflow_provider_edu.dags.ea_custom_dag import EACustomDAG, add_success_callback
from airflow_provider_edu.operators.dbt import DbtSnapshotOperator


class DbtSnapshotDag:
    """
    Holds, in ``dag``, a DAG that runs ``dbt snapshot``. Call :meth:`dbt_snapshot_run` to add its task.

    :param dbt_repo_path: The dbt project's folder.
    :param dbt_target_name: The profile's target.
    :param dbt_bin_path: The dbt executable.
    :param kwargs: As for :class:`~airflow_provider_edu.dags.ea_custom_dag.EACustomDAG`.
    """

    def __init__(self, dbt_repo_path: str, dbt_target_name: str, dbt_bin_path: str, **kwargs: Any) -> None:
        self.dbt_repo_path, self.dbt_target_name, self.dbt_bin_path = (
            dbt_repo_path,
            dbt_target_name,
            dbt_bin_path,
        )
        self.dag = EACustomDAG(**kwargs)

    def dbt_snapshot_run(self, on_success_callback: Any = None) -> None:
        """
        Add the task ``dbt_snapshot``.

        :param on_success_callback: Called when it succeeds, beside any in ``default_args``.
        """
        with self.dag:
            task = DbtSnapshotOperator(
                task_id="dbt_snapshot",
                dir=self.dbt_repo_path,
                target=self.dbt_target_name,
                dbt_bin=self.dbt_bin_path,
            )
        add_success_callback(task, on_success_callback)
