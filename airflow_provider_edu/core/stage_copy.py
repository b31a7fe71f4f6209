"""Has Snowflake fetch Parquet files from its own stage, where the table ends as the worker would leave it."""

from __future__ import annotations

import logging
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import pyarrow as pa

from airflow_provider_edu.core.files import FileSet
from airflow_provider_edu.core.loading import mode_of
from airflow_provider_edu.core.reading import open_data_files
from airflow_provider_edu.core.receipts import LoadResult, Tries
from airflow_provider_edu.core.records.names import column_names
from airflow_provider_edu.core.records.parts import filetype_of
from airflow_provider_edu.core.records.types import plain
from airflow_provider_edu.core.stores import split_address
from airflow_provider_edu.core.stores.base import Entry
from airflow_provider_edu.core.task import run_id
from airflow_provider_edu.core.warehouses.base import Warehouse
from airflow_provider_edu.core.warehouses.columns import TIMESTAMP, TIMESTAMPTZ
from airflow_provider_edu.core.warehouses.connecting import connection_for, open_warehouse
from airflow_provider_edu.core.warehouses.ledger import AlreadyLoaded, LedgerEntry
from airflow_provider_edu.core.warehouses.modes import Mode, Replace
from airflow_provider_edu.core.warehouses.snowflake_copy import CopyInto, stage_folder
from airflow_provider_edu.exceptions import CheckError
from airflow_provider_edu.model import File, FileType, Table

if TYPE_CHECKING:
    from airflow_provider_edu.core.stores.s3 import S3Store

log = logging.getLogger(__name__)

# The types that the worker would send to Snowflake just as they are.
_SAME = (pa.string(), pa.bool_(), pa.int32(), pa.int64(), pa.float64(), pa.date32(), TIMESTAMP, TIMESTAMPTZ)
_LONGEST_FOOTER = 16 << 20


def load_from_stage(
    source: File,
    target: Table,
    *,
    if_exists: str | Mode = "replace",
    load_id: str | None = None,
    delete_source: bool = False,
    max_rejected: int = 0,
    **_: Any,
) -> LoadResult | None:
    """Do what ``load`` would do with these arguments, or else write nothing and return None."""
    has_options = source != File(source.path, source.conn_id, source.filetype) or target.columns
    if has_options or delete_source or max_rejected or split_address(source)[0] != "s3":
        return None
    connection = connection_for(target.conn_id)
    if connection.conn_type != "snowflake" or not (stage := connection.extra_dejson.get("stage")):
        return None
    with open_data_files(source) as files:
        if {filetype_of(entry.path, source.filetype) for entry in files.entries} != {FileType.PARQUET}:
            return None
        with open_warehouse(target.conn_id) as warehouse:
            tries = Tries.of(warehouse, target, LedgerEntry(load_id, run_id=run_id()) if load_id else None)
            if tries.earlier:
                return None
            try:
                return _copy(files, warehouse, stage, target, mode_of(if_exists), tries.entry)
            except AlreadyLoaded:
                return None


def _copy(
    files: FileSet, warehouse: Warehouse, stage: str, table: Table, mode: Mode, entry: LedgerEntry | None
) -> LoadResult | None:
    folder, urls = stage_folder(warehouse, stage), [files.url(each) for each in files.entries]
    if not all(url.startswith(folder) for url in urls):
        return None
    schemas, counts = zip(*files.each(partial(_footer, files)), strict=True)
    schema, total = schemas[0], sum(counts)
    if not (total and all(each == schema for each in schemas) and all(map(_is_same, schema.types))):
        return None
    names = column_names(schema.names, warehouse.max_name_bytes)
    existing = None if isinstance(mode, Replace) else warehouse.schema_of(table)
    if len(set(schema.names)) < len(names) or (existing and not _fits(warehouse, names, schema, existing)):
        return None
    paths = [url.removeprefix(folder) for url in urls]
    source = CopyInto.parquet(warehouse, warehouse.syntax.literal(f"@{stage}/"), schema, paths, names)

    def approve(staged: int, replaced: int) -> None:
        files.each(files.check_unchanged)
        if staged != total:
            raise CheckError(f"{files.address} has {total:,} rows, but {staged:,} reached {table}")

    def entries() -> list[LedgerEntry]:
        assert entry
        return [
            replace(
                entry,
                path=url,
                size=file.size,
                modified=file.modified,
                version=file.version,
                rows_read=count,
                rows_loaded=count,
                columns=names,
            )
            for file, url, count in zip(files.entries, urls, counts, strict=True)
        ]

    warehouse.write(table, source, mode, before_publish=approve, record=entries if entry else None)
    log.info(
        "Loaded %s: %s rows from %s files, copied from the stage %s", table, f"{total:,}", len(urls), stage
    )
    return LoadResult(total, total)


def _footer(files: FileSet, entry: Entry) -> tuple[pa.Schema, int]:
    """Return a file's columns and its number of rows, or none of either if the worker should look at it."""
    import pyarrow.parquet as pq

    tail = partial(cast("S3Store", files.store).tail, entry)
    end = tail(8) if (entry.size or 0) > 8 else b""
    length = int.from_bytes(end[:4], "little")
    if end.endswith(b"PAR1") and length < _LONGEST_FOOTER:
        try:
            footer = pq.read_metadata(pa.BufferReader(tail(length + 8)))
        except (pa.ArrowException, OSError):
            pass
        else:
            fields = footer.schema.to_arrow_schema()
            return pa.schema(
                (each.name, plain(pa.nulls(0, each.type)).type) for each in fields
            ), footer.num_rows
    return pa.schema([]), 0


def _is_same(arrow_type: pa.DataType) -> bool:
    return arrow_type in _SAME or pa.types.is_decimal128(arrow_type)


def _fits(warehouse: Warehouse, names: list[str], schema: pa.Schema, existing: pa.Schema) -> bool:
    """Tell whether a table has just these columns, with no value to convert on the way in."""
    sent = {name: warehouse.column_for(field).type for name, field in zip(names, schema, strict=True)}
    return sent == {field.name: field.type for field in existing}
