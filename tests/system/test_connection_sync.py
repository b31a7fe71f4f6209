"""Connections written through the real API server, from tasks under the real scheduler."""

import json
import logging
import uuid
from pathlib import Path

import pytest

from airflow_provider_edu import example_dags
from airflow_provider_edu.callables.airflow_connection import create_conn, delete_conn, list_conn, update_conn
from airflow_provider_edu.exceptions import (
    AccessDeniedError,
    AlreadyExistsError,
    ConfigurationError,
    LoginError,
    NotFoundError,
    ServiceError,
)
from tests.fakes.relay import Relay

EXAMPLE = Path(example_dags.__file__).with_name("example_parameter_store.py")


@pytest.fixture
def api(deployment, add_connection, quick_retries):
    """A relay to the API server, which this process's ``airflow_api`` connection names."""
    deployment.start()
    with Relay(deployment.url) as relay:
        add_connection("airflow_api", **deployment.api_fields | {"host": relay.url})
        yield relay


@pytest.fixture
def name():
    return f"conn_{uuid.uuid4().hex}"


def test_sync_from_parameter_store(deployment, ssm):
    deployment.add_connection("airflow_api", **deployment.api_fields)
    deployment.add_connection("aws_secrets", conn_type="aws", extra=ssm.options)
    deployment.add_connection("edfi_d0_2027", conn_type="http", password="old", extra={"timeout": 9})
    ssm.root = "/api"
    for folder in ("state", "districts-2627/grandbend", *(f"districts-2627/d-{n}" for n in range(24))):
        ssm.put_secret(folder)
    [dag_id] = deployment.add_dag(EXAMPLE)
    task = "upload_connections_from_paramstore"

    first = deployment.trigger(dag_id).wait()

    created = {"state_api", "edfi_grand_bend_2027", *(f"edfi_d{n}_2027" for n in range(1, 24))}
    assert first.xcoms(task) == {
        "return_value": {"created": sorted(created), "updated": [], "kept": ["edfi_d0_2027"]}
    }
    assert deployment.connection("edfi_d0_2027")["password"] == "old"
    assert deployment.connection("edfi_grand_bend_2027") == {
        "conn_type": "http",
        "host": "https://districts-2627.grandbend.example",
        "login": "key-districts-2627.grandbend",
        "password": "MARKER-districts-2627.grandbend",
    }

    # Forced, with one secret now incomplete and two tenants for one id.
    ssm.put_secret("districts-2627/d-1", url=" ", secret="MARKER-new")
    ssm.put_secret("districts-2627/d2", secret="MARKER-new")
    ssm.put_secret("state", secret="MARKER-new")
    before = [deployment.connection(f"edfi_d{n}_2027") for n in (1, 2)]

    second = deployment.trigger(dag_id, {"force": True}).wait("failed")

    assert [deployment.connection(f"edfi_d{n}_2027") for n in (1, 2)] == before
    assert deployment.connection("state_api")["password"] == "MARKER-new"
    assert deployment.connection("edfi_d0_2027")["password"] == "MARKER-districts-2627.d-0"
    assert json.loads(deployment.connection("edfi_d0_2027")["extra"]) == {"timeout": 9}
    assert "/api/districts-2627/d-1 has no value for url" in second.log(task)
    assert "/api/districts-2627/d2 all map to edfi_d2_2027" in second.log(task)
    shown = first.everything_shown() + second.everything_shown() + str(deployment.sql("SELECT * FROM log"))
    assert "MARKER" not in shown
    assert deployment.password not in shown


def test_the_callables_in_a_task(deployment, name):
    deployment.add_connection("airflow_api", **deployment.api_fields)
    [dag_id] = deployment.add_dag(f"""
        from airflow.providers.standard.operators.python import PythonOperator
        from airflow.sdk import task
        from airflow_provider_edu.callables.airflow_connection import create_conn, update_conn
        from airflow_provider_edu.dags import EACustomDAG

        with EACustomDAG("connection_callables") as dag:
            @task
            def create_twice(**context):
                for _ in range(2):
                    create_conn("{name}", "me", "MARKER-1", host="a.example", port=8, **context)

            change = {{"conn_id": "{name}", "login": "{{{{ 255901 }}}}", "password": "MARKER-2"}}
            create_twice() >> PythonOperator(task_id="update", python_callable=update_conn, op_kwargs=change)
    """)

    run = deployment.trigger(dag_id).wait()

    assert deployment.connection(name) == {
        "conn_type": "http",
        "host": "a.example",
        "port": 8,
        "login": "255901",
        "password": "MARKER-2",
    }
    assert "MARKER" not in run.everything_shown()


def test_create_update_and_delete(api, deployment, name, caplog):
    caplog.set_level(logging.DEBUG)
    create_conn(name, "me", "MARKER-1", "ftp", "a.example")
    with pytest.raises(AlreadyExistsError, match="exists already"):
        create_conn(name, "other", "MARKER-2")
    update_conn(name, schema="007", extra={"passive": True}, host=None, login="")

    assert deployment.connection(name) == {
        "conn_type": "ftp",
        "host": "a.example",
        "login": "me",
        "password": "MARKER-1",
        "schema": "007",
        "extra": '{"passive": true}',
    }
    api.lose_reply(when=name)
    delete_conn(name)
    assert deployment.connection(name) is None
    with pytest.raises(NotFoundError, match=f"Updating connection '{name}'"):
        update_conn(name, login="me")
    assert "MARKER" not in caplog.text


def test_listing_pages_and_matches_text(api, deployment, name):
    ids = [f"{name}.{number:03}" for number in range(105)]
    entities = [{"connection_id": conn_id, "conn_type": "http"} for conn_id in ids]
    deployment.api("PATCH", "connections", {"actions": [{"action": "create", "entities": entities}]})
    api.fail(503, when="auth/token")
    api.drop(when="connections")

    assert list_conn(name[3:]) == ids
    assert list_conn(f"{name}%04") == [ids[4], *ids[40:50], ids[104]]
    assert list_conn(f"{name}_") == []
    assert set(ids) <= set(list_conn())


def test_a_refused_value_is_named_but_not_shown(api, name):
    with pytest.raises(ServiceError, match=r"HTTP 422.*Check port, extra") as refused:
        create_conn(name, "me", "MARKER", port="MARKER", extra="MARKER")
    assert "MARKER" not in str(refused.value)


@pytest.mark.parametrize("conn_id", ["..", "a/b", "a?b", ""])
def test_an_id_never_changes_the_path(api, conn_id):
    with pytest.raises(ConfigurationError, match="is not a connection id"):
        delete_conn(conn_id)
    assert api.requests == []


def test_a_refused_login_or_permission_is_an_error(api, deployment, add_connection, name):
    fields = deployment.api_fields | {"host": "127.0.0.1", "schema": "http", "port": api.port}
    add_connection("wrong", **fields | {"password": "wrong"})
    add_connection("viewer", **fields | {"login": "viewer"})
    add_connection("elsewhere", **fields | {"host": "http://127.0.0.1/api/v1"})

    with pytest.raises(LoginError, match="through connection 'wrong'"):
        list_conn(airflow_conn_id="wrong")
    assert len(api.requests) == 1
    with pytest.raises(AccessDeniedError):
        delete_conn(name, airflow_conn_id="viewer")
    with pytest.raises(ServiceError, match="through connection 'elsewhere'"):
        delete_conn(name, airflow_conn_id="elsewhere")
