"""PostgreSQL, by ADBC: rows go both ways as binary COPY."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from typing import Any, TypeVar

import adbc_driver_manager as adbc
import adbc_driver_postgresql
import pyarrow as pa
from adbc_driver_manager._reader import AdbcRecordBatchReader

from airflow_provider_edu.core.warehouses.columns import (
    JSON,
    SQL_TYPES,
    Columns,
    Stage,
    StoredColumn,
)
from airflow_provider_edu.core.warehouses.errors import Failure
from airflow_provider_edu.core.warehouses.numerics import with_decimals
from airflow_provider_edu.core.warehouses.pg_family import PostgresFamily, numeric_type
from airflow_provider_edu.core.warehouses.statements import Syntax
from airflow_provider_edu.core.warehouses.streams import recast, tuples
from airflow_provider_edu.exceptions import WarehouseError, needs_extra
from airflow_provider_edu.model import Table

T = TypeVar("T")

_SETTINGS = (
    "SET DateStyle = 'ISO'; SET standard_conforming_strings = on; "
    "SET default_transaction_isolation = 'read committed'; SET client_min_messages = error"
)
_ERROR_FIELDS = {
    b"PG_DIAG_SQLSTATE": "C",
    b"PG_DIAG_MESSAGE_PRIMARY": "M",
    b"PG_DIAG_MESSAGE_DETAIL": "D",
    b"PG_DIAG_STATEMENT_POSITION": "P",
    b"PG_DIAG_CONTEXT": "W",
    b"PG_DIAG_TABLE_NAME": "t",
    b"PG_DIAG_COLUMN_NAME": "c",
    b"PG_DIAG_CONSTRAINT_NAME": "n",
}
_QUERIES = ("SELECT", "WITH", "VALUES", "TABLE")
_NO_SUBQUERIES = ("SHOW", "EXPLAIN", "CALL", "FETCH")
_BATCH_BYTES = 2 << 20


class Postgres(PostgresFamily):
    """A PostgreSQL database, with the fields and extras of the official hook."""

    syntax = Syntax(binary="DECODE('{}', 'hex')", has_arrays=True)
    max_name_bytes = 63
    max_precision = 76
    stores_nul = False
    writes_in_one_transaction = True
    sql_types = {**SQL_TYPES, JSON: "JSONB"}

    def _connect(self, resources: ExitStack) -> None:
        options = self._login()
        quoted_options = (
            "{}='{}'".format(name, re.sub(r"['\\]", r"\\\g<0>", str(value)))
            for name, value in options.items()
            if value not in (None, "")
        )
        database = resources.enter_context(adbc_driver_postgresql.connect(" ".join(quoted_options)))
        self._db = resources.enter_context(adbc.AdbcConnection(database))
        self._statement: adbc.AdbcStatement | None = None
        resources.callback(self._abandon)
        self._thread = resources.enter_context(ThreadPoolExecutor(1, thread_name_prefix="edu-postgres"))
        self._run(_SETTINGS)
        self.database = options["dbname"] or self._rows("SELECT current_database()")[0][0]

    def _login(self) -> dict[str, Any]:
        connection, extra = self.connection, self.connection.extra_dejson
        login = (connection.login, connection.password, connection.port)
        if extra:
            with needs_extra("postgres"):
                from airflow.providers.postgres.hooks.postgres import PostgresHook
            if extra.get("iam"):
                login = PostgresHook(self.conn_id).get_iam_token(connection)
            extra = {name: extra[name] for name in extra.keys() - PostgresHook.ignored_extra_options}
        return {
            "host": connection.host,
            "dbname": connection.schema,
            **dict(zip(("user", "password", "port"), login, strict=True)),
            "connect_timeout": 60,
            "keepalives_idle": 60,
            **extra,
            "client_encoding": "UTF8",
        }

    def _abandon(self) -> None:
        """Close the statement whose rows were streaming."""
        if self._statement:
            self._statement.close()
            self._statement = None

    def _prepared(self, sql: str | None = None, **options: str) -> adbc.AdbcStatement:
        self._abandon()
        self._statement = statement = adbc.AdbcStatement(self._db)
        statement.set_options(**options)
        if sql:
            statement.set_sql_query(sql)
        return statement

    def _wait(self, call: Callable[[], T]) -> T:
        """Call the driver on another thread, so that a task's timeout or end can cancel the statement."""
        outcome = self._thread.submit(call)
        try:
            return outcome.result()
        finally:
            while self._statement and not outcome.done():
                with suppress(adbc.Error):
                    self._statement.cancel()
                wait([outcome], timeout=1)

    def _run(self, statement: str) -> None:
        self._wait(self._prepared(statement).execute_update)

    def _reader(self, sql: str, *, copy: bool) -> pa.RecordBatchReader:
        options = {
            "adbc.postgresql.use_copy": str(copy).lower(),
            "adbc.postgresql.batch_size_hint_bytes": str(_BATCH_BYTES),
        }
        stream, _ = self._wait(self._prepared(sql, **options).execute_query)
        # The reader of ADBC's own DB-API. Arrow's would lose the SQLSTATE of an error among the rows.
        return AdbcRecordBatchReader._import_from_c(stream.address)

    def _rows(self, statement: str) -> list[tuple[Any, ...]]:
        return list(tuples(self._reader(statement, copy=False).read_all().to_batches()))

    def _fetch(self, statement: str) -> pa.RecordBatchReader | None:
        described = pa.schema(self._wait(self._prepared(statement).execute_schema))
        if not described.names:
            self._run(statement)
            return None
        is_query = self.syntax.verb(statement) in _QUERIES
        names = described.names
        if self.syntax.verb(statement) not in _NO_SUBQUERIES and (query := _readable(statement, described)):
            statement, is_query = query, True
            described = pa.schema(self._wait(self._prepared(statement).execute_schema))
        reader = self._reader(statement, copy=is_query)
        fields = [pa.field(name, _arrow_type(field)) for name, field in zip(names, described, strict=False)]
        unsized = [
            i for i, field in enumerate(fields) if field.type == pa.string() and _is_numeric(described[i])
        ]

        def batches() -> Iterator[pa.RecordBatch]:
            with suppress(StopIteration):
                while True:
                    yield _unwrapped(self._wait(reader.read_next_batch), names)

        typed = recast(pa.schema(fields), batches())
        return with_decimals(typed.schema, typed, unsized)

    def _failure(self, error: Exception, sql: str) -> Failure:
        details = getattr(error, "details", None) or ()
        fields = {_ERROR_FIELDS[k]: v.decode(errors="replace") for k, v in details if k in _ERROR_FIELDS}
        if not fields and re.search(r"server closed the connection|no connection to the server", str(error)):
            fields = {"C": "08006", "M": "the connection was lost"}
        return self._server_failure(type(error).__name__, fields)

    def _load(self, table: Table, columns: Sequence[StoredColumn], rows: pa.RecordBatchReader) -> None:
        [(schema,)] = self._rows(
            f"SELECT nspname FROM pg_namespace n JOIN pg_class c ON n.oid = relnamespace "
            f"WHERE c.oid = {self._oid(table)}"
        )
        options = {
            "adbc.ingest.target_db_schema": schema,
            "adbc.ingest.target_table": table.name,
            "adbc.ingest.mode": "adbc.ingest.mode.append",
        }
        statement = self._prepared(**options)
        statement.bind_stream(rows)
        statement.execute_update()

    def stage_for(self, table: Table, name: str, *, may_replace: bool) -> tuple[Table, str]:
        return (Table(name, metadata=table.metadata), "TABLE") if may_replace else (Table(name), "TEMP TABLE")

    def lock(self, table: Table, ledger: Table | None) -> None:
        # An advisory lock can be had on a table that doesn't exist yet, and doesn't hold up readers.
        schema, name = self._spelled(table.metadata.schema, "current_schema()"), self._spelled(table.name, "")
        self.run(f"SELECT pg_advisory_xact_lock(hashtext({schema}), hashtext({name}))")

    def null_safe_equal(self, left: str, right: str, column: StoredColumn) -> str:
        # IS NOT DISTINCT FROM would compare every row with every other.
        value = self.sql_types[pa.string()] if column.is_text else column.sql_type
        return f"ARRAY[CAST({left} AS {value})] = ARRAY[CAST({right} AS {value})]"

    def replace(self, table: Table, existing: Columns, stage: Stage) -> None:
        if existing and not self._is_like(table, stage.table):
            self._refill(table, existing, stage, "TRUNCATE")
            return
        self.run(f"DROP TABLE IF EXISTS {self.identifier(table)}")
        self.run(f"ALTER TABLE {stage.sql} RENAME TO {self.quote(table.name)}")

    def _is_like(self, table: Table, new: Table) -> bool:
        """Tell whether a table has nothing that a new one lacks, so that it can simply make way."""
        traits = "relkind, relnamespace, relowner, relacl::text, reloptions, relrowsecurity, relpersistence"
        traits += ", reltablespace, relreplident, relispartition"
        old = self._oid(table)
        [(alike,)] = self.rows(
            f"SELECT NOT EXISTS (SELECT {traits} FROM pg_class WHERE oid = {old} "
            f"EXCEPT SELECT {traits} FROM pg_class WHERE oid = {self._oid(new)}) "
            f"AND NOT EXISTS (SELECT FROM {self._dependents(table)}) "
            f"AND NOT EXISTS (SELECT FROM pg_inherits WHERE inhrelid = {old}) "
            f"AND NOT EXISTS (SELECT FROM pg_description WHERE objoid = {old}) "
            f"AND NOT EXISTS (SELECT FROM pg_publication WHERE puballtables) "
            f"AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = {old} AND attnum > 0 "
            "AND (attnotnull OR attacl IS NOT NULL))"
        )
        return bool(alike)

    def _retype(self, table: Table, old: StoredColumn, new: StoredColumn) -> None:
        self.run(f"ALTER TABLE {self.identifier(table)} ALTER {old.sql} TYPE {new.sql_type} USING NULL")


