"""Snowflake, through the official hook. Rows go in as Parquet, by way of a temporary stage."""

from __future__ import annotations

import io
import re
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from typing import Any

import pyarrow as pa
from airflow.providers.snowflake.hooks.snowflake import SnowflakeHook
from snowflake.connector.constants import FIELD_ID_TO_NAME
from snowflake.connector.cursor import ResultMetadata
from snowflake.connector.errors import Error, NotSupportedError

from airflow_provider_edu.core.warehouses.base import Warehouse
from airflow_provider_edu.core.warehouses.columns import (
    ARROW_TYPES,
    JSON,
    SQL_TYPES,
    TIME,
    TIMESTAMP,
    TIMESTAMPTZ,
    Columns,
    Stage,
    StoredColumn,
    names,
    quoted,
)
from airflow_provider_edu.core.warehouses.cursors import from_pages
from airflow_provider_edu.core.warehouses.database import keep_quiet
from airflow_provider_edu.core.warehouses.errors import Failure, StatementError
from airflow_provider_edu.core.warehouses.snowflake_copy import PARQUET, copy_into, parquet_value
from airflow_provider_edu.core.warehouses.statements import Syntax
from airflow_provider_edu.core.warehouses.streams import send_as_parquet, settled
from airflow_provider_edu.core.warehouses.views import DependentViewError, redirected
from airflow_provider_edu.exceptions import CheckError, ConfigurationError, WarehouseError
from airflow_provider_edu.model import Metadata, Table

_MISSING = ("02000", "42S02")


