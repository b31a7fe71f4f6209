import gzip
import json
from datetime import UTC, date, datetime
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airflow_provider_edu import File, Query, Table
from airflow_provider_edu.core import export, load, read
from airflow_provider_edu.core.frames import to_frame
from airflow_provider_edu.core.warehouses.streams import tuples
from airflow_provider_edu.exceptions import (
    AlreadyExistsError,
    CheckError,
    ConfigurationError,
    ReadError,
    WarehouseError,
)

NAMES = ["a.csv", "a.tsv.gz", "a.json", "a.jsonl.gz", "a.parquet", "a.xlsx"]
TYPED = pa.table(
    {
        "code": ["007", "None", None],
        "n": [1, None, -3],
        "share": [0.1, 2.0, None],
        "ok": [True, False, None],
        "day": [date(2027, 1, 2), None, date(2027, 3, 4)],
        "at": [datetime(2027, 1, 2, 3, 4, 5), None, datetime(2027, 3, 4, 5, 6)],
    }
)


@pytest.mark.parametrize("name", NAMES)
def test_typed_rows_come_back(tmp_path, name):
    assert read(export(TYPED, File(tmp_path / name))).read_all() == TYPED


@pytest.mark.parametrize("name", NAMES)
@settings(max_examples=40)
@given(data=st.data())
def test_any_table_of_text_survives(tmp_path, name, data):
    text = (
        st.text()
        | st.text('a1,;"\r\n \t\ufeff=\\')
        | st.sampled_from(["007", "None", "Total", "<r>x</r>", "_x000D_"])
    )
    cell = (
        text.filter(bool) if name.endswith("xlsx") else st.none() | text
    )  # A sheet has one kind of nothing.
    names = ["a", "b", "c"][: data.draw(st.integers(1, 3))]
    rows = data.draw(st.lists(st.fixed_dictionaries(dict.fromkeys(names, cell)), min_size=1, max_size=5))
    file = File(tmp_path / name, types="text", trim=False, header_row=1, skip_footer=None)

    export(
        pa.Table.from_pylist(rows, pa.schema(dict.fromkeys(names, pa.string()))), file, if_exists="replace"
    )

    assert read(file).read_all().to_pylist() == rows


def test_null_empty_text_and_none_stay_apart_through_a_table(tmp_path, duckdb_conn):
    query = Query("SELECT * FROM (VALUES (1, NULL), (NULL, ''), (3, 'None')) AS given(n, t)", duckdb_conn)

    file = export(query, File(tmp_path / "a.csv", trim=False))
    load(file, Table("again", duckdb_conn))

    assert (tmp_path / "a.csv").read_text() == '"n","t"\n1,\n,""\n3,"None"\n'
    assert read(Table("again", duckdb_conn)).read_all().to_pydict() == {
        "n": [1, None, 3],
        "t": [None, "", "None"],
    }


def test_json_is_valid_for_every_type(tmp_path):
    table = pa.table(
        {
            "f": [float("nan")],
            "d": [Decimal("12345678901234567890.10")],
            "z": [datetime(2027, 1, 2, tzinfo=UTC)],
            "nested": [{"a": [1]}],
            "bytes": [b"\xff"],
            'say "x"': ["\x00\n\\"],
        }
    )

    export(table, File(tmp_path / "a.jsonl.gz"))

    assert json.loads(gzip.decompress((tmp_path / "a.jsonl.gz").read_bytes()), parse_float=Decimal) == {
        "f": "nan",
        "d": Decimal("12345678901234567890.10"),
        "z": "2027-01-02 00:00:00Z",
        "nested": {"a": [1]},
        "bytes": "/w==",
        'say "x"': "\x00\n\\",
    }


def test_a_workbook_gets_no_formula_and_rounds_no_number(tmp_path):
    export(pa.table({"=h": ["=1+1"], "id": [1234567890123456789], "n": [7]}), File(tmp_path / "a.xlsx"))

    cells = [
        (cell.data_type, cell.value)
        for row in openpyxl.load_workbook(tmp_path / "a.xlsx").active
        for cell in row
    ]
    assert cells == [
        ("s", "=h"),
        ("s", "id"),
        ("s", "n"),
        ("s", "=1+1"),
        ("s", "1234567890123456789"),
        ("n", 7),
    ]


def test_a_file_converts_with_its_options(saved, tmp_path):
    export(saved("Name;N\nZoë;1\n"), File(tmp_path / "a.txt", delimiter="|", encoding="cp1252"))

    assert (tmp_path / "a.txt").read_bytes() == b'"name"|"n"\n"Zo\xeb"|1\n'


@pytest.mark.parametrize(
    ("source", "name", "options", "error"),
    [
        (TYPED, "a.csv", {}, AlreadyExistsError),
        ("a,b\n1,2\n3\n", "a.csv", {"if_exists": "replace"}, ReadError),
        (pa.table({"a": ["x" * 40_000]}), "a.xlsx", {"if_exists": "replace"}, CheckError),
        (TYPED, "a.xls", {"if_exists": "replace"}, ConfigurationError),
    ],
)
def test_a_failure_leaves_the_old_file(saved, tmp_path, source, name, options, error):
    target = saved("old", f"out/{name}")

    with pytest.raises(error):
        export(saved(source) if isinstance(source, str) else source, target, **options)

    assert [path.read_text() for path in (tmp_path / "out").iterdir()] == ["old"]


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.parquet"])
@pytest.mark.parametrize("kind", ["duckdb", "postgres"])
def test_an_interval_is_spelled_so_that_the_warehouse_reads_it_back(request, tmp_path, kind, name):
    conn_id = request.getfixturevalue(f"{kind}_conn")
    spelled = ["1 days", "14 months -2 days 30:00:10", "-00:00:00.25", "00:00:00"]
    values = ", ".join(f"(CAST('{each}' AS INTERVAL))" for each in spelled)
    file = export(Query(f"SELECT * FROM (VALUES {values}) AS t (span)", conn_id), File(tmp_path / name))
    assert read(file).read_all()["span"].to_pylist() == spelled


@pytest.mark.parametrize("value", ["DATE 'infinity'", "TIMESTAMP '-infinity'", "TIME '24:00:00'"])
@pytest.mark.parametrize("kind", ["duckdb", "postgres"])
def test_a_time_that_no_calendar_has_is_refused(request, tmp_path, kind, value):
    query = Query(f"SELECT {value} AS until", request.getfixturevalue(f"{kind}_conn"))
    with pytest.raises(WarehouseError, match="'until' has an infinite date or time"):
        export(query, File(tmp_path / "a.csv"))


def test_a_mistyped_year_is_exported_as_it_is_and_named_where_python_lacks_it(duckdb_conn, tmp_path):
    query = Query("SELECT DATE '20270-01-01' AS born", duckdb_conn)
    assert read(export(query, File(tmp_path / "a.xlsx"))).read_all()["born"].to_pylist() == ["20270-01-01"]
    for convert in (lambda rows: to_frame(rows, "pandas"), lambda rows: list(tuples(rows.to_batches()))):
        with pytest.raises(WarehouseError, match="'born' has a year outside"):
            convert(read(query).read_all())


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_small_decimals_have_no_exponent(tmp_path, name):
    spelled = ["0.0000000000", "-0.0000000123", "0.0000000001", "12.5000000000", None]
    rows = pa.table({"id": range(5), "n": pa.array(spelled).cast(pa.decimal128(20, 10))})
    export(rows, File(tmp_path / name))
    assert read(File(tmp_path / name, types="text")).read_all()["n"].to_pylist() == spelled
