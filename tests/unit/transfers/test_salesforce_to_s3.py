import io
import json
import threading
import time
from datetime import date

import pyarrow.parquet
import pytest

from airflow_provider_edu.exceptions import ConfigurationError, ServiceError
from airflow_provider_edu.transfers.salesforce_to_s3 import SalesforceToS3Operator


@pytest.fixture(autouse=True)
def contacts(salesforce):
    contacts = salesforce.add_object(
        "Contact", Name="string", Birthdate="date", MailingAddress="address", Photo__c="base64"
    )
    for name in ("007", "Zoë\nLee", None):
        contacts.insert(Name=name, Birthdate=date(1970, 1, 2))
    contacts.insert(Name="Gone", IsDeleted=True)
    return contacts


@pytest.fixture
def operator(s3):
    defaults = {"object_type": "Contact", "s3_conn_id": s3.conn_id, "s3_key": "out"}
    return lambda **options: SalesforceToS3Operator(task_id="t", **defaults | options)


def lines(s3):
    return [json.loads(line) for line in s3.get("out").splitlines()]


def test_all_plain_fields_go_to_json_lines(operator, s3):
    s3.put("out", b"old")
    assert operator(s3_bucket=s3.name).execute({}).path == s3.url("out")
    assert [row["Name"] for row in lines(s3)] == ["007", "Zoë\nLee", None]
    assert lines(s3)[0] == {
        "Id": "003000000000000000",
        "IsDeleted": False,
        "Name": "007",
        "Birthdate": "1970-01-02",
        "SystemModstamp": "2026-03-01T08:00:00.000Z",
    }


def test_the_other_formats(operator, s3):
    for fmt in ("csv", "json", "parquet"):
        operator(soql="SELECT Name, Birthdate FROM Contact WHERE Name = '007'", fmt=fmt, s3_key=fmt).execute(
            {}
        )
    assert s3.get("csv") == b'"Name","Birthdate"\n"007",1970-01-02\n'
    assert json.loads(s3.get("json")) == [{"Name": "007", "Birthdate": "1970-01-02"}]
    assert pyarrow.parquet.read_table(io.BytesIO(s3.get("parquet"))).to_pylist() == [
        {"Name": "007", "Birthdate": date(1970, 1, 2)}
    ]


def test_unix_times_and_deleted_rows(operator, s3, salesforce, contacts):
    salesforce.advance(milliseconds=1)
    contacts.update(contacts.records[3])
    options = {"coerce_to_timestamp": True, "record_time_added": True, "include_deleted": True}
    operator(sf_fields="Birthdate, SystemModstamp", **options).execute({})
    assert lines(s3)[0]["Birthdate"] == 86_400
    assert lines(s3)[3] == {
        "Birthdate": None,
        "SystemModstamp": 1_772_352_000.001,
        "time_fetched_from_salesforce": 1_772_352_000,
    }


def test_no_rows_replace_the_old_file(operator, s3):
    s3.put("out", b"old")
    operator(soql="SELECT Id FROM Contact WHERE Name = 'Nobody'").execute({})
    assert s3.get("out") == b""


def test_a_failure_leaves_the_old_file(operator, s3, salesforce):
    s3.put("out", b"old")
    salesforce.lose_rows = 1
    with pytest.raises(ServiceError, match="2 arrived"):
        operator().execute({})
    assert (s3.keys(), s3.get("out")) == (["out"], b"old")


@pytest.mark.parametrize(
    "wrong",
    [{"fmt": "xml"}, {"object_type": None}, {"sf_fields": ["Id FROM User"]}, {"types": {"Id": "word"}}],
)
def test_wrong_arguments_start_no_job(operator, salesforce, wrong):
    with pytest.raises(ConfigurationError):
        operator(**wrong).execute({})
    assert not salesforce.jobs


def test_a_kill_aborts_the_job(operator, salesforce, s3):
    salesforce.polls_needed = 10_000
    task = operator()

    def kill_once_it_waits():
        while not any(job.state == "InProgress" for job in list(salesforce.jobs.values())):
            time.sleep(0.01)
        task.on_kill()

    threading.Thread(target=kill_once_it_waits, daemon=True).start()
    with pytest.raises(ServiceError, match="ended as Aborted"):
        task.execute({})
    assert not s3.keys()
