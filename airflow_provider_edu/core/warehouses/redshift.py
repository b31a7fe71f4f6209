"""Redshift, through the official hook. Rows go in as Parquet, by way of S3."""

from __future__ import annotations

import string
import uuid
from binascii import unhexlify
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from airflow.providers.amazon.aws.hooks.redshift_sql import RedshiftSQLHook

from airflow_provider_edu.core.warehouses.columns import (
    JSON,
    SQL_TYPES,
    TIME,
    TIMESTAMP,
    TIMESTAMPTZ,
    Columns,
    Stage,
    StoredColumn,
    declarations,
    names,
)
from airflow_provider_edu.core.warehouses.cursors import from_pages
from airflow_provider_edu.core.warehouses.database import keep_quiet
from airflow_provider_edu.core.warehouses.errors import Failure, StatementError
from airflow_provider_edu.core.warehouses.pg_family import PostgresFamily, numeric_type
from airflow_provider_edu.core.warehouses.redshift_staging import Staging
from airflow_provider_edu.core.warehouses.statements import Syntax
from airflow_provider_edu.core.warehouses.writing import STAGE_PREFIX
from airflow_provider_edu.exceptions import CheckError
from airflow_provider_edu.model import Table

MAX_TEXT_BYTES = 65_535
_PAGE_ROWS = 1000  # The most that a cluster of one node gives at a time.
_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_CHAR, _NUMERIC, _VARBYTE = 1042, 1700, 6551
_RESULT_TYPES = {
    16: pa.bool_(),
    20: pa.int64(),
    21: pa.int16(),
    23: pa.int32(),
    700: pa.float32(),
    701: pa.float64(),
    1082: pa.date32(),
    1083: TIME,
    1114: TIMESTAMP,
    1184: TIMESTAMPTZ,
    4000: JSON,
    _VARBYTE: pa.binary(),
    **dict.fromkeys([25, _CHAR, 1043], pa.string()),
}
# Types that COPY can't take from Parquet: what is sent instead, its column, and the way back.
_DETOURS = {
    JSON: (pa.binary(), "VARBYTE(16777216)", "JSON_PARSE({})"),
    TIME: (pa.string(), "VARCHAR(32)", "CAST({} AS TIME)"),
}