def _type_name(field: pa.Field) -> bytes:
    return (field.metadata or {}).get(b"POSTGRESQL:type", b"")


def _is_numeric(field: pa.Field) -> bool:
    return _type_name(field) == b"numeric"


def _cast(field: pa.Field) -> str:
    """Return the cast for a column that the driver would give as raw bytes, in cents, or padded."""
    if _type_name(field) in (b"money", b"_money"):
        return "::numeric[]::text" if pa.types.is_list(field.type) else "::numeric"
    kind = field.type.value_type if pa.types.is_list(field.type) else field.type
    is_raw = isinstance(kind, pa.BaseExtensionType) and kind != JSON and not _is_numeric(field)
    is_bytes = kind == pa.binary() and _type_name(field) != b"bytea"
    return "::text" if is_raw or is_bytes or _type_name(field) == b"bpchar" else ""


def _readable(statement: str, described: pa.Schema) -> str | None:
    """Return a query that casts a statement's columns and flags arrays that the driver would flatten."""
    casts = list(map(_cast, described))
    flags = [
        f'CASE WHEN array_ndims("{position}") > 1 THEN {position} END'
        for position, field in enumerate(described)
        if pa.types.is_list(field.type) and not casts[position]
    ]
    if not (flags or any(casts)):
        return None
    aliases = [f'"{position}"' for position in range(len(casts))]
    values = [*map(str.__add__, aliases, casts), *flags]
    return f"WITH q ({', '.join(aliases)}) AS (\n{statement}\n) SELECT {', '.join(values)} FROM q"


def _arrow_type(field: pa.Field) -> pa.DataType:
    if not _is_numeric(field):
        return field.type
    return numeric_type(int(field.metadata.get(b"POSTGRESQL:typmod", -1))) or pa.string()


def _unwrapped(batch: pa.RecordBatch, names: list[str]) -> pa.RecordBatch:
    """Return the rows without the columns that :func:`_readable` has added, which must all be null."""
    for nested in batch.columns[len(names) :]:
        if nested.null_count < len(nested):
            name = names[nested.drop_null()[0].as_py()]
            raise WarehouseError(f"Column {name!r} has arrays of arrays. Select to_json() of it")
    arrays = [array.storage if isinstance(array.type, pa.OpaqueType) else array for array in batch.columns]
    return pa.record_batch(arrays[: len(names)], names=names)
