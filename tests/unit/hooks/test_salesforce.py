import base64
import json
from datetime import UTC, date, datetime

import pytest
from airflow.sdk._shared.secrets_masker import redact

from airflow_provider_edu.exceptions import (
    ConfigurationError,
    LoginError,
    NotFoundError,
    ServiceError,
    TransientError,
)
from airflow_provider_edu.hooks.salesforce import SalesforceHook
from tests.fakes.salesforce import HOST, KEY, PASSWORD, SECRET, SECURITY_TOKEN, USER

pytestmark = pytest.mark.usefixtures("quick_retries")
APP = {"consumer_key": KEY, "consumer_secret": SECRET}
PERSON = {"login": USER, "password": PASSWORD}


@pytest.fixture
def hook_for(salesforce, add_connection):
    return lambda **fields: SalesforceHook(add_connection("org", **{"conn_type": "salesforce"} | fields))


@pytest.fixture
def contacts(salesforce):
    contacts = salesforce.add_object("Contact", Name="string", Birthdate="date")
    for name in ("Ada", 'Bo "B"\nLee', "Cy"):
        contacts.insert(Name=name, Birthdate=date(1970, 1, 2))
    return contacts


@pytest.mark.parametrize(
    ("fields", "flow"),
    [
        ({"extra": APP | {"domain": "acme.my", "private_key": None, "version": ""}}, "client_credentials"),
        ({"extra": APP | {"domain": f"https://{HOST}/"}}, "client_credentials"),
        ({"extra": APP | {"instance_url": f"https://{HOST}"}}, "client_credentials"),
        (
            PERSON | {"extra": APP | {"domain": "acme.my", "security_token": SECURITY_TOKEN}},
            "client_credentials",
        ),
        ({"login": USER, "password": PASSWORD + SECURITY_TOKEN, "extra": APP}, "password"),
        (PERSON | {"extra": {"security_token": SECURITY_TOKEN, "version": "v66"}}, "soap"),
        (
            PERSON | {"conn_type": "http", "extra": {"extra__salesforce__security_token": SECURITY_TOKEN}},
            "soap",
        ),
    ],
)
def test_logins(salesforce, hook_for, fields, flow):
    assert hook_for(**fields).test_connection() == (True, f"Connected to {HOST}")
    assert salesforce.logins == [flow]


@pytest.mark.parametrize("shape", ["pem", "spaces", "base64", "file"])
def test_jwt_login_takes_a_key_in_any_shape(salesforce, hook_for, rsa_pem, tmp_path, shape):
    (tmp_path / "key.pem").write_text(rsa_pem)
    key = {
        "pem": {"private_key": rsa_pem},
        "spaces": {"private_key": rsa_pem.replace("\n", " ")},
        "base64": {"private_key": base64.b64encode(rsa_pem.encode()).decode()},
        "file": {"private_key_file_path": str(tmp_path / "key.pem")},
    }[shape]
    assert hook_for(login=USER, extra={"consumer_key": KEY, **key}).test_connection()[0]
    assert salesforce.logins == ["jwt-bearer"]


def test_a_password_still_works_where_the_app_allows_no_client_credentials(salesforce, hook_for):
    hook = hook_for(**PERSON, extra=APP | {"domain": "other.my", "security_token": SECURITY_TOKEN})
    assert hook.test_connection()[0]
    assert salesforce.logins == ["soap"]


def test_a_session_id_is_used_as_it_is(salesforce, hook_for):
    salesforce.tokens.add("a-session-id")
    assert hook_for(
        host=f"https://{HOST}", password="a-session-id", extra={"auth_type": "direct"}
    ).test_connection()[0]


@pytest.mark.parametrize("extra", [{}, APP])
def test_a_wrong_password_is_tried_once(salesforce, hook_for, extra):
    with pytest.raises(LoginError, match="password login was refused") as error:
        hook_for(login=USER, password="marker-wrong", extra=extra).get_conn()
    assert len(salesforce.requests) == 1
    assert "marker" not in str(error.value)


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        (APP, "no whole login"),
        (APP | {"domain": "https://acme.lightning.force.com"}, "domain must look like"),
        (APP | {"domain": "example.org/"}, "domain must look like"),
        (APP | {"version": "latest"}, "version must look like"),
        (
            {
                "consumer_key": KEY,
                "private_key": "-----BEGIN PRIVATE KEY----- AAAA -----END PRIVATE KEY-----",
            },
            "can't sign",
        ),
    ],
)
def test_a_wrong_connection_says_what_to_change(salesforce, hook_for, extra, message):
    works, said = hook_for(login=USER, extra=extra).test_connection()
    assert not works
    assert message in said
    assert not salesforce.requests


