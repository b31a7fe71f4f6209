"""Reads Excel workbooks."""

import zipfile
import zlib
from collections.abc import Iterator
from typing import Any
from xml.etree import ElementTree

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from airflow_provider_edu.core.records.chunk import Chunk
from airflow_provider_edu.core.records.grid import read_grid
from airflow_provider_edu.core.records.parts import Part
from airflow_provider_edu.core.records.request import Request
from airflow_provider_edu.core.records.xlsx import TOO_MANY_CELLS, sheet_files_of, survey
from airflow_provider_edu.exceptions import listing

_NOT_A_WORKBOOK = "this is not a workbook, or is damaged or encrypted; if it is text, set filetype='csv'"


def read_workbook(part: Part, request: Request) -> Iterator[Chunk]:
    with part.on_disk() as path, path.open("rb") as stream:
        try:
            sheet_files = sheet_files_of(path, part)
            with CalamineWorkbook.from_filelike(stream) as workbook:
                name = _choose_sheet(workbook, part, request.options.sheet)
                errors, formulas = survey(path, sheet_files[name], part) if name in sheet_files else ({}, {})
                sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
        except (
            CalamineError,
            zipfile.BadZipFile,
            ElementTree.ParseError,
            LookupError,
            OSError,
            ValueError,
            zlib.error,
        ) as error:
            raise part.error(TOO_MANY_CELLS if "Cell limit" in str(error) else _NOT_A_WORKBOOK) from None
        request.count_bytes(path.stat().st_size)
    request.note(sheet=name)
    if sheet.end:
        rows = _with_errors(sheet, errors) if errors else sheet.iter_rows()
        for chunk in read_grid(rows, sheet.width, part.origin, request, is_typed=True):
            if formulas and len(chunk):
                footer = range(sheet.end[0] + 2 - (request.options.skip_footer or 0), sheet.end[0] + 2)
                _refuse_formulas(
                    {n: c for n, c in formulas.items() if n >= chunk.lines[0] and n not in footer}, part
                )
                formulas = {}
            yield chunk
    _refuse_formulas(formulas, part)


def _refuse_formulas(cells: dict[int, str], part: Part) -> None:
    if cells:
        problem = f"cell {cells[min(cells)]} has a formula that was never calculated"
        raise part.error(f"{problem}; save the file from Excel, or set skip_footer for a footer", min(cells))


def _with_errors(sheet: Any, errors: dict[int, dict[int, str]]) -> Iterator[list[Any]]:
    for number, row in enumerate(sheet.iter_rows(), 1):
        for column, error in errors.get(number, {}).items():
            row[column - 1 - sheet.start[1]] = error
        yield row


def _choose_sheet(workbook: Any, part: Part, wanted: str | int | None) -> str:
    names: list[str] = workbook.sheet_names
    if wanted is None:
        found = [
            sheet.name
            for sheet in workbook.sheets_metadata
            if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
        ]
        if len(found) > 1:
            filled = (
                name for name in found if workbook.get_sheet_by_name(name, load_merged_cells=False).start
            )
            found = [name for _, name in zip(range(2), filled, strict=False)] or found[:1]
    elif isinstance(wanted, int):
        found = names[wanted : wanted + 1]
    else:
        found = (
            [wanted] if wanted in names else [n for n in names if n.strip().lower() == wanted.strip().lower()]
        )
    if len(found) != 1:
        problem = "there are several sheets" if wanted is None else f"there is no sheet {wanted!r}"
        raise part.error(f"{problem}; set sheet to one of: {listing(list(map(repr, names)))}")
    return found[0]
