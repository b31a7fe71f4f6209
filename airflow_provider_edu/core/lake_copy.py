"""Has Snowflake copy JSON lines from the lake into a raw table, without passing through the worker."""

from __future__ import annotations

import logging
import posixpath
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime

import pyarrow as pa

from airflow_provider_edu.core.receipts import Tries
from airflow_provider_edu.core.task import run_id
from airflow_provider_edu.core.warehouses import open_warehouse
from airflow_provider_edu.core.warehouses.base import Warehouse
from airflow_provider_edu.core.warehouses.columns import JSON, TIMESTAMP
from airflow_provider_edu.core.warehouses.ledger import AlreadyLoaded, LedgerEntry
from airflow_provider_edu.core.warehouses.modes import Mode
from airflow_provider_edu.core.warehouses.snowflake_copy import CopyInto
from airflow_provider_edu.exceptions import CheckError, ColumnMismatchError, ConfigurationError
from airflow_provider_edu.model import Table

log = logging.getLogger(__name__)

_TYPES = {
    "file_row_number": pa.int64(),
    "api_year": pa.int64(),
    "pull_date": pa.date32(),
    "pull_timestamp": TIMESTAMP,
    "v": JSON,
}
_DAY = "(19|20)[0-9]{2}(0[1-9]|1[0-2])[0-3][0-9]"


def copy_from_lake(
    key: str, table: Table, expressions: Mapping[str, str], mode: Mode, *, load_id: str, pulled_at: datetime
) -> None:
    """
    Load a file or a folder of the stage ``<database>.util.airflow_stage``, once.

    :param key: The path within the stage. It is a folder unless its last part has an extension.
    :param table: The raw table. It is created if it is missing.
    :param expressions: The SQL for each further column.
    :param mode: How the rows are published.
    :param load_id: What every attempt at this load has in common.
    :param pulled_at: The time to record for a file whose path has none.
    """
    with open_warehouse(table.conn_id) as warehouse:
        if warehouse.connection.conn_type != "snowflake":
            raise ConfigurationError(f"Connection {table.conn_id!r} is not a snowflake connection")
        tries = Tries.of(warehouse, table, LedgerEntry(load_id, run_id=run_id()))
        if tries.earlier and not tries.is_cleared:
            log.info("An earlier try has loaded %s into %s", key, table)
            return
        values = _file_columns(pulled_at) | {name.lower(): str(sql) for name, sql in expressions.items()}
        source = _source(warehouse, key, table, values)

        def refuse_nothing(staged: int, replaced: int) -> None:
            if not staged:
                raise CheckError(f"{key} has no rows, so {table} is left as it was")

        def entries() -> list[LedgerEntry]:
            assert tries.entry
            return [
                replace(tries.entry, path=path, rows_read=count, rows_loaded=count)
                for path, count in source.loaded.items()
            ]

        try:
            count = warehouse.write(
                table,
                source,
                mode,
                add_columns=True,
                before_publish=refuse_nothing,
                record=entries,
                redoes=tries.earlier,
            )
        except AlreadyLoaded:
            log.info("Another try has loaded %s into %s", key, table)
        else:
            log.info("Loaded %s rows from %s files into %s", f"{count:,}", len(source.loaded), table)


def _file_columns(pulled_at: datetime) -> dict[str, str]:
    # Keys run tenant/year/date/timestamp/resource/file. The last match counts, as a tenant's code may look
    # like a date.
    def last(pattern: str) -> str:
        return f"REGEXP_SUBSTR(CONCAT('/', METADATA$FILENAME), '.*{pattern}', 1, 1, 'e', 1)"

    moment = f"COALESCE({last(f'[^0-9]({_DAY}T[0-9]{{6}})')}, '{pulled_at:%Y%m%dT%H%M%S}')"
    return {
        "filename": "METADATA$FILENAME",
        "file_row_number": "METADATA$FILE_ROW_NUMBER",
        "pull_date": f"TO_DATE(COALESCE({last(f'/({_DAY})/')}, SUBSTR({moment}, 1, 8)), 'YYYYMMDD')",
        "pull_timestamp": f"TO_TIMESTAMP_NTZ(REPLACE({moment}, 'T', ''), 'YYYYMMDDHH24MISS')",
        "v": "$1",
    }


def _source(warehouse: Warehouse, key: str, table: Table, values: Mapping[str, str]) -> CopyInto:
    key = key.lstrip("/")
    if not key or "://" in key:
        raise ConfigurationError("The S3 key must name a file or a folder, as a path within the stage")
    types = dict(_TYPES)
    if existing := warehouse.schema_of(table):
        if not set(values) <= {name.lower() for name in existing.names}:
            known = [name for name in values if name in existing.names]
            raise ColumnMismatchError(f"The rows for {table}", known, list(values), "Add them to the table.")
        # COPY would round 1.5 and drop the zero of 0123. As text, they are checked on their way to the table.
        types = {f.name.lower(): pa.string() if pa.types.is_integer(f.type) else f.type for f in existing}
    # To Snowflake a path is a prefix: without the slash, "student" would take "student_scores" too.
    folder, file = posixpath.split(key) if posixpath.splitext(key)[1] else (key, "")
    database = warehouse.quote(str(table.metadata.database))
    location = posixpath.join(f"@{database}.util.airflow_stage", folder, "")
    return CopyInto(
        pa.schema((name, types.get(name, pa.string())) for name in values),
        f"(SELECT {', '.join(values.values())} FROM {warehouse.syntax.literal(location)})",
        f"FILE_FORMAT = (FORMAT_NAME = {warehouse.syntax.literal(f'{database}.public.json_default')})",
        [file] if file else None,
    )
