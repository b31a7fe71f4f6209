from datetime import UTC, date, datetime, time
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_provider_edu import File
from airflow_provider_edu.core import read
from airflow_provider_edu.exceptions import ColumnMismatchError, ConfigurationError, ReadError

pytestmark = pytest.mark.usefixtures("any_block_size")


@pytest.fixture
def column(columns_of):
    """Read cells as the column ``v``, after enough others that later ones are in later blocks."""

    def read_column(*cells, **options):
        rows = "".join(f'x;"{cell}"\n' for cell in cells)
        return columns_of(f"k;v\n{rows}", **options)["v"]

    return read_column


def exactly(values):
    return [(type(value), value) for value in values]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "-20", "0", ""], [1, -20, 0, None]),
        (["", "9223372036854775807"], [None, 9223372036854775807]),
        (["1", "1.5", ".5"], [1.0, 1.5, 0.5]),
        (["0.30000000000000004", "1.5e-3"], [0.30000000000000004, 0.0015]),
        (["-1.5E+00", "2E+02"], [-1.5, 200.0]),
        (["1/1/2021", "2/2/2022"], [date(2021, 1, 1), date(2022, 2, 2)]),
        (["1/2/2021", "13/2/2021"], [date(2021, 2, 1), date(2021, 2, 13)]),
        (["1/2/2021", "1/13/2021"], [date(2021, 1, 2), date(2021, 1, 13)]),
        (["Jan 2, 2021", "March 13, 2021"], [date(2021, 1, 2), date(2021, 3, 13)]),
        (["2021/1/2", "2021/03/04"], [date(2021, 1, 2), date(2021, 3, 4)]),
        (["2021-01-02", "2021-01-02T03:04"], [datetime(2021, 1, 2), datetime(2021, 1, 2, 3, 4)]),
        (["1/13/2021 3:04 PM"], [datetime(2021, 1, 13, 15, 4)]),
        (["2021-01-02 03:04:05.1200000"], [datetime(2021, 1, 2, 3, 4, 5, 120000)]),
        (["2021-01-02T05:30:00+05:30"], [datetime(2021, 1, 2, tzinfo=UTC)]),
    ],
)
def test_a_type_that_every_value_fits(column, cells, expected):
    assert exactly(column(*cells)) == exactly(expected)


@pytest.mark.parametrize(
    "cells",
    [
        ["1", "007"],
        ["1.5", "01.5"],
        ["1", "+358401"],
        ["1", "0x10"],
        ["12E3", "14E1", "100"],
        ["9.90702E+11", "9.90703E+11"],
        ["1", "92233720368547758071"],
        ["1.5", "9007199254740993"],
        ["0.1", "0.12345678901234567890"],
        ["1.5", "1e999"],
        ["1.5", "nan"],
        ["1", "1-2"],
        ["true", "1"],
        ["Y", "N"],
        ["1/2/2021", "3/4/2021"],
        ["13/1/2021", "1/13/2021"],
        ["1/13/21"],
        ["2021-01-02", "2021-02-30"],
        ["2021-01-02 03:04:05.1234567"],
        ["2021-01-02T03:04:05Z", "2021-01-02T03:04:05"],
        ["12,5", "1"],
    ],
    ids=str,
)
def test_a_value_that_would_change_keeps_its_column_as_text(column, cells):
    late = cells[:1] * 60 + cells

    assert column(*cells) == cells
    assert column(*late) == late


def test_a_leading_zero_in_row_50_000(saved, monkeypatch):
    monkeypatch.setattr("airflow_provider_edu.core.records.lines.BLOCK_BYTES", 1 << 15)
    rows = "".join(f"{number},{number}\n" for number in range(1, 50_000))

    table = read(saved(f"code,n\n{rows}0010,1\n")).read_all()

    assert table.to_pylist()[-2:] == [{"code": "49999", "n": 49999}, {"code": "0010", "n": 1}]


@pytest.mark.parametrize(
    ("cells", "said"),
    [
        (["1"] * 70 + ["MARKER", "3"], "line 72, column 'v'"),
        (["MARKER", "2", "3"], "line 2, column 'v'"),
        (["2021-01-02", "2021-01-03", "MARKER"], "line 4, column 'v'"),
        (["1/2/2021"], "date_format"),
        (["1/13/21"], "date_format"),
        (["1,234", "12"], "set decimal"),
        (["9.90702E+11"], "set types"),
    ],
)
def test_the_log_says_why_a_column_stays_text(column, caplog, cells, said):
    column(*cells, header_row=1)

    assert said in caplog.text
    assert "MARKER" not in caplog.text


