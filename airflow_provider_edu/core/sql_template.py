"""Stands in for a task's arguments in a SQL template, so that no value ever becomes part of the SQL."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import wraps
from typing import Any

import jinja2

from airflow_provider_edu.core.warehouses.base import Warehouse
from airflow_provider_edu.exceptions import ConfigurationError
from airflow_provider_edu.model import Table

_PLACEHOLDER = "edu_value_"
_TEXT_SEPARATORS = ["", *"-/_.:;|"]


class Bindings:
    """
    Hands a template its variables, and collects the values that it uses.

    :param warehouse: Where the SQL will run.
    :param prepare: Is given each argument that the template prints, and may turn it into a table.
    """

    def __init__(self, warehouse: Warehouse, prepare: Callable[[Any], Any]) -> None:
        self.warehouse, self.prepare = warehouse, prepare
        self.values: dict[str, Any] = {}

    def variables(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Return what the template sees. A value may also be written ``:name``."""
        self.values.update({name: value for name, value in arguments.items() if not isinstance(value, Table)})
        # None stays itself for ``is none``, and prints as NULL in :meth:`environment`.
        return {name: self.stand_in(value) for name, value in arguments.items()}

    def stand_in(self, value: Any) -> Any:
        """Return what the template sees of one value."""
        return None if value is None else _Argument(value, self)

    def environment(self, base: jinja2.Environment) -> jinja2.Environment:
        """Return an environment whose filters and tests see the real values. A filter's result is bound."""
        environment = base.overlay(finalize=lambda value: "NULL" if value is None else value)
        environment.filters = {name: self._filter(each) for name, each in base.filters.items()}
        environment.filters["join"] = self._join(base.filters["join"])
        tests: dict[str, Any] = base.tests
        environment.tests = {name: _on_values(each) for name, each in tests.items()}
        return environment

    def _filter(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def apply(*args: Any, **kwargs: Any) -> Any:
            # A list's items stay stand-ins, so that ``ids | join(", ")`` gives placeholders.
            if any(isinstance(arg, _Argument) and not _is_collection(arg.__value__) for arg in args):
                return self.stand_in(_on_values(function)(*args, **kwargs))
            return function(*args, **kwargs)

        return apply

    def _join(self, join: Callable[..., Any]) -> Callable[..., Any]:
        """Join values with a mark such as ``-`` to one text, as 2026-27 is no sum. Any other is SQL."""

        @wraps(join)
        def apply(context: Any, items: Any, d: Any = "", attribute: Any = None) -> Any:
            items = list(items)
            has_values = any(
                isinstance(e, _Argument) and not isinstance(e.__value__, Table) for e in (d, *items)
            )
            if not has_values or not (isinstance(d, _Argument) or d.strip() in _TEXT_SEPARATORS):
                return join(context, items, d, attribute)
            return self.stand_in(join(context, map(_value_of, items), _value_of(d), attribute))

        return apply

    def spell(self, value: Any) -> str:
        """Return what stands in the SQL for a value."""
        if isinstance(value := self.prepare(value), Table):
            return self.warehouse.identifier(value)
        name = f"{_PLACEHOLDER}{len(self.values)}"
        self.values[name] = value
        return f":{name}"

    def check(self, sql: str) -> None:
        """Refuse a value inside quotes or a name, where the warehouse would see the placeholder instead."""
        for kind, text in self.warehouse.syntax.tokens(sql):
            if _PLACEHOLDER in text and not (
                kind == "comment" or (kind == "parameter" and text[1:] in self.values)
            ):
                raise ConfigurationError(
                    "An argument stands inside quotes or a name in the SQL. Arguments are bound as values: "
                    "write {{ name }} on its own, join text with ||, and pass a table as a Table"
                )


class _Argument:
    """Prints as a placeholder, while ``{% if %}``, ``{% for %}`` and lookups see the value behind it."""

    def __init__(self, value: Any, bindings: Bindings) -> None:
        # Jinja's sandbox hides names that start with two underscores.
        self.__value__, self.__bindings__ = value, bindings

    def __str__(self) -> str:
        return self.__bindings__.spell(self.__value__)

    __repr__ = __str__

    def __bool__(self) -> bool:
        return bool(self.__value__)

    def __eq__(self, other: object) -> bool:
        return bool(self.__value__ == _value_of(other))

    def __lt__(self, other: object) -> bool:
        return bool(self.__value__ < _value_of(other))

    def __le__(self, other: object) -> bool:
        return bool(self.__value__ <= _value_of(other))

    def __gt__(self, other: object) -> bool:
        return bool(self.__value__ > _value_of(other))

    def __ge__(self, other: object) -> bool:
        return bool(self.__value__ >= _value_of(other))

    def __hash__(self) -> int:
        return hash(self.__value__)

    def __contains__(self, item: Any) -> bool:
        return _value_of(item) in self.__value__

    def __len__(self) -> int:
        return len(self.__value__)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__bindings__.stand_in, self.__value__)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str) and not hasattr(self.__value__, "keys"):  # Jinja's last try at an attribute
            raise ConfigurationError(
                f"The SQL can't use .{key} of an argument. Work it out in the function, and return it after "
                'the SQL: return sql, {"name": value}'
            )
        return self.__bindings__.stand_in(self.__value__[_value_of(key)])


def _is_collection(value: Any) -> bool:
    return isinstance(value, list | tuple | set | frozenset)


def _on_values(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def apply(*args: Any, **kwargs: Any) -> Any:
        return function(*map(_value_of, args), **{name: _value_of(each) for name, each in kwargs.items()})

    return apply


def _value_of(value: Any) -> Any:
    return value.__value__ if isinstance(value, _Argument) else value
