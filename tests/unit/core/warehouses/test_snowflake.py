import base64
from decimal import Decimal
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from snowflake.connector.errors import ProgrammingError

from airflow_provider_edu.core.warehouses import open_warehouse, streams
from airflow_provider_edu.core.warehouses.modes import Append, Replace, ReplaceScope
from airflow_provider_edu.core.warehouses.snowflake_copy import CopyInto, copy_into
from airflow_provider_edu.exceptions import WarehouseError
from airflow_provider_edu.model import Table

T = Table("t")


@pytest.fixture
def snowflake(snowflake_conn):
    with open_warehouse(snowflake_conn) as warehouse:
        yield warehouse


def test_rows_go_in_several_files_with_no_ddl_in_the_transaction(snowflake, snowflake_server, monkeypatch):
    monkeypatch.setattr(streams, "_PARQUET_PIECE_BYTES", 1)
    before = len(snowflake_server.statements())
    snowflake.write(T, pa.table({"n": [1, 2, 3]}).to_reader(1), ReplaceScope())
    verbs = [statement.split()[0] for statement in snowflake_server.statements()[before:]]
    assert set(verbs[verbs.index("BEGIN") + 1 : verbs.index("COMMIT")]) == {"DELETE", "INSERT"}
    assert sorted(snowflake.read(T).read_all()["n"].to_pylist()) == [1, 2, 3]
    assert snowflake.rows("DESCRIBE TABLE t")[0][0] == "N"
    snowflake.write(T, pa.table({"m": [1]}).to_reader(), Replace())
    assert any('TABLE "T" COPY GRANTS' in statement for statement in snowflake_server.statements()[before:])


def test_a_number_is_an_integer_if_all_its_values_are_small_enough(snowflake):
    found = snowflake.query(
        "SELECT 1::NUMBER(30,0) AS a, '99999999999999999999'::NUMBER(30,0) AS b"
    ).read_all()
    assert found.schema.types == [pa.int64(), pa.decimal128(30, 0)]
    assert found["b"].to_pylist() == [Decimal("9" * 20)]


def test_parquet_is_copied_straight_from_a_stage(snowflake, tmp_path):
    sent = pa.table({"Student ID": ["007"], "score": [Decimal("1.50")]})
    for name in ("a.parquet", "b.parquet"):
        pq.write_table(sent, tmp_path / name)
    snowflake.execute("CREATE STAGE lake URL = :url", {"url": tmp_path.as_uri()})
    source = CopyInto.parquet(snowflake, "@lake/", sent.schema, ["a.parquet"], ["student_id", "score"])
    assert snowflake.write(T, source, Append()) == 1
    assert source.loaded == {"a.parquet": 1}
    with pytest.raises(WarehouseError, match="found 0 files"):
        snowflake.write(T, CopyInto.parquet(snowflake, "@lake/none/", sent.schema), Replace())
    assert snowflake.read(T).read_all() == sent.rename_columns(["student_id", "score"])


@pytest.mark.parametrize(
    "result", [("b", "PARTIALLY_LOADED", 2, 1), ("b", "LOAD_SKIPPED", 0, 0), ("b", "LOADED", 2, 1)]
)
def test_a_copy_that_left_rows_out_fails(result):
    answering = SimpleNamespace(rows=lambda _: [("a", "LOADED", 1, 1), (*result, "Zebulon")])
    with pytest.raises(WarehouseError, match=r"every row of b$"):
        copy_into(answering, "t", "@stage", None)


def test_the_row_that_snowflake_quotes_for_a_repeated_key_is_withheld(snowflake):
    error = ProgrammingError("Duplicate row detected. Row Values: [20150201]", errno=100090, sqlstate="42P18")
    message = str(snowflake._failure(error, "").scrubbed("snowflake", "", snowflake.syntax))
    assert "100090" in message
    assert "20150201" not in message


def test_a_key_pair_logs_in(snowflake_fields, add_connection):
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    extra = {**snowflake_fields["extra"], "private_key_content": base64.b64encode(key).decode()}
    with open_warehouse(
        add_connection("keyed", **{**snowflake_fields, "password": None, "extra": extra})
    ) as db:
        assert db.query("SELECT 1 AS n").read_all().to_pylist() == [{"n": 1}]
