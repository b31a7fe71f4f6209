"""Operators that run a user's SQL."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence, Sized
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from airflow_provider_edu.exceptions import CheckError, ConfigurationError
from airflow_provider_edu.model import File, Query, Table
from airflow_provider_edu.operators.base import AqlOperator, Withheld, is_frame
from airflow_provider_edu.operators.decorated import FunctionCallOperator
from airflow_provider_edu.operators.nesting import leaves, map_values, pulled
from airflow_provider_edu.operators.results import for_xcom, small_table

if TYPE_CHECKING:
    import pyarrow as pa
    from airflow.sdk import Context

    from airflow_provider_edu.core.warehouses.base import Warehouse


@dataclass
class QueryModifier:
    """
    Statements to run around a task's own, on the same connection.

    :param pre_queries: Those to run before it.
    :param post_queries: Those to run after it.
    """

    pre_queries: Sequence[str] | None = None
    post_queries: Sequence[str] | None = None


class SqlTemplateOperator(FunctionCallOperator):
    """
    Base of the operators whose function returns SQL, or the path of a ``.sql`` file.

    The SQL is rendered once. In it a table becomes a quoted identifier, and any other argument a bound value.

    :param parameters: More variables for the SQL. The function may also return them, after the SQL.
    :param query_modifier: Statements to run before and after.
    """

    template_fields: Sequence[str] = (*FunctionCallOperator.template_fields, "parameters")
    reserved = (*FunctionCallOperator.reserved, "query_modifier")

    def __init__(
        self,
        *,
        parameters: Mapping[str, Any] | None = None,
        query_modifier: QueryModifier | None = None,
        **kwargs: Any,
    ) -> None:
        self.parameters, self.query_modifier = Withheld(parameters or {}), query_modifier
        super().__init__(**kwargs)

    @contextmanager
    def statement(self, context: Context, atomic: bool = False) -> Iterator[tuple[Warehouse, Query]]:
        """
        Yield the task's one connection and its rendered SQL, between the modifier's statements.

        :param context: The task's context.
        :param atomic: Whether all statements commit together, as far as their kinds allow.
        """
        from airflow_provider_edu.core.warehouses import open_warehouse

        template, variables = self._call(context)
        tables = [value for value in leaves(variables) if isinstance(value, Table)]
        conn_id = self.connection_of(tables) or getattr(self.output_table, "conn_id", None)
        if not conn_id:
            raise ConfigurationError(f"{self.task_id} needs a conn_id, or a table that has one")
        modifier = self.query_modifier or QueryModifier()
        with open_warehouse(conn_id) as warehouse:
            sql, values = self._render_sql(template, variables, warehouse, context)
            self.log.info("Running on %s:\n%s", conn_id, sql)
            before, after = modifier.pre_queries or (), modifier.post_queries or ()
            statements = [each for text in (*before, sql, *after) for each in warehouse.syntax.split(text)]
            _check_committed(statements, warehouse)
            together = (
                atomic and len(statements) > 1 and all(map(warehouse.syntax.fits_transaction, statements))
            )
            with warehouse.transaction() if together else nullcontext():
                for statement in before:
                    warehouse.execute(statement)
                yield warehouse, Query(sql, conn_id, values)
                for statement in after:
                    warehouse.execute(statement)

    def _call(self, context: Context) -> tuple[str | Path, dict[str, Any]]:
        arguments = self.arguments(context)
        result = self.python_callable(*arguments.args, **arguments.kwargs)
        sql, returned = result if isinstance(result, tuple) and len(result) == 2 else (result, {})
        if not isinstance(sql, str | Path):
            raise ConfigurationError(f"{self.task_id} must return SQL, not a {type(sql).__name__}")
        if not (isinstance(returned, Mapping) and isinstance(self.parameters.value, Mapping)):
            raise ConfigurationError("parameters must be a dict. Write each in the SQL as {{ name }}")
        variables = dict(self.parameters.value)
        for name, value in arguments.arguments.items():
            if arguments.signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD:
                variables.update(value)
            elif name not in context or value is not context[name]:  # type: ignore[literal-required]
                variables[name] = value
        return sql, pulled({**variables, **returned})

    def _as_table(self, value: Any, conn_id: str, context: Context, loaded: dict[int, Table]) -> Any:
        """Check a table, or make one of a frame or a file. Other values pass."""
        if is_frame(value) or isinstance(value, File):
            from airflow_provider_edu.core import load
            from airflow_provider_edu.core.frames import to_arrow

            if id(value) not in loaded:
                table = self.output_table_for(self.placed(Table()), context, conn_id, f"input {len(loaded)}")
                load(value if isinstance(value, File) else to_arrow(value), table, allow_empty=True)
                loaded[id(value)] = table
            return loaded[id(value)]
        if isinstance(value, Table) and self.input_table(value, conn_id).conn_id != conn_id:
            raise ConfigurationError(
                f"{self.task_id} runs on {conn_id}, but the table {value} is on {value.conn_id}. "
                "Copy it over first with aql.append, or give both the same conn_id"
            )
        return value

    def _render_sql(
        self, template: str | Path, variables: dict[str, Any], warehouse: Warehouse, context: Context
    ) -> tuple[str, dict[str, Any]]:
        from airflow.sdk.definitions.context import render_template_to_string

        from airflow_provider_edu.core.sql_template import Bindings

        bindings = Bindings(
            warehouse, partial(self._as_table, conn_id=warehouse.conn_id, context=context, loaded={})
        )
        self.render_template_as_native_obj = False  # The arguments are rendered by now, and SQL is text.
        environment = bindings.environment(self.get_template_env())
        if isinstance(template, Path) or (
            template.endswith(".sql") and "\n" not in template and "--" not in template
        ):
            template = self._read_sql(str(template), environment)
        names: Any = {**context, **bindings.variables(variables)}
        sql = render_template_to_string(environment.from_string(template), names)
        bindings.check(sql)
        return sql, bindings.values

    @staticmethod
    def _read_sql(path: str, environment: Any) -> str:
        from jinja2 import TemplateNotFound

        try:
            return str(environment.loader.get_source(environment, path)[0]).removeprefix("\ufeff")
        except TemplateNotFound:
            if Path(path).is_file():
                return Path(path).read_text("utf-8-sig")
        raise ConfigurationError(f"{path} is neither beside the DAG, on its template_searchpath nor on disk")


class TransformOperator(SqlTemplateOperator):
    """Make a table of the ``SELECT`` that a function returns. If it fails, the old table stays whole."""

    custom_operator_name = "@aql.transform"

    def execute(self, context: Context) -> Table:
        from airflow_provider_edu.core import load
        from airflow_provider_edu.core.warehouses.modes import Replace

        with self.statement(context) as (warehouse, query):
            table = self.output_table_for(self.placed(self.output_table or Table()), context, query.conn_id)
            if table.conn_id == query.conn_id:
                self.log.info("Wrote %s rows to %s", warehouse.write(table, query, Replace()), table)
            else:
                load(warehouse.query(query.sql, query.parameters), table, allow_empty=True)
        return table


class RawSQLOperator(SqlTemplateOperator):
    """
    Run the statements that a function returns, in one transaction where their kinds allow it.

    :param handler: Makes the task's result from the last statement's rows, given as a SQLAlchemy ``Result``.
    :param results_format: ``list`` or ``pandas_dataframe``, in place of a handler.
    :param fail_on_empty: Whether to fail if rows are asked for and the last statement isn't one that has any.
    :param response_size: The most items that the result may have. A longer one fails. -1 means any number.
    :param response_limit: Another name for ``response_size``.
    """

    custom_operator_name = "@aql.run_raw_sql"
    reserved = (*SqlTemplateOperator.reserved, "handler", "response_size", "response_limit")

    def __init__(
        self,
        *,
        handler: Callable[[Any], Any] | None = None,
        results_format: str | None = None,
        fail_on_empty: bool = False,
        response_size: int = -1,
        response_limit: int = -1,
        **kwargs: Any,
    ) -> None:
        if results_format not in (None, "list", "pandas_dataframe"):
            raise ConfigurationError(f"results_format must be list or pandas_dataframe: {results_format!r}")
        self.handler, self.results_format, self.fail_on_empty = handler, results_format, fail_on_empty
        self.response_size, self.response_limit = response_size, response_limit
        super().__init__(**kwargs)

    def execute(self, context: Context) -> Any:
        with self.statement(context, atomic=True) as (warehouse, query):
            rows = warehouse.execute(query.sql, query.parameters)
            return self._result(rows) if self.handler or self.results_format else None

    def _result(self, rows: pa.RecordBatchReader | None) -> Any:
        from airflow_provider_edu.core.frames import to_frame
        from airflow_provider_edu.core.warehouses.streams import tuples

        remedy = "Use @aql.transform to keep the rows in a table"
        if rows is None:
            if self.fail_on_empty:
                raise CheckError(f"The last statement of {self.task_id} returns no rows")
            return None
        if self.results_format == "pandas_dataframe":
            result = to_frame(small_table(rows, remedy), "pandas")
        elif self.handler and not self.results_format:
            result = _handle(rows, self.handler)
        else:
            result = list(tuples(small_table(rows, remedy).to_batches()))
        for limit in (self.response_size, self.response_limit):
            if isinstance(result, Sized) and 0 <= limit < len(result):
                raise CheckError(
                    f"The result has {len(result):,} items, over response_size={limit}. {remedy}"
                )
        return for_xcom(result, remedy)


class ValueListOperator(AqlOperator):
    """
    Return a query's rows as tuples, to map a task over.

    :param sql: The query.
    :param conn_id: A warehouse's connection, or any whose hook is a ``DbApiHook``.
    """

    template_fields: Sequence[str] = ("sql", "conn_id")
    template_fields_renderers = {"sql": "sql"}
    default_task_id = "get_value_list"

    def __init__(self, *, sql: str, conn_id: str, **kwargs: Any) -> None:
        self.sql, self.conn_id = sql, conn_id
        super().__init__(**kwargs)

    def execute(self, context: Context) -> Any:
        from airflow.sdk.configuration import conf

        from airflow_provider_edu.core.warehouses import open_source
        from airflow_provider_edu.core.warehouses.streams import tuples

        remedy = "Select fewer rows"
        with open_source(self.conn_id) as source:
            rows = list(tuples(small_table(source.query(self.sql), remedy).to_batches()))
        if len(rows) > (limit := conf.getint("core", "max_map_length", fallback=1024)):
            raise CheckError(f"{len(rows):,} rows are more than [core] max_map_length, {limit:,}. {remedy}")
        return for_xcom(rows, remedy)


def _check_committed(statements: Sequence[str], warehouse: Warehouse) -> None:
    is_open = False
    for statement in statements:
        is_open = warehouse.syntax.is_open_after(statement, is_open)
    if is_open:
        raise ConfigurationError(
            "The SQL has a BEGIN without a COMMIT, so its changes would be lost. Add one"
        )


def _handle(rows: pa.RecordBatchReader, handler: Callable[[Any], Any]) -> Any:
    from sqlalchemy.engine import IteratorResult, Row, RowMapping
    from sqlalchemy.engine.result import SimpleResultMetaData

    from airflow_provider_edu.core.warehouses.streams import tuples

    def plain(value: Any) -> Any:
        if isinstance(value, Row):
            return tuple(value)
        return dict(value) if isinstance(value, RowMapping) else value

    result = handler(IteratorResult(SimpleResultMetaData(rows.schema.names), tuples(rows)))
    return map_values(list(result) if isinstance(result, Iterator) else result, plain)
