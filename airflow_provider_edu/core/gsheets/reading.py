"""Reads worksheets as text, which then follows the rules for delimited files."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import gspread
import pyarrow as pa
from gspread.utils import absolute_range_name

from airflow_provider_edu.core.gsheets.writing import STAGE_PREFIX
from airflow_provider_edu.core.records.chunk import Chunk, Kind
from airflow_provider_edu.core.records.names import column_names
from airflow_provider_edu.core.records.request import Request
from airflow_provider_edu.core.records.rows import Rows
from airflow_provider_edu.model import File


def worksheet_rows(worksheet: gspread.Worksheet, **options: Any) -> Rows:
    """Return a worksheet's cells as they are shown. ``options`` are those of a ``File``."""
    spreadsheet = worksheet.spreadsheet
    cells = spreadsheet.values_get(absolute_range_name(worksheet.title)).get("values", [])
    if not cells:
        options.pop("header_row", None)  # An unused worksheet has no header to miss.
    return Rows.from_cells(cells, File(f"{spreadsheet.title}!{worksheet.title}", **options))


def spreadsheet_rows(spreadsheet: gspread.Spreadsheet, **options: Any) -> Rows:
    """Return the rows of every worksheet, with its title in a first column, ``worksheet``."""
    sheets = {
        worksheet.title: worksheet_rows(worksheet, **options)
        for worksheet in spreadsheet.worksheets()
        # A chart can be a worksheet of its own.
        if worksheet._properties.get("sheetType", "GRID") == "GRID"
        and not worksheet.title.startswith(STAGE_PREFIX)
    }

    def chunks(request: Request) -> Iterator[Chunk]:
        for title, rows in sheets.items():
            for chunk in rows.chunks(replace(request, options=rows.options)):
                yield replace(
                    chunk,
                    headers=tuple(column_names(["worksheet", *chunk.headers])),
                    columns=[pa.repeat(title, len(chunk)), *chunk.columns],
                    kinds=(Kind.TEXT, *chunk.kinds),
                    is_keyed=True,  # Each worksheet names its own columns.
                )

    return Rows(chunks, File(spreadsheet.title, **options))