class Snowflake(Warehouse):
    """A Snowflake account. Its DDL commits, so tables are shaped before the transaction that fills them."""

    syntax = Syntax(
        backslash_escapes=True,
        nested_comments=False,
        line_comment=r"(?:--|//)[^\r\n]*",
        dollar_tag="",
        binary="TO_BINARY('{}', 'HEX')",
    )
    max_name_bytes = 255
    sql_types = {
        **SQL_TYPES,
        **dict.fromkeys([pa.int16(), pa.int32(), pa.int64()], "NUMBER(38,0)"),
        **dict.fromkeys([pa.float32(), pa.float64()], "FLOAT"),
        pa.string(): "VARCHAR",
        pa.binary(): "BINARY",
        TIMESTAMP: "TIMESTAMP_NTZ",
        TIMESTAMPTZ: "TIMESTAMP_TZ",
        JSON: "VARIANT",
    }
    arrow_types = {**ARROW_TYPES, "NUMBER(38,0)": pa.int64(), "FLOAT": pa.float64(), "TEXT": pa.string()}

    def _connect(self, resources: ExitStack) -> None:
        keep_quiet("snowflake.connector")
        hook = SnowflakeHook(self.conn_id)
        hook.session_parameters = {
            **self.connection.extra_dejson.get("session_parameters", {}),
            "AUTOCOMMIT": True,
            "QUOTED_IDENTIFIERS_IGNORE_CASE": False,
        }
        self._db: Any = resources.enter_context(closing(hook.get_conn()))
        self._db.arrow_number_to_decimal_setter = True  # Or decimals would come as floats.

    def _run(self, statement: str) -> None:
        self._db.cursor().execute(statement)

    def _rows(self, statement: str) -> list[tuple[Any, ...]]:
        return list(self._db.cursor().execute(statement))

    def _fetch(self, statement: str) -> pa.RecordBatchReader | None:
        cursor = self._db.cursor().execute(statement)
        if self.syntax.is_command(statement):
            return None
        labels = [self.batch_name(column.name) for column in cursor.description]
        choices = list(map(self._choices, cursor.description))
        try:
            tables = cursor.fetch_arrow_batches()
        except NotSupportedError:  # SHOW and its like answer in JSON.
            return from_pages(labels, iter(lambda: cursor.fetchmany(10_000), []), [c[0] for c in choices])
        return settled(labels, (batch for table in tables for batch in table.to_batches()), choices)

    def _choices(self, column: ResultMetadata) -> list[pa.DataType]:
        """List the types that a column may need. Snowflake declares far more digits than most use."""
        name, scale = FIELD_ID_TO_NAME[column.type_code], column.scale or 0
        if name == "FIXED":
            precision = column.precision or 38
            decimal = pa.decimal128(precision, scale)
            return [decimal] if scale else [pa.int64()] if precision <= 18 else [pa.int64(), decimal]
        kind = pa.float64() if name == "REAL" else self.arrow_types.get(name, pa.string())
        if scale > 6 and kind in (TIME, TIMESTAMP, TIMESTAMPTZ):
            return [kind, pa.time64("ns") if kind == TIME else pa.timestamp("ns", kind.tz)]
        return [kind]

    def _failure(self, error: Exception, sql: str) -> Failure:
        if not isinstance(error, Error):
            return Failure(type(error).__name__)
        # From 100000 on are the errors met while reading rows, whatever their SQLSTATE.
        safe = 0 < error.errno < 100_000 or 390_000 <= error.errno < 400_000
        facts = [f"error {error.errno:06d}", f"query {error.sfqid}" if error.sfqid else ""]
        sqlstate = "" if error.sqlstate == "n/a" else error.sqlstate or ""
        return Failure(type(error).__name__, sqlstate, error.raw_msg or "", facts, safe)

    def stored_name(self, name: str) -> str:
        name = super().stored_name(name)
        return name.upper() if re.fullmatch(r"[a-z_][a-z0-9_$]*", name) else name

    def batch_name(self, stored_name: str) -> str:
        return stored_name.lower() if re.fullmatch(r"[A-Z_][A-Z0-9_$]*", stored_name) else stored_name

    def _default_schema(self) -> str:
        return self._db.schema or "PUBLIC"

    def _catalogue(self, metadata: Metadata, view: str) -> str:
        database = metadata.database or self._db.database
        if not database:
            raise ConfigurationError(
                f"Name a database in connection {self.conn_id!r} or in the table's metadata"
            )
        return f"{self.quote(database)}.INFORMATION_SCHEMA.{view}"

    def _describe(self, table: Table) -> list[tuple[Any, ...]]:
        try:
            return [row[:2] for row in self.rows(f"DESCRIBE TABLE {self.identifier(table)}")]
        except StatementError as error:
            if error.sqlstate not in _MISSING:
                raise
            return []

    def _has_schema(self, metadata: Metadata) -> bool:
        schemas = self._catalogue(metadata, "SCHEMATA")
        return bool(self.count(f"{schemas} WHERE schema_name = {self._spelled(metadata.schema, '')}"))

    def create_schema(self, metadata: Metadata) -> None:
        database, schema = self._db.database, self._db.schema
        super().create_schema(metadata)
        if database and schema and (database, schema) != (self._db.database, self._db.schema):
            self.run(f"USE SCHEMA {quoted(database)}.{quoted(schema)}")  # CREATE SCHEMA moved the session.

    def _tables_query(self, metadata: Metadata) -> str:
        schema = self._spelled(metadata.schema or self._default_schema(), "")
        return (
            f"SELECT table_name FROM {self._catalogue(metadata, 'TABLES')} "
            f"WHERE table_schema = {schema} AND table_type = 'BASE TABLE'"
        )

    def cast(self, value: str, source: StoredColumn, target: StoredColumn) -> str:
        if source.is_text and target.type == JSON:
            value = f"PARSE_JSON({value})"
        elif source.type == JSON and target.is_text:
            value = f"TO_JSON({value})"
        return super().cast(value, source, target)

    def _load(self, table: Table, columns: Sequence[StoredColumn], rows: pa.RecordBatchReader) -> None:
        stage = table.name if self._db.schema else self.identifier(table)
        # Columns go by position in the files, where names would need yet another kind of quoting.
        schema = pa.schema(
            (f"c{i}", pa.string() if t == JSON else t) for i, t in enumerate(rows.schema.types)
        )
        positional = (batch.rename_columns(schema.names).cast(schema) for batch in rows)

        def put(name: str, content: bytes) -> None:
            statement = f"PUT 'file://{name}' @{stage} AUTO_COMPRESS = FALSE OVERWRITE = TRUE"
            self._db.cursor().execute(statement, file_stream=io.BytesIO(content))

        self._run(f"CREATE TEMPORARY STAGE {stage}")
        try:
            if sent := send_as_parquet(pa.RecordBatchReader.from_batches(schema, positional), put):
                values = ", ".join(map(parquet_value, schema.names, columns))
                source = f"(SELECT {values} FROM @{stage}) {PARQUET}"
                loaded = copy_into(self, f"{self.identifier(table)} ({names(columns)})", source, None)
                if len(loaded) != len(sent):
                    raise WarehouseError(f"COPY found {len(loaded)} of the {len(sent)} files that were sent")
        finally:
            with suppress(Error):  # The session's end drops it too.
                self._run(f"DROP STAGE IF EXISTS {stage}")

    def stage_for(self, table: Table, name: str, *, may_replace: bool) -> tuple[Table, str]:
        return Table(name, metadata=table.metadata), "TEMPORARY TABLE"

    def lock(self, table: Table, ledger: Table | None) -> None:
        # There is no LOCK statement, but a DELETE takes the table's lock even if it finds no row.
        self.run(f"DELETE FROM {self.identifier(table)} WHERE 1 = 0")

    def replace(self, table: Table, existing: Columns, stage: Stage) -> None:
        # The ledger's entries follow a moment later. A retry in between only replaces the rows again.
        self.run("COMMIT")
        target = self.identifier(table)
        if self._has_policies(table):
            raise CheckError(
                f"Giving {table} a new shape would drop its masking or row access policies. "
                'Alter the table by hand, or keep its shape with if_exists="truncate"'
            )
        if broken := self._views_broken_by(table, stage):
            raise DependentViewError(table, broken)
        self.run(f"CREATE OR REPLACE TABLE {target} COPY GRANTS AS SELECT * FROM {stage.sql}")
        self.run("BEGIN")

    def _has_policies(self, table: Table) -> bool:
        name = self.syntax.literal(".".join(map(quoted, self._full_name(table))))
        function = self._catalogue(table.metadata, "POLICY_REFERENCES")
        try:
            return bool(
                self.count(f"TABLE({function}(REF_ENTITY_NAME => {name}, REF_ENTITY_DOMAIN => 'TABLE'))")
            )
        except StatementError as error:
            if error.sqlstate != "0A000":  # The standard edition has no policies.
                raise
            return False

    def _full_name(self, table: Table) -> tuple[str, ...]:
        place = table.metadata
        parts = (place.database or self._db.database, place.schema or self._default_schema(), table.name)
        return tuple(map(self.stored_name, parts))

    def _views_broken_by(self, table: Table, stage: Stage) -> list[str]:
        """Try each view of a table on the stage instead. Snowflake would find out only when one is read."""
        name = self._full_name(table)
        views, broken = self._catalogue(table.metadata, "VIEWS"), []
        for schema, view, definition in self.rows(
            f"SELECT table_schema, table_name, view_definition FROM {views} "
            f"WHERE CONTAINS(UPPER(view_definition), {self.syntax.literal(name[2].upper())})"
        ):
            trial = redirected(definition, (name[0], schema), name, stage.sql)
            width = trial and self._width(f"SELECT * FROM {'.'.join(map(quoted, (name[0], schema, view)))}")
            if trial and width and self._width(trial) != width:
                broken.append(f"{self.batch_name(schema)}.{self.batch_name(view)}")
        return broken

    def _width(self, query: str) -> int | None:
        """Count a query's columns, if it compiles."""
        try:
            return len(self.query(f"SELECT * FROM ({query}) AS trial LIMIT 0").schema)
        except StatementError as error:
            if not error.sqlstate.startswith(("42", "02", "22")):
                raise
            return None
