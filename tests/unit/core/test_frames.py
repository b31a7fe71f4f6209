import datetime as dt
from datetime import date
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_provider_edu import File
from airflow_provider_edu.core.frames import open_for_frame, pack, to_arrow, to_frame, unpack
from airflow_provider_edu.exceptions import ConfigurationError


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_values_survive_a_frame(library):
    columns = {
        "id": [2**53 + 1, None],
        "code": ["007", None],
        "flag": [True, None],
        "day": [date(1, 1, 1), None],
        "exact": [Decimal("12345678901234567.89"), None],
        "list": [[2**53 + 1, None], None],
    }
    assert to_arrow(to_frame(pa.table(columns), library)).to_pydict() == columns


@given(st.decimals(allow_nan=False, places=4, min_value=-(10**14), max_value=10**14))
def test_a_decimal_becomes_a_float_only_if_that_spells_the_same_number(number):
    [value] = to_frame(pa.table({"n": pa.array([number], pa.decimal128(38, 4))}), "pandas").n
    assert Decimal(str(value)) == number
    assert isinstance(value, float) == (abs(number) < 10**11)


def test_an_index_is_kept_unless_it_only_numbers_the_rows():
    frame = pd.DataFrame({"school": ["a", "b"], "n": [1, 2]})
    assert to_arrow(frame[frame.n > 1]).column_names == ["school", "n"]
    assert to_arrow(frame.set_index("school", drop=False)).column_names == ["school", "n"]
    assert to_arrow(frame.groupby("school").n.sum()).to_pydict() == {"school": ["a", "b"], "n": [1, 2]}
    assert to_arrow(frame.groupby("school").agg(["min", "max"])).column_names == ["school", "n_min", "n_max"]
    assert to_arrow(frame.describe())["index"][0].as_py() == "count"


@pytest.mark.parametrize("convert", [to_arrow, lambda frame: pack(frame, int)])
def test_a_mixed_column_is_named_without_its_values(convert):
    with pytest.raises(ConfigurationError, match="'who' mixes") as raised:
        convert(pd.DataFrame({"who": [1, "Marker"]}))
    assert "Marker" not in str(raised.value)
    assert raised.value.__suppress_context__


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"n": pd.array([1, None], "Int64")}, index=pd.Index(["a", "b"], name="key")),
        pd.Series([1.5]),
        pl.DataFrame({"n": [1, None]}),
        pl.Series("n", ["a"]),
        pa.table({"n": [1]}),
    ],
)
def test_packing_gives_the_same_frame_back(frame):
    again = unpack(pack(frame, int))
    assert again.equals(frame)
    assert getattr(again, "name", None) == getattr(frame, "name", None)


def test_a_change_of_case_never_loses_a_column():
    with pytest.raises(ConfigurationError, match="differ only in case"):
        to_frame(pa.table({"a": [1], "A": [2]}), "pandas", "lower")


@pytest.mark.parametrize(
    "values",
    [
        [dt.date(2026, 1, 1), dt.datetime(2026, 1, 1, 5)],
        [dt.datetime(2026, 1, 1), dt.datetime(2026, 1, 1, tzinfo=dt.UTC)],
        [dt.time(1, tzinfo=dt.UTC), None],
        ["a", b"b"],
        [1.5, True],
        ["Marker\ud800"],
    ],
)
def test_values_that_arrow_would_change_are_refused(values):
    frame = pd.DataFrame({"c": pd.Series(values, dtype=object)})
    for convert in (to_arrow, lambda it: pack(it, int)):
        with pytest.raises(ConfigurationError, match="column 'c'"):
            convert(frame)


def test_periods_and_bands_are_their_labels():
    frame = pd.DataFrame({"month": pd.period_range("2026-01", periods=2, freq="M"), "score": [1, 9]})
    frame["band"] = pd.cut(frame.score, [0, 5, 10])
    assert to_arrow(frame).to_pylist()[0] == {"month": "2026-01", "score": 1, "band": "(0, 5]"}
    totals = frame.groupby("band", observed=True).score.sum()
    assert to_arrow(totals).to_pydict() == {"band": ["(0, 5]", "(5, 10]"], "score": [1, 9]}
    assert unpack(pack(totals, int)).to_dict() == {"(0, 5]": 1, "(5, 10]": 9}


def test_a_files_frame_has_its_headers_as_written_and_a_loads_types(tmp_path):
    (tmp_path / "a.csv").write_text("Student ID,Score,Score,,# Tested,% Tested\n007,1,2,x,3,4\n")
    (tmp_path / "b.csv").write_text("student_id,Score,Score,,% Tested,# Tested\n008,1,2,x,6,5\n")
    (tmp_path / "c.ndjson").write_text('{"Name": {"First": "a"}}\n{"Name": null, "A b": 1, "a B": 2}\n')
    with open_for_frame(File(f"{tmp_path}/*.csv")) as rows:
        assert rows.read_all().to_pydict() == {
            "Student ID": ["007", "008"],
            "Score": [1, 1],
            "Score_2": [2, 2],
            "column_4": ["x", "x"],
            "# Tested": [3, 5],
            "% Tested": [4, 6],
        }
    with open_for_frame(File(f"{tmp_path}/c.ndjson")) as rows:
        assert rows.read_all().to_pydict() == {"Name_First": ["a", None], "A b": [None, 1], "a B": [None, 2]}
