"""The shapes that rows are given on their way out of the reader."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

import msgspec
import numpy as np
import pyarrow as pa

from airflow_provider_edu.core.records import strings
from airflow_provider_edu.core.records.chunk import NESTING, BadRow, Chunk, Kind, Origin
from airflow_provider_edu.core.records.columns import (
    DAY_OR_MONTH,
    NUMBER_MARKS,
    GivenColumn,
    GuessedColumn,
    Spelling,
    doubt_about,
)
from airflow_provider_edu.core.records.limits import MAX_COLUMNS
from airflow_provider_edu.core.records.names import distinct, labels, named_width
from airflow_provider_edu.core.records.naming import Naming
from airflow_provider_edu.core.records.options import by_column
from airflow_provider_edu.core.records.readings import Reading, Text
from airflow_provider_edu.core.records.types import parse_type
from airflow_provider_edu.exceptions import ColumnMismatchError, ConfigurationError, ReadError, listing
from airflow_provider_edu.model import File

Reject = Callable[[BadRow], None]

_POINT_GROUPS = r"-?[0-9]{1,3}(?:\.[0-9]{3})?"


class Shape(ABC):
    """
    Turns chunks into batches.

    It may learn from a later chunk that earlier batches were wrong. It then says so, by giving another schema
    or by counting up ``revision``, and the rows are read again.
    """

    revision = 0
    #: Whether JSON records are wanted as they are written, rather than as columns.
    wants_documents = False

    @property
    def doubts(self) -> list[Doubt]:
        """The columns that look like numbers or dates but stay text."""
        return []

    @abstractmethod
    def batch(self, chunk: Chunk, reject: Reject) -> pa.RecordBatch:
        """Return the chunk's rows, but for those that it hands to ``reject``."""

    def start(self) -> None:  # noqa: B027
        """Prepare for a pass over the rows."""

    def finish(self) -> None:  # noqa: B027
        """Draw conclusions from having seen every row."""


def _batch(names: Sequence[str], columns: Sequence[pa.Array]) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays(list(columns), names=list(names))


class Written(Shape):
    """Headers and cells exactly as they are written, as text. Repeated headers get distinct names."""

    def __init__(self) -> None:
        self._names: dict[str, None] = {}

    def batch(self, chunk: Chunk, reject: Reject) -> pa.RecordBatch:
        cells = dict(
            zip(distinct([h.replace(NESTING, "_") for h in chunk.headers]), chunk.columns, strict=True)
        )
        self._names |= dict.fromkeys(cells)
        missing = pa.nulls(len(chunk), pa.string())
        columns = [cells.get(name, missing) for name in self._names]
        return _batch(
            list(self._names), [each.fill_null("") for each in columns] if chunk.is_grid else columns
        )


@dataclass(frozen=True)
class Doubt:
    """Why a column that looks like numbers or dates stays text."""

    column: str
    reason: str
    file: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        return str(ReadError(f"stays text, since {self.reason}", self.file, self.line, self.column))


