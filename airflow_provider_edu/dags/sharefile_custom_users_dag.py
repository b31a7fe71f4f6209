"""Loads each tenant's list of extra users from ShareFile, and rebuilds the models on it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator

from airflow_provider_edu.callables.casing import snake_case
from airflow_provider_edu.dags._raw_feed import RUN_FOLDER, RawTables
from airflow_provider_edu.dags.ea_custom_dag import EACustomDAG
from airflow_provider_edu.dags.feed import Feed, Transform
from airflow_provider_edu.model import File
from airflow_provider_edu.operators.dbt import DbtRunOperator


class LoadSharefileCustomUsersDag:
    """
    A DAG, in ``.dag``, that appends each tenant's one new CSV to a raw table, with snake-cased keys.

    Then dbt runs and another DAG is triggered, even if a tenant has failed. The run still ends red.

    :param tenant_codes: The districts.
    :param sharefile_conn_id: The ShareFile account.
    :param sharefile_base_path: The folder that has a folder for each tenant.
    :param colnames: Columns that each file must have.
    :param s3_conn_id: The lake's connection.
    :param s3_base_dir: The lake's folder, in which files go to ``<ds_nodash>/<ts_nodash>/<tenant>/``.
    :param s3_bucket: The lake's bucket.
    :param snowflake_conn_id: The warehouse.
    :param snowflake_database: The raw table's database.
    :param snowflake_schema: Its schema.
    :param snowflake_table: Its name.
    :param dbt_repo_path: The dbt project.
    :param dbt_target_name: Its target.
    :param dbt_bin_path: The dbt executable.
    :param dbt_select: The models to run.
    :param heimdall_dag_id: A DAG to trigger after dbt.
    :param delete_remote: Whether files are deleted from ShareFile once they are loaded.
    :param file_options: Options of ``File`` for the source, such as ``encoding``.
    :param tmp_dir: Not used: each task has a scratch folder of its own.
    :param kwargs: As for :class:`~airflow_provider_edu.dags.EACustomDAG`.
    """

    def __init__(
        self,
        *,
        tenant_codes: Sequence[str],
        sharefile_conn_id: str,
        sharefile_base_path: str,
        colnames: Sequence[str],
        s3_conn_id: str,
        s3_base_dir: str,
        s3_bucket: str,
        snowflake_conn_id: str,
        snowflake_database: str,
        snowflake_schema: str,
        snowflake_table: str,
        dbt_repo_path: str,
        dbt_target_name: str,
        dbt_bin_path: str,
        dbt_select: str = "+stg_auth__heimdall_custom_users+",
        heimdall_dag_id: str | None = None,
        delete_remote: bool = False,
        file_options: Mapping[str, Any] | None = None,
        tmp_dir: str | None = None,
        **kwargs: Any,
    ) -> None:
        self.dag = EACustomDAG(**kwargs)
        with self.dag:
            loads = [
                Feed(
                    snowflake_table,
                    File(f"sharefile:///{sharefile_base_path.strip('/')}/{tenant}/", sharefile_conn_id),
                    RawTables(snowflake_conn_id, snowflake_database, snowflake_schema).table(snowflake_table),
                    scope={"tenant_code": tenant},
                    mode="append",
                    shape="raw",
                    transform_script=Transform(partial(_to_snake_cased_json, file_options or {})),
                    lake=File(
                        f"s3://{s3_bucket}/{s3_base_dir.strip('/')}/{RUN_FOLDER}/{tenant}/", s3_conn_id
                    ),
                    expected_columns=list(map(snake_case, colnames)),
                    check_columns=False,
                    max_new_files=1,
                    delete_source=delete_remote,
                ).task_group(tenant)
                for tenant in map(str, tenant_codes)
            ]
            dbt = DbtRunOperator(
                task_id="run_dbt_security_table",
                dir=dbt_repo_path,
                target=dbt_target_name,
                dbt_bin=dbt_bin_path,
                select=dbt_select,
                trigger_rule="all_done",
            )
            # dbt runs whatever the loads did, so without this leaf a failed one would leave the run green.
            loads >> EmptyOperator(task_id="every_tenant_loaded", trigger_rule="none_failed")
            loads >> dbt
            if heimdall_dag_id:
                dbt >> TriggerDagRunOperator(task_id="trigger_heimdall_dag", trigger_dag_id=heimdall_dag_id)

    def build_sharefile_custom_users_dag(self, **kwargs: Any) -> None:
        """Do nothing: the constructor has added the tasks."""


def _to_snake_cased_json(options: Mapping[str, Any], raw: Path, processed: Path) -> None:
    from airflow_provider_edu.core.copying import tidy_name
    from airflow_provider_edu.core.exporting import export_documents
    from airflow_provider_edu.core.files import open_files

    with open_files(File(f"{raw}/", **options)) as files:
        for entry, name in files.names(lambda name: str(Path(tidy_name(name)).with_suffix(".jsonl"))).items():
            export_documents(files.only([entry]), File(str(processed / name)), snake_case, None)
