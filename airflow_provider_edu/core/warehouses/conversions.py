"""Moves values between columns of different types inside a warehouse, and refuses those that would change."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import pyarrow as pa
from pyarrow import types

from airflow_provider_edu.core.warehouses.columns import JSON, TIMESTAMP, Columns, Stage, StoredColumn
from airflow_provider_edu.core.warehouses.errors import StatementError
from airflow_provider_edu.exceptions import CheckError, listing

if TYPE_CHECKING:
    from airflow_provider_edu.core.warehouses.base import Warehouse

# A cast that fails doesn't say in which column, so each is tried alone unless there are very many.
_MOST_SCANS = 16


def converted(warehouse: Warehouse, stage: Stage, target: Columns) -> str:
    """Return a query for the staged rows with the names and types that they have in ``target``."""
    values = (
        f"{_as(warehouse, column.sql, column, target[key])} AS {target[key].sql}"
        for key, column in stage.columns.items()
    )
    return f"SELECT {', '.join(values)} FROM {stage.sql}"


def refuse_changes(warehouse: Warehouse, stage: Stage, target: Columns, subject: str) -> None:
    """Raise if a staged value would not be the same in its column of ``target``."""
    tests = [
        (target[key], test)
        for key, column in stage.columns.items()
        if key in target and (test := _changes(warehouse, column, target[key]))
    ]
    step = math.ceil(len(tests) / _MOST_SCANS) or 1
    for start in range(0, len(tests), step):
        columns, conditions = zip(*tests[start : start + step], strict=True)
        counts = ", ".join(f"COUNT(CASE WHEN {condition} THEN 1 END)" for condition in conditions)
        try:
            [found] = warehouse.rows(f"SELECT {counts} FROM {stage.sql}")
        except StatementError as error:
            if not error.sqlstate.startswith(("22", "42846", "XX")):
                raise
            found = (1,) * len(columns)
        if changed := [
            f"{c.name!r} ({c.sql_type})" for c, count in zip(columns, found, strict=True) if count
        ]:
            raise CheckError(
                f"{subject}: a value would change or doesn't fit in column {listing(changed)}. "
                "Cast it in the source, or change the column's type"
            )


def _as(warehouse: Warehouse, value: str, source: StoredColumn, target: StoredColumn) -> str:
    if source.sql_type == target.sql_type or (source.has_type_of(target) and source.type != JSON):
        return value
    return warehouse.cast(value, source, target)


def _changes(warehouse: Warehouse, source: StoredColumn, target: StoredColumn) -> str | None:
    """Return a condition that holds for the values that would change, or None if none can."""
    value = source.sql
    stored = _as(warehouse, value, source, target)
    if target.is_text:
        if not target.length or (source.length and source.length <= target.length):
            return None
        return f"{'OCTET_LENGTH' if warehouse.sizes_text_in_bytes else 'LENGTH'}({stored}) > {target.length}"
    if source.has_type_of(target) or (target.exact and _widens(source.type, target.type)):
        return None
    if target.type == JSON or (source.is_text and target.type == pa.string()):
        return f"{value} IS NOT NULL AND {stored} IS NULL"  # The cast itself refuses what it can't read.
    if not source.is_text:
        return f"{_as(warehouse, stored, target, source)} <> {value}"
    if types.is_decimal(target.type) or types.is_floating(target.type):
        padded = f"LTRIM({value}, '-') LIKE '0_%' AND LTRIM({value}, '-') NOT LIKE '0.%'"
        if types.is_decimal(target.type):
            fraction = f"LENGTH(RTRIM(SPLIT_PART({value}, '.', 2), '0'))"
            rounded = f"{fraction} > {target.type.scale}" if target.exact else "1 = 0"
            rounded += f" OR LOWER({value}) LIKE '%e%' OR {stored} IS NULL AND {value} IS NOT NULL"
        else:
            digits = f"LENGTH(TRIM(REPLACE(LTRIM({value}, '-'), '.', ''), '0'))"
            spelled = _as(warehouse, stored, target, source)
            rounded = f"{spelled} <> {value} AND {digits} > {15 if target.type == pa.float64() else 6}"
        return f"{padded} OR {value} LIKE '+%' OR {rounded}"
    if types.is_timestamp(target.type):
        instant = "CAST({} AS TIMESTAMP WITH TIME ZONE)".format
        shifted = target.type == TIMESTAMP or not target.exact
        return (
            f"{value} NOT LIKE '____-__-__%' OR {instant(stored) if shifted else stored} <> {instant(value)}"
        )
    return f"COALESCE(LOWER({_as(warehouse, stored, target, source)}), '?') <> LOWER({value})"


def _widens(source: pa.DataType, target: pa.DataType) -> bool:
    if types.is_integer(source) and types.is_integer(target):
        return bool(source.bit_width <= target.bit_width)
    return source == pa.date32() and target == TIMESTAMP
