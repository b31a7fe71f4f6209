"""Saves the result of a Snowflake query."""

from __future__ import annotations

from typing import Any

from airflow_provider_edu._flags import as_flag
from airflow_provider_edu.exceptions import ConfigurationError
from airflow_provider_edu.model import File


def snowflake_to_disk(
    snowflake_conn_id: str,
    query: str,
    local_path: str,
    sep: str = ",",
    quote_char: str = '"',
    lower_header: bool = True,
    chunk_size: int = 1000,
    **context: Any,
) -> str:
    """
    Stream a query's rows into a CSV file, and return its path. Text is always quoted, and null never.

    :param snowflake_conn_id: The Snowflake connection.
    :param query: The query.
    :param local_path: The file. One that exists is replaced once the new one is complete.
    :param sep: The field separator.
    :param quote_char: What text is put between.
    :param lower_header: Whether column names are in lower case, rather than as Snowflake has them.
    :param chunk_size: Accepted, and without effect: rows come in Snowflake's own batches.
    """
    from airflow_provider_edu.core.dumps import delimited_bytes
    from airflow_provider_edu.core.files import write_file
    from airflow_provider_edu.core.warehouses import open_warehouse

    if len(quote_char) != 1 or not sep or quote_char in f"{sep}\r\n":
        raise ConfigurationError("quote_char must be one character, other than sep or a line end")
    with open_warehouse(snowflake_conn_id) as warehouse:
        rows = warehouse.query(query)
        spell = str.lower if as_flag(lower_header, "lower_header") else warehouse.stored_name
        header = [spell(name) for name in rows.schema.names]
        write_file(File(local_path), delimited_bytes(rows, header, sep, quote_char), overwrite=True)
    return local_path
