"""Leaves out of a grid the rows that are not data: blank ones, and the footer."""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from airflow_provider_edu.core.records import strings
from airflow_provider_edu.core.records.chunk import Chunk, Kind, join
from airflow_provider_edu.core.records.heading import is_value
from airflow_provider_edu.core.records.totals import is_total, label_of
from airflow_provider_edu.exceptions import ReadError

_STATISTIC = re.compile(r"(?:average|avg|mean|median|min(?:imum)?|max(?:imum)?|count)\W*", re.IGNORECASE)
_NOTE = re.compile(
    r"[*†©]+.|(?:end of|generated|printed|exported|report (?:run|date)|copyright|confidential)\b"
    r"|(?:sources?|notes?):|page \d|\d+ (?:rows|records)\b|.{100}",
    re.IGNORECASE | re.DOTALL,
)
_LONGEST_FOOTER = 20


def without_blank_rows(chunk: Chunk) -> Chunk:
    rows = None
    for column in chunk.columns:
        cells = strings.trimmed(column if rows is None else column.take(rows))
        if not cells.null_count:
            return chunk
        empty = np.flatnonzero(strings.mask(cells.is_null()))
        rows = empty if rows is None else rows[empty]
    keep = np.ones(len(chunk), bool)
    keep[rows] = False
    return chunk.keep(keep)


def without_footer(chunks: Iterator[Chunk], skip_footer: int | None) -> Iterator[Chunk]:
    """Leave out the last rows as told. When told of none, refuse rows that look like a footer."""
    last: deque[Chunk] = deque()
    rows_after_first = 0
    for chunk in chunks:
        if last and not _size(chunk):
            continue
        rows_after_first += _size(chunk) if last else 0
        last.append(chunk)
        while rows_after_first > (skip_footer or _LONGEST_FOOTER):
            yield last.popleft()
            rows_after_first -= _size(last[0])
    if not last:
        return
    held = _join(last)
    if skip_footer:
        lines = np.sort(np.append(held.lines, [row.line for row in held.bad_rows]))
        first = lines[-skip_footer:].min(initial=np.iinfo(np.int64).max)
        held = replace(
            held.keep(held.lines < first), bad_rows=[row for row in held.bad_rows if row.line < first]
        )
    elif skip_footer is not None and len(held) > 1:
        _refuse_footer(held)
    yield held


def _size(chunk: Chunk) -> int:
    return len(chunk) + len(chunk.bad_rows)


def _join(chunks: Sequence[Chunk]) -> Chunk:
    kinds = zip(*(chunk.kinds for chunk in chunks), strict=True)
    return replace(join(chunks), kinds=tuple(Kind.TEXT if Kind.TEXT in each else each[0] for each in kinds))


def _filled(chunk: Chunk, row: int) -> dict[int, str]:
    cells = (str(cell or "").strip() for cell in chunk.cells(row))
    return {index: cell for index, cell in enumerate(cells) if cell}


def _refuse_footer(chunk: Chunk) -> None:
    row = len(chunk) - 1
    while row > max(0, len(chunk) - _LONGEST_FOOTER) and _is_note(chunk, row):
        row -= 1
    if _is_note(chunk, row):
        return  # A table of such rows.
    what = "a note"
    total = row
    # "Average" may be a level of performance, so it counts only below a total.
    while total > max(0, row - _LONGEST_FOOTER) and _STATISTIC.fullmatch(label_of(chunk, total)[1]):
        total -= 1
    if total and is_total(chunk, total):
        what, row = "a totals row", total - 1
    if count := len(chunk) - 1 - row:
        origin, line = chunk.place(row + 1)
        raise ReadError(
            f"this looks like {what} below the data; set skip_footer={count} to leave it out, or "
            "skip_footer=None to read it as data",
            origin.name,
            line,
        )


def _is_note(chunk: Chunk, row: int) -> bool:
    """Tell whether a row is only a sentence: one that reports end with, or any below a column of codes."""
    first = chunk.columns[0]
    text = (first[row].as_py() or "").strip()
    is_below_codes = " " in text and is_value((first[0].as_py() or "").strip()) and not is_value(text)
    return (
        len(chunk.columns) > 1 and bool(is_below_codes or _NOTE.match(text)) and len(_filled(chunk, row)) == 1
    )
