"""The seam between the provider and a warehouse. A backend gives types, bulk loading and reading."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

import pyarrow as pa

from airflow_provider_edu.core.warehouses.columns import (
    ARROW_TYPES,
    SQL_TYPES,
    Columns,
    Stage,
    StoredColumn,
    by_name,
    declarations,
    quoted,
)
from airflow_provider_edu.core.warehouses.database import Database
from airflow_provider_edu.core.warehouses.errors import StatementError
from airflow_provider_edu.core.warehouses.incoming import Incoming
from airflow_provider_edu.core.warehouses.ledger import Ledger, LedgerEntry
from airflow_provider_edu.core.warehouses.modes import Mode, ReplaceScope
from airflow_provider_edu.core.warehouses.streams import spooled
from airflow_provider_edu.core.warehouses.writing import Source, Write
from airflow_provider_edu.exceptions import ConfigurationError, WarehouseError
from airflow_provider_edu.model import Metadata, Table


class Warehouse(Database):
    """A database that tables are written to."""

    max_columns: int | None = None
    max_name_bytes: int | None = None
    max_precision = 38
    #: Whether bounded text is measured in bytes. Such columns are widened by ``add_columns``.
    sizes_text_in_bytes = False
    #: Whether text may hold a NUL character.
    stores_nul = True
    #: Whether a whole write, DDL and bulk load included, is one transaction.
    writes_in_one_transaction = False
    sql_types: Mapping[pa.DataType, str] = SQL_TYPES
    arrow_types: dict[str, pa.DataType] = ARROW_TYPES

    in_transaction = False

    def quote(self, column: str) -> str:
        """Spell a column's name for SQL."""
        return quoted(self.stored_name(column))

    def identifier(self, table: Table) -> str:
        """Spell a table's name for SQL."""
        if not table.name:
            raise ConfigurationError("The table has no name yet. A temporary one gets it from its task")
        return ".".join([*self._qualifiers(table.metadata), self.quote(table.name)])

    def schema_of(self, table: Table) -> pa.Schema | None:
        """Return a table's columns, or None if it is missing. Bounded text has its limit in metadata."""
        limit = "max_bytes" if self.sizes_text_in_bytes else "max_length"
        fields = [
            pa.field(self.batch_name(c.name), c.type, metadata={limit: str(c.length)} if c.length else None)
            for c in self.columns_of(table).values()
        ]
        return pa.schema(fields) if fields else None

    def execute(self, sql: str, parameters: Mapping[str, Any] | None = None) -> pa.RecordBatchReader | None:
        """Run statements to their end, and return the rows of the last, if it has any."""
        rows = self._run_all(sql, parameters)
        return None if rows is None else pa.RecordBatchReader.from_batches(rows.schema, spooled(rows))

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Commit what the block does, or nothing if it raises. Inside another, it joins that one."""
        if self.in_transaction:
            yield
            return
        self.run("BEGIN")
        self.in_transaction = True
        try:
            yield
            self.run("COMMIT")
        except BaseException:
            with suppress(WarehouseError):  # A lost connection rolls back by itself.
                self.run("ROLLBACK")
            raise
        finally:
            self.in_transaction = False

    def write(
        self,
        table: Table,
        source: Source,
        mode: Mode,
        *,
        add_columns: bool = False,
        before_publish: Callable[[int, int], None] | None = None,
        record: Callable[[], Sequence[LedgerEntry]] | None = None,
        redoes: Sequence[LedgerEntry] = (),
    ) -> int:
        """
        Stage rows, publish them in one transaction, and return how many were staged.

        :param table: The target. It is created if it is missing, and so is its schema.
        :param source: Rows, or a table or a query in this warehouse.
        :param mode: How the rows are published.
        :param add_columns: Whether new columns are added and missing ones left null, rather than refused.
        :param before_publish: Is told how many rows are staged and how many they replace, and may raise.
        :param record: Gives the ledger's entries once the source is read. They commit with the rows.
        :param redoes: The entries of an earlier load that this one takes the place of. Unless ``mode`` is
            safe to repeat, the table must have none of the rows.
        :raises AlreadyLoaded: If the ledger has those entries' load already, or the table all the rows that
            are to be redone. Nothing is published then.
        """
        return Write(self, table, mode, add_columns, before_publish, record, redoes).run(source)

    def drop(self, table: Table) -> None:
        """Drop a table if it exists, and with it what the ledger says of it."""
        if self.columns_of(table):
            with self.transaction() if self.writes_in_one_transaction else nullcontext():
                self.run(f"DROP TABLE IF EXISTS {self.identifier(table)}")
                self.ledger(table).forget()

    def tables(self, metadata: Metadata, prefix: str = "") -> list[Table]:
        """List a schema's tables whose names begin with ``prefix``."""
        found = sorted(self.batch_name(name) for (name,) in self.rows(self._tables_query(metadata)))
        return [Table(name, self.conn_id, metadata) for name in found if name.startswith(prefix)]

    def has_rows(self, table: Table, scope: Mapping[str, object] | None = None) -> bool:
        """Tell whether a table has any row, or any with a scope's values in the columns that it has."""
        columns = self.columns_of(table)
        known = {name: value for name, value in (scope or {}).items() if name.lower() in columns}
        return bool(columns) and self.any_in(self.rows_in(table, columns, ReplaceScope(known)))

    def ledger(self, table: Table) -> Ledger:
        """Return the record of a table's loads."""
        return Ledger(self, table)

    # What follows is for this package. Its SQL is complete: one statement, with nothing left to bind.

    def run(self, statement: str) -> None:
        """Run a statement for its effect."""
        with self._calling(statement):
            self._run(statement)

    def rows(self, statement: str) -> list[tuple[Any, ...]]:
        """Return the few rows of a query."""
        with self._calling(statement):
            return self._rows(statement)

    def count(self, rows: str) -> int:
        """Count the rows of a FROM clause."""
        return int(self.rows(f"SELECT COUNT(*) FROM {rows}")[0][0])

    def any_in(self, rows: str) -> bool:
        """Tell whether a FROM clause has a row."""
        return bool(self.rows(f"SELECT 1 AS found FROM {rows} LIMIT 1"))

    def rows_in(self, table: Table, columns: Columns, scope: ReplaceScope) -> str:
        """Spell a scope's rows as a FROM clause."""
        conditions = [f"({scope.condition}\n)"] if scope.condition else []
        for name, value in scope.scope.items():
            column = columns[name.lower()]
            # Against a number, DuckDB and Snowflake would take the codes 0123 and 123 for the same.
            literal = self.syntax.literal(str(value) if column.is_text else value)
            conditions.append(f"{column.sql} IS NULL" if value is None else f"{column.sql} = {literal}")
        return self.identifier(table) + (f" WHERE {' AND '.join(conditions)}" if conditions else "")

    def reads(self, sql: str, table: Table) -> bool:
        """Tell whether SQL may read a table, going by the names in it."""
        found = self.syntax.qualifiers(sql, table.name)
        return "" in found or bool(
            found and (table.metadata.schema or self._default_schema()).lower() in found
        )

    def may_delete_from(self, table: Table) -> bool:
        """Tell whether the login may read and delete the rows of a table that it can see."""
        return True

    def stored_name(self, name: str) -> str:
        """Return a name as the warehouse keeps it."""
        if self.max_name_bytes and len(name.encode()) > self.max_name_bytes:
            raise ConfigurationError(f"The name {name!r} is over the limit of {self.max_name_bytes} bytes")
        return name

    def batch_name(self, stored_name: str) -> str:
        """Return a name as our batches spell it."""
        return stored_name

    def canonical_name(self, name: str) -> str:
        """Return the one spelling of all those that name the same table."""
        return self.batch_name(self.stored_name(name))

    def columns_of(self, table: Table) -> Columns:
        """Return a table's columns. A missing table has none."""
        return by_name(
            StoredColumn.parse(name, kind, self.arrow_types) for name, kind in self._describe(table)
        )

    def column_for(self, field: pa.Field) -> StoredColumn:
        """Return the column that we would create for a field."""
        if pa.types.is_decimal(field.type):
            sql_type = f"DECIMAL({field.type.precision},{field.type.scale})"
        elif not (sql_type := self.sql_types.get(field.type, "")):
            raise ConfigurationError(f"Column {field.name!r} has type {field.type}, which can't be stored")
        return StoredColumn.parse(self.stored_name(field.name), sql_type, self.arrow_types)

    def cast(self, value: str, source: StoredColumn, target: StoredColumn) -> str:
        """Spell a conversion. Text is never cut to a length."""
        return f"CAST({value} AS {self.sql_types[pa.string()] if target.is_text else target.sql_type})"

    def null_safe_equal(self, left: str, right: str, column: StoredColumn) -> str:
        """Spell an equality under which nulls match, in a form that the warehouse can hash."""
        return f"{left} IS NOT DISTINCT FROM {right}"

    def create(self, table: Table, columns: Columns) -> None:
        """Create a table, unless another session just has."""
        self._create(
            f"CREATE TABLE IF NOT EXISTS {self.identifier(table)} ({declarations(columns.values())})"
        )

    def create_schema(self, metadata: Metadata) -> None:
        """Create a schema if it is missing. Looking first spares the login a privilege."""
        if metadata.schema and not self._has_schema(metadata):
            self._create(f"CREATE SCHEMA IF NOT EXISTS {'.'.join(self._qualifiers(metadata))}")

    def add_column(self, table: Table, column: StoredColumn) -> None:
        """Add a column, unless another session just has."""
        self.run(f"ALTER TABLE {self.identifier(table)} ADD COLUMN IF NOT EXISTS {declarations([column])}")

    def widen(self, table: Table, columns: Columns, stage: Stage) -> Columns:
        """Make room for the staged text, where ``sizes_text_in_bytes``, and return the columns."""
        return columns

    def load(self, table: Table, columns: Sequence[StoredColumn], rows: Incoming) -> None:
        """Add rows to a table in bulk. An error from their source is raised as it is."""
        try:
            with self._calling(f"{self.identifier(table)} {declarations(columns)}"):
                self._load(table, columns, rows.batches([column.name for column in columns]))
        except Exception:
            if rows.error is None:
                raise
        if rows.error is not None:
            raise rows.error

    def _create(self, statement: str) -> None:
        try:
            self.run(statement)
        except StatementError as error:
            # IF NOT EXISTS doesn't see what another session is creating, and fails once that commits.
            if self.in_transaction or error.sqlstate not in ("23505", "42P06", "42P07", "42710"):
                raise
            self.run(statement)

    def _qualifiers(self, metadata: Metadata) -> list[str]:
        if metadata.database and not metadata.schema:
            return [self.quote(metadata.database), self.quote(self._default_schema())]
        return [self.quote(part) for part in (metadata.database, metadata.schema) if part]

    def _default_schema(self) -> str:
        return str(self.rows("SELECT CURRENT_SCHEMA()")[0][0] or "public")

    def _spelled(self, name: str | None, default: str) -> str:
        """Spell a name as a string to look for in a catalogue."""
        return self.syntax.literal(self.stored_name(name)) if name else default

    @abstractmethod
    def stage_for(self, table: Table, name: str, *, may_replace: bool) -> tuple[Table, str]:
        """Return where to stage rows for a table, and the kind of table to create there."""

    @abstractmethod
    def lock(self, table: Table, ledger: Table | None) -> None:
        """Wait for the table's other writers, and keep them out until this transaction ends."""

    @abstractmethod
    def replace(self, table: Table, existing: Columns, stage: Stage) -> None:
        """Give a table the stage's shape and rows at one stroke, keeping its views and grants."""

    @abstractmethod
    def _run(self, statement: str) -> None: ...

    @abstractmethod
    def _rows(self, statement: str) -> list[tuple[Any, ...]]: ...

    @abstractmethod
    def _load(self, table: Table, columns: Sequence[StoredColumn], rows: pa.RecordBatchReader) -> None: ...

    @abstractmethod
    def _describe(self, table: Table) -> list[tuple[Any, ...]]:
        """Return the name and type of each of a table's columns."""

    @abstractmethod
    def _has_schema(self, metadata: Metadata) -> bool: ...

    @abstractmethod
    def _tables_query(self, metadata: Metadata) -> str:
        """Return a query for the names of a schema's tables."""
