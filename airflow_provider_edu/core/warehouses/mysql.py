"""
MySQL and MariaDB, as a source of rows.

Their drivers change values in both directions, and each in its own way: an impossible date becomes null, and
a bound time loses its zone. So values travel as text, which is spelled and read here.
"""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from decimal import Decimal
from typing import Any

from airflow_provider_edu.core.warehouses.database import Database
from airflow_provider_edu.core.warehouses.dbapi import NO_DOLLARS, DbApiSource
from airflow_provider_edu.core.warehouses.errors import Failure
from airflow_provider_edu.core.warehouses.statements import Syntax
from airflow_provider_edu.exceptions import WarehouseError

# The protocol's numbers for two types, for the character set of bytes, and for a column's flag.
_BIT, _JSON, _BINARY, _BINARY_FLAG = 16, 245, 63, 128
_TIME_OF_DAY = re.compile(r"([01]\d|2[0-3]):")


class _Syntax(Syntax):
    def literal(self, value: Any) -> str:
        match value:
            case str() if "\\" in value:  # What a backslash means depends on the session's sql_mode.
                return f"_utf8mb4 X'{value.encode().hex()}'"
            case dt.datetime() if value.tzinfo:
                utc = self.literal(value.astimezone(dt.UTC).replace(tzinfo=None))
                return f"CONVERT_TZ({utc}, '+00:00', @@time_zone)"
            case dt.datetime():
                return f"TIMESTAMP '{value.isoformat(' ')}'"
            case dt.time():
                return f"TIME '{value.isoformat()}'"
            case dt.timedelta():
                return f"INTERVAL {value // dt.timedelta(microseconds=1)} MICROSECOND"
        return super().literal(value)


def _number(kind: Callable[[str], Any]) -> Callable[[str], Any]:
    """A ZEROFILL column's zeros belong to its values."""
    return lambda text: text if text[0] == "0" and text[1:2].isdigit() else kind(text)


def _moment(kind: type[dt.date]) -> Callable[[str], Any]:
    def read(text: str) -> Any:
        try:
            return kind.fromisoformat(text)
        except ValueError:  # Such as 0000-00-00, or a birthday of 2015-03-00.
            return text

    return read


def _time(text: str) -> dt.time | str:
    """A TIME may also be a duration, of either sign."""
    return dt.time.fromisoformat(text) if _TIME_OF_DAY.match(text) else text


#: How to read the text of each type, by its number in the protocol.
_READERS: dict[int, Callable[[str], Any]] = {
    **dict.fromkeys((1, 2, 3, 8, 9, 13), _number(int)),
    **dict.fromkeys((0, 246), _number(Decimal)),
    **dict.fromkeys((4, 5), _number(float)),
    **dict.fromkeys((10, 14), _moment(dt.date)),
    **dict.fromkeys((7, 12), _moment(dt.datetime)),
    11: _time,
}


class MySQL(DbApiSource):
    """Reads through the official hook, with mysqlclient, mysql-connector-python or PyMySQL."""

    syntax = _Syntax(
        backslash_escapes=True,
        nested_comments=False,
        line_comment=r"(?:--\s|\#)[^\r\n]*",
        # The server runs what is in a /*! comment */, so that is kept whole too.
        quoted_name=r'`[^`]*`?|"(?:[^"\\]|\\.)*+"?|/\*M?!.*?\*/',
        dollar_tag=NO_DOLLARS,
        binary="_binary X'{}'",
    )

    def _connect(self, resources: ExitStack) -> None:
        super()._connect(resources)
        if self._driver == "MySQLdb":
            self._db.converter.update(dict.fromkeys(_READERS, str))
        elif self._driver == "pymysql":
            self._db.decoders.update(dict.fromkeys(_READERS, str))
        if self._driver != "mysql":  # In a smaller character set, the server sends "?" for what it lacks.
            self._db.set_character_set("utf8mb4")

    def _statements(self, sql: str, parameters: Mapping[str, Any] | None) -> Iterable[str]:
        return Database._statements(self, sql, parameters)

    def _cursor(self) -> Any:
        return self._db.cursor(raw=True) if self._driver == "mysql" else super()._cursor()

    def _rows(self, page: Sequence[Any], cursor: Any) -> Sequence[Any]:
        columns = map(self._column, zip(*page, strict=True), cursor.description, self._flags(cursor))
        return list(zip(*columns, strict=True))

    def _flags(self, cursor: Any) -> Sequence[int]:
        if self._driver == "pymysql":
            return [field.flags for field in cursor._result.fields]
        return getattr(cursor, "description_flags", None) or [column[7] for column in cursor.description]

    def _column(self, values: Sequence[Any], description: Sequence[Any], flags: int) -> Sequence[Any]:
        name, kind = description[:2]
        if kind == _BIT:
            # A stored BIT comes as bytes. A computed one comes as bytes or as digits, by the query's plan.
            if flags & _BINARY_FLAG and any(value and value.isdigit() for value in values):
                raise WarehouseError(
                    f"Column {name!r} is a computed BIT, whose value the server leaves in doubt. "
                    "Cast it AS UNSIGNED"
                )
            return _each(int.from_bytes, values)
        if self._driver == "mysql" and (kind in _READERS or kind == _JSON or description[8] != _BINARY):
            values = _each(lambda value: value.decode(), values)
        return _each(_READERS[kind], values) if kind in _READERS else values

    def _failure(self, error: Exception, sql: str) -> Failure:
        failure = super()._failure(error, sql)
        # A quoted name is shown only if the statement has all of it, and the server adds the database.
        message = getattr(error, "msg", None) or failure.message
        failure.message = message.replace(f"'{self.connection.schema}.", "'")
        return failure


def _each(read: Callable[[Any], Any], values: Sequence[Any]) -> list[Any]:
    return [None if value is None else read(value) for value in values]
