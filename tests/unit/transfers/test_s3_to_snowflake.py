import datetime as dt
import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from airflow_provider_edu import example_dags
from airflow_provider_edu.core.warehouses import open_warehouse
from airflow_provider_edu.exceptions import (
    CheckError,
    ColumnMismatchError,
    ConfigurationError,
    WarehouseError,
)
from airflow_provider_edu.transfers.s3_to_snowflake import S3ToSnowflakeOperator

NIGHT = "2027/20270102/20270102T060000"


@pytest.fixture
def lake(s3, snowflake_fields, add_connection):
    """A bucket, and Snowflake with a stage on it."""
    snowflake_fields["extra"]["database"] = "RAW"
    with open_warehouse(add_connection("snowflake", **snowflake_fields)) as snowflake:
        snowflake.execute(
            "DROP SCHEMA IF EXISTS external; CREATE SCHEMA IF NOT EXISTS util;"
            f"CREATE OR REPLACE STAGE util.airflow_stage URL = '{s3.url()}'"
        )

        def select(columns):
            found = snowflake.query(f"SELECT {columns} FROM external.nwea__map_growth").read_all()
            return sorted(zip(*(column.to_pylist() for column in found.columns), strict=True))

        def put(key, *ids):
            s3.put(key, "".join(json.dumps({"ID": each}) + "\n" for each in ids))

        yield SimpleNamespace(put=put, put_text=s3.put, select=select)


def copy(run_id, key, tenant="0123", **options):
    operator = S3ToSnowflakeOperator(
        task_id="copy",
        snowflake_conn_id="snowflake",
        database="RAW",
        schema="External",
        table_name="nwea__map_growth",
        s3_destination_key=key,
        **{"custom_metadata_columns": {"tenant_code": f"'{tenant}'", "api_year": "2027"}, **options},
    )
    ti = SimpleNamespace(dag_id="dag", run_id=run_id, task_id="copy", map_index=-1)
    dag_run = SimpleNamespace(run_after=dt.datetime(2027, 3, 4, 5, 6, 7, tzinfo=dt.UTC))
    return operator.execute({"ti": ti, "dag_run": dag_run})


def test_the_example_fills_the_raw_table_whatever_the_tenant_code(lake, run_dag):
    key = f"201201019/{NIGHT}/map_growth/a.jsonl"
    lake.put(key, "007", "008")
    example = Path(example_dags.__file__).with_name("example_s3_to_snowflake.py")
    assert run_dag(example, run_conf={"tenant": "201201019"}, logical_date=None).state == "success"
    pulled = (dt.date(2027, 1, 2), dt.datetime(2027, 1, 2, 6))
    columns = "file_row_number, v:ID::VARCHAR, filename, tenant_code, api_year, pull_date, pull_timestamp"
    assert lake.select(columns) == [
        (1, "007", key, "201201019", 2027, *pulled),
        (2, "008", key, "201201019", 2027, *pulled),
    ]


def test_a_retry_adds_nothing_and_a_key_is_never_a_bare_prefix(lake):
    lake.put(f"20120101/{NIGHT}/student/a.jsonl", "a")
    lake.put(f"20120101/{NIGHT}/student_scores/b.jsonl", "b")
    lake.put("loose/it's c.jsonl", "c")
    lake.put("loose/it's c.jsonl.bak", "d")
    for _ in range(2):
        assert copy("first", f"20120101/{NIGHT}/student", full_refresh="False", xcom_return=7) == 7
    copy("second", None, s3_destination_dir="loose/", s3_destination_filename="it's c.jsonl")
    assert lake.select("v:ID::VARCHAR, pull_date") == [("a", dt.date(2027, 1, 2)), ("c", dt.date(2027, 3, 4))]


def test_a_full_refresh_replaces_its_own_rows_and_only_with_whole_files(lake):
    lake.put("old/a.jsonl", "old")
    lake.put("new/a.jsonl", "new")
    lake.put("empty/a.jsonl")
    lake.put_text("broken/a.jsonl", '{"ID": "fine"}\n{"ID": "Zebulon')
    copy("1", "old/")
    copy("2", "old/", tenant="123")
    for key, options, error in [
        ("missing/", {}, WarehouseError),
        ("broken/", {}, WarehouseError),
        ("empty/", {}, CheckError),
        ("/", {}, ConfigurationError),
        ("new/", {"delete_where": " "}, ConfigurationError),
        ("new/", {"custom_metadata_columns": {"api_year": "2027.5"}}, CheckError),
        ("new/", {"custom_metadata_columns": {"name": "'x'"}}, ColumnMismatchError),
    ]:
        with pytest.raises(error) as raised:
            copy("3", key, full_refresh=True, **options)
        assert "Zebulon" not in str(raised.value)
    assert lake.select("tenant_code, v:ID::VARCHAR") == [("0123", "old"), ("123", "old")]
    copy("3", "new/", full_refresh=True)
    assert lake.select("tenant_code, v:ID::VARCHAR") == [("0123", "new"), ("123", "old")]
    copy("4", "new/", tenant="9", full_refresh=True, delete_where="WHERE tenant_code = '123' -- retired")
    assert lake.select("tenant_code, v:ID::VARCHAR") == [("0123", "new"), ("9", "new")]
