"""No cell value and no secret shows anywhere, with each operator and trigger logging at debug level."""

import json
import os
import pkgutil
import re
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import pytest
from airflow.sdk import BaseOperator

import airflow_provider_edu
from tests.fakes.ade_notify import source
from tests.fakes.deployment import WORKERS
from tests.fakes.snowflake_users import User
from tests.fixtures.aql import Database

CELL = "Zebulon-marker"
PLANTED = "planted-marker"
PARTS = (*WORKERS, "triggerer")

#: The operators that are only there to be subclassed.
BASES = {
    *("TextOperator", "AqlOperator", "FunctionCallOperator", "SqlTemplateOperator", "_CheckOperator"),
    *("AdeOperator", "DbtOperator", "DbtNodesOperator", "DbtRefreshOperator"),
    *("BaseGSheetsOperator", "BaseGSheetsReadOperator", "BaseSalesforceQueryOperator"),
}

#: A task whose id starts with ``bad`` meets a marked cell or secret that it must refuse.
EVERY_OPERATOR = """
import logging, pyarrow
from airflow.sdk import DAG, Asset, AssetWatcher, task
from airflow_provider_edu import File, Table, sql as aql
from airflow_provider_edu.dags import (
    AirflowDBCleanDAG, AWSParamStoreToAirflowDAG, Feed, SnowflakeKeypairRotationDag, _dbt_steps as steps,
)
from airflow_provider_edu.flow import PythonItem
from airflow_provider_edu.notifications.slack import SlackFailureNotifier, SlackMatchSpecFailureNotifier
from airflow_provider_edu.operators import dbt
from airflow_provider_edu.operators.ade_notify import AdeAddFilesOperator, AdeNotifyOperator
from airflow_provider_edu.operators.s3 import LoopS3FileTransformOperator
from airflow_provider_edu.sensors.ade_notify import AdeManifestSensor
from airflow_provider_edu.sensors.file import FileSensor
from airflow_provider_edu.transfers.file import FileTransferOperator
from airflow_provider_edu.transfers.gsheets import (
    GSheetsToFileOperator, GSheetsToTableOperator, TableToGSheetsOperator,
)
from airflow_provider_edu.transfers.s3_to_snowflake import S3ToSnowflakeOperator
from airflow_provider_edu.transfers.salesforce_to_redshift import SalesforceSchemaToRedshiftOperator
from airflow_provider_edu.transfers.salesforce_to_s3 import SalesforceToS3Operator
from airflow_provider_edu.transfers.salesforce_to_table import SalesforceToTableOperator
from airflow_provider_edu.transfers.sharefile_to_disk import SharefileToDiskOperator
from airflow_provider_edu.triggers.file import NewFileTrigger

pupils, numbers = Table("pupils", "p_postgres"), Table("numbers", "p_postgres")
wrong = {"types": {"name": "integer"}}
quick = {"unchanged_for": 0, "poke_interval": 1}
alerting = {"default_args": {"on_failure_callback": SlackFailureNotifier("p_slack")}}

with DAG("every_operator", params={"force": True, "full_refresh": False}, **alerting):
    rejects = {"max_rejected": 1, "reject_file": File("s3:///rejects.csv", "p_s3")}
    ragged = File("sftp:///ragged.csv", "p_sftp")
    aql.load_file(ragged, Table("t", "p_snowflake"), "load", **rejects)
    aql.load_file(File("ftp:///pupils.csv", "p_ftp"), Table("pupils", "p_postgres"), "bad_load", "append")
    Feed("feed", File("sharefile:///In/", "p_sharefile"), Table("t", "p_duckdb"), **wrong).task("bad_feed")
    aql.export_to_file(pupils, File("s3:///pupils.xlsx", "p_s3"), task_id="export")
    aql.get_file_list("s3:///in/", "p_s3", task_id="list")
    FileSensor(task_id="bad_sensor", file=File("sftp:///", "p_wrong_password"))
    for name, conn_id in {"bad_deferred": "p_wrong_password", "deferred": "p_sftp"}.items():
        FileSensor(task_id=name, file=File("sftp:///ragged.csv", conn_id), deferrable=True, **quick)
    FileTransferOperator(
        task_id="transfer", source=File("ftp:///", "p_ftp"), target=File("sharefile:///Out/", "p_sharefile")
    )
    SharefileToDiskOperator(
        task_id="to_disk", sharefile_conn_id="p_sharefile", sharefile_path="/In", local_path=FOLDER
    )
    LoopS3FileTransformOperator(
        task_id="loop", source_s3_keys=["in/pupils.jsonl"], dest_s3_prefix="out", transform_script="/bin/cp",
        source_aws_conn_id="p_s3", dest_aws_conn_id="p_s3",
    )
    S3ToSnowflakeOperator(
        task_id="bad_copy", snowflake_conn_id="p_snowflake", database=DATABASE, schema="external",
        table_name="pupils", s3_destination_key="broken/20270102/20270102T060000/pupils/",
    )

    @aql.transform
    def bad_transform(table):
        return "SELECT CAST(name AS INTEGER) FROM {{ table }}"

    @aql.run_raw_sql
    def bad_statement(table):
        return "INSERT INTO {{ table }} SELECT * FROM {{ table }}"

    @aql.dataframe(if_exists="append")
    def bad_frame(frame: pyarrow.Table):
        return frame

    bad_transform(pupils), bad_statement(pupils), bad_frame(pupils, output_table=numbers)
    aql.transform_file(SQL_FILE, parameters={"table": pupils}, task_id="bad_file")
    aql.get_value_list("SELECT name::date FROM pupils", "p_postgres", task_id="bad_values")
    aql.append(source_table=pupils, target_table=numbers, task_id="bad_append")
    aql.merge(
        source_table=pupils, target_table=Table("twins", "p_postgres"), target_conflict_columns=["name"],
        if_conflicts="exception", task_id="bad_merge",
    )
    aql.check_column(pupils, {"name": {"max": {"equal_to": "A"}}}, task_id="bad_column")
    aql.check_table(pupils, {"odd": {"check_statement": "MAX(name)"}}, task_id="bad_table")
    aql.drop_table(Table("absent", "p_postgres"), task_id="drop")
    PythonItem(lambda name: name.isupper(), name=CELL)(task_id="item")

    sheet = {"spreadsheet": "book", "gsheets_conn_id": "p_gsheets"}
    GSheetsToFileOperator(task_id="sheet", worksheet="A", file=File("sftp:///sheet.csv", "p_sftp"), **sheet)
    GSheetsToTableOperator(task_id="bad_sheet", worksheet="A", table=numbers, **sheet, **wrong)
    TableToGSheetsOperator(task_id="to_sheet", worksheet="B", source=pupils, **sheet)

    org, lake = {"sf_conn_id": "p_salesforce"}, {"s3_conn_id": "p_s3"}
    SalesforceToS3Operator(
        task_id="contacts", object_type="Contact", s3_key="contacts", deferrable=True, **org, **lake
    )
    SalesforceToTableOperator(
        task_id="bad_contacts", object_type="Contact", table=Table("contacts", "p_postgres"), **org, **wrong
    )
    SalesforceSchemaToRedshiftOperator(
        task_id="schema", sf_object="Contact", rs_conn_id="p_redshift", rs_schema="public", rs_table="t",
        s3_key="paths.json", **org, **lake,
    )

    ade = {"source": SOURCE, "ade_notify_conn_id": "p_ade"}
    added = AdeAddFilesOperator(task_id="add", files=["s3://lake/a.csv"], **ade).output
    notified = AdeNotifyOperator(task_id="notify", manifest_ids=added, **ade).output
    AdeManifestSensor(task_id="notified", manifest_ids=notified, state="NOTIFIED", **ade)
    AdeManifestSensor(task_id="loaded", manifest_ids=notified, deferrable=True, poke_interval=1, **ade)

    project = {"env": {"PASSWORD": "{{ conn.p_postgres.password }}"}, **DBT}
    dbt.DbtDepsOperator(task_id="deps", **project)
    dbt.DbtSeedOperator(task_id="seed", **project)
    dbt.DbtRunOperator(task_id="bad_run", select="leaky", **project)
    dbt.DbtTestOperator(task_id="bad_test", **project)
    dbt.DbtSnapshotOperator(task_id="snapshot", **project)
    dbt.DbtBuildOperator(task_id="build", select="built", **project)
    dbt.DbtRunOperationOperator(task_id="bad_macro", op_name="leak", **project)
    dbt.DbtDocsGenerateOperator(task_id="docs", destination=File("s3:///docs/", "p_s3"), **project)
    refresh = {"is_refresh": lambda params, dag_run: True, "variable": "spare"}
    steps.SwapSchemas(task_id="bad_swap", run_task_id="build", **refresh, **project)
    steps.RebuildSpareViews(task_id="views", select="spare", **project)
    check = steps.CheckCounter(task_id="check", variable="p_loads")
    check >> steps.ResetCounter(task_id="reset", check=check)

    @task(on_success_callback=SlackMatchSpecFailureNotifier("p_slack", error=PLANTED + "-slack"))
    def planted(text):
        logging.getLogger("airflow_provider_edu").debug(PLANTED + "-log")
        return PLANTED + "-xcom"

    planted(PLANTED + "-field")

# Apart, since it drops nothing after a failure.
with DAG("every_cleanup", **alerting):
    aql.load_file(File("ftp:///pupils.csv", "p_ftp"), Table(conn_id="p_postgres"), "temporary")
    aql.cleanup()

watcher = AssetWatcher("every_file", NewFileTrigger("s3:///in/", "p_s3", **quick))
with DAG("every_arrival", schedule=Asset("every_file", watchers=[watcher])):
    PythonItem(bool)(task_id="arrived")

rotation = SnowflakeKeypairRotationDag("p_rotator", ["loader"], KEYS, dag_id="every_key", **alerting).dag
cleaning = AirflowDBCleanDAG(verbose=True, db_conn_id="p_metadata", dag_id="every_row", **alerting).dag
sync = AWSParamStoreToAirflowDAG(
    "us-east-1", {PARAMETERS: "p_synced"}, aws_conn_id="p_ssm", airflow_conn_id="p_api",
    dag_id="every_parameter", **alerting,
).dag
"""


