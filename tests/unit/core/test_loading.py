import csv
import json
import os
from datetime import UTC, date, datetime, timedelta

import pyarrow as pa
import pytest

from airflow_provider_edu import Column, File, Query, Table
from airflow_provider_edu.core import LoadResult, load, read
from airflow_provider_edu.core.frames import to_frame
from airflow_provider_edu.core.warehouses import open_warehouse
from airflow_provider_edu.exceptions import (
    CheckError,
    ColumnMismatchError,
    ConfigurationError,
    NotFoundError,
    ReadError,
)


@pytest.fixture(params=["duckdb_conn", "postgres_conn"])
def table(request):
    return Table("scores", request.getfixturevalue(request.param))


def rows(table):
    return sorted((tuple(row.values()) for row in read(table).read_all().to_pylist()), key=str)


def execute(table, sql):
    with open_warehouse(table.conn_id) as warehouse:
        warehouse.execute(sql)


def test_each_file_of_a_glob_loads_once(saved, tmp_path, table):
    saved("n\n1\n2\n3\n", "a.csv")
    saved("n\n4\n5\n6\n7\n", "b.csv")

    assert load(File(f"{tmp_path}/*.csv"), table) == LoadResult(7, 7, 0)
    assert rows(table) == [(n,) for n in range(1, 8)]


@pytest.mark.usefixtures("any_block_size")
@pytest.mark.parametrize("if_exists", ["replace", "append"])
def test_a_type_that_changes_on_the_last_row_starts_over(saved, table, if_exists):
    assert load(saved("code\n" + "1\n" * 200 + "007\n"), table, if_exists=if_exists).rows_loaded == 201
    assert rows(table) == [("007",), *[("1",)] * 200]


@pytest.mark.usefixtures("any_block_size")
@pytest.mark.parametrize("if_exists", ["replace", "truncate", "append"])
def test_a_bad_last_row_leaves_the_table_and_the_source(saved, table, if_exists):
    load(saved("a,b\n1,old\n"), table)
    bad = saved("a,b\n" + "2,new\n" * 200 + "MARKER\n")

    with pytest.raises(ReadError, match=r"scores\.csv, line 202"):
        load(bad, table, if_exists=if_exists, delete_source=True)

    assert rows(table) == [(1, "old")]
    assert os.path.exists(bad.path)


def test_an_existing_table_keeps_its_types_and_matches_by_name(saved, table):
    execute(table, 'CREATE TABLE scores ("Student ID" TEXT, score TEXT, day DATE, n INTEGER)')

    load(saved("N,Day,Score,Student_ID\n3.0,1/13/2027,1.50,12\n"), table, if_exists="append")

    assert rows(table) == [("12", "1.50", date(2027, 1, 13), 3)]


@pytest.mark.parametrize(
    ("declared", "cell"),
    [
        ("INTEGER", "007"),
        ("INTEGER", "1.5"),
        ("SMALLINT", "99999"),
        ("DECIMAL(4,1)", "1.25"),
        ("REAL", "0.123456789"),
    ],
)
def test_a_value_that_would_change_is_refused(saved, table, declared, cell):
    execute(table, f"CREATE TABLE scores (k TEXT, v {declared})")

    with pytest.raises(ReadError, match="line 3, column 'v'"):
        load(saved(f"k,v\na,1\nb,{cell}\n"), table, if_exists="append")

    assert rows(table) == []


def test_text_too_long_is_refused(saved, postgres_conn):
    table = Table("scores", postgres_conn)
    execute(table, "CREATE TABLE scores (v VARCHAR(3))")

    with pytest.raises(ReadError, match=r"line 3.*at most 3 characters"):
        load(saved("v\nZoë\nZoey\n"), table, if_exists="append")


def test_types_asks_for_a_conversion(saved, table):
    execute(table, "CREATE TABLE scores (v INTEGER)")

    load(saved("v\n007\n", types={"v": "integer"}), table, if_exists="append")

    assert rows(table) == [(7,)]


def test_declared_columns_give_their_types(saved, table):
    table.columns = [Column("id", "text")]

    load(saved("id,n\n1,2\n"), table)

    assert rows(table) == [("1", 2)]


def test_drift_is_listed_or_added(saved, table):
    load(saved("id,old\n1,x\n"), table)
    drifted = saved("id,new\n2,y\n")

    with pytest.raises(ColumnMismatchError, match=r"1 column gone \(old\); 1 column new \(new\)"):
        load(drifted, table, if_exists="append")
    load(drifted, table, if_exists="truncate", add_columns=True)

    assert rows(table) == [(2, None, "y")]