def test_beside_decimal_commas_a_point_may_group_thousands(columns_of):
    text = "a;b\n1.234;1,5\n2.000;2,5\n"

    assert columns_of(text)["a"] == ["1.234", "2.000"]
    assert columns_of(text, decimal=",") == {"a": [1234, 2000], "b": [1.5, 2.5]}


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["1.234,5", "1\xa0000"], {"decimal": ","}, [1234.5, 1000.0]),
        (["1,234.5"], {"decimal": "."}, [1234.5]),
        (["1,23"], {"decimal": "."}, ["1,23"]),
        (["1/2/2021"], {"date_format": "%d/%m/%Y"}, [date(2021, 2, 1)]),
        (["01022012"], {"date_format": {"V": "%m%d%Y"}}, [date(2012, 1, 2)]),
        (["01022012", "1012012"], {"date_format": "%m%d%Y"}, ["01022012", "1012012"]),
        (
            ["2.1.21 3:4:5.25"],
            {"date_format": "%d.%m.%y %H:%M:%S.%f"},
            [datetime(2021, 1, 2, 3, 4, 5, 250000)],
        ),
        (["1"], {"types": "text"}, ["1"]),
        (["007", "12.0"], {"types": {"v": "integer"}}, [7, 12]),
        (["19.9"], {"types": {"v": "decimal(5,2)"}}, [Decimal("19.90")]),
        (["Y", "no"], {"types": {"v": "boolean"}}, [True, False]),
        (["08:00:01"], {"types": {"v": "time"}}, [time(8, 0, 1)]),
        (["1/2/2021", "13/2/2021"], {"types": {"v": "date"}}, [date(2021, 2, 1), date(2021, 2, 13)]),
    ],
)
def test_options_win(column, cells, options, expected):
    assert exactly(column(*cells, **options)) == exactly(expected)


@pytest.mark.parametrize(
    ("wanted", "good", "bad"),
    [
        ("integer", "1", "1.5"),
        ("decimal(5,2)", "1", "1.234"),
        ("float", "1", "MARKER"),
        ("json", "1", "MARKER"),
        ("date", "2021-01-02", "2021-01-02 03:00"),
        ("date", "1/13/2021", "13/1/2021"),
    ],
)
def test_a_value_that_does_not_fit_a_given_type_is_placed(column, wanted, good, bad):
    with pytest.raises(ReadError, match="column 'v'") as raised:
        column(good, good, bad, types={"v": wanted})

    assert bad not in str(raised.value).rpartition("column")[2]
    assert raised.value.line in (2, 4)


def test_dates_in_doubt_are_an_error_in_a_date_column(column):
    with pytest.raises(ReadError, match="date_format"):
        column("1/2/2021", types={"v": "date"})


@pytest.mark.parametrize("types", [{"w": "text"}, {"v": "varchar2"}])
def test_a_mistake_in_types_is_refused(column, types):
    with pytest.raises(ConfigurationError):
        column("1", types=types)


def test_types_finds_a_column_by_its_header_among_those_that_collide(columns_of):
    assert columns_of("% White,White\n01,02\n", types={"% White": "integer"}) == {
        "white_2": [1],
        "white": ["02"],
    }


def test_every_file_of_a_load_has_a_say_and_columns_match_by_name(saved, tmp_path):
    saved("id,Score\n1,2\n", "in/a.csv")
    saved("SCORE;ID\n2.5;007\n", "in/b.csv")

    assert read(File(f"{tmp_path}/in/")).read_all().to_pydict() == {"id": ["1", "007"], "score": [2.0, 2.5]}


def test_files_with_other_columns_are_named(saved, tmp_path):
    saved("id,score\n1,2\n", "a.csv")
    saved("id,level\n1,2\n", "b.csv")

    with pytest.raises(ColumnMismatchError, match=r"b.csv differs from .*a.csv: 1 column gone \(score\)"):
        read(File(f"{tmp_path}/*.csv"))


@given(
    st.lists(
        st.from_regex(r"[-+]?[0-9]{0,20}(\.[0-9]{0,20})?([eE]-?[0-9]{1,3})?", fullmatch=True).filter(bool),
        min_size=1,
    )
)
def test_no_number_ever_changes(column, cells):
    for cell, value in zip(cells, column(*cells, header_row=1), strict=True):
        assert value == cell or Decimal(repr(value)) == Decimal(cell)
