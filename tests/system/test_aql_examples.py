"""The ``aql`` examples of the manual, in real Airflow."""

import csv
import io
import os
import re
from pathlib import Path

import pytest

from airflow_provider_edu import example_dags
from tests.fakes import orders
from tests.fixtures.aql import Database

EXAMPLES = Path(example_dags.__file__).parent


@pytest.fixture
def name_warehouse(monkeypatch):
    def name(conn_id):
        monkeypatch.setenv("AIRFLOW_CONN_WAREHOUSE", os.environ[f"AIRFLOW_CONN_{conn_id.upper()}"])
        if staging := os.environ.get(f"AIRFLOW_CONN_{conn_id.upper()}_STAGING"):
            monkeypatch.setenv("AIRFLOW_CONN_WAREHOUSE_STAGING", staging)

    return name


def test_orders_tutorial(run_dag, any_db, s3, name_warehouse):
    name_warehouse(any_db.conn_id)
    s3.put("orders.csv", orders.ORDERS_CSV)
    any_db(orders.TABLES_SQL)

    run = run_dag(EXAMPLES / "example_orders.py")

    assert set(run.task_states.values()) == {"success"}
    report = [tuple(str(value).strip() for value in row) for row in any_db.rows("reporting_table")]
    assert report == orders.REPORT
    dates = run.xcom("purchase_dates")
    assert (dates.name, sorted(map(str, dates))) == (
        "purchase_date",
        ["2022-02-02", "2022-04-04", "2023-03-03"],
    )
    assert any_db.tables() == ["customers_table", "reporting_table"]


def test_mapped_load(run_dag, duck_db, s3, name_warehouse):
    name_warehouse(duck_db.conn_id)
    for school in ("north", "south", "west [new]"):
        rows = f"{school},007,E,2\n{school},008,U,{len(school)}\n{school},009,P,50\n"
        s3.put(f"attendance/{school}.csv", f"School,Student ID,Code,Days Absent\n{rows}")

    run = run_dag(EXAMPLES / "example_mapped_load.py")

    assert set(run.task_states.values()) == {"success"}
    assert (
        s3.get("reports/absences.csv") == b'"school","days_absent"\n"north",7\n"south",7\n"west [new]",12\n'
    )
    assert duck_db.tables() == ["absences"]


@pytest.mark.parametrize("conn", ["duckdb_conn", "postgres_conn"])
def test_a_vendors_file_from_sftp(
    conn, request, run_dag, sftp, slack, samples, name_warehouse, capfd, caplog
):
    db = Database(request.getfixturevalue(conn))
    name_warehouse(db.conn_id)
    content = (samples / "beacon_2024_25.csv").read_bytes()
    sftp.put("exports/scores.csv", content)

    run = run_dag(EXAMPLES / "example_load_file.py")

    assert run.state == "success"
    assert [run.xcom("load_file", key) for key in ("rows_read", "rows_loaded", "rows_rejected")] == [
        14,
        14,
        0,
    ]
    loaded = db.read("scores")
    assert (len(loaded), len(loaded[0])) == (14, 120)
    written = list(csv.reader(io.StringIO(content.decode("utf-8-sig"))))[1:]
    zero_led = {index for row in written for index, cell in enumerate(row) if re.fullmatch(r"0\d+", cell)}
    assert zero_led
    for index in zero_led:
        assert sorted(list(row.values())[index] or "" for row in loaded) == sorted(
            row[index] for row in written
        )
    assert slack.messages == []

    sftp.put("exports/scores.csv", content.rstrip(b"\r\n") + b",Marker Student\n")
    run = run_dag(EXAMPLES / "example_load_file.py")

    assert run.task_states == {"load_file": "failed", "check_table": "upstream_failed"}
    assert db.read("scores") == loaded
    [alert] = slack.messages
    assert "exports/scores.csv, line 15" in alert
    shown = str(slack.posts) + caplog.text + "".join(capfd.readouterr())
    assert "Marker Student" not in shown
    assert [cell for cell in written[-1] if len(cell) > 6 and cell in str(slack.posts)] == []
