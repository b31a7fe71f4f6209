"""Gives the headers of one load the names of their columns."""

import re
from collections.abc import Mapping, Sequence
from typing import TypeVar

from airflow_provider_edu.core.records.chunk import NESTING, Chunk
from airflow_provider_edu.core.records.names import column_name, column_names, shorten

T = TypeVar("T")


class Naming:
    """
    Names columns, as the table that they go into does if there is one.

    :param table: The table's column names.
    :param separator: What joins the keys of nested JSON objects.
    :param max_bytes: The longest name that the warehouse takes.
    """

    def __init__(self, table: Sequence[str], separator: str, max_bytes: int | None) -> None:
        self._separator, self._max_bytes = separator, max_bytes
        # A table that someone else made may spell a column "Student ID".
        self._in_table = dict(zip(column_names(table, max_bytes), table, strict=True)) | {n: n for n in table}
        self._table = set(table)
        self._last: tuple[tuple[str, ...], list[str]] = ((), [])
        self._keys: dict[str, str] = {}
        self._by_header: dict[str, str] = {}
        #: The names of JSON keys that hold objects, whose members have columns of their own.
        self.objects: set[str] = set()
        #: Counts the times that a new JSON key has taken the name of an earlier one.
        self.renamings = 0

    def of(self, chunk: Chunk) -> list[str]:
        """Return the names of a chunk's columns."""
        if chunk.headers != self._last[0]:
            names = self._of_keys(chunk.headers) if chunk.is_keyed else self._of_headers(chunk.headers)
            self._last = chunk.headers, names
            self._by_header |= dict(
                zip(map(str.strip, reversed(chunk.headers)), reversed(names), strict=True)
            )
        return self._last[1]

    def keyed(self, option: Mapping[str, T]) -> dict[str, T]:
        """Key an option by column name. The user may write a column as its header."""
        return {self._meant_by(str(key)): value for key, value in option.items()}

    def _meant_by(self, key: str) -> str:
        name = shorten(column_name(key), self._max_bytes)
        return (
            key if key == "*" else self._by_header.get(key.strip()) or self._in_table.get(name, name or key)
        )

    def _of_headers(self, headers: Sequence[str]) -> list[str]:
        if self._table.issuperset(headers) and len(set(headers)) == len(headers):
            return list(headers)
        names = column_names(
            [header.replace(NESTING, self._separator) for header in headers], self._max_bytes
        )
        return [self._in_table.get(name, name) for name in names]

    def _of_keys(self, keys: Sequence[str]) -> list[str]:
        """Name keys among all that the load has had, as a record may have only one of two that collide."""
        if not self._keys.keys() >= set(keys):
            known = list(self._keys | dict.fromkeys(keys))
            names = dict(zip(known, self._of_headers(known), strict=True))
            self.renamings += any(names[key] != name for key, name in self._keys.items())
            parents = {key[: mark.start()] for key in known for mark in re.finditer(NESTING, key)}
            self.objects = {name for key, name in names.items() if key in parents or self._is_flattened(name)}
            self._keys = names
        return [self._keys[key] for key in keys]

    def _is_flattened(self, name: str) -> bool:
        return name not in self._table and any(
            each.startswith(name + self._separator) for each in self._table
        )
