"""A source of rows: files in any format, a grid of cells, or Arrow batches."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

import pyarrow as pa

from airflow_provider_edu.core.records.chunk import Chunk, Origin
from airflow_provider_edu.core.records.fixed_width import Layout
from airflow_provider_edu.core.records.footer import without_blank_rows, without_footer
from airflow_provider_edu.core.records.grid import read_grid
from airflow_provider_edu.core.records.options import check_options
from airflow_provider_edu.core.records.parquet import read_batches
from airflow_provider_edu.core.records.parts import Part, archive_password, filetype_of, parts_of
from airflow_provider_edu.core.records.request import Request
from airflow_provider_edu.model import File, FileType

if TYPE_CHECKING:
    from airflow_provider_edu.core.stores.base import LocalFile

_READERS = {
    FileType.CSV: ("delimited", "read_delimited"),
    FileType.JSON: ("json_records", "read_json"),
    FileType.NDJSON: ("json_records", "read_json"),
    FileType.PARQUET: ("parquet", "read_parquet"),
    FileType.XLS: ("workbook", "read_workbook"),
    FileType.XLSX: ("workbook", "read_workbook"),
}


@dataclass(frozen=True)
class Rows:
    """
    Rows that can be read from the start again, as settling their types may need.

    :param chunks: Gives the rows.
    :param options: How to read them. Its path names them in messages.
    :param files: The files that hold them.
    :param layout: The fields of fixed-width files.
    :param is_typed: Whether they are a program's result, with types of their own, and not a vendor's data.
    :param is_once: Whether they can in fact be read only once. Their types must then be their own.
    """

    chunks: Callable[[Request], Iterator[Chunk]]
    options: File
    files: Sequence[LocalFile] = ()
    layout: Layout | tuple[()] = ()
    is_typed: bool = False
    is_once: bool = False

    @property
    def size(self) -> int | None:
        """The bytes of the files, if there are any."""
        return sum(file.entry.size or 0 for file in self.files) or None

    def only(self, files: Iterable[LocalFile]) -> Rows:
        """Return the rows of some of the files."""
        return self.from_files(list(files), self.options, self.layout)

    @classmethod
    def from_files(cls, files: Sequence[LocalFile], options: File, layout: Layout | tuple[()] = ()) -> Rows:
        check_options(options)
        password = archive_password(options.password_conn_id)

        def chunks(request: Request) -> Iterator[Chunk]:
            for file in files:
                for part in parts_of(file, options, password):
                    yield from _read(part, request)

        return cls(chunks, options, files, layout)

    @classmethod
    def from_cells(cls, cells: Sequence[Sequence[str]], options: File) -> Rows:
        """Read a grid of text by the rules for delimited files."""
        check_options(options)
        width, origin = max(map(len, cells), default=0), Origin(options.path, options.path)
        return cls(
            lambda request: _data_rows(read_grid(cells, width, origin, request, is_typed=False), options),
            options,
        )

    @classmethod
    def from_arrow(cls, source: pa.Table | pa.RecordBatchReader, name: str = "the rows") -> Rows:
        is_table = isinstance(source, pa.Table)

        def chunks(request: Request) -> Iterator[Chunk]:
            batches = source.to_batches(max_chunksize=1 << 16) if is_table else source
            for chunk in read_batches(source.schema, batches, Origin(name, name)):
                request.count_bytes(sum(column.nbytes for column in chunk.columns))
                yield chunk

        return cls(chunks, File(name), is_typed=True, is_once=not is_table)


def _read(part: Part, request: Request) -> Iterator[Chunk]:
    filetype = filetype_of(part.filename, request.options.filetype)
    module, name = ("fixed_width", "read_fixed_width") if request.layout else _READERS[filetype]
    request.begin(part.origin)
    request.note(format="fixed-width" if request.layout else str(filetype))
    chunks: Iterator[Chunk] = getattr(import_module(f"{__package__}.{module}"), name)(part, request)
    is_grid = request.layout or filetype in (FileType.CSV, FileType.XLS, FileType.XLSX)
    return _data_rows(chunks, request.options) if is_grid else chunks


def _data_rows(chunks: Iterator[Chunk], options: File) -> Iterator[Chunk]:
    return without_footer(map(without_blank_rows, chunks) if options.trim else chunks, options.skip_footer)
