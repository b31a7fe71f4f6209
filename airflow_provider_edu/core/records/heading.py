"""Finds the header among the first rows of a grid, be it delimited text, a workbook or a spreadsheet."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from airflow_provider_edu.core.records.limits import MAX_COLUMNS
from airflow_provider_edu.exceptions import ReadError
from airflow_provider_edu.model import File

#: How many rows that are not blank are looked at.
SAMPLE_ROWS = 40

_VALUE = re.compile(r"[-+$]?\.?\d[\d.,/: \xa0-]*(?:[eE][-+]?\d+|%|T[\d:.+Z-]+)?")
_YEAR = re.compile(r"(?:19|20)\d\d(?:[-/]\d\d(?:\d\d)?)?")
_DIGITS = re.compile(r"\d+")
_UNIT = re.compile(
    r"[(\[].*[)\]]|[%#$€£]|[ckm]?m|k?g|lbs?|[mdyMDY]{1,4}(?:[-/.][mdyMDY]{1,4}){2}|(?i:points|pts|percent|pct|usd|"
    r"count|number|numeric|integer|int|decimal|float|date|text|string|years|days|hours|minutes|seconds|students)"
)
# What stands in a column of numbers for a grade, a suppressed count or a missing score.
_NO_NUMBER = re.compile(
    r"\W*|[<>].*|[KPT]{1,2}G?|UG|n\W?a\W*|pre-?k|none|null|absent|exempt|incomplete|not \w+", re.IGNORECASE
)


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

    def __post_init__(self) -> None:
        self.cells = list(map(str.strip, self.written))
        self.filled = len(self.cells) - self.cells.count("")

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
        if _is_data(header, data):
            raise ReadError(
                f"this looks like data, not a header; set header_row to the header's line ({header.line} "
                "takes this one), or to 0 if there is none",
                line=header.line,
            )
        if not options.skip_rows and data:
            _refuse_second_header(header, data[0], data[1:])
    return Heading(header.written, header.line, above_data[-1].end, data)


def _header_index(rows: Sequence[Row]) -> int:
    """Pass over titles, export details and group labels: rows far emptier than the table, or set apart."""
    fullest = max(row.filled for row in rows)
    at = next(
        index
        for index, row in enumerate(rows)
        if row.filled == fullest or (row.filled * 2 > fullest and not _is_export_detail(row, rows[-1]))
    )
    is_far_fuller = at > 0
    if rows[at].filled < fullest and not at:
        at = next((i for i in range(1, len(rows)) if _is_fullest_yet(rows, i) and _follows_a_gap(rows, i)), 0)
    first, row = rows[0], rows[at]
    if (
        at == 0
        or not (row.is_words or sum(map(is_value, row.cells)) * 3 < row.filled)
        or _is_data(row, rows[at + 1 :])
    ):
        return 0
    names_values = any(
        not _NO_NUMBER.fullmatch(row.cell(index)) for index in _value_columns(row, rows[at + 1 :])
    )
    is_set_apart = _follows_a_gap(rows, at) or first.cells[0].startswith("#")
    # Names for just the first columns are how a header looks that a vendor has left unfinished.
    may_be_header = first.filled > 1 and first.is_words and all(first.cells[: first.filled])
    if (is_set_apart and (is_far_fuller or names_values)) or (names_values and not may_be_header):
        return at
    if first.filled > 1 and len(first.cells) != len(row.cells):
        return 0  # A row below the header is too long, and is reported as that.
    raise ReadError(
        f"the header may be here or on line {first.line}; set header_row to one of the two", None, row.line
    )


def _follows_a_gap(rows: Sequence[Row], index: int) -> bool:
    above = rows[index - 1]
    return rows[index].line > above.line + 1 + sum(cell.count("\n") for cell in above.written)


def _is_fullest_yet(rows: Sequence[Row], index: int) -> bool:
    return rows[index].filled > max(row.filled for row in rows[:index])


def _is_export_detail(row: Row, last: Row) -> bool:
    return row.filled == 2 and row.cells[0].endswith(":") and last.filled > 2


def _value_columns(header: Row, data: Sequence[Row]) -> Iterator[int]:
    """Yield the columns in which most cells are numbers or dates."""
    for index in range(len(header.cells)):
        cells = [cell for row in data if (cell := row.cell(index))]
        if sum(map(is_value, cells)) * 2 > len(cells):
            yield index


def _is_data(header: Row, data: Sequence[Row]) -> bool:
    """Tell whether a row has numbers like those below them, which are neither years nor a numbering."""
    if header.is_words and not is_value(header.cells[0]):
        return False
    values = [cell.lstrip("0") for cell in header.cells if is_value(cell)]
    if 1 < len(values) < header.filled and values == [str(n + 1) for n in range(len(values))]:
        return False
    above_values = {index: header.cells[index] for index in _value_columns(header, data)}
    alike = sum(
        (index == 0 or not _YEAR.fullmatch(cell)) and any(_is_alike(cell, row.cell(index)) for row in data)
        for index, cell in above_values.items()
    )
    return alike > sum(
        not is_value(cell) and not _NO_NUMBER.fullmatch(cell) for cell in above_values.values()
    )


def _is_alike(cell: str, other: str) -> bool:
    is_near = abs(len(cell) - len(other)) <= 1 + len(cell) // 4
    return is_value(cell) and is_near and _DIGITS.sub("9", cell) == _DIGITS.sub("9", other)


def _refuse_second_header(header: Row, first: Row, rest: Sequence[Row]) -> None:
    if not first.is_words:
        return
    above_values = [cell for index in _value_columns(header, rest) if (cell := first.cell(index))]
    if not above_values:
        return
    is_units = all(cell in ("", "-") or _UNIT.fullmatch(cell) for cell in first.cells)
    has_more_names = len(set(first.cells) - {""}) == first.filled > len(set(header.cells) - {""})
    # A label that is merged over several columns leaves the header blank above all but the first.
    has_more_names = has_more_names or any(
        header.cell(index - 1) and first.cell(index) and not header.cell(index)
        for index in _value_columns(header, rest)
        if index
    )
    if is_units and any(map(_UNIT.fullmatch, above_values)):
        problem = "this looks like a row of units; set skip_rows=1 to leave it out"
    elif has_more_names and not all(map(_NO_NUMBER.fullmatch, above_values)):
        problem = f"this looks like the header, below group labels; set header_row={first.line} if it is"
    else:
        return
    raise ReadError(f"{problem}, or header_row={header.line} to read it as data", None, first.line)
