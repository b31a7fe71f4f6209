"""DuckDB, the embedded warehouse. One process at a time may open its file, so tasks take turns."""

from __future__ import annotations

import errno
import fcntl
import logging
import os
import re
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import tenacity
from airflow.providers.duckdb.hooks.duckdb import DuckDBHook

from airflow_provider_edu.core.ahead import behind
from airflow_provider_edu.core.warehouses.base import Warehouse
from airflow_provider_edu.core.warehouses.columns import (
    ARROW_TYPES,
    JSON,
    SQL_TYPES,
    Columns,
    Stage,
    StoredColumn,
    names,
    quoted,
    same_shape,
)
from airflow_provider_edu.core.warehouses.errors import Failure
from airflow_provider_edu.core.warehouses.statements import Syntax
from airflow_provider_edu.core.warehouses.streams import gathered, tuples
from airflow_provider_edu.core.warehouses.views import DependentViewError
from airflow_provider_edu.exceptions import ConfigurationError, WarehouseError
from airflow_provider_edu.model import Metadata, Table

log = logging.getLogger(__name__)

OUTSIDER_WAIT_SECONDS = 600
_BATCH_CELLS = 1_000_000
_INSERT_BYTES = 32 << 20
_ROW_GROUP = 122_880
_STREAMING_MB = 160
_STANDARD_TYPES = {"TIMESTAMP_S": "TIMESTAMP(0)", "TIMESTAMP_MS": "TIMESTAMP(3)"}
_DISK_FULL = [os.strerror(code) for code in (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)]
_SQLSTATES: dict[type, str] = {
    duckdb.ConversionException: "22000",
    duckdb.OutOfRangeException: "22003",
    duckdb.ConstraintException: "23000",
}
_ABOUT_THE_STATEMENT = (
    duckdb.BinderException,
    duckdb.CatalogException,
    duckdb.ParserException,
    duckdb.DependencyException,
    duckdb.IOException,
    duckdb.OutOfMemoryException,
    duckdb.PermissionException,
)
_turns: dict[tuple[Path, int, int], list[int]] = {}


@dataclass
class _Piece:
    """Rows to insert. One is used over and over, as a transaction holds on to all that was registered."""

    rows: pa.Table

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.rows.__arrow_c_stream__(requested_schema)


