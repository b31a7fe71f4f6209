"""Loads a tenant's nightly files from S3 into raw tables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from airflow_provider_edu.dags._raw_feed import SCRIPT_OUTPUT, RawTables
from airflow_provider_edu.dags.ea_custom_dag import EACustomDAG, as_list
from airflow_provider_edu.dags.feed import Transform
from airflow_provider_edu.model import File


class S3ToSnowflakeDag:
    """
    A DAG, in ``.dag``, with a feed for each resource. Call :meth:`build_s3_to_snowflake_dag` to add them.

    Each takes ``<tenant>/<source>/<year>/<ds_nodash>/<resource>/`` through the transform script into the lake
    at ``<tenant>/<year>/<ds_nodash>/<ts_nodash>/<resource>/`` and the raw table ``<source>__<resource>``.

    :param tenant_code: The district.
    :param api_year: The school year.
    :param snowflake_conn_id: The warehouse.
    :param database: The raw tables' database.
    :param schema: Their schema.
    :param data_source: The vendor or system that the files are from.
    :param resource_names: The kinds of file.
    :param transform_script: A program that is run as ``script SOURCE DEST`` on each file.
    :param s3_source_conn_id: The connection whose ``schema`` names the source bucket.
    :param s3_dest_conn_id: The same for the lake. Without one nothing is kept there and nothing is deleted.
    :param s3_dest_file_extension: The extension of the script's outputs.
    :param pool: The tasks' pool.
    :param is_manual_upload: Whether the source is ``<tenant>/<source>/<resource>/<year>/<ds_nodash>/``.
    :param full_replace: Whether the files replace the tenant's year, rather than add to it.
    :param do_delete_from_source: Whether the source files are deleted once they are loaded.
    :param file_options: Options of ``File`` for the source, such as ``encoding``.
    :param feed_options: More arguments for each :class:`~airflow_provider_edu.dags.Feed`.
    :param kwargs: As for :class:`~airflow_provider_edu.dags.EACustomDAG`.
    """

    def __init__(
        self,
        *,
        tenant_code: str,
        api_year: int,
        snowflake_conn_id: str,
        database: str,
        schema: str,
        data_source: str,
        resource_names: Sequence[str],
        s3_source_conn_id: str,
        transform_script: str | None = None,
        s3_dest_conn_id: str | None = None,
        s3_dest_file_extension: str | None = None,
        pool: str | None = None,
        is_manual_upload: bool = False,
        full_replace: bool = False,
        do_delete_from_source: bool = True,
        file_options: Mapping[str, Any] | None = None,
        feed_options: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        tables = RawTables(snowflake_conn_id, database, schema, s3_dest_conn_id, feed_options)
        folder = "{resource}/{year}/{day}" if is_manual_upload else "{year}/{day}/{resource}"
        self.feeds = [
            tables.feed(
                tenant_code,
                api_year,
                data_source,
                resource,
                source=File(
                    f"s3:///{tenant_code}/{data_source}/"
                    f"{folder.format(resource=resource, year=api_year, day='{{ ds_nodash }}')}/",
                    s3_source_conn_id,
                    **(file_options or {}),
                ),
                mode="replace" if full_replace else "append",
                transform_script=transform_script
                and Transform([transform_script], True, s3_dest_file_extension, file_options=SCRIPT_OUTPUT),
                delete_source=bool(do_delete_from_source and s3_dest_conn_id),
            )
            for resource in as_list(resource_names)
        ]
        self.pool = pool
        self.dag = EACustomDAG(**kwargs)

    def build_s3_to_snowflake_dag(self, **kwargs: Any) -> None:
        """Add a task for each resource, with its name as id."""
        for feed in self.feeds:
            feed.task(feed.name, dag=self.dag, **({"pool": self.pool} if self.pool else {}))
