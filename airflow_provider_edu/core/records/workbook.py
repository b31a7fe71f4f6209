"""Reads Excel workbooks."""

import html
import posixpath
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from airflow_provider_edu.core.records.chunk import Chunk
from airflow_provider_edu.core.records.grid import read_grid
from airflow_provider_edu.core.records.limits import MAX_SHEET_CELLS, MAX_WORKBOOK_BYTES
from airflow_provider_edu.core.records.parts import Part, check_growth
from airflow_provider_edu.core.records.request import Request
from airflow_provider_edu.exceptions import listing

_NOT_A_WORKBOOK = "this is not a workbook, or is damaged or encrypted; if it is text, set filetype='csv'"
_ERROR_CELL = re.compile(
    rb'<c (?=[^>]*\bt="e")[^>]*\br="([A-Z]+)(\d+)"[^>]*>(?:<f[^>]*/>|<f.*?</f>)?<v>([^<]*)'
)
_EXTENT = re.compile(rb'<dimension ref="(?:[A-Z]+\d+:)?([A-Z]+)(\d+)"')


def read_workbook(part: Part, request: Request) -> Iterator[Chunk]:
    with part.on_disk() as path, path.open("rb") as stream:
        try:
            sheet_files = _sheet_files(path, part)
            with CalamineWorkbook.from_filelike(stream) as workbook:
                name = _choose_sheet(workbook, part, request.options.sheet)
                errors = _error_cells(path, sheet_files[name]) if name in sheet_files else {}
                sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
        except (
            CalamineError,
            zipfile.BadZipFile,
            ElementTree.ParseError,
            LookupError,
            OSError,
            ValueError,
            zlib.error,
        ):
            raise part.error(_NOT_A_WORKBOOK) from None
        request.count_bytes(path.stat().st_size)
    request.note(sheet=name)
    if sheet.start:
        yield from read_grid(
            _with_errors(sheet, errors) if errors else sheet.iter_rows(),
            sheet.width,
            part.origin,
            request,
            is_typed=True,
        )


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


def _sheet_files(path: Path, part: Part) -> dict[str, str]:
    """Return where an xlsx file keeps each sheet, once its size is known to be within the limits."""
    if not zipfile.is_zipfile(path):
        return {}
    with zipfile.ZipFile(path) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
        check_growth(unpacked, path.stat().st_size, part.origin.name)
        if unpacked > MAX_WORKBOOK_BYTES:
            raise part.error(
                f"the workbook unpacks to over {MAX_WORKBOOK_BYTES >> 30} GB, which is the limit"
            )
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        targets = {link.get("Id"): posixpath.join("/xl", link.get("Target", ""))[1:] for link in links}
        files = {
            sheet.attrib["name"]: targets[link]
            for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
            for key, link in sheet.attrib.items()
            if key.endswith("}id")
        }
        for name, file in files.items():
            with archive.open(file) as sheet_xml:
                extent = _EXTENT.search(sheet_xml.read(4096))
            # The parser makes room for every cell up to the last, empty or not.
            if extent and _column_number(extent[1]) * int(extent[2]) > MAX_SHEET_CELLS:
                raise part.error(
                    f"the sheet {name!r} spans over {MAX_SHEET_CELLS:,} cells, which is the limit"
                )
        return files


def _error_cells(path: Path, sheet_file: str) -> dict[int, dict[int, str]]:
    """Find cells such as ``#DIV/0!`` by row and column. The parser gives them as empty."""
    found: dict[int, dict[int, str]] = defaultdict(dict)
    with zipfile.ZipFile(path) as archive, archive.open(sheet_file) as sheet_xml:
        rest = b""
        while data := sheet_xml.read(1 << 20):
            text = rest + data
            if b't="e"' in text:
                for column, row, error in _ERROR_CELL.findall(text):
                    found[int(row)][_column_number(column)] = html.unescape(error.decode())
            rest = text[-(16 << 10) :]
    return found


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))
