"""Moves rows between SQL databases and files. Each function also accepts Airflow's context as keywords."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from airflow.sdk.exceptions import AirflowSkipException

from airflow_provider_edu._flags import as_flag
from airflow_provider_edu.exceptions import ConfigurationError, NotFoundError
from airflow_provider_edu.model import File, Metadata, Table

if TYPE_CHECKING:
    from airflow_provider_edu.core.postgres_copy import PostgresCopy

_NAME = r'\[(?:[^\]]|\]\])+\]|"(?:[^"]|"")+"|`(?:[^`]|``)+`|[\w@#$]+'


def mssql_to_disk(conn_string: str, tables: str | Sequence[str], local_path: str, **context: Any) -> str:
    """
    Stream the rows of tables into one file of JSON lines, and return its path.

    :param conn_string: The id of a connection to SQL Server, or to any database with a ``DbApiHook``.
    :param tables: One name or several, such as ``dbo.Students`` or ``[Course Sections]``.
    :param local_path: The file. One that exists is replaced once the new one is complete.
    """
    from airflow_provider_edu.core.files import write_file
    from airflow_provider_edu.core.records.writers import json_lines
    from airflow_provider_edu.core.warehouses import open_source

    wanted = [_table(name) for name in ([tables] if isinstance(tables, str) else tables)]
    if not wanted:
        raise AirflowSkipException("There are no tables to read")
    with open_source(conn_string) as database:
        lines = (piece for table in wanted for piece in json_lines(database.read(table)))
        write_file(File(local_path), lines, overwrite=True)
    return local_path


def s3_to_postgres(
    pg_conn_id: str,
    s3_conn_id: str,
    dest_table: str,
    column_customization: str | None,
    options: str | None,
    s3_key: str | None,
    s3_region: str | None = None,
    truncate: bool = False,
    delete_qry: str | None = None,
    metadata_qry: str | None = None,
    column_detection_delimiter: str | None = None,
    **context: Any,
) -> None:
    """
    Stream one S3 object to PostgreSQL's ``COPY``, in one transaction. An empty object is a skip.

    :param pg_conn_id: The PostgreSQL connection.
    :param s3_conn_id: The AWS connection, whose ``schema`` holds the bucket.
    :param dest_table: A table that exists, as SQL spells it.
    :param column_customization: The ``COPY``'s column list, such as ``id, name``.
    :param options: The ``COPY``'s options, such as ``(FORMAT csv, HEADER true)``.
    :param s3_key: The object's key. Without one, ``templates_dict["s3_key"]`` is used.
    :param s3_region: Accepted, and without effect: the connection gives the region.
    :param truncate: Whether to empty the table first.
    :param delete_qry: SQL to run first, instead of that.
    :param metadata_qry: SQL to run after the load, with ``{s3_key}`` for the key.
    :param column_detection_delimiter: If given, the first line names the columns, separated by this.
    """
    from airflow_provider_edu.core.postgres_copy import PostgresCopy

    truncate = as_flag(truncate, "truncate")
    if truncate and delete_qry:
        raise ConfigurationError("Give truncate or delete_qry, not both")
    job = PostgresCopy(
        pg_conn_id,
        dest_table,
        column_customization,
        options,
        truncate,
        delete_qry,
        metadata_qry,
        column_detection_delimiter,
    )
    _copy(job, _s3_file(s3_conn_id, s3_key, context), context)


def s3_dir_to_postgres(
    pg_conn_id: str,
    s3_conn_id: str,
    dest_table: str,
    column_customization: str | None,
    options: str | None,
    s3_key: str | None,
    s3_region: str | None = None,
    truncate: bool = False,
    delete_s3_dir: bool = False,
    metadata_qry: str | None = None,
    column_detection_delimiter: str | None = None,
    **context: Any,
) -> None:
    """
    Load a whole S3 folder as :func:`s3_to_postgres` loads an object: all of its files, or none.

    :param s3_key: The folder.
    :param delete_s3_dir: Whether to delete the loaded files once their rows are committed.
    """
    from airflow_provider_edu.core.postgres_copy import PostgresCopy

    job = PostgresCopy(
        pg_conn_id,
        dest_table,
        column_customization,
        options,
        as_flag(truncate, "truncate"),
        metadata_query=metadata_qry,
        header_delimiter=column_detection_delimiter,
    )
    folder = _s3_file(s3_conn_id, s3_key, context)
    _copy(job, folder, context, is_folder=True, delete=as_flag(delete_s3_dir, "delete_s3_dir"))


def _s3_file(conn_id: str, key: str | None, context: Mapping[str, Any]) -> File:
    key = (context.get("templates_dict") or {}).get("s3_key") if key is None else key
    if not str(key or "").strip("/ "):
        raise ConfigurationError("s3_key is empty. Check the template that fills it")
    return File(f"s3:///{key}", conn_id)


def _copy(
    job: PostgresCopy, source: File, context: Mapping[str, Any], is_folder: bool = False, delete: bool = False
) -> None:
    from airflow_provider_edu.core.files import check_deletable, open_files
    from airflow_provider_edu.core.task import load_id

    if delete:
        check_deletable(source)
    once = None
    # A load that replaces its own rows is safe to repeat, unless some of its files are gone by then.
    if "ti" in context and (delete or not (job.truncate or job.delete_query)):
        once = hashlib.sha256(f"{load_id(context)} {source.conn_id} {source}".encode()).hexdigest()[:32]
    with open_files(source, or_folder=is_folder) as files:
        if not (files.entries or is_folder):
            raise NotFoundError(f"There is no file at {files.address}")
        filled = files.only(entry for entry in files.without_clutter().entries if entry.size)
        if not filled.entries:
            raise AirflowSkipException(f"There is nothing to load at {files.address}")
        loaded = job.run(filled, once)
        if delete:
            files.only([*loaded, *(entry for entry in files.entries if not entry.size)]).delete()


def _table(name: str) -> Table:
    if not re.fullmatch(rf"(?:(?:{_NAME})?\.){{0,2}}(?:{_NAME})", name):
        raise ConfigurationError(f"{name!r} is not a table's name, such as dbo.Students or [Course Sections]")
    parts = [
        part[1:-1].replace(part[-1] * 2, part[-1]) if part.startswith(("[", '"', "`")) else part
        for part in re.findall(rf"({_NAME}|)\.", f"{name}.")
    ]
    database, schema, table = ["", "", *parts][-3:]
    return Table(table, metadata=Metadata(schema or ("dbo" if database else None), database or None))
