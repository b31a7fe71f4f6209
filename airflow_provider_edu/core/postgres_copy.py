"""Streams files to PostgreSQL's own ``COPY``, for users whose column lists and options are written for it."""

from __future__ import annotations

import csv
import gzip
import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from itertools import compress
from typing import IO, Any

import pyarrow as pa
from airflow.sdk import BaseHook

from airflow_provider_edu.core.columns import Columns
from airflow_provider_edu.core.files import FileSet
from airflow_provider_edu.core.progress import Progress
from airflow_provider_edu.core.receipts import Tries
from airflow_provider_edu.core.scratch import scratch_folder
from airflow_provider_edu.core.stores.base import Entry, LocalFile
from airflow_provider_edu.core.task import run_id
from airflow_provider_edu.core.warehouses.errors import Failure
from airflow_provider_edu.core.warehouses.ledger import AlreadyLoaded, LedgerEntry
from airflow_provider_edu.core.warehouses.presence import refuse_present
from airflow_provider_edu.core.warehouses.writing import STAGE_PREFIX
from airflow_provider_edu.exceptions import (
    CheckError,
    ConfigurationError,
    NotFoundError,
    ReadError,
    WarehouseError,
    needs_extra,
)
from airflow_provider_edu.model import Metadata, Table

with needs_extra("postgres"):
    import psycopg

    from airflow_provider_edu.core.warehouses.postgres import Postgres

log = logging.getLogger(__name__)

_KEY = "{s3_key}"
_LONGEST_HEADER = 1 << 20
_EARLY_END = re.compile(rb"\\\.(?<=[\r\n]..)[\r\n]+[^\r\n]")


class _Session(Postgres):
    """PostgreSQL through psycopg, since ADBC can send it only Arrow data."""

    def _connect(self, resources: ExitStack) -> None:
        options = {name: value for name, value in self._login().items() if value not in (None, "")}
        self._driver = resources.enter_context(psycopg.connect(autocommit=True, **options))
        self._run("SET standard_conforming_strings = on")
        self.database = self._driver.info.dbname

    def _run(self, statement: str) -> None:
        self._driver.execute(statement.encode())

    def _rows(self, statement: str) -> list[tuple[Any, ...]]:
        return self._driver.execute(statement.encode()).fetchall()

    def _fetch(self, statement: str) -> pa.RecordBatchReader | None:
        self._run(statement)
        return None

    def _failure(self, error: Exception, sql: str) -> Failure:
        names = {"C": "sqlstate", "M": "message_primary", "W": "context", "c": "column_name"}
        diagnosis = getattr(error, "diag", None)
        fields = {code: getattr(diagnosis, name, None) or "" for code, name in names.items()}
        return self._server_failure(type(error).__name__, fields)

    def find(self, name: str) -> Table:
        """Look up a table by its name as SQL spells it."""
        for schema, table in self.rows(
            "SELECT nspname, relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace "
            f"WHERE c.oid = to_regclass({self.syntax.literal(name)})"
        ):
            return Table(table, self.conn_id, Metadata(schema))
        raise NotFoundError(f"There is no table {name} on {self.conn_id!r}")

    def copy(self, statement: str, stream: IO[bytes]) -> int:
        """Feed a ``COPY ... FROM STDIN``, and return how many rows it took."""
        with self._calling(statement), self._driver.cursor() as cursor:
            with cursor.copy(statement.encode()) as copy:
                tail = b"\n"
                while block := stream.read(1 << 20):
                    if _EARLY_END.search(tail + block) and not re.search(r"(?i)STDIN.*\bbinary\b", statement):
                        raise WarehouseError(
                            "a line is only \\., where PostgreSQL would stop reading. Put it in quotes"
                        )
                    copy.write(block)
                    tail = block[-8:]
            return cursor.rowcount


