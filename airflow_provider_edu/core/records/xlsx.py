"""Looks into an xlsx file for what its parser doesn't tell: sizes past the limits, and odd cells."""

import html
import posixpath
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from airflow_provider_edu.core.records.limits import (
    MAX_REPEATED_TEXT_BYTES,
    MAX_SHEET_CELLS,
    MAX_WORKBOOK_BYTES,
)
from airflow_provider_edu.core.records.parts import Part, check_growth

TOO_MANY_CELLS = f"a sheet spans over {MAX_SHEET_CELLS:,} cells, which is the limit"
_TOO_LARGE = f"the workbook unpacks to over {MAX_WORKBOOK_BYTES >> 30} GB, which is the limit"
_TOO_MUCH_TEXT = f"a sheet has over {MAX_REPEATED_TEXT_BYTES >> 30} GB of long text, which is the limit"

_SHARED_STRINGS = "xl/sharedStrings.xml"
_LONG_STRING = 1000
_SHARED_CELL = re.compile(rb't="s"[^>]*><v>(\d+)')
_ERROR_CELL = re.compile(
    rb'<c (?=[^>]*\bt="e")[^>]*\br="([A-Z]+)(\d+)"[^>]*>(?:<f[^>]*/>|<f.*?</f>)?<v>([^<]*)'
)
_FORMULA = re.compile(rb"<c ([^>]*)><f(?:[^>]*/>|[^>]*>[^<]*</f>)(?:<v>([^<]*))?")
_PLACE = re.compile(rb'\br="([A-Z]+(\d+))"')
_EXTENT = re.compile(rb'<dimension ref="(?:[A-Z]+\d+:)?([A-Z]+)(\d+)"')


def sheet_files_of(path: Path, part: Part) -> dict[str, str]:
    """Return where an xlsx file keeps each sheet, once its size is known to be within the limits."""
    if not zipfile.is_zipfile(path):
        return {}
    with zipfile.ZipFile(path) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
        check_growth(unpacked, path.stat().st_size, part.origin.name)
        if unpacked > MAX_WORKBOOK_BYTES:
            raise part.error(_TOO_LARGE)
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        targets = {link.get("Id"): posixpath.join("/xl", link.get("Target", ""))[1:] for link in links}
        files = {
            sheet.attrib["name"]: targets[link]
            for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
            for key, link in sheet.attrib.items()
            if key.endswith("}id")
        }
        for file in files.values():
            with archive.open(file) as sheet_xml:
                extent = _EXTENT.search(sheet_xml.read(4096))
            # The parser makes room for every cell up to the last, empty or not.
            if extent and _column_number(extent[1]) * int(extent[2]) > MAX_SHEET_CELLS:
                raise part.error(TOO_MANY_CELLS)
        return files


def survey(path: Path, sheet_file: str, part: Part) -> tuple[dict[int, dict[int, str]], dict[int, str]]:
    """
    Return the cells that the parser gives as empty or 0.

    Those are errors such as ``#DIV/0!``, by row and column, and for each row a formula that has no result.
    """
    found: dict[int, dict[int, str]] = defaultdict(dict)
    with zipfile.ZipFile(path) as archive:
        long_strings, repeated_bytes = _long_strings(archive), 0
        formulas: dict[bytes, dict[int, str]] = {b"": {}, b"0": {}}
        has_results = False
        for rows in _pieces(archive, sheet_file, b"</row>"):
            for cell, result in _FORMULA.findall(rows) if b"<f" in rows else ():
                # Excel saves an empty result as text.
                if result in formulas and b't="str"' not in cell and (place := _PLACE.search(cell)):
                    formulas[result].setdefault(int(place[2]), place[1].decode())
                else:
                    has_results = True
            if b't="e"' in rows:
                for column, row, error in _ERROR_CELL.findall(rows):
                    found[int(row)][_column_number(column)] = html.unescape(error.decode())
            # The file has each string once, but the parser copies it to every cell that uses it.
            if long_strings:
                repeated_bytes += sum(long_strings.get(index, 0) for index in _SHARED_CELL.findall(rows))
                if repeated_bytes > MAX_REPEATED_TEXT_BYTES:
                    raise part.error(_TOO_MUCH_TEXT)
        # Some programs give every formula the result 0, and leave the rest to Excel.
        is_left = not has_results and b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")
    return found, formulas[b""] | (formulas[b"0"] if is_left else {})


def _long_strings(archive: zipfile.ZipFile) -> dict[bytes, int]:
    if _SHARED_STRINGS not in archive.namelist():
        return {}
    strings = (
        each for piece in _pieces(archive, _SHARED_STRINGS, b"</si>") for each in piece.split(b"</si>")[:-1]
    )
    return {b"%d" % index: size for index, size in enumerate(map(len, strings)) if size > _LONG_STRING}


def _pieces(archive: zipfile.ZipFile, name: str, end: bytes) -> Iterator[bytes]:
    """Yield a member in pieces that stop after an ``end``, where they have one."""
    with archive.open(name) as stream:
        rest = b""
        while data := stream.read(1 << 20):
            whole, found, rest = (rest + data).rpartition(end)
            yield whole + found if found else rest
            rest = rest if found else b""


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))
