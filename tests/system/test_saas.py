"""Salesforce and Google Sheets in DAG runs."""

import io
import logging
from pathlib import Path
from urllib.parse import quote

import pyarrow.parquet
import pytest

from airflow_provider_edu import Metadata, Table, example_dags
from airflow_provider_edu.core import read
from tests.fakes.redshift_json import JsonCopySession

EXAMPLES = Path(example_dags.__file__).parent


@pytest.fixture
def connections(add_connection, s3, tmp_path):
    add_connection("data_lake", **s3.fields)
    add_connection("warehouse", conn_type="duckdb", host=str(tmp_path / "warehouse.duckdb"))


@pytest.fixture
def contacts(salesforce):
    salesforce.add_object("Account", Name="string")
    contacts = salesforce.add_object("Contact", Name="string", Grade__c="picklist")
    contacts.add_field("AccountId", "reference", relationshipName="Account", referenceTo=["Account"])
    contacts.insert(Name="marker-cell", Grade__c="09", Account={"Name": "North High"})
    contacts.insert(Name="Bo", Grade__c="10")
    return contacts


def parquet(s3, key):
    return pyarrow.parquet.read_table(io.BytesIO(s3.get(key))).to_pydict()


def test_the_salesforce_example(run_dag, connections, contacts, salesforce, s3, capfd):
    salesforce.polls_needed = 2
    run = run_dag(EXAMPLES / "example_salesforce.py")
    assert run.state == "success"
    assert "DEFERRED" in capfd.readouterr().out
    assert read(run.xcom("contacts")).read_all().sort_by("id")["grade__c"].to_pylist() == ["09", "10"]
    assert parquet(s3, "salesforce/ninth_graders.parquet")["Account.Name"] == ["North High"]


def test_the_redshift_example_loads_what_the_first_task_wrote(
    run_dag, connections, contacts, salesforce, redshift_conn, redshift_server, monkeypatch
):
    monkeypatch.setattr(redshift_server, "RequestHandlerClass", JsonCopySession)
    assert run_dag(EXAMPLES / "example_salesforce_to_redshift.py").state == "success"
    rows = read(Table("contacts", redshift_conn, Metadata("salesforce"))).read_all().sort_by("id")
    assert rows.to_pylist()[0] == {
        "id": "003000000000000000",
        "isdeleted": False,
        "name": "marker-cell",
        "grade__c": "09",
        "systemmodstamp": salesforce.now.replace(tzinfo=None),
        "accountid": None,
    }
    assert len(rows) == 2


def test_the_sheets_example(run_dag, connections, gsheets, s3):
    responses = [["School", "Student ID"], ["North", "007"], ["North", "008"], ["South", "009"]]
    book = gsheets.add_book({"Form Responses 1": responses}, "family-survey")
    assert run_dag(EXAMPLES / "example_gsheets.py").state == "success"
    assert book.values["Summary"] == [["school", "responses"], ["North", "2"], ["South", "1"]]
    assert parquet(s3, "surveys/family.parquet")["student_id"] == ["007", "008", "009"]


RETRIED = """
    from airflow.sdk import DAG
    from airflow_provider_edu.transfers.salesforce_to_s3 import SalesforceToS3Operator

    with DAG("retried", render_template_as_native_obj=True):
        SalesforceToS3Operator(
            task_id="t", object_type="Contact", s3_conn_id="s3", s3_key="{{ 20270102 }}",
            retries=1, retry_delay=0,
        )
"""


@pytest.mark.parametrize(("first_job", "jobs"), [("still there", 1), ("failed", 2), ("expired", 2)])
def test_a_retry_reconnects_to_its_job_if_it_can(run_dag, contacts, salesforce, s3, first_job, jobs):
    status, body, times = {
        "still there": (403, "", 1),
        "failed": (200, {"state": "Failed"}, 2),
        "expired": (404, "", 2),
    }[first_job]
    salesforce.fail(status, body, when="/jobs/query/", times=times)
    assert run_dag(RETRIED).state == "success"
    assert len(salesforce.jobs) == jobs
    assert len(s3.get("20270102").splitlines()) == 2


