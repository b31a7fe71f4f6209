"""The operator behind ``@aql.dataframe``."""

from __future__ import annotations

import contextlib
import inspect
import re
import typing
from collections.abc import Callable
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from airflow_provider_edu.exceptions import ConfigurationError
from airflow_provider_edu.model import File, Query, Table
from airflow_provider_edu.operators.base import is_frame
from airflow_provider_edu.operators.decorated import FunctionCallOperator
from airflow_provider_edu.operators.nesting import leaves, map_values, pulled
from airflow_provider_edu.operators.results import for_xcom

if TYPE_CHECKING:
    from airflow.sdk import Context

    from airflow_provider_edu.core.frames import Library

_ANNOTATIONS: dict[Library, str] = {
    "polars": r"\b(polars|pl)\.[\w.]*DataFrame\b",
    "pyarrow": r"\b(pyarrow|pa)\.[\w.]*Table\b",
    "pandas": r"\bDataFrame\b",
}


class DataframeOperator(FunctionCallOperator):
    """
    Call a function with frames in place of the tables and files whose parameters are annotated as frames.

    :param columns_names_capitalization: The case of those frames' column names: ``original``, ``lower`` or
        ``upper``.
    :param if_exists: What to do with ``output_table``'s rows: ``replace``, ``append`` or ``truncate``.
    """

    custom_operator_name = "@aql.dataframe"

    def __init__(
        self, *, columns_names_capitalization: str = "original", if_exists: str = "replace", **kwargs: Any
    ) -> None:
        self.columns_names_capitalization, self.if_exists = columns_names_capitalization, if_exists
        super().__init__(**kwargs)

    def execute(self, context: Context) -> Any:
        from airflow_provider_edu.core.frames import to_arrow

        arguments = self.arguments(context)
        tables = []
        for name, value in arguments.arguments.items():
            value = pulled(value)
            tables += [item for item in leaves(value) if isinstance(item, Table)]
            if library := _library_for(self.python_callable, arguments.signature.parameters[name]):
                arguments.arguments[name] = self._frames(value, library)
        result = self.python_callable(*arguments.args, **arguments.kwargs)
        if self.output_table is None:
            return for_xcom(result, "Give the task an output_table")
        if not is_frame(result):
            raise ConfigurationError(
                f"{self.task_id} must return a frame for its output_table, not a {type(result).__name__}"
            )
        conn_id = getattr(self.output_table, "conn_id", None) or self.connection_of(tables)
        table, _ = self.load_into(
            to_arrow(result),
            self.placed(self.output_table),
            context,
            conn_id,
            if_exists=self.if_exists,
            allow_empty=True,
        )
        return table

    def _frames(self, value: Any, library: Library) -> Any:
        from airflow_provider_edu.core.frames import library_of, open_for_frame, recase, to_arrow, to_frame

        case = self.columns_names_capitalization

        def convert(item: Any) -> Any:
            if isinstance(item, Table | File | Query):
                source = self.input_table(item, self.conn_id) if isinstance(item, Table) else item
                with open_for_frame(source) as rows:
                    return to_frame(rows.read_all(), library, case)
            if not is_frame(item):
                return item
            if library_of(item) == library == "pandas" and item.ndim == 2:
                return item if case == "original" else item.set_axis(recase(list(item), case), axis="columns")
            return to_frame(to_arrow(item), library, case)

        return map_values(value, convert)


def _library_for(function: Callable[..., Any], parameter: inspect.Parameter) -> Library | None:
    annotation = parameter.annotation
    # A name that is imported only for type checkers is judged by its spelling.
    with contextlib.suppress(NameError):
        holder = SimpleNamespace(__annotations__={"it": annotation})
        annotation = typing.get_type_hints(holder, getattr(inspect.unwrap(function), "__globals__", {}))["it"]
    return next((name for name, pattern in _ANNOTATIONS.items() if re.search(pattern, str(annotation))), None)