class Columns(Shape):
    """
    A table's columns: clean names, and types that lose nothing.

    :param options: The user's options.
    :param normalize_sep: What joins the keys of nested JSON objects.
    :param may_differ: Whether files may have different columns, those missing from one being null.
    :param table: The columns of the table that the rows go into, if it keeps them.
    :param max_name_bytes: The longest name that the warehouse takes.
    """

    def __init__(
        self,
        options: File,
        *,
        normalize_sep: str | None = "_",
        may_differ: bool = False,
        table: pa.Schema | None = None,
        max_name_bytes: int | None = None,
    ) -> None:
        self._options, self._may_differ = options, may_differ
        self._table = {field.name: field for field in table or ()}
        self._naming = Naming(list(self._table), normalize_sep or "_", max_name_bytes)
        self._types: dict[str, pa.DataType] = {}
        self._date_formats: dict[str, str] = {}
        self._columns: dict[str, GuessedColumn | GivenColumn] = {}
        self._first: tuple[Origin, list[str]] | None = None
        self._doubts: dict[str, Doubt] = {}
        self._signed: dict[str, str] = {}

    @property
    def doubts(self) -> list[Doubt]:
        return list(self._doubts.values())

    def batch(self, chunk: Chunk, reject: Reject) -> pa.RecordBatch:
        cells = self._cells(chunk)
        kinds = dict(zip(self._naming.of(chunk), chunk.kinds, strict=True))
        converted = {}
        for name, column in self._columns.items():
            values = cells[name] if name in cells else pa.nulls(len(chunk), pa.string())
            had = column.readings[:1]
            converted[name] = column.read(values, kinds.get(name, Kind.UNKNOWN))
            if converted[name] is None:
                assert isinstance(column, GivenColumn)
                keep = np.ones(len(chunk), bool)
                for row in column.misfits(values, kinds[name]):
                    text = msgspec.json.encode(chunk.cells(row), enc_hook=str).decode()
                    reject(BadRow(*chunk.place(row), column.problem(), text, name))
                    keep[row] = False
                return self.batch(chunk.keep(keep), reject)
            self.revision += bool(had) and column.readings[0] is not had[0]
            if isinstance(column, GuessedColumn) and column.readings[:1] != had:
                self._note_doubt(name, values, chunk, had[0] if had else None)
        if self._doubt_points(cells, chunk):
            return self.batch(chunk, reject)
        return _batch(list(converted), list(converted.values()))

    def finish(self) -> None:
        for option, named in (("types", self._types), ("date_format", self._date_formats)):
            unknown = [name for name in named if name != "*" and name not in self._columns]
            if self._may_differ:  # Then only what looks like a slip of the pen is refused.
                others = list(self._columns.keys() - named.keys())
                unknown = [
                    name
                    for name in unknown
                    if name not in self._table and get_close_matches(name, others, 1, 0.8)
                ]
            if unknown:
                raise ConfigurationError(f"{option} names columns that the file lacks: {listing(unknown)}")
        for name, column in self._columns.items():
            if column.readings and not column.readings[0].is_settled():
                if isinstance(column, GivenColumn):
                    raise ReadError(DAY_OR_MONTH, str(self._options), column=name)
                column.keep_as_text()
                self._doubts[name] = Doubt(name, DAY_OR_MONTH)
                self.revision += 1

    def _cells(self, chunk: Chunk) -> dict[str, pa.Array]:
        """Return the chunk's columns by name, and take on those that are new."""
        renamings, names = self._naming.renamings, self._naming.of(chunk)
        if renamings != self._naming.renamings:
            self._columns.clear()
            self.revision += 1
        is_trimmed = chunk.is_grid and self._options.trim
        cells = dict(
            zip(names, map(strings.trimmed, chunk.columns) if is_trimmed else chunk.columns, strict=True)
        )
        named = named_width(chunk.headers) if is_trimmed and self._options.header_row != 0 else len(names)
        if not chunk.is_keyed:
            self._compare(chunk.origins[0], names[:named], chunk.headers)
        # These count only once they have a value: a last column without a name, and the key of an object.
        spare = {*names[named:], *self._naming.objects}
        for name in spare & self._columns.keys():
            if not self._columns[name].readings:
                del self._columns[name]
        new = [name for name in cells if name not in self._columns]
        self._add([name for name in new if name not in spare or cells[name].null_count < len(chunk)])
        if len(self._columns) > MAX_COLUMNS:
            raise ReadError(
                f"there are over {MAX_COLUMNS:,} columns, which is the limit", chunk.origins[0].name
            )
        return cells

    def _add(self, names: list[str]) -> None:
        if names:
            self._types = {
                n: parse_type(each) for n, each in self._naming.keyed(by_column(self._options.types)).items()
            }
            self._date_formats = self._naming.keyed(by_column(self._options.date_format))
            self._columns |= {name: self._new_column(name) for name in names}

    def _compare(self, origin: Origin, names: list[str], headers: Sequence[str]) -> None:
        found = labels(names, headers)
        self._first = first, expected = self._first or (origin, found)
        for name, label in zip(names, found, strict=True):
            if label != name and (other := self._signed.setdefault(name, label)) != label:
                problem = f"{label} would share a column with {other} of another file; load the two apart"
                raise ReadError(problem, origin.name)
        if not self._may_differ and origin is not first and set(found) != set(expected):
            advice = "Narrow the path or member, or set add_columns=True to load them together."
            raise ColumnMismatchError(f"{origin.name} differs from {first.name}", expected, found, advice)

    def _new_column(self, name: str) -> GuessedColumn | GivenColumn:
        spelling = Spelling(self._date_formats.get(name, self._date_formats.get("*")), self._options.decimal)
        asked_for = self._types.get(name, self._types.get("*"))
        if field := self._table.get(name):
            return GivenColumn(field, spelling, is_asked_for=asked_for not in (None, pa.string()))
        if asked_for is not None:
            return GivenColumn(pa.field(name, asked_for), spelling, is_asked_for=True)
        return GuessedColumn(spelling)

    def _note_doubt(self, name: str, values: pa.Array, chunk: Chunk, had: Reading | None) -> None:
        is_guess = chunk.is_grid or (chunk.is_keyed and had)
        if is_guess and type(self._columns[name].readings[0]) is Text and (doubt := doubt_about(values, had)):
            reason, row = doubt
            origin, line = chunk.place(row or 0)
            self._doubts[name] = Doubt(name, reason, origin.name, None if row is None else line)

    def _doubt_points(self, cells: Mapping[str, pa.Array], chunk: Chunk) -> bool:
        """Beside numbers with commas, 1.234 may be over a thousand. Tell whether any column has such."""
        if not (chunk.is_grid and any(doubt.reason == NUMBER_MARKS for doubt in self._doubts.values())):
            return False
        revision = self.revision
        for name, values in cells.items():
            column = self._columns.get(name)
            if not (
                isinstance(column, GuessedColumn)
                and column.readings
                and column.readings[0].type == pa.float64()
            ):
                continue
            if ord(".") in strings.joined(values) and strings.all_match(values, _POINT_GROUPS):
                column.keep_as_text()
                self._doubts[name] = Doubt(name, NUMBER_MARKS, chunk.origins[0].name)
                self.revision += 1
        return self.revision != revision
