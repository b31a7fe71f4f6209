"""Loads tenants' files from SFTP into raw tables."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from airflow.sdk import TaskGroup

from airflow_provider_edu._addresses import server_file
from airflow_provider_edu.dags._raw_feed import SCRIPT_OUTPUT, RawTables, run_folder
from airflow_provider_edu.dags.ea_custom_dag import EACustomDAG
from airflow_provider_edu.dags.feed import Transform
from airflow_provider_edu.exceptions import ConfigurationError, listing

_REQUIRED = ("domain", "sftp_conn_id", "sftp_filepath")
_PER_FEED = (*_REQUIRED, "file_pattern", "local_base_path", "full_replace", "transform_script")


class SFTPToSnowflakeDag:
    """
    A DAG, in ``.dag``, to which :meth:`build_tenant_year_resource_taskgroup` adds feeds.

    :param s3_conn_id: The connection whose ``schema`` names the lake's bucket.
    :param snowflake_conn_id: The warehouse.
    :param database: The raw tables' database.
    :param schema: Their schema.
    :param pool: The tasks' pool.
    :param do_delete_from_local: Whether no copies stay below ``local_base_path``. The server's files stay.
    :param file_options: Options of ``File`` for the source, such as ``encoding``.
    :param feed_options: More arguments for each :class:`~airflow_provider_edu.dags.Feed`.
    :param kwargs: Defaults for each feed's arguments from ``domain`` on, and the rest as for
        :class:`~airflow_provider_edu.dags.EACustomDAG`.
    """

    def __init__(
        self,
        s3_conn_id: str,
        snowflake_conn_id: str,
        database: str,
        schema: str,
        pool: str | None = None,
        do_delete_from_local: bool = False,
        file_options: Mapping[str, Any] | None = None,
        feed_options: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        self.tables = RawTables(snowflake_conn_id, database, schema, s3_conn_id, feed_options)
        self.pool, self.do_delete_from_local = pool, do_delete_from_local
        self.file_options = file_options or {}
        self.defaults = {name: kwargs.pop(name, None) for name in _PER_FEED}
        self.dag = EACustomDAG(**kwargs)

    def build_tenant_year_resource_taskgroup(
        self,
        tenant_code: str,
        api_year: int,
        resource_name: str,
        domain: str | None = None,
        sftp_conn_id: str | None = None,
        sftp_filepath: str | None = None,
        file_pattern: str | None = None,
        local_base_path: str | None = None,
        full_replace: bool | None = None,
        transform_script: str | None = None,
        **kwargs: Any,
    ) -> TaskGroup:
        """
        Add a feed into the raw table ``<domain>__<resource_name>``, as a task group.

        :param tenant_code: The district.
        :param api_year: The school year.
        :param resource_name: The kind of file.
        :param domain: The vendor or system that the files are from.
        :param sftp_conn_id: The server.
        :param sftp_filepath: A folder there, or one file.
        :param file_pattern: A glob that picks files in the folder.
        :param local_base_path: A local folder that keeps each run's ``raw/`` and ``processed/`` files.
        :param full_replace: Whether the files replace the tenant's year, rather than add to it.
        :param transform_script: A script that is run as ``python SCRIPT RAW_DIR PROCESSED_DIR``.
        :param kwargs: Ignored, so that a block of configuration can be passed whole.
        """
        given = (
            domain,
            sftp_conn_id,
            sftp_filepath,
            file_pattern,
            local_base_path,
            full_replace,
            transform_script,
        )
        options: dict[str, Any] = self.defaults | {
            k: v for k, v in zip(_PER_FEED, given, strict=True) if v is not None
        }
        if missing := [name for name in _REQUIRED if not options[name]]:
            raise ConfigurationError(f"The feed {resource_name!r} needs {listing(missing)}")
        path, script, base = options["sftp_filepath"], options["transform_script"], options["local_base_path"]
        if options["file_pattern"]:
            path = f"{path.rstrip('/')}/{options['file_pattern']}"
        keeps_copies = base and not self.do_delete_from_local
        keep_in = f"{base}/{run_folder(tenant_code, api_year, resource_name)}" if keeps_copies else None
        transform = Transform(
            script and [sys.executable, script], keep_in=keep_in, file_options=SCRIPT_OUTPUT
        )
        feed = self.tables.feed(
            tenant_code,
            api_year,
            options["domain"],
            resource_name,
            source=replace(server_file(path, options["sftp_conn_id"]), **self.file_options),
            mode="replace" if options["full_replace"] else "append",
            transform_script=transform if script or keep_in else None,
        )
        group_id = f"{tenant_code}_{api_year}_{resource_name}"
        return feed.task_group(group_id, self.dag, **({"pool": self.pool} if self.pool else {}))
