"""Writes a Salesforce query to S3."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

from airflow_provider_edu._addresses import s3_file
from airflow_provider_edu._flags import as_path
from airflow_provider_edu.exceptions import ConfigurationError
from airflow_provider_edu.model import File, FileType
from airflow_provider_edu.transfers.salesforce_base import BaseSalesforceQueryOperator

if TYPE_CHECKING:
    import pyarrow as pa


class SalesforceToS3Operator(BaseSalesforceQueryOperator):
    """
    Streams a query's rows to one file in S3, replacing it, and returns the ``File``.

    :param soql: The query. Without it, ``object_type`` and ``sf_fields`` make one.
    :param s3_conn_id: The AWS connection.
    :param s3_bucket: The bucket. By default the connection's ``schema``.
    :param s3_key: The key. One that ends in ``.gz`` is compressed.
    :param fmt: ``ndjson``, ``csv``, ``json`` or ``parquet``.
    :param include_deleted: Whether to add deleted and archived records.
    :param record_time_added: Whether to add ``time_fetched_from_salesforce``, in Unix seconds.
    :param coerce_to_timestamp: Whether to write dates and datetimes as Unix seconds.
    """

    template_fields: Sequence[str] = (
        *BaseSalesforceQueryOperator.template_fields,
        *("soql", "s3_conn_id", "s3_bucket", "s3_key"),
    )
    template_ext: Sequence[str] = (".soql",)
    template_fields_renderers = {"soql": "sql"}

    def __init__(
        self,
        *,
        s3_key: str,
        soql: str | None = None,
        s3_conn_id: str = "aws_default",
        s3_bucket: str | None = None,
        fmt: str = "ndjson",
        include_deleted: bool = False,
        record_time_added: bool = False,
        coerce_to_timestamp: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.soql = soql
        self.s3_conn_id = s3_conn_id
        self.s3_bucket = s3_bucket
        self.s3_key = s3_key
        self.fmt = fmt
        self.include_deleted = include_deleted
        self.record_time_added = record_time_added
        self.coerce_to_timestamp = coerce_to_timestamp

    def build_soql(self) -> str:
        from airflow_provider_edu.core.salesforce.soql import select

        self._target()  # A wrong fmt fails before a job is spent on it.
        if self.soql:
            return self.soql
        if not self.object_type:
            raise ConfigurationError("Give soql or object_type")
        return select(self.object_type, self.field_names())

    def deliver(self, rows: pa.RecordBatchReader, soql: str, asked_at: datetime) -> File:
        from airflow_provider_edu.core.exporting import export
        from airflow_provider_edu.core.salesforce.times import (
            with_fetch_time,
            with_iso_times,
            with_unix_times,
        )

        if self.coerce_to_timestamp:
            rows = with_unix_times(rows)
        elif self._target().filetype != FileType.PARQUET:
            rows = with_iso_times(rows)
        if self.record_time_added:
            rows = with_fetch_time(rows, asked_at)
        return export(rows, self._target(), if_exists="replace")

    def _target(self) -> File:
        return s3_file(as_path(self.s3_key, "S3"), self.s3_conn_id, self.s3_bucket, self.fmt)
