"""Reads a grid of cells that are already apart: a workbook's sheet, or a spreadsheet service's."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime
from itertools import chain, islice, tee, zip_longest
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_edu.core.records import strings
from airflow_provider_edu.core.records.chunk import Chunk, Kind, Origin
from airflow_provider_edu.core.records.heading import Row, find_heading, sample
from airflow_provider_edu.core.records.request import Request
from airflow_provider_edu.core.records.types import as_text
from airflow_provider_edu.exceptions import ReadError

_CELLS_PER_CHUNK = 300_000
_EXACT_INTEGERS = 2**53


def read_grid(
    rows: Iterable[Sequence[Any]], width: int, origin: Origin, request: Request, *, is_typed: bool
) -> Iterator[Chunk]:
    """
    Yield a grid's rows.

    :param rows: The rows from the first, with ``""`` for an empty cell. They may be short.
    :param width: The length of the longest.
    :param is_typed: Whether the grid tells numbers from text, so that text stays text.
    """
    ahead, remaining = tee(rows)
    try:
        spelled = (
            Row(line, [*map(_spell, row), *[""] * (width - len(row))], line)
            for line, row in enumerate(ahead, 1)
        )
        if not (first_rows := sample(spelled, request.options)):
            if request.options.header_row:
                raise ReadError("header_row is past the last row", None, request.options.header_row)
            return
        heading = find_heading(first_rows, request.options)
    except ReadError as error:
        raise ReadError(error.problem, origin.name, error.line) from None
    del ahead, spelled  # Or they would hold on to every row.
    request.note(header_row=heading.line)

    line, data = heading.end + 1, islice(remaining, heading.end, None)
    groups = iter(lambda: list(islice(data, _CELLS_PER_CHUNK // width + 1)), [])
    for group in chain([next(groups, [])], groups):  # A header without rows gives a chunk too.
        cells = chain(zip_longest(*group, fillvalue=""), [("",) * len(group)] * width)
        columns, kinds = zip(*(_column(each, is_typed) for each in islice(cells, width)), strict=True)
        yield Chunk.of(
            origin, heading.headers, columns, np.arange(line, line + len(group)), kinds, is_grid=True
        )
        line += len(group)


def _column(cells: Sequence[Any], is_typed: bool) -> tuple[pa.Array, Kind]:
    types = set(map(type, cells))
    has_text = str in types and any(type(cell) is str and cell.strip() for cell in set(cells))
    kind = Kind.UNKNOWN if not is_typed else Kind.TEXT if has_text else Kind.VALUES
    if types <= {str}:
        return strings.without_empty(pa.array(cells, pa.string())), kind
    if not has_text and types - {str} in ({float}, {bool}, {date}, {datetime}):
        values = pa.array([None if type(cell) is str else cell for cell in cells] if str in types else cells)
        # Arrow spells large numbers with an exponent.
        if values.type != pa.float64() or pc.max(pc.abs(values)).as_py() < 1e10:
            return as_text(values), kind
    return strings.without_empty(pa.array(list(map(_spell, cells)), pa.string())), kind


def _spell(cell: Any) -> str:
    if type(cell) is float and cell.is_integer() and abs(cell) < _EXACT_INTEGERS:
        return str(int(cell))
    return str(cell).lower() if type(cell) is bool else str(cell)
