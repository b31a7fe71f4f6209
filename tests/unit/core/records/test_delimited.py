import csv
import gzip
import io
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_provider_edu.core import read
from airflow_provider_edu.exceptions import ConfigurationError, ReadError

pytestmark = pytest.mark.usefixtures("any_block_size")

CLEAN = """\
id,name,score,passed,tested
007,"Doe, Zoë",1.5,true,2027-01-31
008,Bo,20.25,false,2027-02-01
009,,3,true,
"""
EXPECTED = {
    "id": ["007", "008", "009"],
    "name": ["Doe, Zoë", "Bo", None],
    "score": [1.5, 20.25, 3.0],
    "passed": [True, False, True],
    "tested": [date(2027, 1, 31), date(2027, 2, 1), None],
}
HEADER, *ROWS = CLEAN.splitlines(keepends=True)
BODY = "".join(ROWS)


def rewritten(join=None, **dialect):
    rows = list(csv.reader(io.StringIO(CLEAN)))
    if join:
        return "".join(join.join(f'"{cell}"' if "," in cell else cell for cell in row) + "\n" for row in rows)
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


SAME = {
    "clean": CLEAN,
    "semicolons": rewritten(delimiter=";"),
    "tabs": rewritten(delimiter="\t"),
    "pipes": rewritten(delimiter="|"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r", 1).replace("\n", "\r\n", 1),
    "no last line end": CLEAN.rstrip(),
    "mark before quotes": "\ufeff" + rewritten(quoting=csv.QUOTE_ALL),
    "space after separators": rewritten(join=", "),
    "space around cells": rewritten(join=" ; "),
    "no-break spaces": CLEAN.replace("Bo", "\xa0Bo\xa0"),
    "upper-case names": HEADER.upper() + BODY,
    "blank lines": "\n\n" + CLEAN.replace("\n", "\n\n  \n"),
    "bare separators": HEADER + ",,,,\n" + BODY + ",,,,\n,,\n,,,,,,,\n",
    "empty last column": CLEAN.replace("\n", ",\n"),
    "empty last header": HEADER.replace("\n", ",\n") + BODY,
    "empty last cells": HEADER + BODY.replace("\n", ",\n"),
    "booleans": CLEAN.replace("true", "TRUE", 1).replace("false", "False"),
    "exponent": CLEAN.replace("20.25", "2.025E+1"),
    "title": "Spring results\n" + CLEAN,
    "padded title": "Spring results,,,,\n,,,,\n" + CLEAN,
    "title with a comma": "Results, spring\n\n" + rewritten(delimiter=";"),
    "export details": "# Exported: 2027-01-02\n# Source: portal\n" + CLEAN,
    "labelled details": "Exported:,2027-01-02\n" + CLEAN,
    "group labels": "Student,,Results,,\n" + CLEAN,
    "sep line": "sep=;\n" + rewritten(delimiter=";"),
    "day first": CLEAN.replace("2027-01-31", "31/01/2027").replace("2027-02-01", "01/02/2027"),
    "month first": CLEAN.replace("2027-01-31", "1/31/2027").replace("2027-02-01", "2/1/2027"),
    "dotted": CLEAN.replace("2027-01-31", "31.01.2027").replace("2027-02-01", "01.02.2027"),
    "month names": CLEAN.replace("2027-01-31", "31 Jan 2027").replace("2027-02-01", "1 February 2027"),
    "end-of-file mark": CLEAN + "\x1a",
}


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_an_untidy_file_reads_as_the_clean_one(columns_of, text):
    assert columns_of(text) == EXPECTED


@pytest.mark.parametrize("name", ["a.CSV", "a.txt", "a.dat", "a"])
def test_the_extension_does_not_matter(columns_of, name):
    assert columns_of(CLEAN, name) == EXPECTED


def test_gzip(columns_of):
    assert columns_of(gzip.compress(CLEAN.encode()), "a.csv.GZ") == EXPECTED


SETTLED_BY_AN_OPTION = {
    "units": (HEADER + ",,points,,\n" + BODY, 2, {"skip_rows": 1}),
    "full group labels": ("A,A,B,B,B\n" + CLEAN, 2, {"header_row": 2}),
    "totals": (CLEAN + "Total,,24.75,,\n", 5, {"skip_footer": 1}),
    "notes": (CLEAN + "\n* Under ten students,,,,\nEnd of report,,,,\n", 6, {"skip_footer": 2}),
    "short footer": (CLEAN + "3 rows\n\n", 5, {"skip_footer": 1}),
    "short row": (CLEAN.removesuffix(",\n"), 4, {"pad_short_rows": True}),
    "cp1252": (CLEAN.encode("cp1252"), 2, {"encoding": "cp1252"}),
    "utf-16": (CLEAN.encode("utf-16"), 1, {"encoding": "utf-16"}),
    "rare separator": (rewritten(delimiter="~", quotechar="'").replace(",", ""), 1, {"delimiter": "~"}),
}


@pytest.mark.parametrize(
    ("content", "line", "options"), SETTLED_BY_AN_OPTION.values(), ids=SETTLED_BY_AN_OPTION
)
def test_doubt_names_the_line_and_the_option_that_settles_it(columns_of, content, line, options):
    with pytest.raises(ReadError, match=next(iter(options))) as raised:
        columns_of(content)

    assert raised.value.line == line
    assert columns_of(content, **options) | {"name": None} == EXPECTED | {"name": None}


def test_a_file_without_a_header_loses_no_student(columns_of):
    with pytest.raises(ReadError, match="header_row"):
        columns_of(BODY)

    assert columns_of(BODY, header_row=0)["column_1"] == EXPECTED["id"]


def test_a_title_above_nothing_but_words_is_in_doubt(columns_of):
    with pytest.raises(ReadError, match="header_row"):
        columns_of("Roster,,\nfirst,last,school\nAl,Bo,North\n")


def test_two_separators_that_both_fit_are_in_doubt(columns_of):
    with pytest.raises(ReadError, match="delimiter"):
        columns_of("last, first;school\nDoe, Al;North\n")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("district,2026,2027\n1,5,6\n2,7,8\n", {"district": [1, 2], "_2026": [5, 7], "_2027": [6, 8]}),
        ("name,1,2\nAl,0,1\n", {"name": ["Al"], "_1": [0], "_2": [1]}),
        (",a\n0,x\n", {"column_1": [0], "a": ["x"]}),
        ("a,\n1,\n2,x\n", {"a": [1, 2], "column_2": [None, "x"]}),
        ("group,n\nTotal,5\nGirls,2\nTotal,6\n", {"group": ["Total", "Girls", "Total"], "n": [5, 2, 6]}),
        ("name,n\nAl,*\nBo,5\nCy,6\n", {"name": ["Al", "Bo", "Cy"], "n": ["*", "5", "6"]}),
        ("rank\n33|57\n7|57\n", {"rank": ["33|57", "7|57"]}),
        ('height,n\n5\'2",1\n"Big" Al,2\n', {"height": ["5'2\"", '"Big" Al'], "n": [1, 2]}),
        ('a,b\n"x\r\n""y""\n",1\n', {"a": ['x\r\n"y"'], "b": [1]}),
        ("a,b\nNA,None\nnull,two  spaces\n", {"a": ["NA", "null"], "b": ["None", "two  spaces"]}),
        ("a,b\n", {"a": [], "b": []}),
        ("", {}),
    ],
)
def test_rows_that_only_look_odd_are_data(columns_of, text, expected):
    assert columns_of(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "grade,tested,proficient\nKG,<10,<10\n01,20,10\n02,20,10\n",
        "school_year,grade\n2026-2027,KG\n2026-2027,01\n2026-2027,02\n",
        "name,grade,\nAl,K,new\nBo,1,\nCy,2,\n",
        "name,score,score\nAl,Absent,Exempt\nBo,1,2\nCy,3,4\n",
        "school,enrolled,tested\nLincoln,10,9\nElm,1,1\nOak Hill,,\n",
        "school,n\nLincoln,10\nElm,1\nTotal Learning Academy,5\n",
        "school,9/1/2026,9/2/2026\nA,1,2\nB,3,4\nC,5,6\n",
        "id,n\n1,10\n2,20\n,25\n",
        "id,local_id,absences\n11,501,1\n12,502,1\n,504,2\n",
        "level,n\nLow,1\nHigh,2\nAverage,3\n",
        "name,504\nAl,0\nBo,1\nCy,0\n",
        "name,1.1,1.2,2.1\nAl,1,2,3\nBo,2,3,4\nCy,1,1,1\n",
        "Name (Last, First)\tid\tn\nLee, Al\t1\t2\nKim, Bo\t2\t3\nDoe, Cy\t3\t4\n",
    ],
)
def test_ordinary_files_raise_no_doubt(saved, text):
    assert len(read(saved(text)).read_all()) == 3


