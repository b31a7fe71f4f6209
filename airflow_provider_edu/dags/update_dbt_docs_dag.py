"""A DAG that publishes dbt's documentation site."""

from collections.abc import Sequence
from typing import Any

from airflow_provider_edu.dags.ea_custom_dag import EACustomDAG, add_success_callback, as_list
from airflow_provider_edu.model import File
from airflow_provider_edu.operators.dbt import DbtDocsGenerateOperator


class UpdateDbtDocsDag:
    """
    Holds, in ``dag``, a DAG that puts dbt's docs in a bucket's root. :meth:`update_dbt_docs` adds its task.

    Custom files are paths from the project's folder, and keep their names.

    :param dbt_repo_path: The dbt project's folder.
    :param dbt_target_name: The profile's target.
    :param dbt_bin_path: The dbt executable.
    :param dbt_docs_s3_conn_id: An AWS connection whose ``schema`` names the bucket.
    :param dbt_docs_custom_html: A page. If it is called ``index.html``, it replaces dbt's.
    :param dbt_docs_custom_css: A style sheet.
    :param dbt_docs_images: Images.
    :param kwargs: As for :class:`~airflow_provider_edu.dags.ea_custom_dag.EACustomDAG`.
    """

    def __init__(
        self,
        dbt_repo_path: str,
        dbt_target_name: str,
        dbt_bin_path: str,
        dbt_docs_s3_conn_id: str,
        dbt_docs_custom_html: str | None = None,
        dbt_docs_custom_css: str | None = None,
        dbt_docs_images: Sequence[str] | None = None,
        **kwargs: Any,
    ) -> None:
        self.dbt_repo_path, self.dbt_target_name, self.dbt_bin_path = (
            dbt_repo_path,
            dbt_target_name,
            dbt_bin_path,
        )
        self.dbt_docs_s3_conn_id = dbt_docs_s3_conn_id
        self.custom_files = (
            as_list(dbt_docs_custom_html) + as_list(dbt_docs_custom_css) + as_list(dbt_docs_images)
        )
        self.dag = EACustomDAG(**kwargs)

    def update_dbt_docs(self, on_success_callback: Any = None) -> None:
        """
        Add the task ``dbt_generate_docs``, which also uploads.

        :param on_success_callback: Called when it succeeds, beside any in ``default_args``.
        """
        with self.dag:
            task = DbtDocsGenerateOperator(
                task_id="dbt_generate_docs",
                dir=self.dbt_repo_path,
                target=self.dbt_target_name,
                dbt_bin=self.dbt_bin_path,
                destination=File("s3:///", self.dbt_docs_s3_conn_id),
                extra_files=self.custom_files,
            )
        add_success_callback(task, on_success_callback)
