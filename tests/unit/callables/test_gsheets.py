import json

import gspread
import pytest
from airflow.sdk.exceptions import AirflowSkipException
from google.oauth2.credentials import Credentials

from airflow_provider_edu.callables.gsheets import (
    get_and_serialize_google_survey_url_to_jsonl,
    get_google_client_from_airflow,
    get_google_spreadsheet_by_url,
    get_worksheet_from_google_spreadsheet,
    parse_google_worksheet,
)
from airflow_provider_edu.exceptions import ConfigurationError, TransientError
from tests.fakes.gsheets import USER_KEY

ROWS = [["Student ID", "Why?", "Why?", "", ""], ["007", "1,5", " 12E3", "nan", "+358401"], [], ["8"]]


@pytest.fixture
def book(gsheets):
    return gsheets.add_book({"Bob's A1": ROWS, "Empty": []})


@pytest.fixture
def spreadsheet(gsheets, book):
    return get_google_spreadsheet_by_url(get_google_client_from_airflow(gsheets.conn_id), book.url)


def test_cells_stay_text_and_no_repeated_or_blank_header_loses_a_column(book, spreadsheet):
    worksheet = get_worksheet_from_google_spreadsheet(spreadsheet)
    parsed = parse_google_worksheet(worksheet, iter_records=False)
    keys = ["Student ID", "Why?", "Why?_2", "", "_2"]
    records = [dict(zip(keys, row, strict=True)) for row in (ROWS[1], ["8", "", "", "", ""])]
    url = f"https://docs.google.com/spreadsheets/d/{book.id}"
    assert parsed == {
        "spreadsheet_id": book.id,
        "spreadsheet_title": "Survey",
        "spreadsheet_url": url,
        "worksheet_id": 0,
        "worksheet_index": 0,
        "worksheet_title": "Bob's A1",
        "worksheet_url": f"{url}#gid=0",
        "worksheet_row_count": 1000,
        "worksheet_col_count": 26,
        "worksheet_records": records,
    }
    assert next(parse_google_worksheet(worksheet)["worksheet_records"]) == records[0]


def test_choosing_a_worksheet(spreadsheet):
    assert get_worksheet_from_google_spreadsheet(spreadsheet, sheet_index=1).title == "Empty"
    assert get_worksheet_from_google_spreadsheet(spreadsheet, sheet_name="Empty").index == 1
    for wrong in ({"sheet_index": 0, "sheet_name": "Empty"}, {"sheet_index": 2}, {"sheet_name": "Other"}):
        with pytest.raises(KeyError):
            get_worksheet_from_google_spreadsheet(spreadsheet, **wrong)


def test_key_field_picks_the_key(gsheets):
    assert get_google_client_from_airflow(
        gsheets.conn_id, "keyfile_dict"
    ).http_client.auth.service_account_email
    with pytest.raises(ConfigurationError, match="Fill in key_path"):
        get_google_client_from_airflow(gsheets.conn_id, "key_path")


def test_any_client_backs_off_and_then_fails(gsheets, book, quick_retries):
    client = gspread.authorize(Credentials.from_authorized_user_info(USER_KEY))
    gsheets.fail(429, when="/v4", times=2)
    assert get_google_spreadsheet_by_url(client, book.url).title == "Survey"
    gsheets.fail(429, when="/v4", times=99)
    with pytest.raises(TransientError):
        get_google_spreadsheet_by_url(client, book.url, maximum_backoff_sec=0.02)


def test_a_survey_s_last_answer_may_say_total(gsheets, tmp_path):
    book = gsheets.add_book({"A": [["Answer", "n"], ["Some", "1"], ["Total", "3"]]})
    get_and_serialize_google_survey_url_to_jsonl(gsheets.conn_id, book.url, tmp_path)
    assert len((tmp_path / "surveys_sheet0.jsonl").read_text().splitlines()) == 2


def test_a_survey_to_json_lines(gsheets, tmp_path):
    book = gsheets.add_book({"Responses": [["Student ID"], ["007"]], "Notes": [["unread"]]})
    folder = str(tmp_path / "new")
    options = {"to_snake_case": True, "metadata_dict": {"year": 2027}, "ds": "2027-01-02"}
    assert (
        get_and_serialize_google_survey_url_to_jsonl(gsheets.conn_id, book.url, folder, **options) == folder
    )
    assert json.loads((tmp_path / "new/surveys_sheet0.jsonl").read_text()) == {
        "student_id": "007",
        "year": 2027,
    }


@pytest.mark.parametrize("rows", [[], [["Student ID"]]])
def test_a_survey_without_responses_skips(gsheets, tmp_path, rows):
    with pytest.raises(AirflowSkipException):
        get_and_serialize_google_survey_url_to_jsonl(
            gsheets.conn_id, gsheets.add_book({"A": rows}).url, tmp_path
        )
