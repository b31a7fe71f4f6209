"""Writes rows to a worksheet: into a hidden one first, and then across in one request, which is atomic."""

import hashlib
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import gspread
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_edu.core.records.types import as_text
from airflow_provider_edu.exceptions import CheckError, ConfigurationError, EduError
from airflow_provider_edu.hooks.gsheets import UnsureWriteError
from airflow_provider_edu.hooks.retrying import retry

STAGE_PREFIX = "_edu_stage_"
#: Google allows ten million in a spreadsheet, and for a moment the rows are there twice.
MAX_CELLS = 5_000_000
_MAX_CELL_CHARACTERS = 50_000
_REQUEST_BYTES = 1_500_000  # Google advises 2 MB at most.
_BYTES_AROUND_A_CELL = 42

Change = dict[str, Any]


def write_worksheet(spreadsheet: gspread.Spreadsheet, title: str, rows: pa.RecordBatchReader) -> int:
    """Replace a worksheet's cells with a header and these rows, all as text, and return their number."""
    if not (width := len(rows.schema)):
        raise ConfigurationError(f"The rows for worksheet {title!r} have no columns")
    family = f"{STAGE_PREFIX}{hashlib.sha256(title.lower().encode()).hexdigest()[:8]}_"
    stage = secrets.randbelow(2**31 - 1) + 1
    name = f"{family}{stage}"

    def has_stage() -> bool:
        return any(each.title == name for each in spreadsheet.worksheets())

    # A killed try leaves its stage behind.
    leftovers = [_delete(each.id) for each in spreadsheet.worksheets() if each.title.startswith(family)]
    properties = {"sheetId": stage, "title": name, "hidden": True, **_size(1, width)}
    try:
        _apply(spreadsheet, [*leftovers, {"addSheet": {"properties": properties}}], is_done=has_stage)
        height = 0
        for cells in _pieces(rows, title):
            _apply(spreadsheet, [_resize(stage, height + len(cells), width), _fill(stage, height, cells)])
            height += len(cells)
        publication = _publication(spreadsheet, title, stage, height, width)
        _apply(spreadsheet, publication, is_done=lambda: not has_stage())
    except BaseException:
        with suppress(EduError):
            if has_stage():
                spreadsheet.batch_update({"requests": [_delete(stage)]})
        raise
    return height - 1


def _pieces(rows: pa.RecordBatchReader, title: str) -> Iterator[list[Sequence[str | None]]]:
    """Yield the header and the rows as text, in pieces that each fit a request."""
    names = rows.schema.names
    piece: list[Sequence[str | None]] = [names]
    size, cells = 0, len(names)
    for batch in rows:
        if (cells := cells + len(batch) * len(names)) > MAX_CELLS:
            raise CheckError(
                f"The rows for worksheet {title!r} have over {MAX_CELLS:,} cells, which is the limit"
            )
        columns = list(map(as_text, batch.columns))
        for name, text in zip(names, columns, strict=True):
            if (pc.max(pc.utf8_length(text)).as_py() or 0) > _MAX_CELL_CHARACTERS:
                raise CheckError(
                    f"Column {name!r} has a value of over {_MAX_CELL_CHARACTERS:,} characters, "
                    "which is the most that a cell holds"
                )
        sizes: Any = sum(
            pc.binary_length(text).fill_null(0).to_numpy() + _BYTES_AROUND_A_CELL for text in columns
        )
        for row, row_size in zip(
            zip(*(text.to_pylist() for text in columns), strict=True), sizes, strict=True
        ):
            if size + row_size > _REQUEST_BYTES:
                yield piece
                piece, size = [], 0
            piece.append(row)
            size += row_size
    yield piece


def _publication(
    spreadsheet: gspread.Spreadsheet, title: str, stage: int, height: int, width: int
) -> list[Change]:
    """An existing worksheet stays, and with it its formats, its address and the formulas that refer to it."""
    target = next((each for each in spreadsheet.worksheets() if each.title.lower() == title.lower()), None)
    if target is None:
        return [_set({"sheetId": stage, "title": title, "hidden": False}, "title,hidden")]
    area = {"startRowIndex": 0, "endRowIndex": height, "startColumnIndex": 0, "endColumnIndex": width}
    places = {"source": {"sheetId": stage, **area}, "destination": {"sheetId": target.id, **area}}
    return [
        _resize(target.id, max(height, target.row_count), max(width, target.col_count)),
        {"updateCells": {"range": {"sheetId": target.id}, "fields": "userEnteredValue"}},
        {"copyPaste": {**places, "pasteType": "PASTE_VALUES"}},
        _delete(stage),
    ]


def _apply(
    spreadsheet: gspread.Spreadsheet, changes: list[Change], is_done: Callable[[], bool] = lambda: False
) -> None:
    """Make changes. After a lost reply, ``is_done`` tells whether those that can't be repeated were made."""

    def attempt() -> None:
        try:
            spreadsheet.batch_update({"requests": changes})
        except UnsureWriteError:
            if not is_done():
                raise

    retry(attempt)


def _fill(sheet: int, first_row: int, cells: list[Sequence[str | None]]) -> Change:
    # A stringValue is never read as a number, a date or a formula.
    rows = [{"values": [{"userEnteredValue": {"stringValue": c}} if c else {} for c in row]} for row in cells]
    start = {"sheetId": sheet, "rowIndex": first_row, "columnIndex": 0}
    return {"updateCells": {"start": start, "rows": rows, "fields": "userEnteredValue"}}


def _size(height: int, width: int) -> dict[str, Any]:
    return {"gridProperties": {"rowCount": height, "columnCount": width}}


def _resize(sheet: int, height: int, width: int) -> Change:
    return _set(
        {"sheetId": sheet, **_size(height, width)}, "gridProperties.rowCount,gridProperties.columnCount"
    )


def _set(properties: dict[str, Any], fields: str) -> Change:
    return {"updateSheetProperties": {"properties": properties, "fields": fields}}


def _delete(sheet: int) -> Change:
    return {"deleteSheet": {"sheetId": sheet}}
