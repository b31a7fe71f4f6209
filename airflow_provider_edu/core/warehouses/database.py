"""What every database does: connect, run SQL and stream rows, with no value in any error."""

from __future__ import annotations

import logging
import os
import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Any, Self

import pyarrow as pa

from airflow_provider_edu.core.warehouses.errors import Failure
from airflow_provider_edu.core.warehouses.statements import Syntax
from airflow_provider_edu.core.warehouses.streams import spooled, with_real_times
from airflow_provider_edu.exceptions import ConfigurationError, EduError, WarehouseError
from airflow_provider_edu.model import Table

if TYPE_CHECKING:
    from airflow.sdk import Connection


class _Result:
    """The batches of a query that have yet to be read."""

    def __init__(self, batches: Iterator[pa.RecordBatch]) -> None:
        self.batches = batches

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> pa.RecordBatch:
        return next(self.batches)


class Database(ABC):
    """
    One connection, open for the length of a ``with`` block.

    :param connection: The Airflow connection.
    """

    syntax = Syntax()

    def __init__(self, connection: Connection) -> None:
        self.connection, self.conn_id = connection, connection.conn_id
        self._resources = ExitStack()
        self._unread: weakref.WeakSet[_Result] = weakref.WeakSet()

    def __enter__(self) -> Self:
        with ExitStack() as resources:
            try:
                self._connect(resources)
            except (EduError, ImportError):
                raise
            except Exception as error:
                message = str(error).strip()
                if self.connection.password:
                    message = message.replace(self.connection.password, "***")
                raise WarehouseError(f"Can't connect to {self.conn_id!r}: {message}") from None
            self._resources = resources.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        for result in self._unread:
            result.batches = _failing(
                WarehouseError(f"{self.conn_id!r} was closed before its rows were read")
            )
        with suppress(Exception):  # What was committed stays so, and an earlier error matters more.
            self._resources.close()

    @abstractmethod
    def _connect(self, resources: ExitStack) -> None:
        """Open the connection, and leave its closing to ``resources``."""

    @abstractmethod
    def _fetch(self, statement: str) -> pa.RecordBatchReader | None:
        """Run one statement and stream its rows, if it has any."""

    @abstractmethod
    def _failure(self, error: Exception, sql: str) -> Failure:
        """Take a driver's error apart."""

    @abstractmethod
    def identifier(self, table: Table) -> str:
        """Spell a table's name for SQL."""

    def read(self, table: Table) -> pa.RecordBatchReader:
        """Stream a table's rows."""
        return self.query(f"SELECT * FROM {self.identifier(table)}")

    def query(self, sql: str, parameters: Mapping[str, Any] | None = None) -> pa.RecordBatchReader:
        """Run SQL and stream the rows of its last statement."""
        rows = self._run_all(sql, parameters)
        if rows is None:
            raise ConfigurationError("The SQL returns no rows: its last statement must be a query")
        return rows

    def _run_all(self, sql: str, parameters: Mapping[str, Any] | None) -> pa.RecordBatchReader | None:
        rows = None
        for statement in self._statements(sql, parameters):
            for _ in rows or ():  # A query has its effects and its errors only as it is read.
                pass
            rows = self._stream(statement)
        return rows

    def _statements(self, sql: str, parameters: Mapping[str, Any] | None) -> Iterable[str]:
        return [self.syntax.bind(statement, parameters) for statement in self.syntax.split(sql)]

    def _stream(self, statement: str) -> pa.RecordBatchReader | None:
        with self._calling(statement):
            rows = self._fetch(statement)
        if rows is None:
            return None

        def batches() -> Iterator[pa.RecordBatch]:
            with self._scrubbing(statement):
                yield from map(with_real_times, rows)

        result = _Result(batches())
        self._unread.add(result)
        return pa.RecordBatchReader.from_batches(rows.schema, result)

    @contextmanager
    def _calling(self, sql: str) -> Iterator[None]:
        """Surround a call to the driver. A connection does one thing at a time, so unread rows step aside."""
        while self._unread:
            result = self._unread.pop()
            try:
                result.batches = spooled(result.batches)
            except WarehouseError as error:
                result.batches = _failing(error)
        with self._scrubbing(sql):
            yield

    @contextmanager
    def _scrubbing(self, sql: str) -> Iterator[None]:
        try:
            yield
        except EduError:
            raise
        except Exception as error:
            if isinstance(error, OSError) and error.errno:  # A full disk or a lost connection.
                failure = Failure(
                    type(error).__name__, message=os.strerror(error.errno), about_statement=True
                )
            else:
                failure = self._failure(error, sql)
            scrubbed = failure.scrubbed(self.conn_id, sql, self.syntax)
            try:
                raise scrubbed from None
            finally:
                scrubbed.__context__ = None  # Not every log handler honours "from None".


def keep_quiet(driver: str) -> None:
    """Keep a driver from logging statements, and so the values in them, when Airflow logs at debug level."""
    logging.getLogger(driver).setLevel(logging.WARNING)


def _failing(error: Exception) -> Iterator[pa.RecordBatch]:
    yield from ()
    raise error
