"""Tells by its rows whether a load is still in a table, which the ledger can't know after a user's DELETE."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import pyarrow as pa

from airflow_provider_edu.core.warehouses.columns import JSON, StoredColumn
from airflow_provider_edu.core.warehouses.ledger import AlreadyLoaded
from airflow_provider_edu.exceptions import CheckError
from airflow_provider_edu.model import Table

if TYPE_CHECKING:
    from airflow_provider_edu.core.warehouses.base import Warehouse


def refuse_present(warehouse: Warehouse, table: Table, rows: str, columns: Iterable[StoredColumn]) -> None:
    """
    Raise unless the table has none of some rows.

    :param rows: A FROM clause, whose columns have the table's names and types.
    :param columns: The columns to compare.
    :raises AlreadyLoaded: If it has them all.
    """
    values = ", ".join(f"{_comparable(warehouse, column)} AS {column.sql}" for column in columns)
    wanted = f"SELECT DISTINCT {values} FROM {rows}"
    missing = warehouse.count(f"({wanted} EXCEPT SELECT {values} FROM {warehouse.identifier(table)}) AS m")
    if not missing:
        raise AlreadyLoaded(f"{table} has these rows already")
    if present := warehouse.count(f"({wanted}) AS w") - missing:
        raise CheckError(
            f"An earlier try of this task has added rows to {table}. Of the rows that it has now, the "
            f"table holds {present:,} and lacks {missing:,}. To load them, delete the earlier rows and clear "
            "the task. To keep the table as it is, mark the task as a success"
        )


def _comparable(warehouse: Warehouse, column: StoredColumn) -> str:
    if column.type == JSON or (column.type == pa.string() and not column.exact):  # These may have no "=".
        return warehouse.cast(column.sql, column, warehouse.column_for(pa.field(column.name, pa.string())))
    return column.sql
