"""Writes any source of rows as a file."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Mapping
from itertools import chain

import pyarrow as pa

from airflow_provider_edu.core.files import FileSet, write_file
from airflow_provider_edu.core.progress import Progress
from airflow_provider_edu.core.reading import Source, fetched_rows, log_doubts, open_batches, open_rows
from airflow_provider_edu.core.records.documents import Documents
from airflow_provider_edu.core.records.passes import Passes
from airflow_provider_edu.core.records.shapes import Columns
from airflow_provider_edu.core.records.strings import as_lines
from airflow_provider_edu.core.records.writers import file_bytes
from airflow_provider_edu.exceptions import ConfigurationError
from airflow_provider_edu.model import File

log = logging.getLogger(__name__)


def export(
    source: Source,
    target: File,
    *,
    if_exists: str = "exception",
    on_start: Callable[[], object] | None = None,
) -> File:
    """
    Write rows as one file, which gets its name only when it is complete.

    :param source: A table, a query, files in any format or Arrow data.
    :param target: The file. Its ``filetype`` or extension picks the format, and ``.gz`` compresses it.
    :param if_exists: ``"exception"`` or ``"replace"``.
    :param on_start: Is called before anything is written, once ``if_exists`` is satisfied.
    """
    if if_exists not in ("exception", "replace"):
        raise ConfigurationError(f"if_exists must be 'exception' or 'replace', not {if_exists!r}")
    progress = Progress(f"Exporting to {target}")

    def write(reader: pa.RecordBatchReader) -> None:
        write_file(target, file_bytes(reader, target), if_exists == "replace", on_start)

    with open_batches(source) as batches:
        if batches is not None:
            write(pa.RecordBatchReader.from_batches(batches.schema, _counted(batches, progress)))
        else:
            with open_rows(source) as rows:
                Passes(rows, shape := Columns(rows.options), progress).feed(write)
            log_doubts(shape)
    log.info("Exported to %s: %s", target, progress)
    return target


def export_documents(
    files: FileSet, target: File, rename: Callable[[str], str] | None, extra: Mapping[str, object] | None
) -> int:
    """Write the files' rows as raw JSON lines, and return how many. With none, nothing is written."""
    progress = Progress(f"Converting {files.address}", files.size)

    def write(reader: pa.RecordBatchReader) -> None:
        lines = (as_lines(batch["v"].storage) for batch in reader if len(batch))
        if first := next(lines, None):
            write_file(target, chain([first], lines), overwrite=True)
            log.info("Converted to %s: %s", target, progress)

    with fetched_rows(files) as rows:
        Passes(rows, Documents(rename, extra), progress, normalize_sep=None).feed(write)
    return progress.rows


def _counted(batches: pa.RecordBatchReader, progress: Progress) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        progress.add(rows=len(batch), bytes=batch.nbytes)
        yield batch
