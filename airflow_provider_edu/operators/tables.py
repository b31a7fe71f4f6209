"""Operators that append to, merge into and drop tables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from airflow_provider_edu.exceptions import ConfigurationError
from airflow_provider_edu.model import Table
from airflow_provider_edu.operators.base import AqlOperator

if TYPE_CHECKING:
    from airflow.sdk import Context, XComArg


class AppendOperator(AqlOperator):
    """
    Add one table's rows to another, matching columns by name. A retry never adds them twice.

    :param source_table: The table to read, on any connection.
    :param target_table: The table to add to. It is created if it is missing.
    :param columns: The columns to take, or a mapping of the source's names to the target's. By default the
        two tables must have the same columns.
    :param add_columns: Whether to add new columns and leave missing ones null, rather than fail.
    """

    template_fields: Sequence[str] = ("source_table", "target_table", "columns")
    default_task_id = "append_table"
    input_fields = ("source_table",)
    output_fields = ("target_table",)

    def __init__(
        self,
        *,
        source_table: Table | XComArg,
        target_table: Table | XComArg,
        columns: Sequence[str] | Mapping[str, str] | None = None,
        add_columns: bool = False,
        **kwargs: Any,
    ) -> None:
        self.source_table: Any = source_table
        self.target_table: Any = target_table
        self.columns, self.add_columns = columns, add_columns
        super().__init__(**kwargs)

    def execute(self, context: Context) -> Table:
        source, _, conn_id = self._source(context)
        # Listed columns are checked by now, and the target's others may stay null.
        lenient = self.add_columns or bool(self.columns)
        return self.load_into(
            source,
            self.target_table,
            context,
            conn_id,
            if_exists="append",
            add_columns=lenient,
            allow_empty=True,
        )[0]

    def _source(self, context: Context, needed: Sequence[str] = ()) -> tuple[Any, list[str], str]:
        from airflow_provider_edu.core.columns import pick_columns

        source = self.input_table(self.source_table, getattr(self.target_table, "conn_id", None))
        target = self.output_table_for(self.target_table, context, source.conn_id)
        return *pick_columns(source, target, self.columns, needed, self.add_columns), source.conn_id


class MergeOperator(AppendOperator):
    """
    Merge one table's rows into another by key. It needs no constraint, and null keys match.

    :param target_conflict_columns: The key, by the target's names. It need not be among ``columns``.
    :param if_conflicts: What a matching row does: ``update`` the target's, ``ignore`` it, or raise an
        ``exception`` before any write. Columns that aren't taken keep their values.
    :param newest_by: A column whose greatest value wins among rows with one key, in the source and against
        the target. Without it, a key that the source repeats fails before any write.
    """

    template_fields: Sequence[str] = (*AppendOperator.template_fields, "target_conflict_columns", "newest_by")
    default_task_id = "merge"

    def __init__(
        self,
        *,
        target_conflict_columns: Sequence[str],
        if_conflicts: str,
        newest_by: str | None = None,
        **kwargs: Any,
    ) -> None:
        if if_conflicts not in ("update", "ignore", "exception"):
            raise ConfigurationError(
                f"if_conflicts must be update, ignore or exception, not {if_conflicts!r}"
            )
        self.target_conflict_columns, self.newest_by = target_conflict_columns, newest_by
        self.if_conflicts: Any = if_conflicts
        super().__init__(**kwargs)

    def execute(self, context: Context) -> Table:
        from airflow_provider_edu.core.columns import as_names
        from airflow_provider_edu.core.warehouses.modes import Merge

        keys = as_names(self.target_conflict_columns)
        if not keys or not all(key.strip() for key in keys):
            raise ConfigurationError("target_conflict_columns is empty. A merge needs a key")
        source, names, conn_id = self._source(context, [*keys, *as_names(self.newest_by)])
        mode = Merge(names[: len(keys)], self.if_conflicts, *names[len(keys) :])
        return self.load_into(
            source,
            self.target_table,
            context,
            conn_id,
            if_exists=mode,
            add_columns=self.add_columns,
            allow_empty=True,
        )[0]


class DropTableOperator(AqlOperator):
    """
    Drop a table, if it exists.

    :param table: The table.
    """

    template_fields: Sequence[str] = ("table",)
    default_task_id = "drop"

    def __init__(self, *, table: Table | XComArg, **kwargs: Any) -> None:
        self.table = table
        super().__init__(**kwargs)

    def execute(self, context: Context) -> Table:
        from airflow_provider_edu.core.warehouses import open_warehouse

        table = self.input_table(self.table)
        with open_warehouse(table.conn_id) as warehouse:
            warehouse.drop(table)
        return table
