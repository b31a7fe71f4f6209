import json
from datetime import date

import pytest

from airflow_provider_edu import File, Query, Table
from airflow_provider_edu.core import read
from airflow_provider_edu.exceptions import EduError, ReadError
from airflow_provider_edu.transfers.gsheets import (
    GSheetsToFileOperator,
    GSheetsToTableOperator,
    TableToGSheetsOperator,
)
from tests.fakes.gsheets import Sheet

ROSTER = [
    ["Student ID", "Score", "Score", "", "", "Taken"],
    ["007", "1", " 12E3 ", "a", "b", "2026-03-01"],
    [],
    ["8", "2", "NA"],
]


def to_table(book, table, **options):
    GSheetsToTableOperator(task_id="t", spreadsheet=book.url, table=table, **options).execute({})
    return read(table).read_all().to_pydict()


def test_cells_follow_the_rules_for_csv_there_and_stay_text_on_the_way_back(gsheets, warehouse_conn):
    book, table = gsheets.add_book({"Notes": [["x"]], "Roster": ROSTER}), Table("roster", warehouse_conn)
    assert to_table(book, table, worksheet="Roster") == {
        "student_id": ["007", "8"],
        "score": [1, 2],
        "score_2": ["12E3", "NA"],
        "column_4": ["a", None],
        "column_5": ["b", None],
        "taken": [date(2026, 3, 1), None],
    }
    query = Query("SELECT student_id, taken FROM roster WHERE score = :score", warehouse_conn, {"score": 1})
    for title, source in (("Table", table), ("Query", query)):
        TableToGSheetsOperator(task_id="t", source=source, spreadsheet=book.id, worksheet=title).execute({})
    assert book.values["Table"][2] == ["8", "2", "NA"]
    assert book.values["Query"] == [["student_id", "taken"], ["007", "2026-03-01"]]


def test_reading_options(gsheets, duckdb_conn):
    book = gsheets.add_book({"A": [["Spring"], ["id", "day"], ["1", "01/02/2026"], ["Total", "1"]]})
    options = {"header_row": 2, "skip_footer": 1, "types": {"id": "text"}, "date_format": "%d/%m/%Y"}
    assert to_table(book, Table("t", duckdb_conn), **options) == {"id": ["1"], "day": [date(2026, 2, 1)]}


def test_all_worksheets_match_by_name_and_share_their_types(gsheets, duckdb_conn, tmp_path):
    book = gsheets.add_book(
        {
            "01": [["ID", "Note", "Note"], ["1", "a", "b"]],
            "Unused": [],
            "2": [["Worksheet", "id"], ["own", "007"]],
            "_edu_stage_left": [["id"], ["half written"]],
        }
    )
    book.sheets.append(Sheet(9, "Chart", type="OBJECT"))
    expected = {
        "worksheet": ["01", "2"],
        "id": ["1", "007"],
        "note": ["a", None],
        "note_2": ["b", None],
        "worksheet_2": [None, "own"],
    }
    assert to_table(book, Table("t", duckdb_conn), all_worksheets=True, header_row=1) == expected
    file = File(tmp_path / "all.parquet")
    GSheetsToFileOperator(task_id="t", spreadsheet=book.id, all_worksheets=True, file=file).execute({})
    assert read(file).read_all().to_pydict() == expected


def test_a_worksheet_to_a_file(gsheets, s3):
    book, file = gsheets.add_book({"A": [["x"]], "B": ROSTER}), File(s3.url("b.jsonl"), s3.conn_id)
    assert (
        GSheetsToFileOperator(task_id="t", spreadsheet=f"{book.url}#gid=100", file=file).execute({}) == file
    )
    assert [json.loads(line)["student_id"] for line in s3.get("b.jsonl").splitlines()] == ["007", "8"]


def test_a_wiped_worksheet_wipes_no_table_and_no_file(gsheets, duckdb_conn, tmp_path):
    book, table = (
        gsheets.add_book({"Full": ROSTER, "Header": ROSTER[:1], "Blank": []}),
        Table("t", duckdb_conn),
    )
    before = to_table(book, table)
    for worksheet in ("Header", "Blank"):
        with pytest.raises(EduError):
            to_table(book, table, worksheet=worksheet)
    assert read(table).read_all().to_pydict() == before
    assert to_table(book, table, worksheet="Header", allow_empty=True)["student_id"] == []

    (path := tmp_path / "old.csv").write_text("old")
    with pytest.raises(ReadError, match="no cells"):
        GSheetsToFileOperator(task_id="t", spreadsheet=book.id, worksheet=2, file=File(path)).execute({})
    assert path.read_text() == "old"


def test_a_bad_cell_is_named_by_place_and_not_shown(gsheets, duckdb_conn):
    book = gsheets.add_book({"Scores": [["score"], ["1"], ["Ada Lovelace"]]})
    with pytest.raises(ReadError, match="Survey!Scores, line 3, column 'score'") as error:
        to_table(book, Table("t", duckdb_conn), types={"score": "integer"})
    assert "Ada" not in str(error.value)


def test_a_failing_query_leaves_the_worksheet(gsheets, duckdb_conn):
    book = gsheets.add_book({"Report": [["old"]]})
    source = Query("SELECT * FROM missing", duckdb_conn)
    with pytest.raises(EduError):
        TableToGSheetsOperator(task_id="t", source=source, spreadsheet=book.id, worksheet="Report").execute(
            {}
        )
    assert book.values == {"Report": [["old"]]}
