import datetime as dt
import io
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_provider_edu import File, Table
from airflow_provider_edu.core.stage_copy import load_from_stage
from tests.fixtures.aql import Database

ROWS = pa.table(
    {
        "Student ID": pa.array(["007", " 1 "], pa.large_string()),
        "Day": ["2027-01-02", "2027-01-03"],
        "n": [1, None],
        "score": [Decimal("1.50"), None],
        "born": [dt.date(2015, 2, 1), None],
    }
)


def parquet(rows):
    pq.write_table(rows, sink := io.BytesIO())
    return sink.getvalue()


@pytest.fixture
def db(add_connection, snowflake_fields, s3):
    snowflake_fields["extra"]["stage"] = "lake"
    db = Database(add_connection("snowflake", **snowflake_fields))
    db(f"CREATE STAGE lake URL = '{s3.url('lake/')}'")
    return db


def test_the_stage_gives_the_table_that_the_worker_does_and_only_once(run_tasks, db, s3, snowflake_server):
    for key in ("lake/in/a.parquet", "lake/in/it's b.parquet", "lake/in/a.parquet.bak"):
        s3.put(key, parquet(ROWS))
    before = len(snowflake_server.statements())
    run = run_tasks(
        """
        def die_once(context, result):
            assert context["ti"].try_number > 1

        files, again = File(glob, "s3"), {"post_execute": die_once, "retries": 1, "retry_delay": 0}
        aql.load_file(files, Table("staged", "snowflake"), if_exists="append", **again)
        aql.load_file(files, Table("sent", "snowflake"), use_native_support=False)
        """,
        glob=s3.url("lake/in/*.parquet"),
    )
    copies = [sql for sql in snowflake_server.statements()[before:] if sql.startswith("COPY")]
    assert sorted("@lake/" in sql for sql in copies) == [False, True]
    assert db.read("staged") == db.read("sent")
    assert len(db.read("staged")) == run.xcom("load_file", "rows_loaded") == 4


def test_what_might_differ_is_left_to_the_worker(db, s3):
    contents = {
        "elsewhere/a.parquet": ROWS,
        "lake/good.parquet": ROWS,
        "lake/empty.parquet": ROWS.slice(0, 0),
        "lake/nanos.parquet": pa.table({"at": pa.array([1], pa.timestamp("ns"))}),
        "lake/mixed/a.parquet": ROWS,
        "lake/mixed/b.parquet": ROWS.drop(["n"]),
    }
    for key, rows in contents.items():
        s3.put(key, parquet(rows))
    s3.put("lake/cut.parquet", parquet(ROWS)[:-3])
    db("CREATE TABLE typed (student_id INT, day DATE, n INT, score DECIMAL(3,2), born DATE)")
    good, table = File(s3.url("lake/good.parquet"), "s3"), Table("t", "snowflake")
    for key in ("elsewhere/", "lake/empty.parquet", "lake/nanos.parquet", "lake/mixed/", "lake/cut.parquet"):
        assert load_from_stage(File(s3.url(key), "s3"), table) is None
    assert load_from_stage(File(good.path, "s3", types="text"), table) is None
    assert load_from_stage(good, Table("typed", "snowflake"), if_exists="append") is None
    assert db.tables() == ["typed"]
    assert load_from_stage(good, table).rows_loaded == 2
