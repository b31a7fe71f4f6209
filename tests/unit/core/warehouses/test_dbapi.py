import datetime as dt
import sqlite3
import uuid
from contextlib import closing
from decimal import Decimal

import pyarrow as pa
import pytest

from airflow_provider_edu.core.warehouses import open_source, open_warehouse
from airflow_provider_edu.core.warehouses.cursors import from_pages
from airflow_provider_edu.exceptions import ConfigurationError, WarehouseError
from airflow_provider_edu.model import Table


@pytest.fixture
def sqlite_conn(add_connection, tmp_path):
    with closing(sqlite3.connect(tmp_path / "sis.db")) as db:
        db.executescript(
            """CREATE TABLE "a ""b" (id, n); INSERT INTO "a ""b" VALUES ('007', 1), ('Zebulon', NULL)"""
        )
    return add_connection("sis", conn_type="sqlite", host=str(tmp_path / "sis.db"))


def test_a_table_and_a_query_are_read(sqlite_conn):
    with open_source(sqlite_conn) as source:
        assert source.read(Table('a "b')).read_all().to_pydict() == {"id": ["007", "Zebulon"], "n": [1, None]}
        sql = """SELECT ':x 5%' AS [:x], :x AS x FROM "a ""b" WHERE id IN :ids; -- :x"""
        found = source.query(sql, {"x": "it's", "ids": ["007", "008"]}).read_all()
        assert found.to_pylist() == [{":x": ":x 5%", "x": "it's"}]
        assert source.query("SELECT 1 AS n WHERE 0").read_all().to_pydict() == {"n": []}


def test_errors_name_a_column_but_no_value(sqlite_conn):
    with open_source(sqlite_conn) as source:
        with pytest.raises(WarehouseError, match="no such column: grade"):
            source.query("SELECT grade")
        with pytest.raises(WarehouseError) as error:
            source.query("""SELECT json_extract('{}', id) FROM "a ""b" WHERE n IS NULL""")
    assert "Zebulon" not in str(error.value)


def test_other_connections_are_refused(sqlite_conn, add_connection):
    with pytest.raises(ConfigurationError, match="written to one of"), open_warehouse(sqlite_conn):
        pass
    with (
        pytest.raises(ConfigurationError, match="not a database"),
        open_source(add_connection("h", conn_type="http")),
    ):
        pass


NOON = dt.datetime(2026, 1, 2, 12, tzinfo=dt.timezone(dt.timedelta(hours=-5)))


@pytest.mark.parametrize("page_rows", [1, 2])
@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        ([None, 1], pa.int64(), None),
        ([1, 1.5], pa.float64(), None),
        ([2**53 + 1, 1.5], pa.string(), ["9007199254740993", "1.5"]),
        ([1, 2**64], pa.string(), ["1", str(2**64)]),
        ([1, "007"], pa.string(), ["1", "007"]),
        ([Decimal("100"), Decimal("0.125")], pa.decimal128(38, 3), None),
        ([Decimal("1.5"), Decimal("NaN")], pa.string(), ["1.5", "NaN"]),
        ([NOON, NOON.astimezone(dt.UTC)], pa.timestamp("us", "UTC"), None),
        ([dt.time(8, 5), "25:00:00"], pa.string(), ["08:05:00", "25:00:00"]),
        ([uuid.UUID(int=0), None], pa.string(), [str(uuid.UUID(int=0)), None]),
        ([b"\xff", None], pa.binary(), None),
        ([{"a": 1}, None], pa.json_(), ['{"a": 1}', None]),
    ],
)
def test_a_column_gets_a_type_that_holds_its_last_value(values, kind, expected, page_rows):
    rows = [(value,) for value in values]
    pages = [rows[start : start + page_rows] for start in range(0, 2, page_rows)]
    [column] = from_pages(["a"], pages, [None]).read_all().columns
    assert (column.type, column.to_pylist()) == (kind, expected or values)
