"""Spells rows as delimited text with any quote character, which ``export`` doesn't offer."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_edu.core.records.strings import as_lines
from airflow_provider_edu.core.records.types import as_text, is_number
from airflow_provider_edu.core.records.writers import Pieces


def delimited_bytes(rows: pa.RecordBatchReader, header: Sequence[str], separator: str, quote: str) -> Pieces:
    """Yield rows below a header. All but numbers and nulls is quoted, so null and empty text stay apart."""

    def spelled(column: pa.Array) -> pa.Array:
        text = as_text(column)
        if is_number(column.type) and separator not in ".-+":
            return text
        return pc.binary_join_element_wise(quote, pc.replace_substring(text, quote, quote * 2), quote, "")

    def lines(columns: Sequence[pa.Array]) -> pa.Array:
        return pc.binary_join_element_wise(*map(spelled, columns), separator, null_handling="replace")

    yield as_lines(lines([pa.array([name]) for name in header]))
    yield from (as_lines(lines(batch.columns)) for batch in rows if len(batch))
