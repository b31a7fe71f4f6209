"""
Tasks that pass tables and files to each other: ``from airflow_provider_edu import sql as aql``.

Each function adds one task to the DAG. It takes every keyword of its operator, Airflow's own included.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from airflow_provider_edu.operators.assets import asset
from airflow_provider_edu.operators.checks import ColumnCheckOperator, SQLCheckOperator
from airflow_provider_edu.operators.cleanup import CleanupOperator
from airflow_provider_edu.operators.dataframe import DataframeOperator
from airflow_provider_edu.operators.decorated import decorator, given
from airflow_provider_edu.operators.list_files import ListFileOperator
from airflow_provider_edu.operators.sql import (
    QueryModifier,
    RawSQLOperator,
    TransformOperator,
    ValueListOperator,
)
from airflow_provider_edu.operators.tables import AppendOperator, DropTableOperator, MergeOperator
from airflow_provider_edu.transfers.export_to_file import ExportToFileOperator
from airflow_provider_edu.transfers.load_file import LoadFileOperator

if TYPE_CHECKING:
    from airflow.sdk import XComArg

    from airflow_provider_edu.model import File, Table

__all__ = [
    "AppendOperator",
    "CleanupOperator",
    "ColumnCheckOperator",
    "DataframeOperator",
    "DropTableOperator",
    "ExportToFileOperator",
    "ListFileOperator",
    "LoadFileOperator",
    "MergeOperator",
    "QueryModifier",
    "RawSQLOperator",
    "SQLCheckOperator",
    "TransformOperator",
    "ValueListOperator",
    "append",
    "asset",
    "check_column",
    "check_table",
    "cleanup",
    "dataframe",
    "drop_table",
    "export_to_file",
    "get_file_list",
    "get_value_list",
    "load_file",
    "merge",
    "run_raw_sql",
    "transform",
    "transform_file",
]


def load_file(
    input_file: File | XComArg,
    output_table: Table | XComArg | None = None,
    task_id: str | None = None,
    if_exists: str = "replace",
    **kwargs: Any,
) -> XComArg:
    """Load files into a table, or without one into a frame. See :class:`LoadFileOperator`."""
    return LoadFileOperator(
        input_file=input_file, output_table=output_table, task_id=task_id, if_exists=if_exists, **kwargs
    ).output


def transform(python_callable: Callable[..., Any] | None = None, **kwargs: Any) -> Any:
    """Decorate a function that returns a ``SELECT``, to make a table. See :class:`TransformOperator`."""
    return decorator(TransformOperator, python_callable, **{**kwargs, "multiple_outputs": False})


def transform_file(
    file_path: str | Path,
    conn_id: str = "",
    parameters: Mapping[str, Any] | None = None,
    database: str | None = None,
    schema: str | None = None,
    **kwargs: Any,
) -> XComArg:
    """
    Make a table of the ``SELECT`` in a file. See :class:`TransformOperator`.

    :param file_path: The file: beside the DAG, on its ``template_searchpath``, or by its full path.
    """

    def transform_file(**_: Any) -> Path:
        return Path(file_path)

    options = given(conn_id=conn_id, parameters=parameters, database=database, schema=schema)
    return TransformOperator(python_callable=transform_file, **options, **kwargs).output


def run_raw_sql(python_callable: Callable[..., Any] | None = None, **kwargs: Any) -> Any:
    """Decorate a function that returns statements to run. See :class:`RawSQLOperator`."""
    return decorator(RawSQLOperator, python_callable, **{"multiple_outputs": False, **kwargs})


def dataframe(python_callable: Callable[..., Any] | None = None, **kwargs: Any) -> Any:
    """Decorate a function that works on frames. See :class:`DataframeOperator`."""
    return decorator(DataframeOperator, python_callable, **kwargs)


def append(
    *,
    source_table: Table | XComArg,
    target_table: Table | XComArg,
    columns: Sequence[str] | Mapping[str, str] | None = None,
    **kwargs: Any,
) -> XComArg:
    """Add one table's rows to another. See :class:`AppendOperator`."""
    return AppendOperator(
        source_table=source_table, target_table=target_table, columns=columns, **kwargs
    ).output


def merge(
    *,
    target_table: Table | XComArg,
    source_table: Table | XComArg,
    target_conflict_columns: Sequence[str],
    if_conflicts: str,
    columns: Sequence[str] | Mapping[str, str] | None = None,
    **kwargs: Any,
) -> XComArg:
    """Merge one table's rows into another by key. See :class:`MergeOperator`."""
    return MergeOperator(
        target_table=target_table,
        source_table=source_table,
        target_conflict_columns=target_conflict_columns,
        if_conflicts=if_conflicts,
        columns=columns,
        **kwargs,
    ).output


def export_to_file(
    input_data: Any,
    output_file: File | XComArg,
    if_exists: str = "exception",
    task_id: str | None = None,
    **kwargs: Any,
) -> XComArg:
    """Write a table, a query or a frame to a file. See :class:`ExportToFileOperator`."""
    return ExportToFileOperator(
        input_data=input_data, output_file=output_file, if_exists=if_exists, task_id=task_id, **kwargs
    ).output


def drop_table(table: Table | XComArg, **kwargs: Any) -> XComArg:
    """Drop a table, if it exists. See :class:`DropTableOperator`."""
    return DropTableOperator(table=table, **kwargs).output


def cleanup(tables_to_cleanup: Any = None, **kwargs: Any) -> CleanupOperator:
    """Drop the run's temporary tables after all other tasks. See :class:`CleanupOperator`."""
    return CleanupOperator(tables_to_cleanup=tables_to_cleanup, **kwargs)


def check_column(
    dataset: Any,
    column_mapping: Mapping[str, Any],
    partition_clause: str | None = None,
    task_id: str | None = None,
    **kwargs: Any,
) -> ColumnCheckOperator:
    """Check measures of the columns of a table or a frame. See :class:`ColumnCheckOperator`."""
    return ColumnCheckOperator(
        dataset=dataset,
        column_mapping=column_mapping,
        partition_clause=partition_clause,
        task_id=task_id,
        **kwargs,
    )


def check_table(
    dataset: Any,
    checks: Mapping[str, Any],
    partition_clause: str | None = None,
    task_id: str | None = None,
    **kwargs: Any,
) -> SQLCheckOperator:
    """Check that SQL conditions hold for a table or a frame. See :class:`SQLCheckOperator`."""
    return SQLCheckOperator(
        dataset=dataset, checks=checks, partition_clause=partition_clause, task_id=task_id, **kwargs
    )


def get_value_list(sql: str, conn_id: str, **kwargs: Any) -> XComArg:
    """Return a query's rows, to map a task over. See :class:`ValueListOperator`."""
    return ValueListOperator(sql=sql, conn_id=conn_id, **kwargs).output


def get_file_list(path: str | File, conn_id: str | None = None, **kwargs: Any) -> XComArg:
    """Return the files of a folder or a glob, to map a task over. See :class:`ListFileOperator`."""
    return ListFileOperator(path=path, conn_id=conn_id, **kwargs).output
