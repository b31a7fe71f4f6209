"""Keeps the rows that a load has set aside."""

from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from airflow_provider_edu.core.exporting import export
from airflow_provider_edu.core.files import open_files
from airflow_provider_edu.core.reading import read
from airflow_provider_edu.core.records.chunk import BadRow
from airflow_provider_edu.exceptions import AlreadyExistsError
from airflow_provider_edu.model import File

_COLUMNS = ("file", "line", "column", "problem", "row")


def write_rejects(rows: Sequence[BadRow], target: File, keep_earlier: bool) -> None:
    """Write bad rows to their file. Earlier ones are kept where their source may be gone."""
    new = [(row.origin.name, str(row.line), row.column, row.problem, row.text) for row in rows]
    unique = dict.fromkeys([*(_earlier(target) if keep_earlier else ()), *new])
    export(pa.table(list(zip(*unique, strict=True)), _COLUMNS), target, if_exists="replace")


def _earlier(target: File) -> list[tuple[str, ...]]:
    with open_files(target) as files:
        if not files.entries:
            return []
    found = read(replace(target, types="text", trim=False, skip_footer=None)).read_all()
    if tuple(found.column_names) != _COLUMNS:
        raise AlreadyExistsError(f"{target} exists, and is not a file of rejects. Name another reject_file")
    return [tuple(row.values()) for row in found.to_pylist()]
