"""Finds the columns that a user names, and picks them for an append or a merge."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property

from airflow_provider_edu.core.records.names import column_name, column_names, shorten
from airflow_provider_edu.core.warehouses import open_warehouse
from airflow_provider_edu.core.warehouses.base import Warehouse
from airflow_provider_edu.exceptions import ColumnMismatchError, ConfigurationError, NotFoundError, listing
from airflow_provider_edu.model import Query, Table


@dataclass
class Columns:
    """
    A table's columns.

    :param table: The table.
    :param names: Its columns' names, or None if it doesn't exist.
    :param max_bytes: The warehouse's limit on a name.
    """

    table: Table
    names: list[str] | None
    max_bytes: int | None = None

    @classmethod
    def of(cls, table: Table, warehouse: Warehouse) -> "Columns":
        """Look a table up."""
        schema = warehouse.schema_of(table)
        return cls(table, None if schema is None else schema.names, warehouse.max_name_bytes)

    def spell(self, name: str) -> str:
        """Return the table's own spelling of a name, or else the one that a load would give it."""
        loaded = shorten(column_name(name), self.max_bytes) or name
        return self._spellings.get(name) or self._spellings.get(loaded, loaded)

    @cached_property
    def _spellings(self) -> dict[str, str]:
        names = self.names or []
        return {**dict(zip(column_names(names, self.max_bytes), names, strict=True)), **{n: n for n in names}}

    def find(self, names: Sequence[str]) -> list[str]:
        """Return the table's spelling of each name, or fail and list those that it lacks."""
        if self.names is None:
            raise NotFoundError(f"There is no table {self.table}")
        if missing := [name for name in names if self.spell(name) not in self.names]:
            raise ConfigurationError(
                f"{self.table} has no column {listing(missing)}. Its columns are {listing(self.names)}"
            )
        return [self.spell(name) for name in names]


def pick_columns(
    source: Table,
    target: Table,
    columns: Sequence[str] | Mapping[str, str] | None,
    needed: Sequence[str] = (),
    add_columns: bool = False,
) -> tuple[Table | Query, list[str]]:
    """
    Return the source under the target's column names, and the target's spelling of ``needed``.

    :param source: The table to read.
    :param target: The table to write.
    :param columns: The columns to take, or a mapping of the source's names to the target's. By default all.
    :param needed: Columns of the target that are taken even if ``columns`` leaves them out.
    :param add_columns: Whether ``columns`` may name some that the target lacks.
    """
    with open_warehouse(source.conn_id) as warehouse:
        have = Columns.of(source, warehouse)
        with (
            nullcontext(warehouse)
            if target.conn_id == source.conn_id
            else open_warehouse(target.conn_id) as other
        ):
            want = Columns.of(target, other)
        exists = want.names is not None
        # Rows that leave their warehouse are named as in any load.
        names = have.names or []
        want.names = known = want.names or (
            names if other is warehouse else column_names(names, want.max_bytes)
        )
        taken = _pair(have, want, columns, needed)
        if columns and exists and not add_columns and (new := [name for name in taken if name not in known]):
            advice = "Set add_columns=True to add them."
            raise ColumnMismatchError(f"The rows for {target}", known, [*known, *new], advice)
        keys = [want.spell(name) for name in needed]
        if list(taken) == list(taken.values()) == have.names:
            return source, keys
        picks = ", ".join(f"{warehouse.quote(old)} AS {warehouse.quote(new)}" for new, old in taken.items())
        return Query(f"SELECT {picks} FROM {warehouse.identifier(source)}", source.conn_id), keys


def _pair(
    have: Columns, want: Columns, columns: Sequence[str] | Mapping[str, str] | None, needed: Sequence[str]
) -> dict[str, str]:
    """Return the source's column for each of the target's that gets one."""
    listed = as_names(columns or have.names)
    renamed = list(columns.values()) if columns and isinstance(columns, Mapping) else listed
    taken = dict(zip(map(want.spell, renamed), have.find(listed), strict=True))
    if len(taken) < len(listed):
        raise ConfigurationError(f"Two columns of {have.table} would go into one column of {want.table}")
    absent = [name for name in needed if want.spell(name) not in taken]
    return taken | dict(zip(map(want.spell, absent), have.find(absent), strict=True))


def as_names(names: object) -> list[str]:
    """Return a list of column names, from a list or from one name. A template may have left it empty."""
    if isinstance(names, str):
        return [names] if names.strip() else []
    return [str(name) for name in names or ()]  # type: ignore[attr-defined]
