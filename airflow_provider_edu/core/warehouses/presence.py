"""Tells by its rows whether a load is still in a table, which the ledger can't know after a user's DELETE."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

import pyarrow as pa

from airflow_provider_edu.core.warehouses.columns import JSON, StoredColumn
from airflow_provider_edu.core.warehouses.ledger import LEDGER_NAME, AlreadyLoaded, LedgerEntry
from airflow_provider_edu.exceptions import CheckError, listing
from airflow_provider_edu.model import Table

if TYPE_CHECKING:
    from airflow_provider_edu.core.warehouses.base import Warehouse


def refuse_present(
    warehouse: Warehouse, table: Table, rows: str, keys: Collection[str], entries: Sequence[LedgerEntry]
) -> None:
    """
    Raise unless the table has none of some rows.

    :param rows: A FROM clause, whose columns have the table's names and types.
    :param keys: The columns that the rows fill, in lower case.
    :param entries: What the ledger has of the try that may have added them.
    :raises AlreadyLoaded: If it has them all.
    """
    columns, syntax = warehouse.columns_of(table), warehouse.syntax
    if not (shared := [column for key, column in columns.items() if key in keys]):
        return
    values = ", ".join(f"{_comparable(warehouse, column)} AS {column.sql}" for column in shared)
    wanted = f"SELECT DISTINCT {values} FROM {rows}"

    def missing(conditions: Sequence[str]) -> int:
        held = (
            f"SELECT {values} FROM {warehouse.identifier(table)} WHERE {' AND '.join(['1 = 1', *conditions])}"
        )
        return warehouse.count(f"({wanted} EXCEPT {held}) AS m")

    # A date that the table fills in by itself may be all that tells these rows from another night's.
    days = ", ".join({f"CAST({syntax.literal(entry.loaded_at)} AS DATE)" for entry in entries})
    is_of_that_try = [
        f"({column.sql} IS NULL OR CAST({column.sql} AS DATE) IN ({days}))"
        for key, column in columns.items()
        if key not in keys and (pa.types.is_date(column.type) or pa.types.is_timestamp(column.type))
    ]
    if not (lacking := missing(is_of_that_try)):
        raise AlreadyLoaded(f"{table} has these rows already")
    lacking = missing([]) if is_of_that_try else lacking
    if present := warehouse.count(f"({wanted}) AS w") - lacking:
        raise CheckError(
            f"An earlier try has added rows to {table}. Of the rows that this try has, the table holds "
            f"{present:,}, perhaps from other loads, and lacks {lacking:,}. To keep it as it is, mark the "
            "task as a success. To add them all, delete the earlier rows, or else the entries of "
            f"{LEDGER_NAME} with load_id {listing(sorted({e.load_id for e in entries}))}, and clear the task"
        )


def _comparable(warehouse: Warehouse, column: StoredColumn) -> str:
    if column.type == JSON or (column.type == pa.string() and not column.exact):  # These may have no "=".
        return warehouse.cast(column.sql, column, warehouse.column_for(pa.field(column.name, pa.string())))
    return column.sql