@dataclass
class PostgresCopy:
    """
    One transaction that makes room in a table, copies files into it and notes each.

    :param conn_id: The PostgreSQL connection.
    :param table: The table's name, as SQL spells it.
    :param columns: The column list of the ``COPY``, without parentheses.
    :param options: What follows ``FROM STDIN``.
    :param truncate: Whether to empty the table first.
    :param delete_query: SQL to run first.
    :param metadata_query: SQL to run after each file, with ``{s3_key}`` for its path.
    :param header_delimiter: If given, each file's first line names its columns, separated by this.
    """

    conn_id: str
    table: str
    columns: str | None = None
    options: str | None = None
    truncate: bool = False
    delete_query: str | None = None
    metadata_query: str | None = None
    header_delimiter: str | None = None

    def run(self, files: FileSet, load_id: str | None) -> list[Entry]:
        """Load the files, unless the ledger has ``load_id``, and return those whose rows are in the table."""
        with _Session(BaseHook.get_connection(self.conn_id)) as session, scratch_folder() as folder:
            table = session.find(self.table)
            ledger = session.ledger(table)
            if load_id and not ledger.exists():
                ledger.create()
            tries = Tries.of(session, table, LedgerEntry(load_id, run_id=run_id()) if load_id else None)
            done = tries.earlier
            has_its_files = {each.path for each in done} <= set(map(files.url, files.entries))
            if not done or (tries.is_cleared and has_its_files):
                with suppress(AlreadyLoaded):
                    done = self._publish(session, table, files.fetch(folder), tries)
            if done is tries.earlier:
                log.info("Another try has loaded %s already", table)
        loaded = {(entry.path, entry.version) for entry in done}
        return [entry for entry in files.entries if (files.url(entry), entry.version) in loaded]

    def _publish(
        self, session: _Session, table: Table, files: Sequence[LocalFile], tries: Tries
    ) -> list[LedgerEntry]:
        ledger = session.ledger(table)
        with session.transaction():
            session.lock(table, None)
            if tries.earlier and not (self.truncate or self.delete_query):
                self._refuse_present(session, table, files, tries.earlier)
            done = list(self._load(session, table, files, tries.entry or LedgerEntry("")))
            if tries.entry:
                ledger.refuse_repeat(done)
                ledger.remove(tries.earlier)
                ledger.add(done)
            elif self.truncate and ledger.has_entries():
                ledger.void()
        return done

    def _refuse_present(
        self, session: _Session, table: Table, files: Sequence[LocalFile], earlier: Sequence[LedgerEntry]
    ) -> None:
        stage = Table(f"{STAGE_PREFIX}copy")
        name, columns = session.identifier(stage), session.columns_of(table)
        session.run(f"CREATE TEMP TABLE {name} ON COMMIT DROP AS TABLE {session.identifier(table)} LIMIT 0")
        for file in files:
            self._copy(session, stage, file)
        # Columns that the files don't fill may have defaults, such as a serial number.
        [counts] = session.rows(
            f"SELECT {', '.join(f'COUNT({c.sql})' for c in columns.values())} FROM {name}"
        )
        refuse_present(session, table, name, list(compress(columns, counts)), earlier)

    def _load(
        self, session: _Session, table: Table, files: Sequence[LocalFile], entry: LedgerEntry
    ) -> Iterator[LedgerEntry]:
        progress = Progress(f"Loading {table}")
        if self.truncate:
            session.run(f"TRUNCATE {session.identifier(table)}")
        if self.delete_query:
            session.execute(self.delete_query)
        for file in files:
            rows = self._copy(session, table, file)
            if self.metadata_query:
                session.execute(_with_key(self.metadata_query, file.entry.path, session))
            progress.add(files=1, rows=rows, bytes=file.entry.size or 0)
            yield replace(entry, path=file.url, version=file.entry.version, rows_read=rows, rows_loaded=rows)
        if not progress.rows and (self.truncate or self.delete_query):
            raise CheckError(f"The files hold no rows, so nothing is deleted from {table}")
        log.info("Loaded %s: %s", table, progress)

    def _copy(self, session: _Session, table: Table, file: LocalFile) -> int:
        opener: Any = gzip.open if file.url.lower().endswith(".gz") else open
        with opener(file.path, "rb") as stream:
            columns = self.columns
            if self.header_delimiter:
                line = stream.readline(_LONGEST_HEADER).decode("utf-8-sig", "replace")
                stream.seek(0)
                known = Columns(table, [column.name for column in session.columns_of(table).values()])
                header = [
                    known.spell(name) for name in next(csv.reader([line], delimiter=self.header_delimiter))
                ]
                if not set(header) <= set(known.names or ()):
                    # The line may be a row of data, so it isn't shown.
                    raise ReadError(f"the first line names columns that {table} lacks", file.url)
                columns = ", ".join(map(session.quote, header))
            into = f"{session.identifier(table)} ({columns})" if columns else session.identifier(table)
            try:
                return session.copy(f"COPY {into} FROM STDIN {self.options or ''}", stream)
            except WarehouseError as error:
                raise ReadError(str(error), file.url) from None


def _with_key(sql: str, key: str, session: _Session) -> str:
    """Fill in ``{s3_key}`` so that the key stays text, whatever a vendor has named the file."""
    pieces = []
    for kind, text in session.syntax.tokens(sql.replace(_KEY, ":edu_s3_key_")):
        if text == ":edu_s3_key_":
            text = session.syntax.literal(key)
        elif text.startswith("'"):
            text = text.replace(":edu_s3_key_", key.replace("'", "''"))
        elif "edu_s3_key_" in text and kind != "comment":
            raise ConfigurationError(f"In metadata_qry, {_KEY} must stand alone or in plain single quotes")
        pieces.append(text)
    return "".join(pieces)