@pytest.fixture
def debugging(deployment, gsheets, salesforce, snowflake_fields, snowflake_users_server, tmp_path):
    """The deployment, whose workers and triggerer log everything and trust the stand-ins."""

    def stop():
        for part in PARTS:
            with suppress(KeyError):
                deployment.stop(part)

    trusted = tmp_path / "trusted.pem"
    certificates = (Path(os.environ["REQUESTS_CA_BUNDLE"]), snowflake_users_server.certificate)
    trusted.write_text("\n".join(path.read_text() for path in certificates))
    usual = dict(deployment.environment)
    deployment.start("dag-processor")
    stop()
    deployment.environment.update(REQUESTS_CA_BUNDLE=str(trusted), AIRFLOW__LOGGING__LOGGING_LEVEL="DEBUG")
    deployment.start("redis", *PARTS)
    deployment.environment = usual
    yield deployment
    stop()


@pytest.fixture
def project(dbt_project, postgres_fields):
    """A dbt project that works on the marked cell, and puts its password into errors."""
    dbt_project.use_postgres(postgres_fields | {"password": "{{ env_var('PASSWORD') }}"})
    pupils = "select * from public.pupils"
    leak = "{{ exceptions.raise_compiler_error(env_var('PASSWORD')) }}"
    history = "{{ config(unique_key='name', strategy='check', check_cols='all') }}"
    for name, content in {
        "seeds/names.csv": f"name\n{CELL}\n",
        "models/built.sql": pupils,
        "models/spare.sql": pupils,
        "models/leaky.sql": "{{ config(pre_hook='{{ leak() }}') }} select 1",
        "macros/leak.sql": f"{{% macro leak() %}}{{% if execute %}}{leak}{{% endif %}}{{% endmacro %}}",
        "tests/no_pupils.sql": pupils,
        "snapshots/history.sql": f"{{% snapshot history %}} {history} {pupils} {{% endsnapshot %}}",
    }.items():
        dbt_project.write(name, content)
    return {"dir": str(dbt_project.path), "dbt_bin": dbt_project.bin}


