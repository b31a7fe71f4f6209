"""Writes any source of rows as a file."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import pyarrow as pa

from airflow_provider_edu.core.files import FileSet, new_file
from airflow_provider_edu.core.progress import Progress
from airflow_provider_edu.core.reading import Source, fetched_rows, log_doubts, open_batches, open_rows
from airflow_provider_edu.core.records.documents import Documents
from airflow_provider_edu.core.records.passes import Passes
from airflow_provider_edu.core.records.shapes import Columns
from airflow_provider_edu.core.records.writers import json_lines, write
from airflow_provider_edu.exceptions import ConfigurationError
from airflow_provider_edu.hooks.disk import disk_errors
from airflow_provider_edu.model import File

log = logging.getLogger(__name__)


def export(source: Source, target: File, *, if_exists: str = "exception") -> File:
    """
    Write rows as one file, which gets its name only when it is complete.

    :param source: A table, a query, files in any format or Arrow data.
    :param target: The file. Its ``filetype`` or extension picks the format, and ``.gz`` compresses it.
    :param if_exists: ``"exception"`` or ``"replace"``.
    """
    if if_exists not in ("exception", "replace"):
        raise ConfigurationError(f"if_exists must be 'exception' or 'replace', not {if_exists!r}")
    progress = Progress(f"Exporting to {target}")
    with new_file(target, overwrite=if_exists == "replace") as path, open_batches(source) as batches:
        if batches is None:
            _convert(source, path, target, progress)
        else:
            write(
                pa.RecordBatchReader.from_batches(batches.schema, _counted(batches, progress)), path, target
            )
    log.info("Exported to %s: %s", target, progress)
    return target


def export_documents(
    files: FileSet, target: File, rename: Callable[[str], str] | None, extra: Mapping[str, object] | None
) -> int:
    """Write the files' rows as raw JSON lines, and return how many. With none, nothing is written."""
    progress = Progress(f"Converting {files.address}", files.size)

    def consume(reader: pa.RecordBatchReader) -> None:
        with disk_errors(path), path.open("wb") as stream:
            for lines in json_lines(batch["v"].storage for batch in reader if len(batch)):
                stream.write(lines)
                if hasattr(os, "posix_fadvise"):
                    # The file is synced at the end. This starts on that now, and frees the pages for reuse.
                    os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    with suppress(_NoRows), fetched_rows(files) as rows, new_file(target, overwrite=True) as path:
        Passes(rows, Documents(rename, extra), progress, normalize_sep=None).feed(consume)
        if not progress.rows:
            raise _NoRows
        log.info("Converted to %s: %s", target, progress)
    return progress.rows


class _NoRows(Exception):
    """Calls off a new file."""


def _convert(source: Source, path: Path, target: File, progress: Progress) -> None:
    with open_rows(source) as rows:
        shape = Columns(rows.options)
        Passes(rows, shape, progress).feed(lambda reader: write(reader, path, target))
        log_doubts(shape)


def _counted(batches: pa.RecordBatchReader, progress: Progress) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        progress.add(rows=len(batch), bytes=batch.nbytes)
        yield batch
