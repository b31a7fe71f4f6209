"""Writes batches as an Excel workbook."""

from collections.abc import Callable, Iterator
from datetime import date
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import xlsxwriter

from airflow_provider_edu.core.records.chunk import Kind
from airflow_provider_edu.core.records.readings import Number
from airflow_provider_edu.core.records.types import as_text, is_number
from airflow_provider_edu.core.scratch import scratch_folder
from airflow_provider_edu.core.stores.base import chunks_of
from airflow_provider_edu.exceptions import CheckError, ConfigurationError
from airflow_provider_edu.hooks.disk import disk_errors
from airflow_provider_edu.model import File

_MAX_ROWS, _MAX_COLUMNS, _MAX_TEXT = 1_048_576, 16_384, 32_767
_EXACT_DIGITS = 15
_FIRST_DAY = date(1900, 3, 1)  # Before it, Excel's calendar has a day that never was.


def workbook_bytes(reader: pa.RecordBatchReader, options: File) -> Iterator[bytes]:
    """Yield one sheet. Text is never a formula or a link, and a value that Excel would round is text."""
    with scratch_folder() as scratch, disk_errors(scratch), (scratch / "book").open("w+b") as stream:
        workbook = xlsxwriter.Workbook(
            stream, {"constant_memory": True, "tmpdir": str(scratch), "use_zip64": True}
        )
        sheet = _Sheet(workbook, options)
        try:
            sheet.append([pa.array([name]) for name in reader.schema.names], reader.schema.names)
            for batch in reader:
                sheet.append(batch.columns, batch.schema.names)
        finally:
            try:
                workbook.close()
            except xlsxwriter.exceptions.FileCreateError as error:
                raise error.args[0] from None
        stream.seek(0)
        yield from chunks_of(stream)


class _Sheet:
    def __init__(self, workbook: Any, options: File) -> None:
        try:
            self._sheet = workbook.add_worksheet(options.sheet if isinstance(options.sheet, str) else None)
        except xlsxwriter.exceptions.InvalidWorksheetName as error:
            raise ConfigurationError(f"sheet={options.sheet!r}: {error}") from None
        self._date = workbook.add_format({"num_format": "yyyy-mm-dd"})
        self._timestamp = workbook.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"})
        self._path, self._row = options.path, 0

    def append(self, columns: list[pa.Array], names: list[str]) -> None:
        if len(columns) > _MAX_COLUMNS or (columns and self._row + len(columns[0]) > _MAX_ROWS):
            raise CheckError(
                f"{self._path}: a sheet holds {_MAX_ROWS:,} rows and {_MAX_COLUMNS:,} columns at most"
            )
        cells = list(map(self._cells, columns, names))
        for values in zip(*(column.to_pylist() for _, column in cells), strict=True):
            for index, value in enumerate(values):
                if value is not None:
                    cells[index][0](self._row, index, value)
            self._row += 1

    def _cells(self, column: pa.Array, name: str) -> tuple[Callable[..., Any], pa.Array]:
        """Return how to write a column's cells, and what to write."""
        if pa.types.is_boolean(column.type):
            return self._sheet.write_boolean, column
        text = as_text(column)
        longest = pc.max(pc.utf8_length(text)).as_py() or 0
        if is_number(column.type) and (longest <= _EXACT_DIGITS or not pa.types.is_integer(column.type)):
            numbers = Number(pa.float64(), None, is_known=True).read(text, Kind.UNKNOWN)
            if numbers is not None:
                return self._sheet.write_number, numbers
        is_date = pa.types.is_date(column.type) and longest == len("2000-01-01")
        is_whole_seconds = pa.types.is_timestamp(column.type) and longest == len("2000-01-01 00:00:00")
        if (is_date or is_whole_seconds) and (pc.min(text).as_py() or "") >= _FIRST_DAY.isoformat():
            return partial(
                self._sheet.write_datetime, cell_format=self._date if is_date else self._timestamp
            ), column
        if longest > _MAX_TEXT:
            raise CheckError(f"{self._path}, column {name!r}: a cell holds {_MAX_TEXT:,} characters at most")
        return self._write_text, text

    def _write_text(self, row: int, column: int, text: str) -> None:
        if text.startswith("<r>") and text.endswith("</r>"):
            # The library would take this for its own markup, and put it in the file unescaped.
            self._sheet.write_rich_string(row, column, text[:1], text[1:2], text[2:])
        else:
            self._sheet.write_string(row, column, text)
