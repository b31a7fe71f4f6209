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

_SCHEMA = pa.schema(dict.fromkeys(["file", "line", "column", "problem", "row"], pa.string()))


def write_rejects(rows: Sequence[BadRow], target: File, keep_earlier: bool) -> None:
    """Write bad rows to their file. Earlier ones are kept where their source may be gone."""
    with open_files(target) as files:
        earlier = _earlier(target) if files.entries else []
    new = [(row.origin.name, str(row.line), row.column, row.problem, row.text) for row in rows]
    if new or (earlier and not keep_earlier):
        kept = [
            dict(zip(_SCHEMA.names, row, strict=True)) for row in dict.fromkeys(earlier * keep_earlier + new)
        ]
        export(pa.Table.from_pylist(kept, _SCHEMA), target, if_exists="replace")


def _earlier(target: File) -> list[tuple[str | None, ...]]:
    found = read(replace(target, types="text", trim=False, skip_footer=None)).read_all()
    if found.column_names not in (_SCHEMA.names, []):
        raise AlreadyExistsError(f"{target} exists, and is not a file of rejects. Name another reject_file")
    return [tuple(row.values()) for row in found.to_pylist()]
