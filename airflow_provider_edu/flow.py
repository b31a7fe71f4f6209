"""Makes tasks of undecorated functions, so that one function serves in a DAG, a script and a test."""

from __future__ import annotations

import contextlib
import functools
import inspect
import re
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, ParamSpec, TypeVar

from airflow.sdk import BaseOperator, XComArg
from airflow.sdk.bases.decorator import get_unique_task_id
from airflow.sdk.definitions._internal.abstractoperator import AbstractOperator
from airflow.sdk.definitions._internal.contextmanager import DagContext
from airflow.sdk.definitions._internal.mixins import ResolveMixin

from airflow_provider_edu.operators.nesting import leaves, map_values

if TYPE_CHECKING:
    from airflow.sdk import Context

__all__ = ["FlowItem", "PythonItem", "in_tempdir"]

P = ParamSpec("P")
T = TypeVar("T")


class FlowItem:
    """
    A task's inputs, apart from its settings. Calling the item with the settings returns the operator.

    A subclass names its ``operator_class``. Inside a DAG block an item is a task even if it is never called.

    :param upstream: Tasks, task groups or items to wait for, or lists of them.
    :param kwargs: The operator's arguments. A task, an item or an ``XComArg`` stands for its result.
    """

    operator_class: ClassVar[type[BaseOperator]]

    def __init__(self, *upstream: Any, **kwargs: Any) -> None:
        self.upstream, self.kwargs = upstream, kwargs
        self._operator: BaseOperator | None = None
        self._called = False
        if DagContext.get_current():
            self._build({})

    @property
    def name(self) -> str:
        """The task's id, unless the call gives one."""
        return self.operator_class.__name__.removesuffix("Operator").lower()

    def operator_arguments(self, kwargs: dict[str, Any]) -> dict[str, Any]:
        """Turn the item's keywords, with an ``XComArg`` for each task, into the operator's."""
        return kwargs

    def __call__(self, **operator_kwargs: Any) -> BaseOperator:
        if self._called:
            self._operator = None
        self._called = True
        return self._build(operator_kwargs)

    def _build(self, settings: dict[str, Any]) -> BaseOperator:
        dag = settings.get("dag")
        kwargs = map_values(self.kwargs, lambda value: _result_of(value, dag))
        upstream = [_task_of(item, dag) for item in leaves(self.upstream)]
        upstream += [task for task, _ in XComArg.iter_xcom_references(kwargs)]
        downstream = []
        if task := self._operator:
            # The uncalled task may already be another's input, so the same object is set up anew.
            settings = {"dag": task.dag, "task_group": task.task_group, **settings}
            downstream = list(task.downstream_list)
            _withdraw(task)
        else:
            task = self.operator_class.__new__(self.operator_class)
        arguments = {**self.operator_arguments(kwargs), **settings}
        if "task_id" not in arguments:
            arguments["task_id"] = get_unique_task_id(
                self.name, arguments.get("dag"), arguments.get("task_group")
            )
        self.operator_class.__init__(task, **arguments)
        for earlier in upstream:
            earlier >> task
        for later in downstream:
            task >> later
        self._operator = task
        return task


class FunctionOperator(BaseOperator):
    """
    Call a function. Its arguments are no template fields, so they are neither rendered nor shown.

    :param python_callable: The function.
    :param op_kwargs: Its arguments, among which each ``XComArg`` is replaced by its value.
    """

    shallow_copy_attrs = ("python_callable", "op_kwargs")

    def __init__(
        self, *, python_callable: Callable[..., Any], op_kwargs: Mapping[str, Any], **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.python_callable, self.op_kwargs = python_callable, op_kwargs

    def execute(self, context: Context) -> Any:
        kwargs = map_values(
            self.op_kwargs, lambda value: value.resolve(context) if isinstance(value, ResolveMixin) else value
        )
        # Some built-in functions have no signature.
        with contextlib.suppress(ValueError):
            if "context" in inspect.signature(self.python_callable).parameters:
                kwargs = {"context": context, **kwargs}
        result = self.python_callable(**kwargs)
        if inspect.iscoroutine(result):
            import asyncio

            return asyncio.run(result)
        return result


class PythonItem(FlowItem):
    """
    A task that calls a function, and is named after it.

    :param func: The function. If it has a ``context`` parameter, it gets Airflow's context there.
    :param upstream: Tasks, task groups or items to wait for, or lists of them.
    :param kwargs: The function's arguments. A task, an item or an ``XComArg`` stands for its result.
        Anything else is passed as it is, and never rendered.
    """

    operator_class = FunctionOperator

    def __init__(self, func: Callable[..., Any], /, *upstream: Any, **kwargs: Any) -> None:
        self.func = func
        super().__init__(*upstream, **kwargs)

    @property
    def name(self) -> str:
        """The function's name."""
        func = self.func.func if isinstance(self.func, functools.partial) else self.func
        return re.sub(r"[^\w.-]", "", getattr(func, "__name__", type(func).__name__))

    def operator_arguments(self, kwargs: dict[str, Any]) -> dict[str, Any]:
        """Hand the keywords to the function."""
        return {"python_callable": self.func, "op_kwargs": kwargs}


def in_tempdir(func: Callable[P, T]) -> Callable[P, T]:
    """Make a function run in a new, empty working directory, which is removed when it returns or raises."""

    @functools.wraps(func)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        from airflow_provider_edu.core.scratch import scratch_folder

        with scratch_folder() as folder, contextlib.chdir(folder):
            return func(*args, **kwargs)

    return wrapper


def _task_of(value: Any, dag: Any) -> Any:
    return (value._operator or value._build({"dag": dag})) if isinstance(value, FlowItem) else value


def _result_of(value: Any, dag: Any) -> Any:
    value = _task_of(value, dag)
    return XComArg(value) if isinstance(value, AbstractOperator) else value  # type: ignore[call-overload]


def _withdraw(task: BaseOperator) -> None:
    for earlier in task.upstream_list:
        earlier.downstream_task_ids.discard(task.task_id)
    for later in task.downstream_list:
        later.upstream_task_ids.discard(task.task_id)
    task.dag._remove_task(task.task_id)
    vars(task).clear()
