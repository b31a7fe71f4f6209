"""The housekeeping factories, as far as they need no deployment."""

from pathlib import Path

import pytest

from airflow_provider_edu import example_dags
from airflow_provider_edu.callables.airflow_connection import create_conn, list_conn, update_conn
from airflow_provider_edu.dags import (
    AirflowDBCleanDAG,
    AWSParamStoreToAirflowDAG,
    SnowflakeKeypairRotationDag,
)
from airflow_provider_edu.dags.airflow_db_clean_dag import _url
from airflow_provider_edu.exceptions import ConfigurationError
from tests.fakes.snowflake_users import User, public_der

EXAMPLES = Path(example_dags.__file__).parent


def test_key_rotation(run_dag, snowflake_users, tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW_VAR_SNOWFLAKE_KEY_DIR", str(tmp_path))
    loader = snowflake_users.users["LOADER"] = User("LOADER")
    example = EXAMPLES / "example_snowflake_keypair.py"

    both = run_dag(example, logical_date=None)

    assert both.task_states == {"rotate_keypair_loader": "success", "rotate_keypair_transformer": "failed"}
    assert both.state == "failed"

    one = run_dag(example, run_conf={"snowflake_users": ["loader"]})

    assert one.task_states == {"rotate_keypair_loader": "success", "rotate_keypair_transformer": "skipped"}
    assert loader.keys == {"RSA_PUBLIC_KEY_2": public_der((tmp_path / "loader.p8").read_bytes())}
    assert one.xcom("rotate_keypair_loader") == {
        "snowflake_user": "loader",
        "key_file_path": f"{tmp_path}/loader.p8",
        "public_key_path": f"{tmp_path}/loader.pub",
        "new_slot": "RSA_PUBLIC_KEY_2",
        "old_slot_unset": "RSA_PUBLIC_KEY",
    }


@pytest.mark.parametrize(
    ("factory", "options", "params"),
    [
        (AirflowDBCleanDAG, {"dry_run": None}, {"retention_days": 90, "dry_run": False, "verbose": False}),
        (
            AWSParamStoreToAirflowDAG,
            {"region_name": "us-east-1", "connection_mapping": None, "prefix_year_mapping": {"/api": 2027}},
            {"force": False},
        ),
        (
            SnowflakeKeypairRotationDag,
            {"key_rotator_conn_id": "admin", "snowflake_users": ["a@b.example"], "key_dir": "keys"},
            {"snowflake_users": ["a@b.example"]},
        ),
    ],
)
def test_a_block_of_airflow_2_configuration_builds_a_scheduled_dag(factory, options, params):
    shared = {"schedule_interval": "@weekly", "default_args": {"start_date": "2027-01-01"}}

    dag = factory(dag_id="weekly", params={"mine": 1}, slack_conn_id="slack", **shared, **options).dag

    assert dag.params.validate() == {"mine": 1, **params}
    assert dag.timetable.expression == "0 0 * * 0"
    assert dag.fileloc == __file__
    [task] = dag.tasks
    assert task.on_failure_callback


@pytest.mark.parametrize("days", [29, "90", 10**9])
def test_a_short_or_senseless_retention_is_refused(days):
    with pytest.raises(ConfigurationError, match="retention_days must be a whole number from 30"):
        AirflowDBCleanDAG(days, dag_id="clean")


def test_one_name_is_not_a_list_of_users():
    with pytest.raises(ConfigurationError, match="must be a list"):
        SnowflakeKeypairRotationDag("admin", "loader", "keys", dag_id="rotate")


def test_connection_callables_say_what_to_set_up(airflow_home):
    with pytest.raises(ConfigurationError, match="Set up an http connection 'airflow_api'"):
        list_conn("edfi")
    with pytest.raises(ConfigurationError, match="A connection has no pasword"):
        update_conn("a", login="me", pasword="x", ds="2027-01-02")
    with pytest.raises(ConfigurationError, match="A connection has no url"):
        create_conn("a", "me", "x", url="a.example")
    with pytest.raises(ConfigurationError, match="Nothing to change"):
        update_conn("a", login=None)


@pytest.mark.parametrize(
    ("fields", "url"),
    [
        ({"conn_type": "sqlite", "host": "/srv/airflow.db"}, "sqlite:////srv/airflow.db"),
        (
            {"conn_type": "mysql", "host": "db", "login": "a@b", "password": "p/w@%", "schema": "airflow"},
            "mysql://a%40b:p%2Fw%40%25@db/airflow",
        ),
        (
            {"conn_type": "postgres", "host": "db", "port": 6543, "extra": {"sslmode": "require", "x": None}},
            "postgresql://db:6543?sslmode=require",
        ),
    ],
)
def test_the_metadata_databases_url(add_connection, fields, url):
    assert _url(add_connection("metadata", **fields)) == url


def test_a_metadata_connection_of_another_type_is_refused(add_connection):
    with pytest.raises(ConfigurationError, match="type postgres, mysql or sqlite"):
        _url(add_connection("metadata", conn_type="http", host="db"))