def test_a_retried_append_adds_its_rows_once(run_dag, connections, gsheets):
    gsheets.add_book({"First": [["x"]], "2027": [["id"], ["007"]]}, "book")
    run = run_dag("""
        from airflow.sdk import DAG
        from airflow_provider_edu import Table
        from airflow_provider_edu.transfers.gsheets import GSheetsToTableOperator

        class DiesAfterItsCommit(GSheetsToTableOperator):
            def execute(self, context):
                super().execute(context)
                assert context["ti"].try_number > 1

        with DAG("appended", render_template_as_native_obj=True):
            DiesAfterItsCommit(
                task_id="t", spreadsheet="book", worksheet="{{ 2027 }}", table=Table("t", "warehouse"),
                if_exists="append", retries=1, retry_delay=0,
            )
    """)
    assert run.state == "success"
    assert read(Table("t", "warehouse")).read_all().to_pydict() == {"id": ["007"]}


def test_no_secret_and_no_cell_reaches_a_debug_log(
    run_dag, connections, contacts, salesforce, gsheets, add_connection, rsa_pem, caplog, capfd
):
    add_connection("jwt", **salesforce.jwt_fields)
    gsheets.add_book({"A": [["name"], ["marker-cell"]]}, "book")
    for name in (None, "urllib3", "google", "simple_salesforce", "airflow_provider_edu"):
        caplog.set_level(logging.DEBUG, name)
    run = run_dag("""
        from airflow.sdk import DAG
        from airflow_provider_edu import Table
        from airflow_provider_edu.transfers.gsheets import GSheetsToTableOperator, TableToGSheetsOperator
        from airflow_provider_edu.transfers.salesforce_to_table import SalesforceToTableOperator

        table, wrong = Table("t", "warehouse"), {"types": {"name": "integer"}, "trigger_rule": "all_done"}
        with DAG("secrets"):
            (
                SalesforceToTableOperator(task_id="a", object_type="Contact", table=table)
                >> TableToGSheetsOperator(task_id="b", source=table, spreadsheet="book", worksheet="B")
                >> SalesforceToTableOperator(
                    task_id="c", sf_conn_id="jwt", object_type="Contact", table=table, **wrong
                )
                >> GSheetsToTableOperator(task_id="d", spreadsheet="book", table=table, **wrong)
            )
    """)
    assert run.task_states == {"a": "success", "b": "success", "c": "failed", "d": "failed"}
    logged = caplog.text + "".join(capfd.readouterr())
    assert "/services/oauth2/token" in logged
    assert "marker" not in logged
    assert rsa_pem.splitlines()[2] not in logged


def test_a_triggerer_waits_for_one_job_and_aborts_that_of_a_killed_task(deployment, contacts, salesforce, s3):
    deployment.start("triggerer")
    deployment.add_connection("salesforce_default", **salesforce.fields)
    deployment.add_connection("s3", **s3.fields)
    salesforce.polls_needed = 1000
    [dag_id] = deployment.add_dag("""
        from airflow.sdk import DAG
        from airflow_provider_edu.transfers.salesforce_to_s3 import SalesforceToS3Operator

        with DAG("deferred_jobs", default_args={"deferrable": True, "s3_conn_id": "s3"}):
            for name in ("Contact", "Account"):
                SalesforceToS3Operator(task_id=name, object_type=name, s3_key=name)
    """)

    run = deployment.trigger(dag_id)

    deployment.wait_for(lambda: set(run.task_states.values()) == {"deferred"}, "both tasks to defer")
    jobs = {job.soql.split()[-1]: job for job in salesforce.jobs.values()}
    deployment.wait_for(lambda: jobs["Account"].polls_left < 999, "a look from the triggerer")
    jobs["Contact"].polls_left = 0
    killed = f"dags/{dag_id}/dagRuns/{quote(run.run_id)}/taskInstances/Account"
    deployment.api("PATCH", killed, {"new_state": "failed"})
    deployment.wait_for(lambda: jobs["Account"].state == "Aborted", "the job to be aborted", timeout=60)
    assert run.wait("failed").task_states == {"Contact": "success", "Account": "failed"}
    assert (s3.keys(), len(s3.get("Contact").splitlines()), len(salesforce.jobs)) == (["Contact"], 2, 2)