class DuckDB(Warehouse):
    """A DuckDB file, opened through the official hook."""

    # It can't index a table whose rows the same transaction has changed.
    syntax = Syntax(runs_alone=r"^CREATE (UNIQUE )?INDEX\b")
    writes_in_one_transaction = True
    sql_types = {**SQL_TYPES, JSON: "JSON"}
    arrow_types = {**ARROW_TYPES, "FLOAT": pa.float32()}

    def _connect(self, resources: ExitStack) -> None:
        no_downloads = {"autoinstall_known_extensions": False}
        hook = DuckDBHook(duckdb_conn_id=self.conn_id, autoinstall_extensions=False, settings=no_downloads)
        path = hook.get_database()
        if path.startswith(":memory:"):
            raise ConfigurationError(
                f"Connection {self.conn_id!r} names no file, so its tables would vanish between tasks. "
                "Put a path in its host field"
            )
        if not path.startswith("md:"):
            resources.enter_context(_turn(Path(path).expanduser().resolve()))
        # dbt and other programs know nothing of our turns.
        patiently = _patience(tenacity.retry_if_exception_message(match=r"(?s).*Could not set lock"))
        self._db = resources.enter_context(patiently(hook.get_conn))
        [(self._file_stem,)] = self._rows("SELECT current_database()")
        self._has_memory_limit = bool({"memory_limit", "max_memory"} & hook.get_connect_config().keys())
        self._db.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        self._db.execute("SET arrow_lossless_conversion = false; SET python_enable_replacements = false")

    @contextmanager
    def _little_memory(self, width: int) -> Iterator[None]:
        """
        Keep DuckDB from caching rows that only pass through, until most of the machine's memory is used.

        The limit is brief, since it could fail a large join, and gives way to one that the user has set.
        """
        # The setting is the whole database's, and this connection may be in the midst of a query.
        with self._db.cursor() as other, ExitStack() as stack:
            if not self._has_memory_limit:
                usage = "SELECT SUM(memory_usage_bytes) FROM duckdb_memory() WHERE tag <> 'BASE_TABLE'"
                [(in_use,)] = other.sql(usage).fetchall()
                with suppress(duckdb.OutOfMemoryException):
                    other.execute(f"SET memory_limit = '{(in_use >> 20) + _STREAMING_MB + width}MiB'")
                    stack.callback(other.execute, "RESET memory_limit")
            yield

    def read(self, table: Table) -> pa.RecordBatchReader:
        rows = super().read(table)

        def batches() -> Iterator[pa.RecordBatch]:
            for number, batch in enumerate(rows):
                yield batch
                if number:
                    with self._little_memory(0):  # Lowering the limit for a moment empties the cache.
                        pass

        return pa.RecordBatchReader.from_batches(rows.schema, batches())

    def _run(self, statement: str) -> None:
        self._db.execute(statement)

    def _rows(self, statement: str) -> list[tuple[Any, ...]]:
        return list(tuples(self._db.sql(statement).to_arrow_table().to_batches()))

    def _fetch(self, statement: str) -> pa.RecordBatchReader | None:
        if self.syntax.is_command(statement):
            self._run(statement)
            return None
        if (relation := self._db.sql(statement)) is None:
            return None
        reader = relation.to_arrow_reader(max(_BATCH_CELLS // len(relation.types), 1))
        schema = pa.schema(
            field.with_type(JSON) if str(kind) == "JSON" else field
            for field, kind in zip(reader.schema, relation.types, strict=True)
        )
        return reader if schema == reader.schema else reader.cast(schema)

    def _failure(self, error: Exception, sql: str) -> Failure:
        message = str(error).partition("\n")[0]
        # A commit that the disk refuses is a TransactionException, whose text may otherwise quote a key.
        if reason := next((each for each in _DISK_FULL if each in message), None):
            return Failure(type(error).__name__, message=reason, about_statement=True)
        # While rows stream, DuckDB's errors arrive as Arrow's, with their kind only in the text.
        named = re.match(r"([A-Za-z ]{2,30}) Error: ", message)
        kind = getattr(duckdb, f"{named[1].title().replace(' ', '')}Exception", None) if named else None
        kind = type(error) if isinstance(error, duckdb.Error) else kind or type(error)
        column = re.search(r"(?:from source column |NOT NULL constraint failed: .*\.)(\w+)$", message)
        line = re.search(r"\n\nLINE (\d+): [^\n]*\n *\^+\s*$", str(error))
        facts = [
            f"column {column[1]}" if column and column[1] in sql else "",
            f"line {line[1]}" if line else "",
        ]
        sqlstate = _SQLSTATES.get(kind, "")
        if issubclass(kind, duckdb.InvalidInputException) and "Malformed JSON" in message:
            sqlstate = "22032"
        return Failure(kind.__name__, sqlstate, message, facts, issubclass(kind, _ABOUT_THE_STATEMENT))

    def canonical_name(self, name: str) -> str:
        return name.lower()

    def _qualifiers(self, metadata: Metadata) -> list[str]:
        # In raw.duckdb, "raw"."scores" could mean the database or the schema.
        if not metadata.database and (metadata.schema or "").lower() == self._file_stem.lower():
            metadata = Metadata(metadata.schema, self._file_stem)
        return super()._qualifiers(metadata)

    def _in_schema(self, metadata: Metadata) -> str:
        return (
            f"lower(database_name) = lower({self._spelled(metadata.database, 'current_database()')}) "
            f"AND lower(schema_name) = lower({self._spelled(metadata.schema, 'current_schema()')})"
        )

    def _is(self, table: Table, column: str = "table_name") -> str:
        name = self._spelled(table.name, "NULL")
        return f"{self._in_schema(table.metadata)} AND lower({column}) = lower({name})"

    def _describe(self, table: Table) -> list[tuple[Any, ...]]:
        # duckdb_columns() would list every column of every table first.
        found = self.rows(
            f"SELECT 1 FROM duckdb_tables() WHERE {self._is(table)} UNION ALL "
            f"SELECT 1 FROM duckdb_views() WHERE {self._is(table, 'view_name')}"
        )
        described = self.rows(f"DESCRIBE {self.identifier(table)}") if found else []
        return [(name, _STANDARD_TYPES.get(kind, kind)) for name, kind, *_ in described]

    def _has_schema(self, metadata: Metadata) -> bool:
        return bool(self.count(f"duckdb_schemas() WHERE {self._in_schema(metadata)}"))

    def _tables_query(self, metadata: Metadata) -> str:
        return f"SELECT table_name FROM duckdb_tables() WHERE {self._in_schema(metadata)}"

    def _load(self, table: Table, columns: Sequence[StoredColumn], rows: pa.RecordBatchReader) -> None:
        # Given the reader itself, DuckDB would read ahead without bound, on threads of its own.
        insert = f"INSERT INTO {self.identifier(table)} ({names(columns)}) FROM _edu_rows"
        current = _Piece(rows.schema.empty_table())
        self._db.register("_edu_rows", current)

        def add(numbered: tuple[int, pa.Table]) -> None:
            number, piece = numbered
            if number == 1 and not self._is_adorned(table):  # An index must fit in memory.
                stack.enter_context(self._little_memory(len(columns)))
            current.rows = piece.combine_chunks()
            self._db.execute(insert)

        with ExitStack() as stack:
            # Whole row groups are written once. Parts of one would be written again at the commit.
            deque(behind(add, enumerate(gathered(rows, _INSERT_BYTES, _ROW_GROUP))), 0)
        self._db.unregister("_edu_rows")

    def stage_for(self, table: Table, name: str, *, may_replace: bool) -> tuple[Table, str]:
        return Table(name, metadata=table.metadata), "TABLE"

    def lock(self, table: Table, ledger: Table | None) -> None:
        """Do nothing, since this connection has the whole file."""

    def replace(self, table: Table, existing: Columns, stage: Stage) -> None:
        target = self.identifier(table)
        unchanged = same_shape(existing, stage.columns)
        if unchanged and self._is_adorned(table):
            self.run(f"DELETE FROM {target}")
            self.run(f"INSERT INTO {target} FROM {stage.sql}")
            return
        views = [] if unchanged or not existing else self._working_views()
        self.run(f"DROP TABLE IF EXISTS {target}")
        self.run(f"ALTER TABLE {stage.sql} RENAME TO {self.quote(table.name)}")
        if broken := [view for view in views if not self._works(view)]:
            raise DependentViewError(table, broken)

    def _is_adorned(self, table: Table) -> bool:
        """Tell whether a table has more than names and types: indexes, constraints, defaults or comments."""
        this = self._is(table)
        return bool(
            self.rows(
                f"SELECT 1 FROM duckdb_tables() WHERE {this} "
                "AND (index_count + check_constraint_count > 0 OR comment IS NOT NULL) UNION ALL "
                f"SELECT 1 FROM duckdb_columns() WHERE {this} "
                "AND (NOT is_nullable OR column_default IS NOT NULL OR comment IS NOT NULL)"
            )
        )

    def _working_views(self) -> list[str]:
        found = self.rows(
            "SELECT database_name, schema_name, view_name FROM duckdb_views() WHERE NOT internal"
        )
        views = (".".join(map(quoted, parts)) for parts in found if parts[0] != "temp")
        with self._db.cursor() as other:  # A view that is broken already mustn't end our transaction.
            return [view for view in views if self._works(view, other)]

    def _works(self, view: str, connection: duckdb.DuckDBPyConnection | None = None) -> bool:
        try:
            (connection or self._db).execute(f"SELECT * FROM {view} LIMIT 0").fetchall()
        except duckdb.Error:
            return False
        return True


@contextmanager
def _turn(path: Path) -> Iterator[None]:
    """Hold the lock on a file beside the database. A thread doesn't wait for itself."""
    holder = (path, os.getpid(), threading.get_ident())
    path.parent.mkdir(parents=True, exist_ok=True)
    held = _turns.setdefault(holder, [])
    # Duplicates of a descriptor share its lock, which lasts until the last of them is closed.
    lock = os.dup(held[0]) if held else os.open(f"{path}.lock", os.O_CREAT | os.O_RDONLY, 0o666)
    held.append(lock)
    try:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            log.info("Waiting for another task to finish with %s", path)
            if any(
                locks for other, locks in list(_turns.items()) if other != holder and other[1:] == holder[1:]
            ):
                _wait_for_second(lock, path)
            else:
                fcntl.flock(lock, fcntl.LOCK_EX)
        yield
    finally:
        held.remove(lock)
        os.close(lock)


def _wait_for_second(lock: int, path: Path) -> None:
    """Wait for a file while holding another, but not for ever: its holder may be waiting for ours."""
    try:
        _patience(tenacity.retry_if_exception_type(BlockingIOError))(
            fcntl.flock, lock, fcntl.LOCK_EX | fcntl.LOCK_NB
        )
    except BlockingIOError:
        raise WarehouseError(
            f"{path} is still in use, perhaps by a task that waits for this one's other DuckDB file. "
            "Run the two one after the other"
        ) from None


def _patience(retry: tenacity.retry_base) -> tenacity.Retrying:
    return tenacity.Retrying(
        retry=retry,
        wait=tenacity.wait_exponential(0.05, max=5),
        stop=tenacity.stop_after_delay(OUTSIDER_WAIT_SECONDS),
        reraise=True,
    )
