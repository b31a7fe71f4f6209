"""What PostgreSQL has beyond the contract, and what Redshift shares of it."""

import json
import signal
import threading
import uuid
from decimal import Decimal

import pyarrow as pa
import pytest
from airflow.sdk.exceptions import AirflowTaskTimeout

from airflow_provider_edu.core.warehouses import open_warehouse
from airflow_provider_edu.core.warehouses.columns import StoredColumn
from airflow_provider_edu.core.warehouses.modes import Append, Merge, Replace
from airflow_provider_edu.exceptions import CheckError, ConfigurationError, WarehouseError
from airflow_provider_edu.model import Metadata, Table

T = Table("t")


@pytest.fixture
def postgres(postgres_conn):
    with open_warehouse(postgres_conn) as warehouse:
        yield warehouse


def write(warehouse, mode, **columns):
    return warehouse.write(T, pa.table(columns).to_reader(), mode)


def one(warehouse, sql):
    [row] = warehouse.query(sql).read_all().to_pylist()
    return tuple(row.values())


@pytest.mark.parametrize("kind", ["postgres", "redshift"])
def test_replace_keeps_grants_and_indexes(request, kind):
    with open_warehouse(request.getfixturevalue(f"{kind}_conn")) as warehouse:
        write(warehouse, Replace(), a=[1], b=[1])
        warehouse.execute("GRANT SELECT ON t TO PUBLIC")
        write(warehouse, Replace(), a=["x"], c=[2])
        warehouse.execute("CREATE INDEX i ON t (a)")
        write(warehouse, Replace(), a=["y"], c=[3])
        kept = "SELECT a, c, has_table_privilege('public', 't', 'SELECT'), to_regclass('i') IS NULL FROM t"
        assert one(warehouse, kept) == ("y", 3, True, False)


def test_replace_keeps_row_security(postgres):
    write(postgres, Replace(), a=[1])
    postgres.execute("ALTER TABLE t ENABLE ROW LEVEL SECURITY")
    write(postgres, Replace(), b=[1])
    assert one(postgres, "SELECT relrowsecurity FROM pg_class WHERE relname = 't'") == (True,)


def test_readers_see_the_old_rows_while_a_replace_streams(postgres, postgres_conn):
    write(postgres, Replace(), a=[1])

    def batches():
        yield pa.record_batch({"a": [2]})
        with open_warehouse(postgres_conn) as other:
            assert one(other, "SET lock_timeout = 5000; SELECT a FROM t") == (1,)

    postgres.write(T, pa.RecordBatchReader.from_batches(pa.schema({"a": pa.int64()}), batches()), Replace())
    assert one(postgres, "SELECT a FROM t") == (2,)


def test_types_that_arrow_lacks_travel_as_text(postgres):
    postgres.execute(
        "CREATE TYPE mood AS ENUM ('glad');"
        "CREATE TABLE t (u uuid, m mood, ip inet, j json, n numeric, a int[])"
    )
    key = str(uuid.uuid4())
    sent = {"u": [key], "m": ["glad"], "ip": ["10.0.0.0/8"], "n": [Decimal("1.25")], "a": ["{1,2}"]}
    write(postgres, Append(), **sent, j=pa.array(['{"b": 1}'], pa.json_()))
    assert one(postgres, "SELECT * FROM t") == (
        key,
        "glad",
        "10.0.0.0/8",
        '{"b": 1}',
        Decimal("1.25"),
        [1, 2],
    )
    assert one(postgres, "UPDATE t SET n = 2 RETURNING u, n") == (key, 2)
    assert one(postgres, "SHOW client_encoding") == ("UTF8",)


def test_json_is_copied_straight_into_either_kind_of_column(postgres):
    postgres.execute("CREATE TABLE t (a json, b jsonb)")
    value = pa.array(['{"x": 1}'], pa.json_())
    write(postgres, Append(), a=value, b=value)
    assert list(map(json.loads, one(postgres, "SELECT * FROM t"))) == [{"x": 1}] * 2


def test_a_numeric_without_a_size_gets_one_that_holds_its_last_row(postgres):
    found = postgres.query(
        "SELECT CASE WHEN n < 200000 THEN n ELSE 1e-20 END AS n, "
        "CASE WHEN n = 9 THEN 'NaN'::numeric END AS m "
        "FROM generate_series(1, 200000) AS n"
    ).read_all()
    assert found.schema.types == [pa.decimal128(38, 20), pa.string()]
    assert (found["n"][0].as_py(), found["n"][-1].as_py()) == (1, Decimal("1e-20"))


@pytest.mark.parametrize(
    "value", ["'infinity'::date", "'-infinity'::date", "'infinity'::timestamp", "'-infinity'::timestamptz"]
)
def test_infinity_is_not_read_as_some_date(postgres, value):
    with pytest.raises(WarehouseError):
        postgres.query(f"SELECT {value}").read_all()


