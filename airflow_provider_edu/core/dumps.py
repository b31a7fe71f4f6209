"""Writes rows in two ways that ``export`` lacks: several tables in one file, and any quote character."""

from collections.abc import Sequence
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_edu.core.records.json_text import json_objects
from airflow_provider_edu.core.records.names import distinct
from airflow_provider_edu.core.records.types import as_text, is_number
from airflow_provider_edu.core.records.writers import json_lines


def write_json_lines(rows: pa.RecordBatchReader, stream: IO[bytes]) -> None:
    """Add rows to a stream, one JSON object on each line."""
    names = distinct(rows.schema.names)
    stream.writelines(json_lines(json_objects(names, batch.columns) for batch in rows if len(batch)))


def write_delimited(
    rows: pa.RecordBatchReader, header: Sequence[str], path: Path, separator: str, quote: str
) -> None:
    """Write rows below a header. All but numbers and nulls is quoted, so null and empty text stay apart."""

    def spelled(column: pa.Array) -> pa.Array:
        text = as_text(column)
        if is_number(column.type) and separator not in ".-+":
            return text
        return pc.binary_join_element_wise(quote, pc.replace_substring(text, quote, quote * 2), quote, "")

    def lines(columns: Sequence[pa.Array]) -> pa.Array:
        return pc.binary_join_element_wise(*map(spelled, columns), separator, null_handling="replace")

    with path.open("wb") as stream:
        stream.writelines(json_lines([lines([pa.array([name]) for name in header])]))
        stream.writelines(json_lines(lines(batch.columns) for batch in rows if len(batch)))
