"""No cell value and no secret shows anywhere, with each operator on real workers that log at debug level."""

import json
import os
import re
from contextlib import suppress

import pytest

from tests.fakes.ade_notify import source
from tests.fakes.deployment import WORKERS
from tests.fixtures.aql import Database

CELL = "Zebulon-marker"
PLANTED = "planted-marker"

#: A task whose id starts with ``bad`` meets a marked cell or secret that it must refuse.
EVERY_OPERATOR = """
import logging, pyarrow
from airflow.sdk import DAG, task
from airflow_provider_edu import File, Table, sql as aql
from airflow_provider_edu.dags import Feed
from airflow_provider_edu.notifications.slack import SlackFailureNotifier, SlackMatchSpecFailureNotifier
from airflow_provider_edu.operators.ade_notify import AdeAddFilesOperator, AdeNotifyOperator
from airflow_provider_edu.operators.dbt import DbtRunOperator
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

pupils, numbers = Table("pupils", "p_postgres"), Table("numbers", "p_postgres")
wrong = {"types": {"name": "integer"}}

with DAG("every_operator", default_args={"on_failure_callback": SlackFailureNotifier("p_slack")}):
    rejects = {"max_rejected": 1, "reject_file": File("s3:///rejects.csv", "p_s3")}
    ragged = File("sftp:///ragged.csv", "p_sftp")
    aql.load_file(ragged, Table("t", "p_snowflake"), "load", **rejects)
    aql.load_file(File("ftp:///pupils.csv", "p_ftp"), Table("pupils", "p_postgres"), "bad_load", "append")
    Feed("feed", File("sharefile:///In/", "p_sharefile"), Table("t", "p_duckdb"), **wrong).task("bad_feed")
    aql.export_to_file(pupils, File("s3:///pupils.xlsx", "p_s3"), task_id="export")
    aql.get_file_list("s3:///in/", "p_s3", task_id="list")
    FileSensor(task_id="bad_sensor", file=File("sftp:///", "p_wrong_password"))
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
    aql.get_value_list("SELECT name::date FROM pupils", "p_postgres", task_id="bad_values")
    aql.append(source_table=pupils, target_table=numbers, task_id="bad_append")
    aql.merge(
        source_table=pupils, target_table=Table("twins", "p_postgres"), target_conflict_columns=["name"],
        if_conflicts="exception", task_id="bad_merge",
    )
    aql.check_column(pupils, {"name": {"max": {"equal_to": "A"}}}, task_id="bad_column")
    aql.check_table(pupils, {"odd": {"check_statement": "MAX(name)"}}, task_id="bad_table")
    aql.drop_table(Table("absent", "p_postgres"), task_id="drop")

    sheet = {"spreadsheet": "book", "gsheets_conn_id": "p_gsheets"}
    GSheetsToFileOperator(task_id="sheet", worksheet="A", file=File("sftp:///sheet.csv", "p_sftp"), **sheet)
    GSheetsToTableOperator(task_id="bad_sheet", worksheet="A", table=numbers, **sheet, **wrong)
    TableToGSheetsOperator(task_id="to_sheet", worksheet="B", source=pupils, **sheet)

    org, lake = {"sf_conn_id": "p_salesforce"}, {"s3_conn_id": "p_s3"}
    SalesforceToS3Operator(task_id="contacts", object_type="Contact", s3_key="contacts", **org, **lake)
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
    DbtRunOperator(task_id="bad_dbt", env={"PASSWORD": "{{ conn.p_postgres.password }}"}, **DBT)

    @task(on_success_callback=SlackMatchSpecFailureNotifier("p_slack", error=PLANTED + "-slack"))
    def planted(text):
        logging.getLogger("airflow_provider_edu").debug(PLANTED + "-log")
        return PLANTED + "-xcom"

    planted(PLANTED + "-field")
"""


@pytest.fixture
def debugging(deployment, gsheets, salesforce, snowflake_fields):
    """The deployment, whose workers log everything and can reach the stand-ins."""

    def stop_workers():
        with suppress(KeyError):
            deployment.stop(*WORKERS)

    usual = dict(deployment.environment)
    deployment.start("dag-processor")
    stop_workers()
    deployment.environment.update(
        {name: os.environ[name] for name in ("HTTPS_PROXY", "https_proxy", "REQUESTS_CA_BUNDLE")},
        AIRFLOW__LOGGING__LOGGING_LEVEL="DEBUG",
    )
    deployment.start("redis", *WORKERS)
    deployment.environment = usual
    yield deployment
    stop_workers()


def marked(text, *secrets):
    """The places in a text that have a marker or one of the secrets, with some of what comes before."""
    pattern = "|".join(["-marker|marker-", *map(re.escape, secrets)])
    return [text[max(found.start() - 200, 0) : found.end() + 8] for found in re.finditer(pattern, text, re.I)]


