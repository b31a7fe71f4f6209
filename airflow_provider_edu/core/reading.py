"""Opens any source as rows."""

from __future__ import annotations

import logging
import posixpath
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import TypeAlias

import pyarrow as pa

from airflow_provider_edu.core.files import FileSet, open_files
from airflow_provider_edu.core.progress import Progress
from airflow_provider_edu.core.records.fixed_width import Layout, checked_layout, layout_from_table
from airflow_provider_edu.core.records.passes import Passes
from airflow_provider_edu.core.records.rows import Rows
from airflow_provider_edu.core.records.shapes import Columns, Shape, Written
from airflow_provider_edu.core.scratch import scratch_folder
from airflow_provider_edu.core.stores import split_address
from airflow_provider_edu.core.stores.matching import Glob, is_glob
from airflow_provider_edu.exceptions import ConfigurationError, NotFoundError
from airflow_provider_edu.model import File, Query, Table

log = logging.getLogger(__name__)

Source: TypeAlias = File | Table | Query | Rows | pa.Table | pa.RecordBatchReader

_DOUBTS_LOGGED = 50


def read(source: Source, *, raw: bool = False, normalize_sep: str | None = "_") -> pa.RecordBatchReader:
    """
    Read rows as Arrow batches, with the names and types that a load would give them.

    :param source: Files in any store, a table, a query or Arrow data.
    :param raw: Whether headers and cells stay exactly as they are written, as text.
    :param normalize_sep: What joins the keys of nested JSON objects. With ``None`` they stay JSON.
    """

    def schema_then_batches() -> Iterator[pa.Schema | pa.RecordBatch]:
        with open_batches(source) as batches, open_rows(source if batches is None else batches) as rows:
            shape = Written() if raw else Columns(rows.options, normalize_sep=normalize_sep)
            reader = Passes(
                rows, shape, Progress(f"Reading {rows.options}"), normalize_sep=normalize_sep
            ).settled()
            log_doubts(shape)
            yield reader.schema
            yield from reader

    stream = schema_then_batches()
    return pa.RecordBatchReader.from_batches(next(stream), stream)


@contextmanager
def open_batches(source: Source) -> Iterator[pa.RecordBatchReader | None]:
    """Yield the rows of a source that has names and types of its own, or None for files and grids."""
    if isinstance(source, File | Rows):
        yield None
    elif isinstance(source, pa.Table):
        yield source.to_reader(max_chunksize=1 << 16)
    elif isinstance(source, pa.RecordBatchReader):
        yield source
    elif isinstance(source, Table | Query):
        from airflow_provider_edu.core.warehouses import open_source

        with open_source(source.conn_id) as database:
            yield (
                database.read(source)
                if isinstance(source, Table)
                else database.query(source.sql, source.parameters)
            )
    else:
        raise ConfigurationError(
            f"The source must be a File, Table, Query or Arrow data, not {type(source).__name__}"
        )


@contextmanager
def open_rows(source: Source) -> Iterator[Rows]:
    """Yield a source's rows. Files are downloaded first, and it is an error if there are none."""
    with ExitStack() as stack:
        if isinstance(source, File):
            yield stack.enter_context(fetched_rows(required(stack.enter_context(open_data_files(source)))))
        elif isinstance(source, Rows):
            yield source
        elif isinstance(source, pa.Table):
            yield Rows.from_arrow(source)
        else:
            name = str(source) if isinstance(source, Table | Query) else "the rows"
            yield Rows.from_arrow(stack.enter_context(open_batches(source)), name)


@contextmanager
def open_data_files(
    source: File, apart_from: Mapping[str, File | None] = {}, or_folder: bool = False
) -> Iterator[FileSet]:
    """
    List the files to read, without the clutter that desktops leave in folders.

    :param apart_from: Where the job writes, by option. None may be where its next run would read it.
    """
    with open_files(source, or_folder=or_folder) as files:
        for option, output in apart_from.items():
            if output and _would_list(files, output):
                raise ConfigurationError(
                    f"{option} {output} is among the files at {source}. Put it elsewhere"
                )
        yield files.without_clutter()


def _would_list(files: FileSet, output: File) -> bool:
    scheme, host, path = split_address(output)
    if (scheme, host, output.conn_id) != (*split_address(files.file)[:2], files.file.conn_id):
        return False
    asked, path = (files.store.locate(each) for each in (split_address(files.file)[2], path))
    if path.endswith("/"):
        path += posixpath.basename(files.entries[0].path) if files.entries else "file"
    glob = Glob(asked if is_glob(asked) else posixpath.join(asked, ""))
    return path == asked or (path.startswith(glob.root) and glob.matches(path))


def required(files: FileSet) -> FileSet:
    """Return the files, if there are any."""
    if not files.entries:
        hint = " (a folder's path ends in /)" if files.names_one_file else ""
        raise NotFoundError(f"There is no file at {files.address}{hint}")
    return files


@contextmanager
def fetched_rows(files: FileSet) -> Iterator[Rows]:
    """Download listed files, and yield their rows."""
    with scratch_folder() as folder:
        yield Rows.from_files(files.fetch(folder), files.file, layout_of(files.file))


def layout_of(file: File) -> Layout | tuple[()]:
    """Return the fields of a fixed-width file, reading its layout CSV if it names one."""
    if file.layout is None:
        return ()
    if not isinstance(file.layout, File | str):
        return checked_layout(file.layout)
    source = replace(file.layout if isinstance(file.layout, File) else File(file.layout), types="text")
    return layout_from_table(read(source).read_all().to_pydict(), str(source))


def log_doubts(shape: Shape) -> None:
    """Tell which columns look like numbers or dates but stay text, and why."""
    for doubt in shape.doubts[:_DOUBTS_LOGGED]:
        log.warning("%s", doubt)
    if len(shape.doubts) > _DOUBTS_LOGGED:
        log.warning("%d more columns stay text for such reasons", len(shape.doubts) - _DOUBTS_LOGGED)
