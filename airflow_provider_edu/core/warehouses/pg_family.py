"""What PostgreSQL and Redshift share: the catalogue, the fields of an error, and views bound to a table."""

from __future__ import annotations

import re
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from airflow_provider_edu.core.warehouses.base import Warehouse
from airflow_provider_edu.core.warehouses.columns import Columns, Stage, StoredColumn, decimal_type, names
from airflow_provider_edu.core.warehouses.conversions import converted, refuse_changes
from airflow_provider_edu.core.warehouses.errors import Failure
from airflow_provider_edu.core.warehouses.views import DependentViewError
from airflow_provider_edu.exceptions import CheckError, ConfigurationError
from airflow_provider_edu.model import Metadata, Table


def numeric_type(modifier: int) -> pa.DataType | None:
    """Return the decimal for a NUMERIC's type modifier, if that gives a size."""
    return decimal_type(*divmod(modifier - 4, 1 << 16)) if modifier >= 4 else None


class PostgresFamily(Warehouse):
    """A warehouse with PostgreSQL's catalogue."""

    max_columns = 1600
    #: The database that the connection is to.
    database: str

    def _qualifiers(self, metadata: Metadata) -> list[str]:
        self._check_database(metadata)
        return [self.quote(metadata.schema)] if metadata.schema else []

    def _check_database(self, metadata: Metadata) -> None:
        if metadata.database and self.stored_name(metadata.database) != self.database:
            raise ConfigurationError(
                f"Connection {self.conn_id!r} is to database {self.database!r}. "
                f"Use another for tables in {metadata.database!r}"
            )

    def _oid(self, table: Table) -> str:
        """Spell a query for a table's number in the catalogue."""
        self._check_database(table.metadata)
        schema = table.metadata.schema
        place = f"n.nspname = {self._spelled(schema, '')}" if schema else "pg_table_is_visible(c.oid)"
        return (
            "(SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace "
            f"WHERE c.relname = {self._spelled(table.name, 'NULL')} AND {place})"
        )

    def _describe(self, table: Table) -> list[tuple[Any, ...]]:
        return self.rows(
            "SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute "
            f"WHERE attrelid = {self._oid(table)} AND attnum > 0 AND NOT attisdropped ORDER BY attnum"
        )

    def may_delete_from(self, table: Table) -> bool:
        allowed = (f"has_table_privilege(oid, '{right}')" for right in ("SELECT", "DELETE"))
        return self.any_in(f"pg_class WHERE oid = {self._oid(table)} AND {' AND '.join(allowed)}")

    def _has_schema(self, metadata: Metadata) -> bool:
        return bool(self.count(f"pg_namespace WHERE nspname = {self._spelled(metadata.schema, '')}"))

    def _tables_query(self, metadata: Metadata) -> str:
        self._check_database(metadata)
        schema = self._spelled(metadata.schema, "current_schema()")
        return f"SELECT tablename FROM pg_tables WHERE schemaname = {schema}"

    def _server_failure(self, kind: str, fields: Mapping[str, str]) -> Failure:
        """Take apart an error by the protocol's one-letter fields."""
        labels = {"t": "table", "c": "column", "n": "constraint", "P": "position"}
        facts = [f"{label} {fields[code]}" for code, label in labels.items() if fields.get(code)]
        if copying := re.match(r"COPY \w+, line (\d+)(?:, column (\w+))?", fields.get("W", "")):
            facts += [f"row {copying[1]}", f"column {copying[2]}" if copying[2] else ""]
        # An error from inside a function has a context, and says whatever its author chose.
        message = "" if fields.get("W") else fields.get("M", "")
        if fields.get("C") == "2BP01":
            message += f": {fields.get('D', '')}".replace('"', "")
        return Failure(kind, fields.get("C", ""), message, facts)

    def _refill(self, table: Table, existing: Columns, stage: Stage, empty: str) -> None:
        """Replace a table's shape and rows in place, so that all that hangs on it stays."""
        target, views = self.identifier(table), self._views_by_column(table)
        changed = [
            key
            for key, old in existing.items()
            if not (new := stage.columns.get(key)) or not new.has_type_of(old) or new.length != old.length
        ]
        for key in changed:
            if views[key] and not self._can_stay(existing[key], stage, key):
                raise DependentViewError(table, views[key])
        self.run(f"{empty} {target}")
        for key, column in stage.columns.items():
            if key not in existing:
                self.add_column(table, column)
            elif key in changed and not views[key]:
                self._retype(table, existing[key], column)
        for key in existing.keys() - stage.columns.keys():
            self.run(f"ALTER TABLE {target} DROP COLUMN {existing[key].sql}")
        columns = self.columns_of(table)
        into = names(columns[key] for key in stage.columns)
        self.run(f"INSERT INTO {target} ({into}) {converted(self, stage, columns)}")

    def _can_stay(self, column: StoredColumn, stage: Stage, key: str) -> bool:
        """Tell whether a column that a view pins can take the staged values as they are."""
        if key not in stage.columns:
            return False
        try:
            refuse_changes(self, stage, {key: column}, "")
        except CheckError:
            return False
        return True

    def _views_by_column(self, table: Table) -> dict[str, list[str]]:
        views = defaultdict(list)
        for column, schema, view in self.rows(
            "SELECT DISTINCT a.attname, n.nspname, v.relname FROM pg_depend d "
            "JOIN pg_rewrite r ON r.oid = d.objid JOIN pg_class v ON v.oid = r.ev_class "
            "JOIN pg_namespace n ON n.oid = v.relnamespace "
            "JOIN pg_attribute a ON a.attrelid = d.refobjid AND a.attnum = d.refobjsubid "
            f"WHERE d.refobjid = {self._oid(table)}"
        ):
            views[column.lower()].append(f"{schema}.{view}")
        return views

    def _dependents(self, table: Table) -> str:
        """Spell the views, indexes, constraints, triggers and policies that hang on a table."""
        return f"pg_depend WHERE refobjid = {self._oid(table)} AND deptype <> 'i'"

    @abstractmethod
    def _retype(self, table: Table, old: StoredColumn, new: StoredColumn) -> None:
        """Change the type of a column in an empty table."""
