import json
import os
import subprocess
import sys

import pytest

from airflow_provider_edu.exceptions import ConfigurationError
from airflow_provider_edu.secrets.parameter_store import ParameterStoreBackend


def test_an_airflow_process_finds_a_tenant_through_the_backend(ssm):
    ssm.put_secret("york-1")
    settings = {
        "AIRFLOW__SECRETS__BACKEND": "airflow_provider_edu.secrets.parameter_store.ParameterStoreBackend",
        "AIRFLOW__SECRETS__BACKEND_KWARGS": json.dumps(
            {"prefix_year_mapping": {ssm.root: 2024}, **ssm.options}
        ),
    }
    script = """
import airflow.configuration
from airflow.sdk import Connection
found = Connection.get("edfi_york1_2024")
print(found.conn_type, found.host, found.login, found.password)
"""

    printed = subprocess.check_output([sys.executable, "-c", script], env=os.environ | settings, text=True)

    assert printed.splitlines()[-1] == "http https://york-1.example key-york-1 MARKER-york-1"


def test_other_ids_and_variables_cost_no_request(ssm):
    ssm.put_secret("state")
    backend = ParameterStoreBackend({f"{ssm.root}/state": "state_api"}, {ssm.root: 2024}, **ssm.options)

    assert backend.get_connection("snowflake") is None
    assert backend.get_connection("edfi_york_2019") is None
    assert backend.get_variable("counter") is None
    assert backend.get_config("fernet_key") is None
    assert ssm.relay.requests == []
    assert backend.get_connection("state_api").password == "MARKER-state"
    assert len(ssm.relay.requests) == 1
    assert backend.get_connection("edfi_nobody_2024") is None


def test_it_also_serves_what_amazons_backend_did(ssm):
    ssm.put("connections/lake", "aws://id:secret@")
    ssm.put("variables/counter", "3")
    prefixes = {f"{kind}_prefix": f"{ssm.root}/{kind}" for kind in ("connections", "variables")}
    backend = ParameterStoreBackend({f"{ssm.root}/state": "state_api"}, **prefixes, **ssm.options)

    assert backend.get_connection("lake").login == "id"
    assert backend.get_variable("counter") == "3"


def test_an_incomplete_secret_is_explained_in_the_log(ssm, caplog):
    ssm.put_secret("york", url=None)
    backend = ParameterStoreBackend(prefix_year_mapping={ssm.root: 2024}, **ssm.options)

    with pytest.raises(ConfigurationError):
        backend.get_connection("edfi_york_2024")
    assert f"{ssm.root}/york has no value for url" in caplog.text
    assert "MARKER" not in caplog.text
