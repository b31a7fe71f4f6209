"""The record of what was loaded. It commits with the rows, so a retry can tell what is done."""

from __future__ import annotations

import base64
import json
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from airflow_provider_edu.core.warehouses.columns import TIMESTAMPTZ, by_name
from airflow_provider_edu.exceptions import EduError
from airflow_provider_edu.model import Table

if TYPE_CHECKING:
    from airflow_provider_edu.core.warehouses.base import Warehouse

LEDGER_NAME = "_edu_ledger"

# In the order of LedgerEntry's fields. "table" and "cursor" would need quotes in everyone's SQL.
_SCHEMA = pa.schema(
    {
        **dict.fromkeys(["load_id", "table_name", "feed", "scope", "path"], pa.string()),
        "size": pa.int64(),
        "modified": TIMESTAMPTZ,
        **dict.fromkeys(["version", "hash"], pa.string()),
        **dict.fromkeys(["rows_read", "rows_loaded", "rows_rejected"], pa.int64()),
        **dict.fromkeys(["column_names", "run_id", "cursor_value"], pa.string()),
        "loaded_at": TIMESTAMPTZ,
    }
)
_MAX_TEXT_BYTES = 65_535  # Redshift's limit.
_STATEMENT_CHARACTERS = 500_000  # Snowflake advises against statements of over 1 MB.


class AlreadyLoaded(EduError):
    """The ledger has this load, so another attempt has published it."""


@dataclass(frozen=True)
class LedgerEntry:
    """
    One file of a load, or a whole load that had no files.

    :param load_id: What every attempt at the load has in common.
    :param table: The table's name. The ledger fills it in.
    :param feed: The feed's name.
    :param scope: The column values that the load was for. They are kept as text.
    :param path: The file's address.
    :param size: Its size in bytes.
    :param modified: When it last changed.
    :param version: Its store's mark of its contents, such as an ETag.
    :param hash: The digest of its contents.
    :param rows_read: How many rows it had.
    :param rows_loaded: How many were loaded.
    :param rows_rejected: How many were rejected.
    :param columns: Its columns.
    :param run_id: The DAG run.
    :param cursor: How far an incremental source has been read.
    :param loaded_at: When the load was published. The ledger fills it in.
    """

    load_id: str
    table: str = ""
    feed: str | None = None
    scope: Mapping[str, Any] = field(default_factory=dict)
    path: str | None = None
    size: int | None = None
    modified: datetime | None = None
    version: str | None = None
    hash: str | None = None
    rows_read: int = 0
    rows_loaded: int = 0
    rows_rejected: int = 0
    columns: Sequence[str] = field(default_factory=list)
    run_id: str | None = None
    cursor: str | None = None
    loaded_at: datetime | None = None