def test_rejected_rows_go_to_their_file(saved, tmp_path, table):
    source = saved('a,b\n1,x\n2\n3,"y\nfour,z\n5,w\n', types={"a": "integer"})
    rejects = File(tmp_path / "out" / "rejects.csv")

    with pytest.raises(ReadError, match="max_rejected is 2"):
        load(source, table, max_rejected=2, reject_file=rejects)
    result = load(source, table, max_rejected=3, reject_file=rejects)

    assert result == LoadResult(rows_read=5, rows_loaded=2, rows_rejected=3)
    assert rows(table) == [(1, "x"), (5, "w")]
    with open(rejects.path) as stream:
        found = [(row["line"], row["row"]) for row in csv.DictReader(stream)]
    assert found == [("3", "2"), ("4", '3,"y'), ("5", '["four","z"]')]


def test_a_clean_load_leaves_no_rejects_that_look_current(saved, tmp_path, duckdb_conn):
    options = {"max_rejected": 1, "reject_file": File(tmp_path / "rejects.csv")}

    for content in ("a,b\n1,2\nbad\n", "a,b\n1,2\n"):
        load(saved(content), Table("t", duckdb_conn), **options)

    assert len(read(options["reject_file"]).read_all()) == 0


def test_rejects_whose_source_is_deleted_are_kept(saved, tmp_path, duckdb_conn):
    options = {"max_rejected": 1, "reject_file": File(tmp_path / "rejects.csv"), "delete_source": True}

    for bad in ("monday", "tuesday", "tuesday"):
        load(saved(f"a,b\n1,2\n{bad}\n"), Table("t", duckdb_conn), **options)

    assert read(options["reject_file"]).read_all()["row"].to_pylist() == ["monday", "tuesday"]


def test_an_older_version_that_resurfaces_replaces_nothing(sharefile, duckdb_conn):
    source, table = File("sharefile:///A/", sharefile.conn_id), Table("t", duckdb_conn)
    sharefile.put("A/a.csv", b"v\nold\n", modified=datetime(2027, 1, 1, tzinfo=UTC))
    sharefile.put("A/a.csv", b"v\nnew\n", modified=datetime(2027, 1, 2, tzinfo=UTC))
    load(source, table, delete_source=True, load_id="monday")

    with pytest.raises(NotFoundError):
        load(source, table, delete_source=True, load_id="tuesday")

    assert rows(table) == [("new",)]


def test_rejecting_needs_a_file(saved, duckdb_conn):
    with pytest.raises(ConfigurationError, match="reject_file"):
        load(saved("a\n1\n"), Table("t", duckdb_conn), max_rejected=1)


@pytest.mark.parametrize("content", ["", "\n\n", "a,b\n"])
def test_an_empty_file_empties_a_table_only_if_allowed(saved, table, content):
    load(saved("a,b\n1,2\n"), table)

    with pytest.raises(CheckError, match="allow_empty"):
        load(saved(content), table)
    assert load(saved(content), table, if_exists="append") == LoadResult()
    assert rows(table) == [(1, 2)]

    load(saved(content), table, allow_empty=True)
    assert rows(table) == []


def test_no_file_is_an_error(tmp_path, table):
    with pytest.raises(NotFoundError, match="no file"):
        load(File(f"{tmp_path}/*.csv"), table)


def test_too_many_columns_point_to_the_raw_shape(samples, postgres_conn):
    with pytest.raises(CheckError, match=r"2,135 columns.*shape='raw'"):
        load(File(samples / "sc_ready_2135_columns.csv"), Table("wide", postgres_conn))


def test_long_headers_all_load_and_match_again(samples, postgres_conn):
    source, table = File(samples / "myigdis_long_headers.csv"), Table("long", postgres_conn)

    load(source, table)
    load(source, table, if_exists="append")

    assert read(table).read_all().shape == (32, 922)


def test_json_arrays_load_as_json_and_a_null_object_adds_no_column(saved, table):
    load(saved('{"a": {"b": 1}, "c": [1]}', "a.jsonl"), table)
    load(saved('{"a": null, "c": [2]}', "a.jsonl"), table, if_exists="append", add_columns=True)

    assert [(b, json.loads(c)) for b, c in rows(table)] == [(1, [1]), (None, [2])]


def test_a_retried_append_adds_only_files_that_are_new(saved, tmp_path, table):
    source = File(f"{tmp_path}/*.csv")
    saved("n\n1\n", "a.csv")
    load(source, table, if_exists="append", load_id="monday")

    saved("n\n1\n", "a.csv")
    assert load(source, table, if_exists="append", load_id="monday") == LoadResult(1, 1, 0)
    saved("n\n2\n", "b.csv")
    load(source, table, if_exists="append", load_id="monday")
    load(source, table, if_exists="append", load_id="monday")
    assert rows(table) == [(1,), (2,)]

    load(source, table, if_exists="append", load_id="tuesday")
    assert rows(table) == [(1,), (1,), (2,), (2,)]


