"""Finds the header among the first rows of a grid, be it delimited text, a workbook or a spreadsheet."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from airflow_provider_edu.core.records.limits import MAX_COLUMNS
from airflow_provider_edu.exceptions import ReadError
from airflow_provider_edu.model import File

#: How many rows that are not blank are looked at.
SAMPLE_ROWS = 40

_VALUE = re.compile(r"[-+$]?\.?\d[\d.,/: \xa0-]*(?:[eE][-+]?\d+|%|T[\d:.+Z-]+)?")
_YEAR = re.compile(r"(?:19|20)\d\d(?:[-/]\d\d(?:\d\d)?)?")
_BRACKETED = re.compile(r"\(.*\)|\[.*\]")


def is_value(cell: str) -> bool:
    """Tell whether a trimmed cell is a number, a date or a time rather than a word."""
    return _VALUE.fullmatch(cell) is not None


@dataclass
class Row:
    """
    A row of the sample.

    :param line: The line on which it starts.
    :param written: Its cells as written.
    :param end: Where the next row starts, in the reader's own terms.
    """

    line: int
    written: list[str]
    end: int

    @cached_property
    def cells(self) -> list[str]:
        return [cell.strip() for cell in self.written]

    @cached_property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")

    @cached_property
    def is_words(self) -> bool:
        return not any(is_value(cell) and not _YEAR.fullmatch(cell) for cell in self.cells)

    def cell(self, index: int) -> str:
        return self.cells[index] if index < len(self.cells) else ""


@dataclass(frozen=True)
class Heading:
    """
    Where a grid's data starts.

    :param headers: The column names as written.
    :param line: The header's line, or 0 if there is none.
    :param end: The ``end`` of the last row above the data.
    :param data: The sampled rows of data.
    """

    headers: list[str]
    line: int
    end: int
    data: Sequence[Row]


def sample(rows: Iterator[Row], options: File) -> list[Row]:
    """Take the rows that :func:`find_heading` needs: from the header's line on, if that is given."""
    taken: list[Row] = []
    for row in rows:
        if len(row.written) > MAX_COLUMNS:
            raise ReadError(f"there are over {MAX_COLUMNS:,} columns, which is the limit", None, row.line)
        if row.line == options.header_row or (row.line > (options.header_row or 0) and row.filled):
            taken.append(row)
            if len(taken) == SAMPLE_ROWS + options.skip_rows:
                break
    return taken


def find_heading(rows: Sequence[Row], options: File) -> Heading:
    """Find the header in a sample that has rows, or raise an error without a file where there is doubt."""
    if options.header_row == 0:
        return Heading([""] * len(rows[0].written), 0, 0, rows)
    if options.header_row and rows[0].line != options.header_row:
        raise ReadError("header_row points into a quoted value or a broken row", None, options.header_row)
    if options.header_row and not rows[0].filled and options.trim:
        raise ReadError("header_row points at an empty row", None, options.header_row)
    at = 0 if options.header_row else _header_index(rows)
    header, above_data = rows[at], rows[: at + 1 + options.skip_rows]
    data = rows[len(above_data) :]
    if not options.header_row:
        _refuse_data_as_header(header, data)
        if not options.skip_rows and data:
            _refuse_second_header(header, data[0], data[1:])
    return Heading(header.written, header.line, above_data[-1].end, data)


def _header_index(rows: Sequence[Row]) -> int:
    """Pass over titles, export details and group labels: rows far emptier than the table."""
    fullest = max(row.filled for row in rows)
    at = next(
        index
        for index, row in enumerate(rows)
        if row.filled == fullest or (row.filled * 2 > fullest and not _is_export_detail(row, rows[-1]))
    )
    if at == 0 or not rows[at].is_words:
        return 0
    names_values = any(rows[at].cell(index) for index in _value_columns(rows[at], rows[at + 1 :]))
    is_set_apart = rows[at].line > rows[at - 1].line + 1 or rows[0].cells[0].startswith("#")
    if names_values or is_set_apart:
        return at
    if rows[0].filled > 1 and len(rows[0].cells) != len(rows[at].cells):
        return 0  # A row below the header is too long, and is reported as that.
    raise ReadError(
        f"the header may be here or on line {rows[0].line}; set header_row to one of the two",
        None,
        rows[at].line,
    )


def _is_export_detail(row: Row, last: Row) -> bool:
    return row.filled == 2 and row.cells[0].endswith(":") and last.filled > 2


def _value_columns(header: Row, data: Sequence[Row]) -> Iterator[int]:
    """Yield the columns in which most cells are numbers or dates."""
    for index in range(len(header.cells)):
        cells = [cell for row in data if (cell := row.cell(index))]
        if sum(map(is_value, cells)) * 2 > len(cells):
            yield index


def _refuse_data_as_header(header: Row, data: Sequence[Row]) -> None:
    if header.is_words or not data:
        return
    values = [cell for cell in header.cells if is_value(cell)]
    is_numbering = len(values) > 1 and all(
        first.isdecimal() and second.isdecimal() and len(second) < 4 and int(second) == int(first) + 1
        for first, second in pairwise(values)
    )
    above_values = [header.cells[index] for index in _value_columns(header, data)]
    if above_values and not is_numbering and all(is_value(cell) or not cell for cell in above_values):
        raise ReadError(
            f"this looks like data, not a header; set header_row to the header's line ({header.line} takes "
            "this one), or to 0 if there is none",
            None,
            header.line,
        )


def _refuse_second_header(header: Row, first: Row, rest: Sequence[Row]) -> None:
    if not first.is_words:
        return
    values = set(_value_columns(header, rest))
    if not any(first.cell(index) and not is_value(first.cell(index)) for index in values):
        return
    others = [cell for index, cell in enumerate(first.cells) if index not in values]
    if all(not cell or _BRACKETED.fullmatch(cell) for cell in others):
        problem = "this looks like a row of units; set skip_rows=1 to leave it out"
    elif len(set(first.cells) - {""}) == first.filled > len(set(header.cells) - {""}):
        problem = f"this looks like the header, below group labels; set header_row={first.line} if it is"
    else:
        return
    raise ReadError(f"{problem}, or header_row={header.line} to read it as data", None, first.line)