@pytest.mark.parametrize(
    "text",
    [
        "1001,Jane,Doe,K\n1002,Bo,Kim,1\n1003,Cy,X,2\n",
        "1,2,3\n4,5,6\n",
        "Jane,Doe,3,4\nBo,Kim,1,2\n",
        "2001,Jane,Doe\n2002,Bo,Kim\n",
        "Lincoln ES,Roster,Fall 2026,\n\nfirst,last,school,teacher\nA,B,C,D\n",
        "id,name,,,\nS1,Al,x,y,z\nS2,Bo,1,2,3\nS3,Cy,4,5,6\n",
        "id,name,height\n#,text,cm\n1,Al,120\n",
    ],
)
def test_a_header_in_doubt_is_not_guessed(columns_of, text):
    with pytest.raises(ReadError, match="header_row"):
        columns_of(text)


def test_a_title_above_a_header_that_has_a_number_for_a_name(columns_of):
    assert columns_of("Roster,,,\nid,name,504,grade\n1,Al,0,3\n2,Bo,1,4\n")["_504"] == [0, 1]


def test_details_set_apart_by_a_blank_line_are_passed_over(columns_of):
    assert columns_of("District,Springfield,\nYear,2027,\n\nid,name,score\n1,A,3\n")["score"] == [3]


