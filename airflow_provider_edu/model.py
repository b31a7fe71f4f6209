"""References to data. Tasks pass these to each other, never the data itself."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, asdict, dataclass, field, fields
from enum import StrEnum
from functools import cache
from typing import Any, ClassVar, Self

from airflow_provider_edu.exceptions import ConfigurationError


class FileType(StrEnum):
    """File formats. ``CSV`` is any delimited text."""

    CSV = "csv"
    JSON = "json"
    NDJSON = "ndjson"
    PARQUET = "parquet"
    XLS = "xls"
    XLSX = "xlsx"

    @classmethod
    def _missing_(cls, value: object) -> FileType:
        name = str(value).lower().replace("jsonl", "ndjson")
        if name not in list(cls):
            raise ConfigurationError(f"filetype must be one of {', '.join(cls)}, not {value!r}")
        return cls(name)


class _Reference:
    """A dataclass that is templated and passes through XCom."""

    __version__: ClassVar[int] = 1
    template_fields: ClassVar[Sequence[str]]

    def __setattr__(self, name: str, value: Any) -> None:
        # A DAG with native templates renders a folder called 20270102 as a number.
        is_name = name in ("path", "name", "conn_id", "schema", "database", "member")
        if is_name and isinstance(value, int | os.PathLike):
            value = str(value)
        super().__setattr__(name, value)

    def serialize(self) -> dict[str, Any]:
        """Return the fields that differ from their defaults, as plain values."""
        allow_in_xcom()
        defaults = {spec.name: spec.default for spec in fields(self)}  # type: ignore[arg-type]
        values = asdict(self)  # type: ignore[call-overload]
        return {name: value for name, value in values.items() if value != defaults[name]}

    @classmethod
    def deserialize(cls, data: dict[str, Any], version: int) -> Self:
        """Rebuild a reference from XCom."""
        if version > cls.__version__:
            raise ConfigurationError(f"This {cls.__name__} was stored by a newer airflow-provider-edu")
        return cls(**data)


@dataclass
class File(_Reference):
    """
    One file, a folder or a glob, in any store, with what is needed to read it.

    :param path: A file, a folder (ends in ``/``, recursive) or a glob. The scheme picks the store:
        ``s3://bucket/key``, ``sftp:///dir/a.csv``, ``sharefile:///Folder/``; none means local disk.
    :param conn_id: The connection that gives the host and credentials.
    :param filetype: The format. By default the extension decides, and an unknown one means delimited text.
    :param encoding: The text's encoding. A byte-order mark is allowed.
    :param delimiter: The field separator, where the file leaves doubt.
    :param header_row: The line or row that holds the column names, from 1, or 0 if there is none.
    :param skip_rows: How many rows right below the header to leave out, such as a row of units.
    :param skip_footer: How many rows at the end to leave out, blank ones aside. With 0, rows that look
        like totals or notes are an error; with ``None`` they are data.
    :param sheet: A workbook's sheet, by name or by position from 0.
    :param member: A glob that picks members of a zip archive.
    :param record_key: The key whose array holds the records, in JSON that wraps them in an object. With
        ``""`` the object itself is the record.
    :param password_conn_id: The connection whose password opens an encrypted zip archive.
    :param layout: Makes the file fixed-width: a list of ``(name, start, end)``, from 0 with the end
        excluded, or a layout CSV as a local path or a ``File``.
    :param types: ``"text"`` for every column, or a mapping of column to type, in which ``"*"`` stands for
        the columns not named.
    :param date_format: How dates are spelled, as for ``strptime``, or a mapping of column to spelling.
    :param decimal: The decimal separator, ``"."`` or ``","``. Once it is given, the other mark may group
        thousands.
    :param trim: Whether to trim cells, read empty ones as null and drop empty rows. ``False`` keeps text
        exactly as it is written.
    :param pad_short_rows: Whether a row with too few fields is filled with nulls rather than refused.
    """

    template_fields: ClassVar[Sequence[str]] = ("path", "conn_id", "member")

    path: str
    conn_id: str | None = None
    filetype: FileType | str | None = None
    _: KW_ONLY
    encoding: str = "utf-8"
    delimiter: str | None = None
    header_row: int | None = None
    skip_rows: int = 0
    skip_footer: int | None = 0
    sheet: str | int | None = None
    member: str | None = None
    record_key: str | None = None
    password_conn_id: str | None = None
    layout: Sequence[Sequence[Any]] | File | str | None = None
    types: str | Mapping[str, str] | None = None
    date_format: str | Mapping[str, str] | None = None
    decimal: str | None = None
    trim: bool = True
    pad_short_rows: bool = False

    def __post_init__(self) -> None:
        if self.filetype is not None:
            self.filetype = FileType(self.filetype)
        if isinstance(self.layout, os.PathLike):
            self.layout = os.fspath(self.layout)
        elif isinstance(self.layout, dict):
            self.layout = File(**self.layout)
        elif isinstance(self.layout, list | tuple):
            self.layout = [list(position) for position in self.layout]

    def __str__(self) -> str:
        path = str(self.path)
        # A signed address has its secret in the query.
        return path.partition("?")[0] if path.lower().startswith(("http://", "https://")) else path


@dataclass
class Metadata(_Reference):
    """
    Where a table is. What is left out comes from the connection.

    :param schema: The schema.
    :param database: The database.
    """

    template_fields: ClassVar[Sequence[str]] = ("schema", "database")

    schema: str | None = None
    database: str | None = None

    def is_empty(self) -> bool:
        """Tell whether everything is left to the connection."""
        return not (self.schema or self.database)


@dataclass(frozen=True)
class Column:
    """
    A column's declaration.

    :param name: Its name.
    :param type: Its type, spelled as in ``File.types``: ``text``, ``integer``, ``decimal(10,2)``, ...
    """

    name: str
    type: str = "text"


@dataclass
class Table(_Reference):
    """
    A table in a warehouse.

    :param name: Its name. Without one the table is temporary, and the task that makes it names it.
    :param conn_id: The warehouse's connection. Without one, that of the task's input table is used.
    :param metadata: Its schema and database.
    :param columns: Types for the columns of a table that a load creates, as :class:`Column` or as
        SQLAlchemy columns.
    :param temp: Whether ``cleanup()`` drops it.
    """

    template_fields: ClassVar[Sequence[str]] = ("name", "conn_id", "metadata")

    name: str = ""
    conn_id: str = ""
    metadata: Metadata = field(default_factory=Metadata)
    columns: list[Any] = field(default_factory=list)
    temp: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.metadata, dict):
            self.metadata = Metadata(**self.metadata)
        self.columns = [
            Column(**column) if isinstance(column, dict) else Column(str(column.name), str(column.type))
            for column in self.columns
        ]
        self.temp = self.temp or not self.name

    def __str__(self) -> str:
        return ".".join(
            str(part) for part in (self.metadata.database, self.metadata.schema, self.name) if part
        )


@dataclass
class Query(_Reference):
    """
    The rows of a ``SELECT``, as a source for a load or an export.

    :param sql: The statement, with ``:name`` where a parameter goes.
    :param conn_id: A warehouse's connection, or any whose hook is a ``DbApiHook``.
    :param parameters: Values to bind.
    """

    template_fields: ClassVar[Sequence[str]] = ("sql", "conn_id", "parameters")

    sql: str
    conn_id: str = ""
    parameters: Mapping[str, Any] | None = None

    def __str__(self) -> str:
        return f"a query on {self.conn_id}"


@cache
def allow_in_xcom() -> None:
    """Let Airflow rebuild references. The provider's plugin does this for every task."""
    from airflow.sdk.serde import allow_class

    for reference in (File, Metadata, Table, Query):
        allow_class(reference)


# Airflow's serialiser takes longer to import than this whole provider, and a DAG file has no use for it.
if "airflow.sdk.serde" in sys.modules:
    allow_in_xcom()
