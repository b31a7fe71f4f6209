from datetime import date

import pyarrow as pa
import pytest

from airflow_provider_edu.core.gsheets import writing
from airflow_provider_edu.exceptions import AccessDeniedError, CheckError, ServiceError
from airflow_provider_edu.hooks.gsheets import GSheetsHook

pytestmark = pytest.mark.usefixtures("quick_retries")

OLD = [["old", "old", "old"], ["1"], ["2"], ["3"], ["4"], ["5"]]
CODES = pa.table({"code": ["007", "=1+1", "+1"]})
NEW = [["code"], ["007"], ["=1+1"], ["+1"]]


@pytest.fixture
def book(gsheets, monkeypatch):
    monkeypatch.setattr(writing, "_REQUEST_BYTES", 100)
    return gsheets.add_book({"Report": OLD})


def write(book, table, title="Report"):
    return writing.write_worksheet(GSheetsHook().open(book.id), title, table.to_reader(2))


def nth_write(number):
    writes = iter(range(1, 99))
    return lambda request: request.path.endswith(":batchUpdate") and next(writes) == number


def test_cells_are_text_and_the_worksheet_stays_the_same_one(book):
    table = pa.table({"id": [2**62, None], "day": [None, date(2026, 3, 1)]})
    assert write(book, table, "report") == 2
    assert book.values == {"Report": [["id", "day"], [str(2**62)], ["", "2026-03-01"]]}
    assert book.sheets[0].id == 0


def test_a_missing_worksheet_is_added(book):
    write(book, CODES, "It's new")
    assert book.values == {"Report": OLD, "It's new": NEW}
    assert not book.sheets[1].hidden


def test_the_grid_grows_to_fit(book):
    book.sheets[0].rows = book.sheets[0].columns = 6
    write(book, pa.table({f"c{number}": ["x"] * 7 for number in range(7)}))
    assert book.values["Report"][1:] == [["x"] * 7] * 7


def test_no_rows_leave_the_header(book):
    assert write(book, CODES[:0]) == 0
    assert book.values == {"Report": [["code"]]}


@pytest.mark.parametrize("number", [1, 2, 3, 4])
def test_a_failure_at_any_step_leaves_the_old_cells(gsheets, book, number):
    refusal = {"error": {"code": 400, "message": 'Invalid value "007" at rows[1]'}}
    gsheets.fail(400, refusal, when=nth_write(number))
    with pytest.raises(ServiceError, match=r"Invalid value \.\.\. at rows"):
        write(book, CODES)
    assert book.values == {"Report": OLD}


@pytest.mark.parametrize("fault", ["lose_reply", "drop"])
@pytest.mark.parametrize(("title", "number"), [("Report", 1), ("Report", 2), ("Report", 4), ("Other", 4)])
def test_a_lost_request_or_reply_at_any_step_ends_as_a_clean_write(gsheets, book, title, fault, number):
    getattr(gsheets, fault)(when=nth_write(number))
    write(book, CODES, title)
    assert book.values == {"Report": OLD, title: NEW}


def test_the_next_try_removes_a_stage_that_was_left(gsheets, book):
    gsheets.fail(400, when=lambda request: b"deleteSheet" in request.body, times=2)
    with pytest.raises(ServiceError):
        write(book, CODES)
    assert [sheet.hidden for sheet in book.sheets] == [False, True]
    write(book, CODES)
    assert book.values == {"Report": NEW}


def test_what_a_spreadsheet_cannot_hold_is_refused(book, monkeypatch):
    with pytest.raises(CheckError, match="'essay' has a value of over 50,000"):
        write(book, pa.table({"essay": ["a", "b", "c" * 50_001]}))
    monkeypatch.setattr(writing, "MAX_CELLS", 3)
    with pytest.raises(CheckError, match="over 3 cells"):
        write(book, CODES)
    assert book.values == {"Report": OLD}


def test_a_viewer_is_told_to_ask_for_more(book):
    book.role = "reader"
    with pytest.raises(AccessDeniedError, match="as an editor"):
        write(book, CODES)
