"""Spells rows as JSON objects, a whole batch at a time."""

import json
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_edu.core.records import strings
from airflow_provider_edu.core.records.types import as_text, is_json, is_number

_QUOTE, _BACKSLASH = b'"\\'


def json_objects(
    keys: Sequence[str], columns: Sequence[pa.Array], *, null: str = "null", more: str = ""
) -> pa.Array:
    """
    Return one JSON object for each row.

    :param null: The JSON that stands for null.
    :param more: Further members for every object, as JSON.
    """
    pieces: list[pa.Array | pa.Scalar] = []
    text = "{"
    for key, column in zip(keys, columns, strict=True):
        values, quote = _values(column, null)
        pieces += pa.scalar(f"{text}{json.dumps(key, ensure_ascii=False)}:{quote}"), values
        text = f"{quote},"
    options = pc.JoinOptions("replace", "" if null == '""' else null)
    return pc.binary_join_element_wise(
        *pieces, (text + more if more else text[:-1]) + "}", "", options=options
    )


def _values(column: pa.Array, null: str) -> tuple[pa.Array, str]:
    """Return a column's JSON, and the quote that is still to go around each value."""
    text = as_text(column)
    if (
        pa.types.is_floating(column.type)
        and not pc.all(is_finite := pc.is_finite(column), min_count=0).as_py()
    ):
        return pc.if_else(is_finite, text, _quoted(text)), ""  # JSON has no NaN.
    if is_json(column.type):
        return one_line(text), ""
    if is_number(column.type) or pa.types.is_boolean(column.type) or pa.types.is_nested(column.type):
        return text, ""
    text = text if pa.types.is_temporal(column.type) else _escaped(text)
    return (text, '"') if null == '""' or not text.null_count else (_quoted(text), "")


def one_line(documents: pa.Array) -> pa.Array:
    """Make tabs of the line breaks in JSON text. Unlike a space, a tab keeps invalid JSON invalid."""
    if strings.joined(documents).min(initial=255) >= ord(" "):
        return documents
    return pc.replace_substring_regex(documents, r"[\r\n]\s*", "\t")


def _quoted(text: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise('"', text, '"', "")


def _escaped(text: pa.Array) -> pa.Array:
    data = strings.joined(text)
    special = data[(data < ord(" ")) | (data == _QUOTE) | (data == _BACKSLASH)]
    # The backslash goes first, as the others bring backslashes of their own.
    for byte in np.unique(special)[::-1] if len(special) else ():
        text = pc.replace_substring(text, chr(byte), json.dumps(chr(byte))[1:-1])
    return text