def stored(deployment, pattern):
    """All rows of Airflow's own tables whose names, which differ by version, match."""
    tables = deployment.sql("SELECT tablename FROM pg_tables WHERE tablename ~ %s", [pattern])
    return str([deployment.sql(f"SELECT whole::text FROM {table} AS whole") for [table] in tables])


def test_no_cell_and_no_secret_shows(
    debugging, request, tmp_path, pg_db, postgres_fields, snowflake_fields, rsa_pem
):
    names = ("sftp", "ftp", "s3", "sharefile", "gsheets", "salesforce", "ade", "slack")
    sftp, ftp, s3, sharefile, gsheets, salesforce, _, slack = services = [
        *map(request.getfixturevalue, names)
    ]
    redshift = json.loads(os.environ[f"AIRFLOW_CONN_{request.getfixturevalue('redshift_conn').upper()}"])
    connections = {name: dict(service.fields) for name, service in zip(names, services, strict=True)} | {
        "postgres": postgres_fields,
        "snowflake": snowflake_fields,
        "redshift": redshift,
        "duckdb": {"conn_type": "duckdb", "host": str(tmp_path / "warehouse.duckdb")},
        "wrong_password": sftp.fields | {"password": "wrong-marker"},
    }
    connections["s3"]["extra"] = s3.fields["extra"] | {"aws_session_token": "session-marker"}
    for name, fields in connections.items():
        debugging.add_connection(f"p_{name}", **fields)
    passwords = [fields["password"] for fields in connections.values() if "password" in fields]
    secrets = [*passwords, "webhook-secret", rsa_pem.splitlines()[2]]

    pupils = f"name\n{CELL}\n"
    sftp.put("ragged.csv", f"id,name\n1,{CELL}\n2,{CELL},x\n3,{CELL}\n")
    ftp.put("pupils.csv", pupils)
    sharefile.put("In/pupils.csv", pupils)
    s3.put("in/pupils.jsonl", json.dumps({"name": CELL}))
    s3.put("broken/20270102/20270102T060000/pupils/a.jsonl", f'{{"name": {CELL}')
    gsheets.add_book({"A": [["name"], [CELL]]}, "book")
    salesforce.add_object("Contact", Name="string").insert(Name=CELL)
    pg_db(f"""
        CREATE TABLE pupils (name TEXT PRIMARY KEY); INSERT INTO pupils VALUES ('{CELL}');
        CREATE TABLE twins AS TABLE pupils; CREATE TABLE numbers (name INTEGER)
    """)
    Database(request.getfixturevalue("snowflake_conn"))(
        f"CREATE SCHEMA util; CREATE STAGE util.airflow_stage URL = '{s3.url()}'"
    )
    dbt = request.getfixturevalue("dbt_project")
    dbt.write("models/leaky.sql", "{{ exceptions.raise_compiler_error(env_var('PASSWORD')) }}")
    variables = {
        "PLANTED": PLANTED,
        "SOURCE": source(),
        "FOLDER": str(tmp_path / "downloads"),
        "DATABASE": snowflake_fields["extra"]["database"],
        "DBT": {"dir": str(dbt.path), "dbt_bin": dbt.bin},
    }
    [dag_id] = debugging.add_dag("".join(f"{n} = {v!r}\n" for n, v in variables.items()) + EVERY_OPERATOR)

    run = debugging.trigger(dag_id).wait("failed")

    states = run.task_states
    failed = [name for name in states if name.startswith("bad_")]
    debugging.wait_for(lambda: len(slack.posts) > len(failed), "the alerts")
    # The log files, rather than the API's view of them, which masks once more.
    logs = {path.parent.name: path.read_text() for path in debugging.home.glob(f"logs/dag_id={dag_id}/*/*/*")}
    shown = logs | {
        "XCom": stored(debugging, "^xcom"),
        "rendered fields": stored(debugging, "^(rtif|rendered_task)"),
        "Slack": str(slack.posts),
        "workers": "".join(map(debugging.output, WORKERS)),
    }
    assert states == {name: "failed" if name in failed else "success" for name in states}
    assert len(logs) == len(states)
    planted = {"task_id=planted": "log", "XCom": "xcom", "rendered fields": "field", "Slack": "slack"}
    for place, kind in planted.items():
        assert any(f"{PLANTED}-{kind}" in found for found in marked(shown[place]))
    leaks = {place: marked(text.replace(PLANTED, ""), *secrets) for place, text in shown.items()}
    assert {place: found[:3] for place, found in leaks.items() if found} == {}
    assert CELL.encode() in s3.get("rejects.csv")
