"""A DAG that copies connections from Parameter Store into Airflow."""

import logging
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from airflow.providers.standard.operators.python import PythonOperator
from airflow.sdk import Param

from airflow_provider_edu.dags.ea_custom_dag import EACustomDAG
from airflow_provider_edu.exceptions import AccessDeniedError, CheckError, ConfigurationError, listing
from airflow_provider_edu.secrets.mappings import Mappings

if TYPE_CHECKING:
    from airflow_provider_edu.hooks.parameter_store import ParameterStore

log = logging.getLogger(__name__)


class AWSParamStoreToAirflowDAG:
    """
    Holds in ``.dag`` a task that turns each folder's ``url``, ``key`` and ``secret`` into a connection.

    Existing connections stay unless the run param ``force`` is set. A connection that can't be made is
    left as it was, and fails the task once the others are done.

    :param region_name: The AWS region.
    :param connection_mapping: The connection id for each folder.
    :param prefix_year_mapping: The year for each prefix. The path's next part is a tenant, unless
        ``{tenant_code}`` stands for it in the prefix. Its connection is ``edfi_<tenant>_<year>``.
    :param tenant_mapping: The name in ids for a tenant. Otherwise its dashes and spaces become ``_``.
    :param join_numbers: Whether ``york_1`` becomes ``york1``, for a tenant that isn't renamed.
    :param aws_conn_id: An ``aws`` connection. Without one, the worker's own credentials are used.
    :param airflow_conn_id: An ``http`` connection with the URL of Airflow's API server and a login.
    :param kwargs: As for ``EACustomDAG``.
    """

    def __init__(
        self,
        region_name: str,
        connection_mapping: Mapping[str, str] | None = None,
        prefix_year_mapping: Mapping[str, int | str] | None = None,
        tenant_mapping: Mapping[Any, Any] | None = None,
        join_numbers: bool = True,
        *,
        aws_conn_id: str | None = None,
        airflow_conn_id: str = "airflow_api",
        **kwargs: Any,
    ) -> None:
        self.region_name, self.aws_conn_id, self.airflow_conn_id = region_name, aws_conn_id, airflow_conn_id
        self.mappings = Mappings(connection_mapping, prefix_year_mapping, tenant_mapping, join_numbers)
        self.dag = EACustomDAG(**kwargs)
        self.dag.params["force"] = Param(
            self.dag.params.get("force", False),
            type="boolean",
            description="Also update the connections that exist.",
        )
        PythonOperator(task_id="upload_connections_from_paramstore", python_callable=self._sync, dag=self.dag)

    def _sync(self, params: Mapping[str, Any]) -> dict[str, list[str]]:
        from airflow_provider_edu.hooks.airflow_api import AirflowApiHook

        done: dict[str, list[str]] = {"created": [], "updated": [], "kept": []}
        with AirflowApiHook(self.airflow_conn_id) as api:
            existing = set(api.connection_ids())
            secrets = self.mappings.find(self._store())
            problems = [f"No tenant was found under {prefix}." for prefix in secrets.empty_prefixes]
            for conn_id in sorted(secrets.folders):
                try:
                    fields = secrets.connection(conn_id)
                    if conn_id not in existing:
                        api.create_connection(conn_id, fields)
                        done["created"].append(conn_id)
                    elif params["force"]:
                        api.update_connection(conn_id, fields)
                        done["updated"].append(conn_id)
                    else:
                        done["kept"].append(conn_id)
                except (ConfigurationError, AccessDeniedError) as error:
                    log.error("%s", error)
                    problems.append(str(error))
        for outcome, ids in done.items():
            log.info("Connections %s: %s", outcome, listing(ids) or "none")
        if problems:
            raise CheckError(
                f"Not every connection was synced: {listing([p.rstrip('.') for p in problems])}."
            )
        return done

    def _store(self) -> "ParameterStore":
        from airflow.providers.amazon.aws.hooks.ssm import SsmHook

        from airflow_provider_edu.hooks.parameter_store import ParameterStore

        if self.aws_conn_id:  # For a missing one, Amazon's hook would use the worker's credentials.
            SsmHook.get_connection(self.aws_conn_id)
        return ParameterStore(SsmHook(aws_conn_id=self.aws_conn_id, region_name=self.region_name).get_conn)