class Redshift(PostgresFamily):
    """A Redshift database, provisioned or serverless."""

    syntax = Syntax(
        backslash_escapes=True, runs_alone=r"^\w+ (DATABASE|EXTERNAL)\b|^ALTER TABLE .*\b(ALTER|APPEND)\b"
    )
    max_name_bytes = 127
    sizes_text_in_bytes = True
    sql_types = {
        **SQL_TYPES,
        pa.string(): f"VARCHAR({MAX_TEXT_BYTES})",
        pa.binary(): "VARBYTE(16777216)",
        JSON: "SUPER",
    }

    def _connect(self, resources: ExitStack) -> None:
        keep_quiet("redshift_connector")
        self._db = resources.enter_context(closing(RedshiftSQLHook(self.conn_id).get_conn()))
        self._db.autocommit = True
        # The driver would leave bytes as hexadecimal text, or take them for UTF-8.
        self._db.redshift_types[_VARBYTE] = (0, lambda data, at, size: unhexlify(data[at : at + size]))
        self._ending_cursor: str | None = None
        self._user_began = False
        self.database = self.connection.schema or self._rows("SELECT current_database()")[0][0]

    def _execute(self, statement: str) -> Any:
        if ending := self._ending_cursor:
            self._ending_cursor = None
            with suppress(Exception):  # After a failed fetch, that is the error to tell.
                self._db.cursor().execute(ending)
        return self._db.cursor().execute(statement)

    def _run(self, statement: str) -> None:
        self._execute(statement)

    def _rows(self, statement: str) -> list[tuple[Any, ...]]:
        return list(map(tuple, self._execute(statement).fetchall()))

    def _fetch(self, statement: str) -> pa.RecordBatchReader | None:
        words = self.syntax.words(statement)
        verb = self.syntax.verb(statement)
        self._user_began = self.syntax.is_open_after(statement, self._user_began)
        if verb not in ("SELECT", "WITH") or words & {"INTO", "UPDATE", "DELETE"}:
            cursor = self._execute(statement)
            return _reader(cursor, iter([cursor.fetchall()])) if cursor.description else None
        # The driver holds a whole result in memory. A server's cursor doesn't, but needs a transaction.
        name, in_transaction = f"edu_{uuid.uuid4().hex}", self.in_transaction or self._user_began
        self._execute(f"DECLARE {name} CURSOR FOR {statement}" if in_transaction else "BEGIN")
        self._ending_cursor = f"CLOSE {name}" if in_transaction else "COMMIT"
        cursor = self._db.cursor()
        if not in_transaction:
            cursor.execute(f"DECLARE {name} CURSOR FOR {statement}")
        fetch = f"FETCH FORWARD {_PAGE_ROWS} FROM {name}"
        cursor.execute(fetch)

        def pages() -> Iterator[Sequence[Any]]:
            yield (page := cursor.fetchall())
            while len(page) == _PAGE_ROWS:
                yield (page := cursor.execute(fetch).fetchall())

        return _reader(cursor, pages())

    def _failure(self, error: Exception, sql: str) -> Failure:
        fields = error.args[0] if error.args and isinstance(error.args[0], dict) else {}
        # The letters c, n and t are Redshift's own, not the protocol's column, constraint and table.
        return self._server_failure(type(error).__name__, {k: v for k, v in fields.items() if k.isupper()})

    def stored_name(self, name: str) -> str:
        return super().stored_name(name).translate(_LOWER)

    def column_for(self, field: pa.Field) -> StoredColumn:
        column, sizes = super().column_for(field), field.metadata or {}
        size = int(sizes.get(b"max_bytes", 0)) or 4 * int(sizes.get(b"max_length", 0))
        if not (size and column.is_text):
            return column
        return StoredColumn.parse(column.name, f"VARCHAR({min(size, MAX_TEXT_BYTES)})", self.arrow_types)

    def cast(self, value: str, source: StoredColumn, target: StoredColumn) -> str:
        if source.is_text and target.type == JSON:
            return f"JSON_PARSE({value})"
        if source.type == JSON and target.is_text:
            return f"JSON_SERIALIZE({value})"
        if source.type == pa.bool_() and target.is_text:
            return f"CASE WHEN {value} THEN 'true' WHEN NOT {value} THEN 'false' END"
        if source.is_text and target.type == pa.bool_():
            return f"CASE LOWER({value}) WHEN 'true' THEN TRUE WHEN 'false' THEN FALSE END"
        return super().cast(value, source, target)

    def null_safe_equal(self, left: str, right: str, column: StoredColumn) -> str:
        filler = "'2000-01-01 00:00:00'" if pa.types.is_temporal(column.type) else "'0'"
        return (
            f"COALESCE({left}, {filler}) = COALESCE({right}, {filler}) "
            f"AND ({left} IS NULL) = ({right} IS NULL)"
        )

    def add_column(self, table: Table, column: StoredColumn) -> None:
        try:
            self.run(f"ALTER TABLE {self.identifier(table)} ADD COLUMN {declarations([column])}")
        except StatementError as error:
            if error.sqlstate != "42701" or self.in_transaction:
                raise

    def widen(self, table: Table, columns: Columns, stage: Stage) -> Columns:
        narrow = [
            (column, staged)
            for key, staged in stage.columns.items()
            if (column := columns.get(key))
            and column.sql_type.startswith("character varying")
            and staged.is_text
            and (staged.length or MAX_TEXT_BYTES) > (column.length or MAX_TEXT_BYTES)
        ]
        if not narrow:
            return columns
        longest = ", ".join(f"COALESCE(MAX(OCTET_LENGTH({staged.sql})), 0)" for _, staged in narrow)
        [sizes] = self.rows(f"SELECT {longest} FROM {stage.sql}")
        for (column, staged), size in zip(narrow, sizes, strict=True):
            if size > column.length:
                # Room to spare, since each change locks the table.
                wider = min(max(2 * size, 256), staged.length or MAX_TEXT_BYTES)
                self.run(
                    f"ALTER TABLE {self.identifier(table)} ALTER COLUMN {column.sql} TYPE VARCHAR({wider})"
                )
        return self.columns_of(table)

    def _load(self, table: Table, columns: Sequence[StoredColumn], rows: pa.RecordBatchReader) -> None:
        staging, stage = Staging(self.connection), self.identifier(table)
        plans = [_DETOURS.get(c.type, (c.type, c.sql_type, "{}")) for c in columns]
        schema = pa.schema((f"c{i}", plan[0]) for i, plan in enumerate(plans))
        sent = pa.RecordBatchReader.from_batches(schema, (_as_sent(batch, columns, schema) for batch in rows))
        landing = stage if all(c.type not in _DETOURS for c in columns) else self.quote(f"{table.name}_sent")
        with staging.manifest(table.name, sent, self._temporary_tables) as manifest:
            if not manifest:
                return
            if landing != stage:
                declared = ", ".join(f"c{i} {plan[1]}" for i, plan in enumerate(plans))
                self._run(f"CREATE TEMP TABLE {landing} ({declared})")
            role = self.syntax.literal(staging.iam_role) if staging.iam_role else "default"
            self._run(
                f"COPY {landing} FROM {self.syntax.literal(manifest)} IAM_ROLE {role} "
                "FORMAT AS PARQUET MANIFEST"
            )
        if landing != stage:
            values = ", ".join(plan[2].format(f"c{i}") for i, plan in enumerate(plans))
            self._run(f"INSERT INTO {stage} ({names(columns)}) SELECT {values} FROM {landing}")
            self._run(f"DROP TABLE {landing}")

    def _temporary_tables(self) -> set[str]:
        query = f"SELECT relname FROM pg_class WHERE relname LIKE '{STAGE_PREFIX}%'"
        return {name for (name,) in self._rows(query)}

    def stage_for(self, table: Table, name: str, *, may_replace: bool) -> tuple[Table, str]:
        return Table(name), "TEMP TABLE"

    def lock(self, table: Table, ledger: Table | None) -> None:
        # Locking before any read keeps loads that share a ledger from failing as not serializable.
        self.run(f"LOCK {', '.join(self.identifier(each) for each in (table, ledger) if each)}")

    def replace(self, table: Table, existing: Columns, stage: Stage) -> None:
        granted = self.count(f"pg_class WHERE oid = {self._oid(table)} AND relacl IS NOT NULL")
        if granted or self.count(self._dependents(table)):
            self._refill(table, existing, stage, "DELETE FROM")  # TRUNCATE would commit.
            return
        self.run(f"DROP TABLE {self.identifier(table)}")
        self.create(table, stage.columns)
        self.run(f"INSERT INTO {self.identifier(table)} SELECT * FROM {stage.sql}")

    def _retype(self, table: Table, old: StoredColumn, new: StoredColumn) -> None:
        # ALTER COLUMN can't run in a transaction, and a table can't be without columns.
        alter = f"ALTER TABLE {self.identifier(table)}"
        self.run(f"{alter} RENAME COLUMN {old.sql} TO _edu_retyped")
        self.add_column(table, new)
        self.run(f"{alter} DROP COLUMN _edu_retyped")


