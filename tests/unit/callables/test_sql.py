import gzip
import json
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest
from airflow.sdk.exceptions import AirflowSkipException
from hypothesis import given
from hypothesis import strategies as st

from airflow_provider_edu.callables.sql import _table, mssql_to_disk, s3_dir_to_postgres, s3_to_postgres
from airflow_provider_edu.exceptions import (
    CheckError,
    ConfigurationError,
    NotFoundError,
    ReadError,
    WarehouseError,
)

CSV = "(FORMAT csv, HEADER true)"
OLD = [(0, "old")]


def task(run_id="run"):
    return SimpleNamespace(dag_id="d", run_id=run_id, task_id="t", map_index=-1)


@pytest.fixture
def db(pg_db):
    pg_db("""
        CREATE TABLE people (id INT, name TEXT); INSERT INTO people VALUES (0, 'old');
        CREATE TABLE loads (key TEXT)
    """)
    return pg_db


def one(key, columns="name, id", **options):
    s3_to_postgres("postgres", "s3", "Public.People", columns, CSV, key, "us-east-1", **options)


def folder(key, **options):
    s3_dir_to_postgres("postgres", "s3", "people", None, CSV, key, "us-east-1", **options)


def test_a_load_and_its_queries_happen_once_per_run(db, s3):
    key = "in/o'brien'); DROP TABLE people; --.csv"
    s3.put(key, "name,id\nAda,1\n")
    noting = "INSERT INTO loads VALUES ('s3 {s3_key}'), ({s3_key})"
    for run_id in ("first", "first", "second"):
        one(key, metadata_qry=noting, ti=task(run_id))
    assert db.rows("people") == [*OLD, (1, "Ada"), (1, "Ada")]
    assert sorted(db.rows("loads")) == [(key,)] * 2 + [(f"s3 {key}",)] * 2

    one(None, delete_qry="DELETE FROM people WHERE name LIKE 'A%'", templates_dict={"s3_key": key})
    assert db.rows("people") == [*OLD, (1, "Ada")]


def test_the_header_can_name_the_columns(db, s3):
    s3.put("a.csv.gz", gzip.compress(b"Name,ID\r\nAda,1\r\n"))
    one("a.csv.gz", None, truncate=True, column_detection_delimiter=",")
    assert db.rows("people") == [(1, "Ada")]


@pytest.mark.parametrize(
    ("content", "key", "error"),
    [
        ("", "a.csv", AirflowSkipException),
        ("name,id\n", "a.csv", CheckError),
        ("name,id\nAda,1\n", "a", NotFoundError),
        ("name,id\nAda,1\n", "", ConfigurationError),
    ],
)
def test_no_input_means_no_delete(db, s3, content, key, error):
    s3.put("a.csv", content)
    with pytest.raises(error):
        one(key, truncate=True)
    assert db.rows("people") == OLD


def test_one_bad_file_fails_the_folder_and_keeps_everything(db, s3):
    files = {"in/a.csv": "1,a", "in/b.csv": "Marker,b", "in/c.csv": "3,c", "in2/d.csv": "4,d"}
    for key, row in files.items():
        s3.put(key, f"id,name\n{row}\n")
    with pytest.raises(ReadError, match=r"in/b\.csv.*row 2, column id") as raised:
        folder("in", truncate=True, delete_s3_dir=True, ti=task())
    assert "Marker" not in str(raised.value)
    assert (db.rows("people"), s3.keys()) == (OLD, list(files))

    s3.put("in/b.csv", "id,name\n2,b\n")
    folder("in", truncate=True, delete_s3_dir=True, ti=task())
    assert (db.rows("people"), s3.keys()) == ([(1, "a"), (2, "b"), (3, "c")], ["in2/d.csv"])

    # As after a kill between two deletions, with a file that has come since.
    s3.put("in/c.csv", "id,name\n3,c\n")
    s3.put("in/e.csv", "id,name\n5,e\n")
    folder("in", truncate=True, delete_s3_dir=True, ti=task())
    assert (db.rows("people"), s3.keys()) == ([(1, "a"), (2, "b"), (3, "c")], ["in/e.csv", "in2/d.csv"])


@given(st.lists(st.text(min_size=1), min_size=3, max_size=3))
def test_any_name_can_be_given_in_brackets(names):
    table = _table(".".join(f"[{name.replace(']', ']]')}]" for name in names))
    assert [table.metadata.database, table.metadata.schema, table.name] == names


def test_tables_go_into_one_file_which_a_failure_leaves_whole(add_connection, tmp_path):
    with closing(sqlite3.connect(tmp_path / "sis.db")) as database:
        database.executescript("""
            CREATE TABLE people AS SELECT '007' AS Id;
            CREATE TABLE "Course Sections" AS SELECT 1 AS n, NULL AS m
        """)
    add_connection("sis", conn_type="sqlite", host=str(tmp_path / "sis.db"))
    path = tmp_path / "new" / "all.jsonl"
    assert mssql_to_disk("sis", ["main.people", "[Course Sections]"], str(path), ds="x") == str(path)
    with pytest.raises(WarehouseError):
        mssql_to_disk("sis", ["people", "missing"], str(path))
    with pytest.raises(ConfigurationError, match="not a table's name"):
        mssql_to_disk("sis", "people; DROP TABLE people", str(path))
    assert list(map(json.loads, path.read_text().splitlines())) == [{"Id": "007"}, {"n": 1, "m": None}]


def test_rows_after_postgres_s_end_mark_are_not_lost(db, s3):
    s3.put("a.csv", "name,id\nAda,1\n\\.\nBo,2\n")
    with pytest.raises(ReadError, match="would stop reading"):
        one("a.csv")
    s3.put("a.csv", "name,id\nAda\\.,1\n\\.\n")
    one("a.csv")
    assert db.rows("people") == [*OLD, (1, "Ada\\.")]
