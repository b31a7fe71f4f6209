import json

import pytest
import requests.certs
from airflow.sdk._shared.secrets_masker import redact

from airflow_provider_edu.exceptions import (
    AccessDeniedError,
    ConfigurationError,
    LoginError,
    NotFoundError,
    TransientError,
)
from airflow_provider_edu.hooks.gsheets import GSheetsHook, UnsureWriteError, find_worksheet, spreadsheet_id
from tests.fakes.gsheets import ACCOUNT, USER_KEY

pytestmark = pytest.mark.usefixtures("quick_retries")


@pytest.fixture
def book(gsheets):
    return gsheets.add_book({"First": [["a"]], "2027": [["b"]]})


@pytest.mark.parametrize(
    ("account", "shape"),
    [
        ("service", "pasted"),
        ("service", "one line"),
        ("user", "object"),
        ("user", "path"),
        ("user", "prefixed"),
    ],
)
def test_keys_of_both_kinds_in_any_shape(gsheets, book, add_connection, tmp_path, account, shape):
    key = gsheets.key if account == "service" else USER_KEY
    (tmp_path / "key.json").write_text(text := json.dumps(key, indent=2))
    extra = {
        "pasted": {"keyfile_dict": text, "key_path": None},
        "one line": {"keyfile_dict": text.replace("\\n", " ").replace("\n", " ")},
        "object": {"keyfile_dict": key},
        "path": {"key_path": str(tmp_path / "key.json")},
        "prefixed": {"extra__google_cloud_platform__keyfile_dict": text, "scope": "cloud-platform"},
    }[shape]
    hook = GSheetsHook(add_connection("google", conn_type="google_cloud_platform", extra=extra))
    assert hook.open(book.url).title == "Survey"
    secret = key.get("refresh_token") or key["private_key"].splitlines()[2]
    assert redact([secret, *gsheets.tokens]) == ["***", "***"]


def test_testing_the_connection_names_the_account(gsheets):
    assert GSheetsHook().test_connection() == (True, f"Connected. Share spreadsheets with {ACCOUNT}.")


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ({}, "holds no key"),
        ({"keyfile_dict": '{"private_key": "marker'}, "not a JSON key"),
        ({"keyfile_dict": '{"installed": {"client_secret": "marker"}}'}, "is neither"),
        ({"keyfile_dict": '{"private_key": "marker"}'}, "not a private key"),
        ({"key_path": "/nowhere/marker.json"}, "can't be read"),
        ({"keyfile_dict": USER_KEY | {"refresh_token": "marker-revoked"}}, "refused the key"),
    ],
)
def test_a_wrong_key_is_explained_and_not_shown(gsheets, add_connection, extra, message):
    works, said = GSheetsHook(add_connection("wrong", conn_type="gsheets", extra=extra)).test_connection()
    assert not works
    assert message in said
    assert "marker" not in said


def test_an_unshared_spreadsheet_names_the_account_to_share_it_with(book):
    book.role = None
    with pytest.raises(AccessDeniedError, match=f"Share the spreadsheet with {ACCOUNT}, as a viewer"):
        GSheetsHook().open(book.id)
    with pytest.raises(NotFoundError, match="no such spreadsheet"):
        GSheetsHook().open("other")


def test_reads_outlast_passing_faults_and_an_expired_token(gsheets, book):
    gsheets.drop(when="/token")
    spreadsheet = GSheetsHook().open(book.id)
    gsheets.tokens.clear()
    gsheets.fail(429, times=7, when="/v4")
    gsheets.cut_reply(when="/v4")
    assert len(spreadsheet.worksheets()) == 2


def test_an_untrusted_certificate_fails_at_once(gsheets, book, monkeypatch):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", requests.certs.where())
    with pytest.raises(LoginError, match="certificate is not trusted"):
        GSheetsHook().open(book.id)
    assert not gsheets.requests


def test_backoff_is_bounded(gsheets, book, monkeypatch):
    monkeypatch.setattr("airflow_provider_edu.hooks.gsheets.MAX_BACKOFF_SECONDS", 0.05)
    gsheets.fail(429, times=99, when="/v4")
    with pytest.raises(TransientError, match="429"):
        GSheetsHook().open(book.id)


def test_a_write_is_repeated_only_when_it_did_nothing(gsheets, book):
    spreadsheet = GSheetsHook().open(book.id)
    gsheets.fail(429, when=":batchUpdate")
    gsheets.lose_reply(when=":batchUpdate")
    with pytest.raises(UnsureWriteError):
        spreadsheet.batch_update({"requests": [{"deleteSheet": {"sheetId": 100}}]})
    assert list(book.values) == ["First"]


def test_finding_a_worksheet(book):
    spreadsheet = GSheetsHook().open(book.id)
    at_second = f"{book.url}?gid=100#gid=100"
    ways = [(None, book.url), (None, at_second), (0, at_second), (1, ""), (-1, ""), ("2027", "")]
    assert [find_worksheet(spreadsheet, *way).index for way in ways] == [0, 1, 0, 1, 1, 1]
    for missing in [(2, ""), (-3, ""), ("Third", ""), (None, f"{book.url}#gid=5")]:
        with pytest.raises(NotFoundError, match="only 'First', '2027'"):
            find_worksheet(spreadsheet, *missing)


def test_an_address_gives_only_an_id():
    base = "https://docs.google.com/spreadsheets"
    assert {*map(spreadsheet_id, [" a-B_1\n", f"{base}/d/a-B_1/edit#gid=0", f"{base}/u/1/d/a-B_1"])} == {
        "a-B_1"
    }
    for wrong in ("Family survey", "a/../b", f"{base}/d/e/2PACX/pubhtml"):
        with pytest.raises(ConfigurationError, match="as the browser shows it"):
            spreadsheet_id(wrong)
