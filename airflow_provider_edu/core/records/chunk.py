"""What every format's reader gives: cells as they were written, and where each row came from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto

import numpy as np
import pyarrow as pa

from airflow_provider_edu.exceptions import ReadError

#: Stands between the keys of nested JSON objects in a header, until the header becomes a name.
NESTING = "\x1f"


class Kind(Enum):
    """What a format says about the text of a column."""

    UNKNOWN = auto()
    #: Numbers, booleans or dates, which the reader spelled out.
    VALUES = auto()
    #: Text, in a format that has no other way to hold a date.
    TEXT_OR_DATES = auto()
    TEXT = auto()
    JSON = auto()


@dataclass(frozen=True)
class Origin:
    """
    One table of rows.

    :param file: The address of the file that holds it.
    :param name: That address, with the archive member if there is one.
    """

    file: str
    name: str


@dataclass(frozen=True)
class BadRow:
    """A row that can't be loaded. ``text`` holds its cells, so it goes only to the reject file."""

    origin: Origin
    line: int
    problem: str
    text: str = field(repr=False)
    column: str | None = None

    def error(self, addition: str = "") -> ReadError:
        return ReadError(self.problem + addition, self.origin.name, self.line, self.column)


@dataclass(frozen=True, eq=False, repr=False)
class Chunk:
    """
    Some rows.

    :param headers: The column names as written.
    :param columns: The cells: text, unless the format has Arrow's types.
    :param kinds: What the format says about each column.
    :param lines: The line on which each row starts.
    :param origins: Where the rows are from. Small files with the same headers share a chunk.
    :param origin_indexes: Each row's place in ``origins``.
    :param bad_rows: The rows among these lines that could not be split into cells.
    :param is_grid: Whether the cells are a grid's, which may be padded and has no way to say null.
    :param is_keyed: Whether each row names its own columns, so that later rows may bring more.
    :param documents: Each row as JSON text, in place of ``columns``, where a JSON file is read raw.
    """

    headers: tuple[str, ...]
    columns: Sequence[pa.Array]
    kinds: tuple[Kind, ...]
    lines: np.ndarray
    origins: Sequence[Origin]
    origin_indexes: np.ndarray
    bad_rows: Sequence[BadRow] = ()
    is_grid: bool = False
    is_keyed: bool = False
    documents: pa.Array | None = None

    @classmethod
    def of(
        cls,
        origin: Origin,
        headers: Sequence[str],
        columns: Sequence[pa.Array],
        lines: np.ndarray,
        kinds: Sequence[Kind] | Kind = Kind.UNKNOWN,
        **more: object,
    ) -> Chunk:
        """Make a chunk of one origin's rows."""
        each = (kinds,) * len(columns) if isinstance(kinds, Kind) else tuple(kinds)
        indexes = np.zeros(len(lines), np.int32)
        return cls(tuple(headers), columns, each, lines, [origin], indexes, **more)  # type: ignore[arg-type]

    def __len__(self) -> int:
        return len(self.lines)

    def place(self, row: int) -> tuple[Origin, int]:
        """Return a row's origin and line."""
        return self.origins[self.origin_indexes[row]], int(self.lines[row])

    def cells(self, row: int) -> list[object]:
        return [column[row].as_py() for column in self.columns]

    def keep(self, rows: np.ndarray) -> Chunk:
        """Return the rows for which the mask is true."""
        if rows.all():
            return self
        mask = pa.array(rows)
        return replace(
            self,
            columns=[column.filter(mask) for column in self.columns],
            lines=self.lines[rows],
            origin_indexes=self.origin_indexes[rows],
        )

    def can_join(self, other: Chunk) -> bool:
        """Tell whether :func:`join` can put the two together."""
        return (
            (self.headers, self.kinds, self.is_grid, self.is_keyed)
            == (other.headers, other.kinds, other.is_grid, other.is_keyed)
        ) and (
            self.is_grid or all(a.type == b.type for a, b in zip(self.columns, other.columns, strict=True))
        )


def join(chunks: Sequence[Chunk]) -> Chunk:
    """Put chunks with the same columns together."""
    first = chunks[0]
    if len(chunks) == 1:
        return first
    places: dict[Origin, int] = {}
    indexes = [
        np.array([places.setdefault(origin, len(places)) for origin in chunk.origins], np.int32)[
            chunk.origin_indexes
        ]
        for chunk in chunks
    ]
    return replace(
        first,
        columns=[
            pa.concat_arrays(pieces) for pieces in zip(*(chunk.columns for chunk in chunks), strict=True)
        ],
        lines=np.concatenate([chunk.lines for chunk in chunks]),
        origins=list(places),
        origin_indexes=np.concatenate(indexes),
        bad_rows=[row for chunk in chunks for row in chunk.bad_rows],
        documents=None
        if first.documents is None
        else pa.concat_arrays([chunk.documents for chunk in chunks]),
    )