class Ledger:
    """
    One table's loads, kept in ``_edu_ledger`` in the same schema. A table that is missing has none.

    :param warehouse: The open warehouse.
    :param subject: The table.
    """

    def __init__(self, warehouse: Warehouse, subject: Table) -> None:
        self.warehouse, self.subject = warehouse, subject
        self.table = Table(LEDGER_NAME, subject.conn_id, subject.metadata)
        self._exists = False

    def find(self, load_id: str) -> list[LedgerEntry]:
        """Return the entries of one load."""
        return self._entries(self._where(load_id=load_id))

    def tries(self, load_id: str) -> list[LedgerEntry]:
        """Return the entries of a load and of its later tries, whose ids add ``#`` and a number."""
        first = self.warehouse.syntax.literal(load_id.partition("#")[0])
        return self._entries(f"{self._where()} AND SPLIT_PART(load_id, '#', 1) = {first}")

    def of_run(self, run_id: str) -> list[LedgerEntry]:
        """Return the entries of a DAG run, but for its feeds'."""
        return self._entries(f"{self._where(run_id=run_id)} AND feed IS NULL")

    def history(self, feed: str | None = None, scope: Mapping[str, Any] | None = None) -> list[LedgerEntry]:
        """Return every entry, oldest first, or those of one feed or scope."""
        return self._entries(self._where(feed=feed, scope=_scope_text(scope)))

    def last_load(self, feed: str | None = None, scope: Mapping[str, Any] | None = None) -> list[LedgerEntry]:
        """Return the entries of the latest load, or of a feed's or scope's latest."""
        return self._latest(self._where(feed=feed, scope=_scope_text(scope)))

    def last_cursor(self, feed: str | None = None, scope: Mapping[str, Any] | None = None) -> str | None:
        """Return the cursor of the latest load that had one."""
        entries = self._latest(
            f"{self._where(feed=feed, scope=_scope_text(scope))} AND cursor_value IS NOT NULL"
        )
        return entries[-1].cursor if entries else None

    def last_feeds(self, scope: Mapping[str, Any]) -> list[str]:
        """Return the feeds that have loaded rows within a scope, the latest first."""
        wanted = json.loads(str(_scope_text(scope))).items()
        found = self.warehouse.rows(
            f"SELECT feed, scope FROM {self._where()} AND feed IS NOT NULL "
            "GROUP BY feed, scope ORDER BY MAX(loaded_at) DESC"
        )
        return list(dict.fromkeys(feed for feed, each in found if wanted <= json.loads(each).items()))

    def exists(self) -> bool:
        """Tell whether the schema has a ledger."""
        self._exists = self._exists or bool(self.warehouse.columns_of(self.table))
        return self._exists

    def create(self) -> None:
        """Create the schema's ledger."""
        self.warehouse.create(self.table, by_name(map(self.warehouse.column_for, _SCHEMA)))
        self._exists = True

    def refuse_repeat(self, entries: Sequence[LedgerEntry]) -> None:
        """Raise if the ledger has the load that these entries belong to."""
        for load_id in {entry.load_id for entry in entries}:
            if self.warehouse.count(self._where(load_id=load_id)):
                raise AlreadyLoaded(f"Load {load_id} is already in {self.subject}")

    def add(self, entries: Sequence[LedgerEntry]) -> None:
        """Add entries, all or none, as part of the open transaction if there is one."""
        if not entries:
            return
        warehouse, now = self.warehouse, datetime.now(UTC)
        rows = [warehouse.syntax.literal(_row(replace(e, table=self._name, loaded_at=now))) for e in entries]
        step = max(_STATEMENT_CHARACTERS // max(map(len, rows)), 1)
        into = f"{warehouse.identifier(self.table)} ({', '.join(_SCHEMA.names)})"
        with warehouse.transaction():
            for start in range(0, len(rows), step):
                warehouse.run(f"INSERT INTO {into} VALUES {', '.join(rows[start : start + step])}")

    def remove(self, entries: Sequence[LedgerEntry]) -> None:
        """Remove entries, as part of the transaction that loads their rows again."""
        for load_id in {entry.load_id for entry in entries}:
            paths = self.warehouse.syntax.literal([e.path or "" for e in entries if e.load_id == load_id])
            self.warehouse.run(
                f"DELETE FROM {self._where(load_id=load_id)} AND COALESCE(path, '') IN {paths}"
            )

    def has_entries(self) -> bool:
        """Tell whether the table has entries that this login could remove. The ledger may be another's."""
        return (
            self.exists()
            and self.warehouse.may_delete_from(self.table)
            and self.warehouse.any_in(self._where())
        )

    def void(self) -> None:
        """Remove every entry, as part of the transaction that replaces all the table's rows."""
        self.warehouse.run(f"DELETE FROM {self._where()}")

    def void_emptied(self) -> None:
        """Remove the entries of an emptied table, but for those that later runs of a feed or a sync read."""
        stale = "rows_loaded > 0 AND feed IS NULL AND cursor_value IS NULL"
        self.warehouse.run(f"DELETE FROM {self._where()} AND {stale}")

    def forget(self) -> None:
        """Remove the entries of a table that is gone, so that its files can be loaded again."""
        if self.has_entries():
            # Read before looking at the table: a load that creates it meanwhile must keep its entries.
            [(latest,)] = self.warehouse.rows(f"SELECT MAX(loaded_at) FROM {self._where()}")
            if latest and not self.warehouse.columns_of(self.subject):
                until = self.warehouse.syntax.literal(latest)
                self.warehouse.run(f"DELETE FROM {self._where()} AND loaded_at <= {until}")

    @property
    def _name(self) -> str:
        return self.warehouse.canonical_name(self.subject.name)

    def _where(self, **values: str | None) -> str:
        conditions = (
            f"{column} = {self.warehouse.syntax.literal(value)}"
            for column, value in {"table_name": self._name, **values}.items()
            if value is not None
        )
        return f"{self.warehouse.identifier(self.table)} WHERE {' AND '.join(conditions)}"

    def _latest(self, rows: str) -> list[LedgerEntry]:
        return self._entries(f"{rows} AND loaded_at = (SELECT MAX(loaded_at) FROM {rows})")

    def _entries(self, rows: str) -> list[LedgerEntry]:
        if not self.exists():
            return []
        found = self.warehouse.rows(f"SELECT {', '.join(_SCHEMA.names)} FROM {rows} ORDER BY loaded_at, path")
        return list(map(_entry, found)) if found and self.warehouse.columns_of(self.subject) else []


def _scope_text(scope: Mapping[str, Any] | None) -> str | None:
    """Spell a scope so that 2027 and "2027", in any order of columns, are the same."""
    if scope is None:
        return None
    values = {name: None if value is None else str(value) for name, value in scope.items()}
    return json.dumps(values, sort_keys=True, ensure_ascii=False)


def _row(entry: LedgerEntry) -> list[Any]:
    columns = json.dumps(list(entry.columns), ensure_ascii=False)
    if len(columns.encode()) > _MAX_TEXT_BYTES:
        columns = base64.b64encode(zlib.compress(columns.encode())).decode()
    return list({**vars(entry), "scope": _scope_text(entry.scope), "columns": columns}.values())


def _entry(row: Sequence[Any]) -> LedgerEntry:
    values: list[Any] = [value.astimezone(UTC) if isinstance(value, datetime) else value for value in row]
    entry = LedgerEntry(*values)
    columns = str(entry.columns)
    unpacked = columns if columns.startswith("[") else zlib.decompress(base64.b64decode(columns))
    return replace(entry, scope=json.loads(str(entry.scope)), columns=json.loads(unpacked))