def _as_sent(batch: pa.RecordBatch, columns: Sequence[StoredColumn], schema: pa.Schema) -> pa.RecordBatch:
    for array, column in zip(batch.columns, columns, strict=True):
        # COPY would refuse it too, but name the column only in a system table, beside the value.
        if column.length and (pc.max(pc.binary_length(array)).as_py() or 0) > column.length:
            raise CheckError(f"Column {column.name!r} has text of over {column.length:,} bytes, its limit")
    arrays = [
        getattr(array, "storage", array).cast(t) for array, t in zip(batch.columns, schema.types, strict=True)
    ]
    return pa.record_batch(arrays, schema)


def _reader(cursor: Any, pages: Iterator[Sequence[Any]]) -> pa.RecordBatchReader:
    described = cursor.ps["row_desc"]  # The public description has no sizes.
    declared = [_result_type(column["type_oid"], column["type_modifier"]) for column in described]
    reader = from_pages([column[0] for column in cursor.description], filter(None, pages), declared)
    padded = [i for i, column in enumerate(described) if column["type_oid"] == _CHAR]

    def trimmed() -> Iterator[pa.RecordBatch]:
        for batch in reader:
            for i in padded:
                batch = batch.set_column(i, batch.field(i), pc.utf8_rtrim(batch[i], " "))
            yield batch

    return pa.RecordBatchReader.from_batches(reader.schema, trimmed())


def _result_type(oid: int, modifier: int) -> pa.DataType | None:
    return numeric_type(modifier) if oid == _NUMERIC else _RESULT_TYPES.get(oid)
