import pyarrow as pa
import pytest

from airflow_provider_edu.core.warehouses import open_warehouse, streams
from airflow_provider_edu.core.warehouses.modes import Append, Replace
from airflow_provider_edu.exceptions import CheckError, ConfigurationError
from airflow_provider_edu.model import Table

T = Table("t")


@pytest.fixture
def redshift(redshift_conn):
    with open_warehouse(redshift_conn) as warehouse:
        yield warehouse


def test_text_is_sized_in_bytes_and_widened_on_request(redshift):
    def size():
        return int(redshift.schema_of(T).field("name").metadata[b"max_bytes"])

    schema = pa.schema([pa.field("name", pa.string(), metadata={"max_length": "1"})])
    redshift.write(T, pa.table([["名"]], schema).to_reader(), Append())
    assert size() == 4
    longer = pa.table({"name": ["名前"]})
    with pytest.raises(CheckError, match="'name'"):
        redshift.write(T, longer.to_reader(), Append())
    redshift.write(T, longer.to_reader(), Append(), add_columns=True)
    assert size() >= 6
    assert redshift.read(T).read_all()["name"].to_pylist() == ["名", "名前"]
    with pytest.raises(CheckError, match="over 65,535 bytes"):
        redshift.write(T, pa.table({"name": ["名" * 22000]}).to_reader(), Replace())


def test_a_load_leaves_a_running_loads_files_alone(
    redshift, redshift_conn, redshift_bucket, redshift_server, s3_client, monkeypatch
):
    monkeypatch.setattr(streams, "_PARQUET_PIECE_BYTES", 1)

    def files():
        return s3_client.list_objects_v2(Bucket=redshift_bucket)["KeyCount"]

    def batches():
        yield from (pa.record_batch({"n": [n]}) for n in range(2))
        assert files()
        with open_warehouse(redshift_conn) as other:
            other.write(T, pa.table({"n": [2]}).to_reader(), Append())

    redshift.write(T, pa.RecordBatchReader.from_batches(pa.schema({"n": pa.int64()}), batches()), Append())
    assert sorted(redshift.read(T).read_all()["n"].to_pylist()) == [0, 1, 2]
    assert not files()
    assert not any("aws-secret" in statement for statement in redshift_server.statements)


def test_a_query_does_not_end_the_users_own_transaction(redshift):
    redshift.execute("CREATE TABLE t (n INT); BEGIN; INSERT INTO t VALUES (1); SELECT * FROM t; ROLLBACK")
    assert redshift.read(T).read_all().num_rows == 0


def test_a_missing_staging_connection_is_named(redshift, monkeypatch, airflow_home):
    monkeypatch.delenv("AIRFLOW_CONN_REDSHIFT_STAGING")
    with pytest.raises(ConfigurationError, match="'redshift_staging'"):
        redshift.write(T, pa.table({"n": [1]}).to_reader(), Append())
