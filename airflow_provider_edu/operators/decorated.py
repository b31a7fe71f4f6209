"""What the operators behind ``@aql.transform``, ``@aql.run_raw_sql`` and ``@aql.dataframe`` share."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

from airflow.sdk.bases.decorator import DecoratedOperator, _TaskDecorator

from airflow_provider_edu.exceptions import ConfigurationError, listing
from airflow_provider_edu.model import Metadata, Table
from airflow_provider_edu.operators.base import AqlOperator, Withheld, wait_for

if TYPE_CHECKING:
    from airflow.sdk import Context, XComArg


class FunctionCallOperator(DecoratedOperator, AqlOperator):
    """
    Base of the operators that call a user's function with tables among its arguments.

    :param output_table: The table to write.
    :param conn_id: The connection for tables that name none. By default that of the input tables.
    :param database: The database for an output table that names none.
    :param schema: The schema for an output table that names none.
    """

    template_fields: Sequence[str] = ("op_args", "op_kwargs", "output_table", "conn_id", "database", "schema")
    input_fields = ("op_args", "op_kwargs", "parameters")
    output_fields = ("output_table",)
    #: Keywords of a call that are for the operator. The function gets one only if it has such a parameter.
    reserved: ClassVar[Sequence[str]] = ("output_table", "conn_id", "database", "schema", "upstream_tasks")

    op_args: Any
    op_kwargs: Any

    def __init__(
        self,
        *,
        python_callable: Callable[..., Any],
        task_id: str | None = None,
        op_kwargs: Mapping[str, Any] | None = None,
        output_table: Table | None = None,
        conn_id: str | None = None,
        database: str | None = None,
        schema: str | None = None,
        assume_schema_exists: bool = False,
        **kwargs: Any,
    ) -> None:
        self.output_table, self.conn_id, self.database, self.schema = output_table, conn_id, database, schema
        declared, op_kwargs = inspect.signature(python_callable).parameters, dict(op_kwargs or {})
        for name in op_kwargs.keys() & self.reserved:
            value = op_kwargs[name] if name in declared else op_kwargs.pop(name)
            if name == "upstream_tasks":
                kwargs[name] = value
            else:
                setattr(self, name, value)
        task_id = task_id or python_callable.__name__
        super().__init__(python_callable=python_callable, task_id=task_id, op_kwargs=op_kwargs, **kwargs)
        self.op_args, self.op_kwargs = Withheld(self.op_args), Withheld(self.op_kwargs)

    def arguments(self, context: Context) -> inspect.BoundArguments:
        """Return the function's arguments, with those that it asks of the context."""
        signature = inspect.signature(self.python_callable)
        given = signature.bind_partial(*self.op_args.value, **self.op_kwargs.value).arguments
        asked = {name: context[name] for name in signature.parameters.keys() & context.keys() - given.keys()}  # type: ignore[literal-required]
        arguments = signature.bind(*self.op_args.value, **self.op_kwargs.value, **asked)
        arguments.apply_defaults()
        return arguments

    def connection_of(self, tables: Iterable[Table]) -> str | None:
        """Return the task's own connection, or else the one that its input tables share."""
        found = [self.conn_id] if self.conn_id else sorted({table.conn_id for table in tables} - {"", None})
        if len(found) > 1:
            raise ConfigurationError(
                f"The tables of {self.task_id} are on several connections ({listing(found)}). "
                "Say which one to use with conn_id"
            )
        return found[0] if found else None

    def placed(self, table: Table) -> Table:
        """Give an output table the task's schema and database where it names none."""
        if not isinstance(table, Table):
            return table
        where = Metadata(table.metadata.schema or self.schema, table.metadata.database or self.database)
        return replace(table, metadata=where)


class AqlDecorator(_TaskDecorator):
    """A TaskFlow decorator whose ``partial`` and ``expand`` also take the operator's reserved keywords."""

    def _validate_arg_names(self, func: Any, kwargs: dict[str, Any]) -> None:
        reserved = self.operator_class.reserved
        super()._validate_arg_names(func, {name: kwargs[name] for name in kwargs if name not in reserved})

    def _expand(self, expand_input: Any, *, strict: bool) -> XComArg:
        fixed = dict(self.kwargs.get("op_kwargs", {}))
        upstream = [self.kwargs.get("upstream_tasks") or [], fixed.pop("upstream_tasks", [])]
        inputs = {name: value for name, value in fixed.items() if name != "output_table"}
        lineage = self.operator_class.lineage({**self.kwargs, **fixed, "op_kwargs": inputs})
        mapped = self.override(**lineage, op_kwargs=fixed, upstream_tasks=None)
        result = _TaskDecorator._expand(mapped, expand_input, strict=strict)
        wait_for(result, fixed, upstream)
        return result


def decorator(operator_class: type[FunctionCallOperator], function: Any, **options: Any) -> Any:
    """Serve as a decorator with or without parentheses."""
    options = given(**options)
    outputs = {"multiple_outputs": options.pop("multiple_outputs")} if "multiple_outputs" in options else {}

    def decorate(function: Callable[..., Any]) -> AqlDecorator:
        return AqlDecorator(function=function, operator_class=operator_class, kwargs=dict(options), **outputs)

    return decorate if function is None else decorate(function)


def given(**options: Any) -> dict[str, Any]:
    """Return the options that aren't empty, so that the others come from ``default_args``."""
    return {name: value for name, value in options.items() if value not in (None, "")}
