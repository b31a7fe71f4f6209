"""Any other database that has a ``DbApiHook``, as a source of rows."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from importlib import import_module
from itertools import chain
from typing import Any

import pyarrow as pa
from airflow.providers.common.sql.hooks.sql import DbApiHook

from airflow_provider_edu.core.warehouses.cursors import from_pages
from airflow_provider_edu.core.warehouses.database import Database
from airflow_provider_edu.core.warehouses.errors import Failure
from airflow_provider_edu.core.warehouses.statements import Syntax
from airflow_provider_edu.exceptions import ConfigurationError, needs_extra
from airflow_provider_edu.model import Table

_PAGE_BYTES, _FETCH_ROWS = 8 << 20, 100
NO_DOLLARS = "(?!)"
_SYNTAXES = {
    "mssql": Syntax(quoted_name=r'"[^"]*"?|\[(?:[^\]]|\]\])*+\]?', dollar_tag=NO_DOLLARS),
    "sqlite": Syntax(
        nested_comments=False, quoted_name=r'"[^"]*"?|`[^`]*`?|\[[^\]]*\]?', dollar_tag=NO_DOLLARS
    ),
}
_QUOTES = {"mssql": ("[", "]"), "mysql": ("`", "`")}
# Syntax, a name that is missing or ambiguous, denied access, and a lost connection.
_ABOUT_THE_STATEMENT = {
    "mssql": {102, 156, 207, 208, 229},
    "mysql": {1044, 1052, 1054, 1064, 1142, 1143, 1146, 1305, 2006, 2013},
}


class DbApiSource(Database):
    """A database such as SQL Server or SQLite, through its official hook."""

    def _connect(self, resources: ExitStack) -> None:
        self._kind = str(self.connection.conn_type)
        if self._kind == "mssql":
            with needs_extra("mssql"):
                import_module("airflow.providers.microsoft.mssql")
        hook = self.connection.get_hook()
        if not isinstance(hook, DbApiHook):
            raise ConfigurationError(f"Connection {self.conn_id!r} has type {self._kind!r}, not a database's")
        self.syntax = _SYNTAXES.get(self._kind, self.syntax)
        self._placeholder = hook.placeholder
        self._values: dict[str, Any] = {}
        self._db = resources.enter_context(closing(hook.get_conn()))
        self._driver = type(self._db).__module__.partition(".")[0]

    def identifier(self, table: Table) -> str:
        """Spell a table's name for SQL."""
        opening, end = _QUOTES.get(self._kind, ('"', '"'))
        database, schema, name = (
            part and opening + part.replace(end, end * 2) + end
            for part in (table.metadata.database, table.metadata.schema, table.name)
        )
        if database and not schema and self._kind == "mssql":
            return f"{database}..{name}"
        return ".".join(filter(None, (database, schema, name)))

    def _statements(self, sql: str, parameters: Mapping[str, Any] | None) -> Iterable[str]:
        # Each is bound just before it runs. SQL Server's variables last for one batch, so that isn't split.
        for statement in [sql] if self._kind == "mssql" else self.syntax.split(sql):
            self._values = {}
            bound = self.syntax.bind(statement, parameters, self._place)
            if self._values and self._placeholder == "%s" and self._driver not in ("pymssql", "mysql"):
                self._values = {}
                bound = self.syntax.bind(statement.replace("%", "%%"), parameters, self._place)
            yield bound

    def _place(self, value: Any) -> str:
        """Leave a value to the driver, which alone knows how this database escapes it."""
        if isinstance(value, list | tuple | set | frozenset):
            return f"({', '.join(map(self._place, value))})" if value else self.syntax.literal(value)
        name = f"edu_{len(self._values)}"
        self._values[name] = value
        return f"%({name})s" if self._placeholder == "%s" else self._placeholder

    def _cursor(self) -> Any:
        if self._driver in ("MySQLdb", "pymysql"):  # Their usual cursor holds the whole result.
            return self._db.cursor(import_module(f"{self._driver}.cursors").SSCursor)
        return self._db.cursor()

    def _rows(self, page: Sequence[Any], cursor: Any) -> Sequence[Any]:
        """Return a page of the driver's rows as Python's values."""
        return page

    def _fetch(self, statement: str) -> pa.RecordBatchReader | None:
        cursor = self._cursor()
        values = self._values if self._placeholder == "%s" else tuple(self._values.values())
        cursor.execute(statement, *([values] if values else []))
        if not cursor.description:
            return None
        names = [column[0] for column in cursor.description]
        pages = (self._rows(page, cursor) for page in _pages(cursor))
        return from_pages(names, pages, [None] * len(names))

    def _failure(self, error: Exception, sql: str) -> Failure:
        kind, (code, text, *_) = type(error).__name__, (*error.args, None, None)
        if isinstance(code, tuple):
            code, text, *_ = (*code, None, None)
        if isinstance(code, int):
            message = text.decode(errors="replace") if isinstance(text, bytes) else str(text)
            safe = code in _ABOUT_THE_STATEMENT.get(self._kind, ())
            return Failure(kind, "", message.partition("DB-Lib")[0], [f"error {code}"], safe)
        if isinstance(code, str) and re.fullmatch(r"\d[0-9A-Z]{4}", code):  # ODBC's SQLSTATE
            return Failure(kind, code, about_statement=False)
        safe = self._kind == "sqlite" and bool(re.match(r"no such |near .*: syntax error", str(error)))
        return Failure(kind, "", str(error), [getattr(error, "sqlite_errorname", "")], safe)


def _pages(cursor: Any) -> Iterator[list[Any]]:
    """Gather rows by their size, since a cell may hold a photograph."""
    page, size = [], 0
    while rows := cursor.fetchmany(_FETCH_ROWS):
        page.extend(rows)
        size += sum(map(sys.getsizeof, chain.from_iterable(rows)))
        if size >= _PAGE_BYTES:
            yield page
            page, size = [], 0
    if page:
        yield page