@pytest.mark.parametrize(
    "last",
    [
        "District Total,,150",
        "Total,All students,7",
        "Total: 2 records,,7",
        "Record count:,2,",
        ",,7",
        "Subtotal,,9",
        "Total Enrollment,,7",
        "TOTAL ALL SCHOOLS,,7",
        "End of report,,",
        "Generated on 1/2/2027 by admin,,",
    ],
)
def test_a_footer_is_not_loaded_as_a_school(columns_of, last):
    with pytest.raises(ReadError, match="skip_footer=1"):
        columns_of(f"school,group,n\nOak Hill,All,3\nElm,All,4\n{last}\n")


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("school,n\nElm,1\nElm Total,1\nOak,2\nOak Total,2\nGrand Total,3\n", 1),
        ("school,n\nElm,1\nOak,3\nTotal,4\nAverage,2\n", 2),
        ("id,n\n1,10\n2,20\nTotal Students,2\n", 1),
        ("id,n\n" + "1234567,10\n" * 300 + ",3000\n", 1),
    ],
    ids=["grand", "average", "below codes", "long"],
)
def test_other_totals(columns_of, text, count):
    with pytest.raises(ReadError, match=f"skip_footer={count}"):
        columns_of(text)


def test_short_lines_under_a_wide_header_come_in_bounded_batches(saved, monkeypatch):
    monkeypatch.setattr("airflow_provider_edu.core.records.lines._MOST_CELLS", 3000)
    rows = "".join(f'"{n}\n"\n\n' for n in range(6000))

    batches = list(read(saved(f"a,b,c\n{rows}", pad_short_rows=True, header_row=1)))

    assert [n for batch in batches for n in batch["a"].to_pylist()] == list(range(6000))
    assert max(map(len, batches)) < 6000