def operator_names():
    """Every operator class in the package, whether or not ``provider.yaml`` lists its module."""
    modules = pkgutil.walk_packages(airflow_provider_edu.__path__, "airflow_provider_edu.")
    return {
        kind.__name__
        for _, module, _ in modules
        if ".example_dags." not in module
        for kind in vars(import_module(module)).values()
        if isinstance(kind, type) and issubclass(kind, BaseOperator) and kind.__module__ == module
    }


def marked(text, *secrets):
    """The places in a text that have a marker or one of the secrets, with some of what comes before."""
    pattern = "|".join(["-marker|marker-", *map(re.escape, secrets)])
    return [text[max(found.start() - 200, 0) : found.end() + 8] for found in re.finditer(pattern, text, re.I)]


def stored(deployment, pattern):
    """All rows of Airflow's own tables whose names, which differ by version, match."""
    tables = deployment.sql("SELECT tablename FROM pg_tables WHERE tablename ~ %s", [pattern])
    return str([deployment.sql(f"SELECT whole::text FROM {table} AS whole") for [table] in tables])


def test_no_cell_and_no_secret_shows(
    debugging, request, tmp_path, pg_db, postgres_fields, snowflake_fields, rsa_pem, project, ssm
):
    names = ("sftp", "ftp", "s3", "sharefile", "gsheets", "salesforce", "ade", "slack")
    sftp, ftp, s3, sharefile, gsheets, salesforce, ade, slack = services = [
        *map(request.getfixturevalue, names)
    ]
    redshift = json.loads(os.environ[f"AIRFLOW_CONN_{request.getfixturevalue('redshift_conn').upper()}"])
    account = request.getfixturevalue("snowflake_users_server")
    connections = {name: dict(service.fields) for name, service in zip(names, services, strict=True)} | {
        "postgres": postgres_fields,
        "snowflake": snowflake_fields,
        "redshift": redshift,
        "duckdb": {"conn_type": "duckdb", "host": str(tmp_path / "warehouse.duckdb")},
        "wrong_password": sftp.fields | {"password": "wrong-marker"},
        "rotator": account.fields,
        "metadata": debugging.database_fields | {"password": "p@ss/w%rd metadata-marker"},
        "api": debugging.api_fields,
        "ssm": s3.fields | {"extra": ssm.options | {"aws_session_token": "session-marker"}},
    }
    connections["s3"]["extra"] = s3.fields["extra"] | {"aws_session_token": "session-marker"}
    for name, fields in connections.items():
        debugging.add_connection(f"p_{name}", **fields)
    passwords = [fields["password"] for fields in connections.values() if "password" in fields]

    pupils = f"name\n{CELL}\n"
    sftp.put("ragged.csv", f"id,name\n1,{CELL}\n2,{CELL},x\n3,{CELL}\n")
    ftp.put("pupils.csv", pupils)
    sharefile.put("In/pupils.csv", pupils)
    s3.put("in/pupils.jsonl", json.dumps({"name": CELL}))
    s3.put("broken/20270102/20270102T060000/pupils/a.jsonl", f'{{"name": {CELL}')
    gsheets.add_book({"A": [["name"], [CELL]]}, "book")
    salesforce.add_object("Contact", Name="string").insert(Name=CELL)
    salesforce.polls_needed = 2
    account.reset()
    account.users["LOADER"] = User("LOADER")
    ssm.put_secret("state")
    (tmp_path / "cast.sql").write_text("SELECT CAST(name AS INTEGER) FROM {{ table }}")
    pg_db(f"""
        CREATE TABLE pupils (name TEXT PRIMARY KEY); INSERT INTO pupils VALUES ('{CELL}');
        CREATE TABLE twins AS TABLE pupils; CREATE TABLE numbers (name INTEGER)
    """)
    Database(request.getfixturevalue("snowflake_conn"))(
        f"CREATE SCHEMA util; CREATE STAGE util.airflow_stage URL = '{s3.url()}'"
    )
    variables = {
        "CELL": CELL,
        "PLANTED": PLANTED,
        "SOURCE": source(),
        "FOLDER": str(tmp_path / "downloads"),
        "DATABASE": snowflake_fields["extra"]["database"],
        "DBT": project,
        "SQL_FILE": str(tmp_path / "cast.sql"),
        "KEYS": str(tmp_path / "keys"),
        "PARAMETERS": f"{ssm.root}/state",
    }
    dag_ids = debugging.add_dag("".join(f"{n} = {v!r}\n" for n, v in variables.items()) + EVERY_OPERATOR)

    runs = {dag_id: debugging.trigger(dag_id) for dag_id in dag_ids if dag_id != "every_arrival"}
    debugging.wait_for(lambda: runs["every_operator"].task_states["loaded"] == "deferred", "ADE's sensor")
    ade.move("NOTIFIED", "ARCHIVED")
    [runs["every_arrival"]] = debugging.wait_for(lambda: debugging.runs("every_arrival"), "the watcher")
    for dag_id, run in runs.items():
        run.wait("failed" if dag_id == "every_operator" else "success")
    debugging.api("PATCH", "dags/every_arrival", {"is_paused": True})

    tasks = {name: task for run in runs.values() for name, task in run.tasks.items()}
    failed = [name for name in tasks if name.startswith("bad_")]
    assert {name: task["state"] for name, task in tasks.items()} == {
        name: "failed" if name in failed else "success" for name in tasks
    }
    assert operator_names() - {task["operator"] for task in tasks.values()} == BASES
    debugging.wait_for(lambda: len(slack.posts) > len(failed), "the alerts")
    # The log files, rather than the API's view of them, which masks once more.
    logs = {
        path.parent.name.removeprefix("task_id=") + " trigger" * (".trigger." in path.name): path.read_text()
        for path in debugging.home.glob("logs/dag_id=every_*/*/*/*")
    }
    deferred = ("deferred", "bad_deferred", "loaded", "contacts")
    assert set(logs) == {*tasks, *(f"{name} trigger" for name in deferred)}
    assert "/services/oauth2/token" in logs["contacts trigger"]  # Only debug logs have these.
    assert "botocore" in debugging.output("triggerer")
    shown = logs | {
        "XCom": stored(debugging, "^xcom"),
        "rendered fields": stored(debugging, "^(rtif|rendered_task)"),
        "Slack": str(slack.posts),
        **{part: debugging.output(part) for part in PARTS},
    }
    planted = {"planted": "log", "XCom": "xcom", "rendered fields": "field", "Slack": "slack"}
    for place, kind in planted.items():
        assert any(f"{PLANTED}-{kind}" in found for found in marked(shown[place]))
    keys = (rsa_pem, (tmp_path / "keys/loader.p8").read_text())
    secrets = [*passwords, "webhook-secret", *(key.splitlines()[9] for key in keys)]
    leaks = {place: marked(text.replace(PLANTED, ""), *secrets) for place, text in shown.items()}
    assert {place: found[:3] for place, found in leaks.items() if found} == {}
    assert CELL.encode() in s3.get("rejects.csv")
    assert CELL.encode() in s3.get("contacts")
    assert debugging.connection("p_synced")["password"] == "MARKER-state"
