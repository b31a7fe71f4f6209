"""A secrets backend that serves connections straight from Parameter Store."""

import json
import logging
from collections.abc import Mapping
from typing import Any

from airflow.providers.amazon.aws.secrets.systems_manager import SystemsManagerParameterStoreBackend

from airflow_provider_edu.exceptions import EduError
from airflow_provider_edu.secrets.mappings import Mappings

log = logging.getLogger(__name__)

_PREFIXES_OFF: dict[str, Any] = dict.fromkeys(("connections_prefix", "variables_prefix", "config_prefix"))


class ParameterStoreBackend(SystemsManagerParameterStoreBackend):
    """
    Serves the connections that ``AWSParamStoreToAirflowDAG`` would copy, given the same mappings.

    :param connection_mapping: The connection id for each folder.
    :param prefix_year_mapping: The year for each prefix under which tenants have their folders.
    :param tenant_mapping: The name in connection ids for a tenant.
    :param join_numbers: Whether ``york_1`` becomes ``york1``.
    :param kwargs: As for Amazon's own backend, such as ``region_name`` or ``role_arn``. Airflow takes one
        backend only, so this one also does that one's work for each of its prefixes that is given.
    """

    def __init__(
        self,
        connection_mapping: Mapping[str, str] | None = None,
        prefix_year_mapping: Mapping[str, int | str] | None = None,
        tenant_mapping: Mapping[Any, Any] | None = None,
        join_numbers: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**_PREFIXES_OFF | kwargs)
        self.mappings = Mappings(connection_mapping, prefix_year_mapping, tenant_mapping, join_numbers)

    def get_conn_value(self, conn_id: str, team_name: str | None = None) -> str | None:
        """Return a connection as JSON. An id that the mappings can't give costs no request."""
        from airflow_provider_edu.hooks.parameter_store import ParameterStore

        try:
            found = self.mappings.find(ParameterStore(lambda: self.client), only=conn_id)
            if conn_id in found.folders:
                return json.dumps(found.connection(conn_id))
        except EduError as error:
            # Airflow hides a backend's errors, and would only say that the connection isn't defined.
            log.warning("Connection %s can't be read from Parameter Store. %s", conn_id, error)
            raise
        return super().get_conn_value(conn_id, team_name)