def test_a_totals_row_can_be_kept(columns_of):
    assert columns_of("name,n\nAl,1\nBo,2\nTotal,3\n", skip_footer=None)["n"] == [1, 2, 3]


def test_without_trimming_text_is_exact(columns_of):
    assert columns_of('a,b\n x ,""\n,\n', trim=False) == {"a": [" x ", None], "b": ["", None]}


def test_raw_keeps_headers_and_cells_as_written(saved):
    table = read(saved("\ufeffID, Name,ID\n007, Al ,\n"), raw=True).read_all()

    assert table.to_pylist() == [{"ID": "007", " Name": " Al ", "ID_2": ""}]


BAD = {
    "short": ("1,MARKER\n", "2 fields"),
    "long": ("1,MARKER,x,y\n", "4 fields"),
    "long and ending empty": ("1,MARKER, Al,\n", "4 fields"),
    "unclosed": ('1,"MARKER,x\n', "quote"),
    "unclosed before another quote": ('1,"MARKER,x\n2,"b",c\n', "quote"),
    "backslashes": ('1,"\\"MARKER\\"",x\n', "quote"),
}


@pytest.mark.parametrize("after", ["", "3,c,d\n"], ids=["last", "inside"])
@pytest.mark.parametrize(("row", "cause"), BAD.values(), ids=BAD)
def test_a_bad_row_names_file_and_line_but_no_value(columns_of, row, cause, after):
    with pytest.raises(ReadError, match=cause) as raised:
        columns_of('id,name,note\r\n1,"two\nlines",x\r\n\r\n' + row + after)

    assert "scores.csv, line 5:" in str(raised.value)
    assert "MARKER" not in str(raised.value)
    assert raised.value.__cause__ is None


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"PK\x03\x04\x14\x00\x00\x00\x08\x00", "workbook"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "workbook"),
        (b"\n<!DOCTYPE html>\n<html><body>Log in, please</body></html>", "HTML"),
        (gzip.compress(b"a,b\n", mtime=0), "gzip"),
        (b'{"a": 1, "b": 2}\n', "JSON"),
        (CLEAN.encode("utf-16-le").replace(b"\xeb", b"e"), "encoding"),
        (b"0001 Al     07\n0002 Bo     08\n", "layout"),
    ],
)
def test_another_format_named_csv_is_named(columns_of, content, cause):
    with pytest.raises(ReadError, match=cause):
        columns_of(content)


@pytest.mark.parametrize(
    "options", [{"delimiter": "||"}, {"encoding": "utf-9"}, {"skip_footer": -1}, {"decimal": "x"}]
)
def test_a_wrong_option_is_named(columns_of, options):
    with pytest.raises(ConfigurationError, match=next(iter(options))):
        columns_of(CLEAN, **options)


@given(
    rows=st.lists(st.lists(st.text('ab,;"\r\n \ufeffé', min_size=1), min_size=3, max_size=3), max_size=6),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    delimiter=st.sampled_from(",;"),
)
def test_agrees_with_the_standard_library(columns_of, rows, line_end, delimiter):
    def line(row):
        text = io.StringIO()
        csv.writer(text, delimiter=delimiter).writerow(row)
        return text.getvalue().removesuffix("\r\n") + line_end

    found = columns_of(
        "".join(map(line, [["x", "y", "z"], *rows])), trim=False, header_row=1, skip_footer=None
    )

    assert [list(row) for row in zip(*found.values(), strict=True)] == rows


@given(st.text('a1,;"\r\n .\t', max_size=40))
def test_any_text_gives_rows_or_our_own_error(saved, text):
    try:
        table = read(saved(text)).read_all()
    except ReadError as error:
        assert error.file.endswith("scores.csv")  # noqa: PT017
    else:
        table.validate(full=True)
        assert table.num_rows <= len(text.splitlines())
