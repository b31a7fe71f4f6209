import io
from datetime import date, datetime

import openpyxl
import pytest
import xlsxwriter
import xlwt

from airflow_provider_edu.exceptions import ReadError


def xlsx(**sheets):
    workbook, stream = openpyxl.Workbook(), io.BytesIO()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(stream)
    return stream.getvalue()


def test_cells_keep_their_types_and_text_stays_text(columns_of):
    rows = [
        [],
        [None, "Spring results"],
        [None, "code", "n", "share", "day", "at", "ok", "mixed"],
        [None, "10", 123456789012, 0.5, date(2027, 1, 2), datetime(2027, 1, 2, 3, 4), True, 5],
        [],
        [None, "20", None, 1e-7, None, datetime(2027, 1, 3), False, "#DIV/0!"],
    ]

    assert columns_of(xlsx(Data=rows, Empty=[]), "a.XLSX") == {
        "code": ["10", "20"],
        "n": [123456789012, None],
        "share": [0.5, 1e-7],
        "day": [date(2027, 1, 2), None],
        "at": [datetime(2027, 1, 2, 3, 4), datetime(2027, 1, 3)],
        "ok": [True, False],
        "mixed": ["5", "#DIV/0!"],
    }


def test_the_log_places_a_text_cell_among_numbers(columns_of, caplog):
    columns_of(xlsx(Data=[["n"], [1], [2], ["n/a"]]), "a.xlsx")

    assert "line 4, column 'n'" in caplog.text


def test_the_old_format(columns_of):
    workbook, stream = xlwt.Workbook(), io.BytesIO()
    sheet = workbook.add_sheet("Data")
    for row, cells in enumerate([["title"], ["code", "n"], ["007", 7], ["end"]]):
        for column, cell in enumerate(cells):
            sheet.write(row, column, cell)
    workbook.save(stream)

    assert columns_of(stream.getvalue(), "a.xls", header_row=2, skip_footer=1) == {"code": ["007"], "n": [7]}


def test_among_several_sheets_the_user_chooses(columns_of):
    content = xlsx(**{"Read me": [["notes"], ["x"]], "Data ": [["n"], [1]]})

    with pytest.raises(ReadError, match="set sheet to one of: 'Read me', 'Data '"):
        columns_of(content, "a.xlsx")
    assert columns_of(content, "a.xlsx", sheet="data") == columns_of(content, "a.xlsx", sheet=1) == {"n": [1]}


@pytest.mark.parametrize("content", [b"a,b\n1,2\n", xlsx(Data=[["n"]])[:900], b""])
def test_what_is_not_a_workbook(columns_of, content):
    with pytest.raises(ReadError, match="not a workbook"):
        columns_of(content, "a.xlsx")


def test_a_cell_in_the_far_corner_is_refused_before_room_is_made_for_it(columns_of):
    workbook, stream = openpyxl.Workbook(), io.BytesIO()
    workbook.active["A1"] = workbook.active["XFD1048576"] = 1
    workbook.save(stream)

    with pytest.raises(ReadError, match="limit"):
        columns_of(stream.getvalue(), "a.xlsx")


def test_one_long_string_in_very_many_cells_is_refused_before_it_is_copied(columns_of):
    stream = io.BytesIO()
    with xlsxwriter.Workbook(stream) as workbook:
        workbook.add_worksheet().write_column(0, 0, ["x" * 32_000] * 40_000)

    with pytest.raises(ReadError, match="limit"):
        columns_of(stream.getvalue(), "a.xlsx")


def test_a_formula_that_was_never_calculated_is_not_read_as_empty(columns_of):
    with pytest.raises(ReadError, match="cell B2 has a formula"):
        columns_of(xlsx(Data=[["n", "twice"], [1, "=A2*2"]]), "a.xlsx")

    def with_result(*result):
        stream = io.BytesIO()
        with xlsxwriter.Workbook(stream) as workbook:
            sheet = workbook.add_worksheet()
            sheet.write_row(0, 0, ["n", "twice"])
            sheet.write(1, 0, 1)
            sheet.write_formula(1, 1, "=A2*2", None, *result)
        return columns_of(stream.getvalue(), "a.xlsx")

    assert with_result(2) == {"n": [1], "twice": [2]}
    with pytest.raises(ReadError, match="cell B2 has a formula"):
        with_result()


def test_a_second_header_below_merged_labels_is_no_student(columns_of):
    rows = [["Name", "Math", None, "ELA", None], [None, *["Fall", "Spring"] * 2], ["Al", 1, 2, 3, 4]]
    with pytest.raises(ReadError, match="header_row"):
        columns_of(xlsx(Data=rows), "a.xlsx")


def test_a_formula_in_a_title_or_a_skipped_footer_needs_no_result(columns_of):
    rows = [["=TODAY()"], [], ["school", "n"], ["Elm", 1], ["Oak", 2], ["Total", "=SUM(B4:B5)"]]
    assert columns_of(xlsx(Data=rows), "a.xlsx", skip_footer=1)["n"] == [1, 2]
    rows[-1][0] = None  # The parser then sees no row there, so skip_footer would take Oak.
    with pytest.raises(ReadError, match="cell B6"):
        columns_of(xlsx(Data=rows), "a.xlsx", skip_footer=1)