def test_a_retried_append_refuses_a_file_that_has_changed(saved, table):
    load(saved("n\n1\n"), table, if_exists="append", load_id="monday")

    with pytest.raises(CheckError, match="new run"):
        load(saved("n\n22\n"), table, if_exists="append", load_id="monday")


def test_a_cleared_run_fills_a_table_that_it_emptied(saved, table):
    source = saved("n\n1\n")
    load(source, table, if_exists="append", load_id="monday")
    execute(table, "DELETE FROM scores")

    load(source, table, if_exists="append", load_id="monday")

    assert rows(table) == [(1,)]


def test_a_retry_between_deletes_does_not_replace_with_what_is_left(saved, tmp_path, table):
    source = File(f"{tmp_path}/*.csv")
    for name in "ab":
        saved(f"n\n{name}\n", f"{name}.csv")
    load(source, table, load_id="monday")
    (tmp_path / "a.csv").unlink()

    for _ in range(2):
        assert load(source, table, load_id="monday", delete_source=True) == LoadResult(2, 2, 0)

    assert rows(table) == [("a",), ("b",)]
    assert not list(tmp_path.glob("*.csv"))


def test_rows_from_arrow_a_query_and_another_warehouse(duckdb_conn, postgres_conn):
    here, there = Table("here", duckdb_conn), Table("there", postgres_conn)

    load(pa.table({"Student ID": ["007"], "n": [1]}), here)
    load(here, there)
    for _ in range(2):
        result = load(
            Query("SELECT student_id, n + :more AS n FROM there", parameters={"more": 1}),
            there,
            if_exists="append",
            load_id="once",
        )

    assert result == LoadResult(1, 1, 0)
    assert rows(there) == [("007", 1), ("007", 2)]


def test_in_a_task_a_retry_repeats_no_append(run_dag, saved, duckdb_conn):
    path = saved("n\n1").path
    run = run_dag(
        f"""
        from airflow.sdk import DAG, task
        from airflow_provider_edu import File, Table
        from airflow_provider_edu.core import load

        with DAG("appends"):
            @task(retries=1, retry_delay=0)
            def twice(ti):
                for _ in range(2):
                    load(File({path!r}), Table("t", {duckdb_conn!r}), if_exists="append")
                assert ti.try_number == 2

            twice()
        """
    )

    assert run.state == "success"
    assert rows(Table("t", duckdb_conn)) == [(1,), (1,)]


def test_a_count_and_a_percentage_in_two_files_are_not_one_column(saved, tmp_path, duckdb_conn):
    saved("id,% Met\n1,50\n", "a.csv")
    saved("id,Met\n2,10\n", "b.csv")
    with pytest.raises(CheckError, match=r"gone \(met \(%\)\)"):
        load(File(f"{tmp_path}/*.csv"), Table("t", duckdb_conn))


def test_a_percentage_never_fills_the_column_of_a_count(saved, tmp_path, duckdb_conn):
    saved("School,# Met,% Met\nN,40,80\n", "a.csv")
    saved("School,% Met\nS,70\n", "b.csv")
    with pytest.raises(ReadError, match="would share a column"):
        load(File(f"{tmp_path}/*.csv"), Table("t", duckdb_conn), add_columns=True)


@pytest.mark.parametrize(
    ("sql_type", "value"),
    [("TIMESTAMP(0)", "2027-01-01 23:59:59.7"), ("INTEGER", "12E3"), ("BIGINT", "1.23457E+11")],
)
@pytest.mark.parametrize("kind", ["duckdb", "postgres"])
def test_an_append_neither_rounds_a_time_nor_expands_a_code(request, saved, kind, sql_type, value):
    table = Table("t", request.getfixturevalue(f"{kind}_conn"))
    execute(table, f"CREATE TABLE t (v {sql_type})")
    with pytest.raises((CheckError, ReadError), match="would change"):
        load(saved(f"v\n{value}\n"), table, if_exists="append")


@pytest.mark.parametrize("kind", ["duckdb", "postgres"])
def test_a_duration_of_over_a_day_fits_an_interval(request, kind):
    table, spans = (
        Table("t", request.getfixturevalue(f"{kind}_conn")),
        [timedelta(hours=26), timedelta(seconds=-1.5)],
    )
    execute(table, "CREATE TABLE t (v INTERVAL)")
    load(pa.table({"v": [*spans, None]}), table, if_exists="append")
    assert to_frame(read(table).read_all(), "polars")["v"].to_list() == [*spans, None]
    assert to_frame(read(table).read_all(), "pandas")["v"].max() == spans[0]


def test_brackets_in_a_table_s_own_names_are_no_signs(saved, duckdb_conn):
    table = Table("t", duckdb_conn)
    execute(table, 'CREATE TABLE t ("Score (raw)" INTEGER, "Score (scaled)" INTEGER)')
    load(saved("Score (raw),Score (scaled)\n1,200\n"), table, if_exists="append")
    assert rows(table) == [(1, 200)]
