import fcntl
import subprocess
import sys
import time

import pyarrow as pa
import pytest

from airflow_provider_edu.core.warehouses import open_warehouse
from airflow_provider_edu.core.warehouses.modes import Replace
from airflow_provider_edu.exceptions import ConfigurationError, WarehouseError
from airflow_provider_edu.model import Metadata, Table

TASKS = """
import os
import pyarrow as pa
from airflow_provider_edu.core.warehouses import duckdb, open_warehouse
from airflow_provider_edu.core.warehouses.modes import Append
from airflow_provider_edu.model import Metadata, Table

for n in range(4):
    if not os.fork():
        with open_warehouse("duckdb") as warehouse:
            warehouse.write(Table("t"), pa.table({"n": [n]}).to_reader(), Append())
        os._exit(0)
assert [os.wait()[1] for _ in range(4)] == [0] * 4
"""
OUTSIDER = "import duckdb, sys; db = duckdb.connect(sys.argv[1]); print(flush=True); input()"


def test_parallel_tasks_share_a_file(duckdb_conn):
    subprocess.run([sys.executable, "-c", TASKS], check=True)
    with open_warehouse(duckdb_conn) as outer, open_warehouse(duckdb_conn) as inner:
        assert inner.write(Table("t"), outer.read(Table("t")), Replace()) == 4


def test_a_task_waits_for_another_program(duckdb_conn, tmp_path, monkeypatch):
    command = [sys.executable, "-c", OUTSIDER, tmp_path / "warehouse.duckdb"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as outsider:
        outsider.stdout.readline()
        monkeypatch.setattr(time, "sleep", lambda _: outsider.poll() is None and outsider.communicate(b"\n"))
        with open_warehouse(duckdb_conn):
            assert outsider.returncode == 0


def test_a_connection_without_a_path_is_refused(add_connection):
    with (
        pytest.raises(ConfigurationError, match="names no file"),
        open_warehouse(add_connection("d", conn_type="duckdb")),
    ):
        pass


def test_extensions_are_never_downloaded(add_connection, tmp_path):
    extra = {"autoinstall_extensions": True, "settings": {"autoinstall_known_extensions": True}}
    with open_warehouse(
        add_connection("d", conn_type="duckdb", host=str(tmp_path / "d.db"), extra=extra)
    ) as db:
        found = db.query("SELECT current_setting('autoinstall_known_extensions')").read_all()
    assert found[0].to_pylist() == [False]


def test_replace_keeps_an_index_and_ignores_a_view_that_was_broken_already(duckdb_conn):
    with open_warehouse(duckdb_conn) as warehouse:
        warehouse.execute(
            "CREATE TABLE t (n BIGINT PRIMARY KEY); INSERT INTO t VALUES (1);"
            "CREATE TABLE gone (n INT); CREATE VIEW broken AS FROM gone; DROP TABLE gone"
        )
        warehouse.write(Table("t"), pa.table({"n": [1, 2]}).to_reader(), Replace())
        with pytest.raises(WarehouseError, match="SQLSTATE 23"):
            warehouse.execute("INSERT INTO t VALUES (2)")
        assert warehouse.write(Table("t"), pa.table({"m": ["a"]}).to_reader(), Replace()) == 1


def test_a_schema_may_have_the_name_of_the_file(duckdb_conn):
    table = Table("t", metadata=Metadata(schema="warehouse"))
    with open_warehouse(duckdb_conn) as warehouse:
        warehouse.write(table, pa.table({"n": [1]}).to_reader(), Replace())
        assert warehouse.read(table).read_all().to_pylist() == [{"n": 1}]


def test_a_load_lets_go_of_rows_that_it_has_written(duckdb_conn, monkeypatch):
    monkeypatch.setattr("airflow_provider_edu.core.warehouses.duckdb._INSERT_BYTES", 1)
    held = []

    def batches():
        for _ in range(12):
            held.append(pa.total_allocated_bytes())
            yield pa.record_batch({"n": pa.repeat(1, 125_000)})  # 1 MB

    with open_warehouse(duckdb_conn) as warehouse:
        source = pa.RecordBatchReader.from_batches(pa.schema({"n": pa.int64()}), batches())
        assert warehouse.write(Table("t"), source, Replace()) == 1_500_000
        assert sum(batch.num_rows for batch in warehouse.read(Table("t"))) == 1_500_000
    assert held[-1] - held[0] < 5_000_000


def test_an_error_late_in_a_stream_holds_no_value(duckdb_conn):
    sql = "SELECT CAST(CASE WHEN range < 900000 THEN '1' ELSE 'Zebulon' END AS INT) FROM range(1000000)"
    with open_warehouse(duckdb_conn) as warehouse, pytest.raises(WarehouseError, match="Conversion") as error:
        warehouse.query(sql).read_all()
    assert "Zebulon" not in str(error.value)


def test_a_task_that_holds_one_file_does_not_wait_for_ever_for_another(
    duckdb_conn, add_connection, tmp_path, monkeypatch
):
    monkeypatch.setattr("airflow_provider_edu.core.warehouses.duckdb.OUTSIDER_WAIT_SECONDS", 0.1)
    other = add_connection("other", conn_type="duckdb", host=str(tmp_path / "other.duckdb"))
    with (tmp_path / "other.duckdb.lock").open("w") as theirs, open_warehouse(duckdb_conn):
        fcntl.flock(theirs, fcntl.LOCK_EX)
        with pytest.raises(WarehouseError, match="still in use"), open_warehouse(other):
            pass