@pytest.mark.parametrize("kind", ["postgres", "redshift"])
def test_null_safe_keys_are_hashed(request, kind):
    with open_warehouse(request.getfixturevalue(f"{kind}_conn")) as warehouse:
        write(warehouse, Merge(["k"]), k=[None, 1])
        equal = warehouse.null_safe_equal("a.k", "b.k", StoredColumn("k", "bigint", pa.int64()))
        plan = warehouse.query(f"SET enable_mergejoin = off; EXPLAIN SELECT * FROM t a JOIN t b ON {equal}")
        assert "Hash Join" in plan.read_all()[0][0].as_py()


def test_a_procedure_cannot_put_a_value_in_the_error(postgres):
    with pytest.raises(WarehouseError, match="SQLSTATE 42501") as error:
        postgres.execute("DO $$ BEGIN RAISE 'no %', 'Zebulon' USING ERRCODE = '42501'; END $$")
    assert "Zebulon" not in str(error.value)


def test_limits_are_refused_before_any_write(postgres):
    with pytest.raises(ConfigurationError, match="limit of 63 bytes"):
        write(postgres, Replace(), **{"é" * 32: [1]})
    with pytest.raises(ConfigurationError, match="1,601 columns"):
        write(postgres, Replace(), **{f"c{n}": [1] for n in range(1601)})
    with pytest.raises(ConfigurationError, match="Use another"):
        postgres.drop(Table("t", metadata=Metadata(database="other")))


def test_a_lost_connection_fails_the_write_and_keeps_the_rows(postgres, postgres_conn):
    write(postgres, Replace(), a=[1])
    [pid] = one(postgres, "SELECT pg_backend_pid()")
    with open_warehouse(postgres_conn) as other:

        def batches():
            yield pa.record_batch({"a": [2]})
            other.execute("SELECT pg_terminate_backend(:pid, 5000)", {"pid": pid})
            yield pa.record_batch({"a": [3]})

        with pytest.raises(WarehouseError, match="connection"):
            postgres.write(
                T, pa.RecordBatchReader.from_batches(pa.schema({"a": pa.int64()}), batches()), Append()
            )
        assert one(other, "SELECT a FROM t") == (1,)


def test_a_tasks_timeout_cancels_the_statement(postgres):
    def time_out(*_):
        raise AirflowTaskTimeout

    previous = signal.signal(signal.SIGUSR1, time_out)
    threading.Timer(0.3, signal.pthread_kill, (threading.get_ident(), signal.SIGUSR1)).start()
    try:
        with pytest.raises(AirflowTaskTimeout):
            postgres.execute("CREATE TABLE t AS SELECT 1 AS n FROM pg_sleep(20)")
    finally:
        signal.signal(signal.SIGUSR1, previous)
    assert postgres.schema_of(T) is None


def test_extras_reach_the_server_and_a_failed_login_hides_the_password(add_connection, postgres_fields):
    extra = {"options": "-c search_path=it's", "cursor": "dictcursor"}
    with open_warehouse(add_connection("extras", **postgres_fields, extra=extra)) as warehouse:
        assert one(warehouse, "SHOW search_path") == ("it's",)
    wrong = add_connection("wrong", **{**postgres_fields, "schema": "absent"})
    with pytest.raises(WarehouseError, match='"absent" does not exist') as error, open_warehouse(wrong):
        pass
    assert postgres_fields["password"] not in str(error.value)


def test_a_nul_character_is_named_with_its_column(postgres_conn):
    with open_warehouse(postgres_conn) as warehouse:
        for values in (["Marker\0"], [["Marker\\\0"]]):
            with pytest.raises(CheckError, match="'Full Name' has a NUL character"):
                warehouse.write(Table("t"), pa.table({"Full Name": values}).to_reader(), Replace())
        assert warehouse.write(Table("t"), pa.table({"v": [["\\u0000"]]}).to_reader(), Replace()) == 1


def test_another_logins_ledger_does_not_stop_a_replace(postgres_conn):
    role = f"analyst_{uuid.uuid4().hex}"
    with open_warehouse(postgres_conn) as warehouse:
        warehouse.ledger(Table("t")).create()
        warehouse.execute(f"CREATE ROLE {role}; GRANT CREATE ON SCHEMA public TO {role}; SET ROLE {role}")
        for _ in range(2):
            assert warehouse.write(Table("t"), pa.table({"n": [1]}).to_reader(), Replace()) == 1


def test_money_keeps_its_cents_and_nested_arrays_are_not_flattened(postgres):
    query = "SELECT 12.5::money AS fee, ARRAY[1.5::money] AS fees, ARRAY[1, 2] AS a, 'x'::char(3) AS c"
    assert one(postgres, query) == (Decimal("12.50"), "{1.50}", [1, 2], "x")
    with pytest.raises(WarehouseError, match="'grid' has arrays of arrays"):
        one(postgres, "SELECT ARRAY[1] AS flat, ARRAY[[1, 2], [3, 4]] AS grid")
