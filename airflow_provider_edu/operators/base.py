"""What the ``aql`` operators share: ids, assets, rendering and the naming of temporary tables."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

from airflow.sdk import XComArg
from airflow.sdk.bases.decorator import get_unique_task_id

from airflow_provider_edu.exceptions import ConfigurationError
from airflow_provider_edu.model import File, Metadata, Query, Table
from airflow_provider_edu.operators.assets import assets_in
from airflow_provider_edu.operators.nesting import leaves
from airflow_provider_edu.operators.text import TextOperator

if TYPE_CHECKING:
    import jinja2
    from airflow.sdk import Context

    from airflow_provider_edu.core import LoadResult

#: The XCom key under which a task tells ``cleanup()`` of its temporary tables, before it makes them.
TEMPORARY_TABLES = "temporary_tables"

_REFERENCES = (File, Table, Metadata, Query)


class Withheld:
    """
    A template field that may come to hold data. Airflow records only its outline.

    :param value: The field's value.
    """

    template_fields = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value

    def serialize(self) -> Any:
        """Return what Airflow shows as the rendered field: references by name, all else by type."""
        if isinstance(self.value, list | tuple):
            return [self._outline(item) for item in self.value]
        if isinstance(self.value, dict):
            return {name: self._outline(item) for name, item in self.value.items()}
        return self._outline(self.value)

    @staticmethod
    def _outline(value: Any) -> str:
        return str(value) if isinstance(value, (*_REFERENCES, XComArg)) else f"<{type(value).__name__}>"


class AqlOperator(TextOperator):
    """
    Base of the ``aql`` operators. A subclass stores its template fields before it calls this constructor.

    :param task_id: By default the operator's usual id, numbered if the DAG has it already.
    :param upstream_tasks: Tasks to wait for.
    """

    default_task_id: ClassVar[str]
    #: The fields whose tables and files are the task's inlets and outlets, unless those are given.
    input_fields: ClassVar[Sequence[str]] = ()
    output_fields: ClassVar[Sequence[str]] = ()

    def __init__(
        self, *, task_id: str | None = None, upstream_tasks: Sequence[Any] | None = None, **kwargs: Any
    ) -> None:
        fields = {name: getattr(self, name) for name in self.template_fields}
        # A mapped task is constructed again when it runs, too late to change the DAG.
        running = getattr(self, "_BaseOperator__from_mapped", False)
        if not running:
            kwargs.update(self.lineage({**kwargs, **fields}))
        super().__init__(task_id=task_id or self._new_task_id(kwargs), **kwargs)
        if not running:
            wait_for(self, fields, upstream_tasks)

    @classmethod
    def partial(cls, *, task_id: str | None = None, **kwargs: Any) -> Any:
        """Start a mapped task, with an id and assets as an unmapped one has."""
        if kwargs.get("upstream_tasks"):
            raise ConfigurationError("A mapped operator takes no upstream_tasks. Connect it with >>")
        return super().partial(task_id=task_id or cls._new_task_id(kwargs), **kwargs | cls.lineage(kwargs))

    @classmethod
    def lineage(cls, arguments: Mapping[str, Any]) -> dict[str, list[Any]]:
        """Return the inlets and outlets for a task with these arguments."""
        found = {}
        for side, names in (("inlets", cls.input_fields), ("outlets", cls.output_fields)):
            if arguments.get(side) is None:
                found[side] = assets_in(_given([arguments.get(name) for name in names]))
            else:
                given = list(leaves(arguments[side]))
                found[side] = [item for item in given if not isinstance(item, _REFERENCES)] + assets_in(given)
        return found

    @classmethod
    def _new_task_id(cls, kwargs: Mapping[str, Any]) -> str:
        return get_unique_task_id(cls.default_task_id, kwargs.get("dag"), kwargs.get("task_group"))

    def render_template(
        self,
        content: Any,
        context: Context,
        jinja_env: jinja2.Environment | None = None,
        seen_oids: set[int] | None = None,
    ) -> Any:
        """Render as Airflow does, but never in place: several tasks may share one ``File`` or ``Table``."""
        seen_oids = set() if seen_oids is None else seen_oids
        if id(content) in seen_oids or is_frame(content):
            return content
        if not isinstance(content, (*_REFERENCES, Withheld)):
            return super().render_template(content, context, jinja_env, seen_oids)
        rendered: Any = copy.copy(content)
        for name in content.template_fields:
            setattr(
                rendered, name, self.render_template(getattr(content, name), context, jinja_env, seen_oids)
            )
        if isinstance(content, Table) and not (rendered.name or rendered.temp):
            raise ConfigurationError(f"The table name {content.name} rendered as empty")
        return rendered

    def _do_render_template_fields(
        self, parent: Any, template_fields: Any, *args: Any, **kwargs: Any
    ) -> None:
        super()._do_render_template_fields(parent, template_fields, *args, **kwargs)
        # Failing here keeps Airflow from recording a frame that was passed by mistake.
        for name in template_fields:
            value = getattr(parent, name)
            if not isinstance(value, Withheld) and any(map(is_frame, leaves(value))):
                raise ConfigurationError(
                    f"{name} can't be a frame. Give the task that makes it an output_table"
                )

    def output_table_for(
        self, table: Table, context: Context, conn_id: str | None = None, label: str = ""
    ) -> Table:
        """
        Complete a table that this task is about to write.

        :param table: The table as the user gave it.
        :param context: The task's context.
        :param conn_id: The connection, if the table has none.
        :param label: Tells apart several unnamed tables of one task.
        """
        from airflow.sdk.configuration import conf

        from airflow_provider_edu.core.task import load_id
        from airflow_provider_edu.core.temporary import temporary_name

        if not isinstance(table, Table):
            raise ConfigurationError(f"{self.task_id} writes to a Table, not to a {type(table).__name__}")
        table = replace(table, conn_id=table.conn_id or conn_id or "")
        if not table.conn_id:
            raise ConfigurationError(f"The table that {self.task_id} writes needs a conn_id")
        ti = context["ti"]
        if not table.name:
            table.name = temporary_name(ti.dag_id, ti.run_id, ti.task_id, load_id(context), label)
            schema = table.metadata.schema or conf.get("edu", "scratch_schema", fallback="") or None
            table.metadata = replace(table.metadata, schema=schema)
        if table.temp:
            self._temporary: list[Table] = [*getattr(self, "_temporary", []), table]
            ti.xcom_push(TEMPORARY_TABLES, self._temporary)
        return table

    def load_into(
        self,
        source: Any,
        table: Table,
        context: Context,
        conn_id: str | None = None,
        natively: bool = False,
        **options: Any,
    ) -> tuple[Table, LoadResult]:
        """Complete ``table`` and call ``core.load`` on it, so that a retry never doubles."""
        from airflow_provider_edu.core import load
        from airflow_provider_edu.core.loading import mode_of
        from airflow_provider_edu.core.stage_copy import load_from_stage
        from airflow_provider_edu.core.task import load_id
        from airflow_provider_edu.core.warehouses.modes import is_repeatable

        target = self.output_table_for(table, context, conn_id)
        if not table.name and options["if_exists"] == "append":
            options["if_exists"] = "replace"  # Whatever is there is from an earlier try of this task.
        # What is safe to repeat stays out of the ledger, so that clearing the task loads again.
        if not is_repeatable(mode_of(options["if_exists"])) or options.get("delete_source"):
            options["load_id"] = load_id(context)
        copied = load_from_stage(source, target, **options) if natively else None
        return target, copied or load(source, target, **options)

    def input_table(self, table: Any, conn_id: str | None = None) -> Table:
        """Check a table that this task is about to read, and give it ``conn_id`` if it has none."""
        if not isinstance(table, Table):
            raise ConfigurationError(f"{self.task_id} reads a Table, not a {type(table).__name__}")
        if not table.name:
            raise ConfigurationError(
                f"{self.task_id} reads a table without a name. Pass it the result of the task that makes it"
            )
        if not (table.conn_id or conn_id):
            raise ConfigurationError(f"The table {table} that {self.task_id} reads needs a conn_id")
        return replace(table, conn_id=table.conn_id or conn_id or "")


def is_frame(value: Any) -> bool:
    """Tell whether a value is a frame, a series or a table of pandas, polars or Arrow, importing none."""
    return any(
        base.__module__.partition(".")[0] in ("pandas", "polars", "pyarrow")
        and base.__name__ in ("DataFrame", "LazyFrame", "Series", "Table", "RecordBatch")
        for base in inspect.getmro(type(value))
    )


def _given(value: Any) -> Iterator[Any]:
    """Yield what is inside a task's fields, withheld ones too."""
    for item in leaves(value):
        yield from _given(item.value) if isinstance(item, Withheld) else [item]


def wait_for(task: Any, arguments: Any, upstream_tasks: Sequence[Any] | None = None) -> None:
    """Put a task after those whose results it uses, even inside a ``File``, where Airflow doesn't look."""
    for value in _given(arguments):
        if isinstance(value, _REFERENCES):
            wait_for(task, [getattr(value, name) for name in value.template_fields])
        else:
            XComArg.apply_upstream_relationship(task, value)
    for earlier in leaves(upstream_tasks or []):
        earlier >> task
