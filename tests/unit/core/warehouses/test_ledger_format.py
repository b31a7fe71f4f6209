"""What a release stored must open in every later one. Add a case for each new format, and change none."""

import hashlib
from datetime import UTC, datetime

from airflow_provider_edu import File, Table
from airflow_provider_edu.core import LoadResult
from airflow_provider_edu.core.feeds.run import FeedRun
from airflow_provider_edu.core.task import load_id
from airflow_provider_edu.core.warehouses import open_warehouse
from airflow_provider_edu.core.warehouses.ledger import LedgerEntry
from airflow_provider_edu.dags import Feed

CONTENT = b"id\n1\n"
HASH = hashlib.sha256(CONTENT).hexdigest()
THEN = datetime(2027, 1, 2, 3, 4, 5, tzinfo=UTC)

FORMAT_1 = """
CREATE TABLE scores (tenant_code TEXT, id TEXT);
INSERT INTO scores VALUES ('0123', '1');
CREATE TABLE _edu_ledger (
    load_id TEXT, table_name TEXT, feed TEXT, scope TEXT, path TEXT, size BIGINT, modified TIMESTAMPTZ,
    version TEXT, hash TEXT, rows_read BIGINT, rows_loaded BIGINT, rows_rejected BIGINT, column_names TEXT,
    run_id TEXT, cursor_value TEXT, loaded_at TIMESTAMPTZ
);
INSERT INTO _edu_ledger VALUES (
    'a1#1', 'scores', 'map', '{"tenant_code": "0123"}', :path, 5, '2027-01-02 03:04:05+00', 'v1', :hash,
    2, 1, 1, '["id"]', 'manual', '2027-01-01T00:00:00Z', '2027-01-02 03:04:05+00'
)
"""


def test_a_ledger_of_format_1_opens_whole_and_its_feed_goes_on(saved, tmp_path, duckdb_conn):
    path, table, scope = (
        saved(CONTENT, "in/a.csv").path,
        Table("scores", duckdb_conn),
        {"tenant_code": "0123"},
    )
    stored = ("a1#1", "scores", "map", scope, path, 5, THEN, "v1", HASH, 2, 1, 1, ["id"], "manual")
    with open_warehouse(duckdb_conn) as warehouse:
        warehouse.execute(FORMAT_1, {"path": path, "hash": HASH})
        assert warehouse.ledger(table).history() == [LedgerEntry(*stored, "2027-01-01T00:00:00Z", THEN)]
    saved(CONTENT, "in/b.csv")

    feed = Feed("map", File(f"{tmp_path}/in/"), table, scope=scope, mode="append")

    assert FeedRun(feed, "tonight", THEN).run() == LoadResult(1, 1, 0)


def test_a_task_instance_keeps_its_load_id():
    class Instance:
        dag_id, run_id, task_id, map_index = "nightly", "manual", "load", -1

    assert load_id({"ti": Instance}) == "985e1c07959e713eec833b028d735f2e"