def test_the_connections_proxy_is_used(salesforce, hook_for, detour, monkeypatch):
    monkeypatch.setenv("https_proxy", salesforce.url)  # a loopback server that is no proxy
    extra = salesforce.fields["extra"] | {"proxies": json.dumps({"https": detour.url})}
    assert hook_for(extra=extra).test_connection()[0]


def test_an_ended_session_is_renewed_and_each_token_is_masked(salesforce, contacts):
    hook = SalesforceHook()
    client = hook.get_conn()
    for query in (hook.make_query, client.query_all):
        salesforce.tokens.clear()
        assert query("SELECT Id FROM Contact")["totalSize"] == 3
        assert redact(*salesforce.tokens) == "***"
    assert len(salesforce.logins) == 3


def test_a_session_that_is_never_accepted_fails(salesforce):
    salesforce.fail(401, when="/services/data", times=9)
    with pytest.raises(LoginError):
        SalesforceHook().now()
    assert len(salesforce.logins) == 2


@pytest.mark.parametrize("where", ["/token", "/query"])
@pytest.mark.parametrize("fault", [503, 429, "drop", "cut_reply"])
def test_passing_faults_are_outlasted(salesforce, contacts, where, fault):
    if isinstance(fault, int):
        salesforce.fail(fault, "<html>Later</html>", when=where, times=2)
    else:
        getattr(salesforce, fault)(when=where, times=2)
    assert len(SalesforceHook().make_query("SELECT Id FROM Contact")["records"]) == 3


def test_backoff_is_bounded(salesforce):
    salesforce.fail(420, when="/services/data", times=99)
    with pytest.raises(TransientError, match="HTTP 420"):
        SalesforceHook().now()


@pytest.mark.parametrize(("status", "code"), [(403, "REQUEST_LIMIT_EXCEEDED"), (400, "LIMIT_EXCEEDED")])
def test_a_spent_allowance_is_no_reason_to_retry_or_to_use_rest(salesforce, contacts, status, code):
    salesforce.fail(status, [{"errorCode": code, "message": "Limit exceeded."}], when="/jobs")
    with pytest.raises(ServiceError, match="used up its API allowance"):
        SalesforceHook().start_job("SELECT Id FROM Contact")


def test_an_error_explains_without_quoting_the_query(contacts):
    with pytest.raises(ServiceError, match=r"INVALID_FIELD.*No such column 'Nme'") as error:
        SalesforceHook().make_query("SELECT Nme FROM Contact WHERE Name = 'Ada'")
    assert "Ada" not in str(error.value)


def test_describing(contacts):
    hook = SalesforceHook()
    assert hook.get_available_fields("contact") == ["Id", "IsDeleted", "Name", "Birthdate", "SystemModstamp"]
    with pytest.raises(NotFoundError, match="no object Grade"):
        hook.describe_object("Grade")


@pytest.mark.parametrize(("obj", "field"), [("Contact/../User", "Id"), ("Contact", "Id FROM User")])
def test_names_stay_names(salesforce, obj, field):
    with pytest.raises(ConfigurationError, match="not a Salesforce API name"):
        SalesforceHook().get_object_from_salesforce(obj, [field])
    assert not salesforce.requests


def test_aborting_leaves_a_finished_job_alone(salesforce, contacts):
    hook = SalesforceHook()
    job_id = hook.start_job("SELECT Id FROM Contact")
    assert hook.wait_for_job(job_id) == 3
    hook.abort_job(job_id)
    assert hook.final_state(job_id) == "JobComplete"


def test_writing_records_to_a_file(contacts, tmp_path):
    hook, path = SalesforceHook(), tmp_path / "contacts"
    records = hook.get_object_from_salesforce("Contact", ["Name", "Birthdate", "SystemModstamp"])["records"]

    hook.write_object_to_file(records, path)
    assert path.read_text().splitlines()[:3] == [
        "Name,Birthdate,SystemModstamp",
        "Ada,1970-01-02,2026-03-01T08:00:00.000+0000",
        '"Bo ""B""',
    ]
    hook.write_object_to_file(records, path, "json")
    assert [row["Name"] for row in json.loads(path.read_text())] == ["Ada", 'Bo "B"\nLee', "Cy"]
    hook.write_object_to_file(records, path, "ndjson", coerce_to_timestamp=True, record_time_added=True)
    row = json.loads(path.read_text().splitlines()[0])
    assert row.pop("time_fetched_from_salesforce") > 0
    stamp = datetime(2026, 3, 1, 8, tzinfo=UTC).timestamp()
    assert row == {"Name": "Ada", "Birthdate": 86_400, "SystemModstamp": stamp}
