"""Operators that check a table or a frame."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from airflow_provider_edu.operators.base import AqlOperator, Withheld, is_frame

if TYPE_CHECKING:
    from airflow.sdk import Context


class _CheckOperator(AqlOperator):
    template_fields: Sequence[str] = ("dataset", "partition_clause")
    input_fields = ("dataset",)

    def __init__(self, *, dataset: Any, partition_clause: str | None = None, **kwargs: Any) -> None:
        self.dataset, self.partition_clause = Withheld(dataset), partition_clause
        super().__init__(**kwargs)

    def _subject(self) -> Any:
        from airflow_provider_edu.core.frames import to_arrow

        dataset = self.dataset.value
        return to_arrow(dataset) if is_frame(dataset) else self.input_table(dataset)


class ColumnCheckOperator(_CheckOperator):
    """
    Check measures of columns against bounds.

    :param dataset: A table or a frame.
    :param column_mapping: For each column, its checks (``null_check``, ``distinct_check``, ``unique_check``,
        ``min``, ``max``), each with its bounds (``equal_to``, ``greater_than``, ``geq_to``, ``less_than``,
        ``leq_to``) and, if wanted, a relative ``tolerance`` and a ``partition_clause``.
    :param partition_clause: A SQL condition that picks the rows for all checks.
    :param accept_none: Whether the ``min`` and ``max`` of no values count as 0, rather than fail.
    """

    template_fields: Sequence[str] = (*_CheckOperator.template_fields, "column_mapping")
    default_task_id = "check_column"

    def __init__(self, *, column_mapping: Mapping[str, Any], accept_none: bool = True, **kwargs: Any) -> None:
        self.column_mapping, self.accept_none = column_mapping, accept_none
        super().__init__(**kwargs)

    def execute(self, context: Context) -> None:
        from airflow_provider_edu.core.checks import check_columns

        check_columns(self._subject(), self.column_mapping, self.partition_clause, self.accept_none)


class SQLCheckOperator(_CheckOperator):
    """
    Check that SQL conditions hold.

    :param dataset: A table or a frame.
    :param checks: For each check's name, a ``check_statement`` on one row or on aggregates and, if wanted, a
        ``partition_clause``.
    :param partition_clause: A SQL condition that picks the rows for all checks.
    :param accept_none: Whether a condition on rows passes when there are none.
    """

    template_fields: Sequence[str] = (*_CheckOperator.template_fields, "checks")
    default_task_id = "check_table"

    def __init__(self, *, checks: Mapping[str, Any], accept_none: bool = False, **kwargs: Any) -> None:
        self.checks, self.accept_none = checks, accept_none
        super().__init__(**kwargs)

    def execute(self, context: Context) -> None:
        from airflow_provider_edu.core.checks import check_table

        check_table(self._subject(), self.checks, self.partition_clause, self.accept_none)
