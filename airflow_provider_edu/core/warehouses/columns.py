"""Columns as a warehouse declares them, and how their types answer to Arrow's."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from airflow_provider_edu.exceptions import CheckError, ConfigurationError, listing
from airflow_provider_edu.model import Table

JSON = pa.json_()
TIMESTAMP, TIMESTAMPTZ, TIME = pa.timestamp("us"), pa.timestamp("us", "UTC"), pa.time64("us")

#: The standard name of each type that we create. A backend replaces those that it spells otherwise.
SQL_TYPES = {
    pa.string(): "TEXT",
    pa.bool_(): "BOOLEAN",
    pa.int16(): "SMALLINT",
    pa.int32(): "INTEGER",
    pa.int64(): "BIGINT",
    pa.float32(): "REAL",
    pa.float64(): "DOUBLE PRECISION",
    pa.date32(): "DATE",
    TIME: "TIME",
    TIMESTAMP: "TIMESTAMP",
    TIMESTAMPTZ: "TIMESTAMP WITH TIME ZONE",
    pa.binary(): "BYTEA",
}

#: The Arrow type for each name that a catalogue may give.
ARROW_TYPES = {
    **{name: arrow_type for arrow_type, name in SQL_TYPES.items()},
    **dict.fromkeys(["VARCHAR", "CHARACTER VARYING", "CHARACTER"], pa.string()),
    **dict.fromkeys(["JSON", "JSONB", "VARIANT", "SUPER", "OBJECT", "ARRAY"], JSON),
    **dict.fromkeys(["BLOB", "BINARY", "VARBYTE", "BINARY VARYING"], pa.binary()),
    **dict.fromkeys(["TIMESTAMP WITHOUT TIME ZONE", "TIMESTAMP_NTZ"], TIMESTAMP),
    **dict.fromkeys(["TIMESTAMP_TZ", "TIMESTAMP_LTZ"], TIMESTAMPTZ),
    "TIME WITHOUT TIME ZONE": TIME,
    "DOUBLE": pa.float64(),
}
_SIZE = re.compile(r"\((\d+)(?:, ?(\d+))?\)")
_NO_LIMIT = 16_777_216  # How Snowflake describes text of no declared length.


@dataclass(frozen=True)
class StoredColumn:
    """
    A column of a table.

    :param name: Its exact name.
    :param sql_type: Its type, as the warehouse spells it.
    :param type: The Arrow type that its values travel as.
    :param exact: Whether it holds just what ``type`` does. A UUID, say, only travels as text.
    :param length: The most that it holds, if it is bounded text.
    """

    name: str
    sql_type: str
    type: pa.DataType
    exact: bool = True
    length: int | None = None

    @classmethod
    def parse(cls, name: str, sql_type: str, types: dict[str, pa.DataType]) -> StoredColumn:
        """Make a column from its declaration."""
        spelling = sql_type.upper().partition(" COLLATE ")[0]
        size = _SIZE.search(spelling)
        base = _SIZE.sub("", spelling)
        arrow_type = types.get(spelling, types.get(base))
        if arrow_type is None and base in ("NUMERIC", "DECIMAL", "NUMBER"):
            if size and (declared := decimal_type(int(size[1]), int(size[2] or 0))):
                return cls(name, sql_type, declared)
            return cls(name, sql_type, pa.decimal128(38, 18), exact=False)
        if arrow_type is None:
            return cls(name, sql_type, pa.string(), exact=False)
        if size and arrow_type == pa.string() and int(size[1]) < _NO_LIMIT:
            return cls(name, sql_type, arrow_type, length=int(size[1]))
        rounds = bool(size and pa.types.is_temporal(arrow_type) and int(size[1]) < 6)
        return cls(name, sql_type, arrow_type, exact=not rounds)

    @cached_property
    def sql(self) -> str:
        """Its name, quoted."""
        return quoted(self.name)

    @property
    def is_text(self) -> bool:
        """Whether it holds any text."""
        return self.exact and self.type == pa.string()

    def has_type_of(self, other: StoredColumn) -> bool:
        """Tell whether the two hold the same values, apart from the length of text."""
        return self.type == other.type if self.exact and other.exact else self.sql_type == other.sql_type


#: A table's columns in order, by their names in lower case.
Columns = dict[str, StoredColumn]


@dataclass
class Stage:
    """
    Rows that wait to be published, in a table that no other session sees and that ends with this one.

    :param table: Where they are.
    :param sql: That table's name for SQL.
    :param columns: Its columns.
    :param count: How many rows it has.
    """

    table: Table
    sql: str
    columns: Columns
    count: int


def by_name(columns: Iterable[StoredColumn]) -> Columns:
    """Index columns for matching, which ignores case."""
    columns = list(columns)
    indexed = {column.name.lower(): column for column in columns}
    if repeated := [column.name for column in columns if indexed[column.name.lower()] is not column]:
        raise CheckError(f"Column names must differ by more than case. Rename {listing(repeated)}")
    return indexed


def same_shape(these: Columns, those: Columns) -> bool:
    """Tell whether two tables have the same names and types in the same order."""
    return list(these) == list(those) and all(
        column.has_type_of(those[key]) and column.length == those[key].length for key, column in these.items()
    )


def quoted(name: str) -> str:
    """Quote a name exactly as it is."""
    if not name or "\0" in name:
        raise ConfigurationError("The name of a table or a column can't be empty or hold a NUL character")
    return '"' + name.replace('"', '""') + '"'


def names(columns: Iterable[StoredColumn]) -> str:
    """Spell a list of columns."""
    return ", ".join(column.sql for column in columns)


def declarations(columns: Iterable[StoredColumn]) -> str:
    """Spell columns as CREATE TABLE takes them."""
    return ", ".join(f"{column.sql} {column.sql_type}" for column in columns)


def decimal_type(precision: int, scale: int) -> pa.DataType | None:
    """Return the Arrow decimal of that size, if there is one."""
    if not 0 <= scale <= precision <= 76:
        return None
    return (pa.decimal128 if precision <= 38 else pa.decimal256)(max(precision, 1), scale)
