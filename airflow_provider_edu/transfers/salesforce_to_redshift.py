"""Prepares a Redshift table for the files of a Salesforce object."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from airflow_provider_edu._addresses import s3_file
from airflow_provider_edu._flags import as_path
from airflow_provider_edu.model import Metadata, Table
from airflow_provider_edu.operators.text import TextOperator

if TYPE_CHECKING:
    from airflow.sdk import Context


class SalesforceSchemaToRedshiftOperator(TextOperator):
    """
    Creates an object's table, or adds and widens its columns, and returns a COPY for it.

    The COPY loads the JSON lines that ``SalesforceToS3Operator`` writes. It holds no credentials: fill in its
    ``bucket``, ``key`` and ``creds`` with ``str.format``. It is also pushed as the XCom ``copy_cmd``, and the
    fields as ``sf_cols``.

    :param sf_conn_id: The ``salesforce`` connection.
    :param s3_conn_id: The AWS connection.
    :param rs_conn_id: The ``redshift`` connection.
    :param sf_object: The object's API name.
    :param rs_schema: The table's schema.
    :param rs_table: The table.
    :param s3_bucket: The bucket for the JSONPaths file. By default the connection's ``schema``.
    :param s3_key: The key for the JSONPaths file. It must not begin with the data's key.
    """

    template_fields: Sequence[str] = (
        *("sf_conn_id", "s3_conn_id", "rs_conn_id"),
        *("sf_object", "rs_schema", "rs_table", "s3_bucket", "s3_key"),
    )
    ui_color = "#c9ecfb"

    def __init__(
        self,
        *,
        sf_object: str,
        rs_schema: str,
        rs_table: str,
        s3_key: str,
        s3_bucket: str | None = None,
        sf_conn_id: str = "salesforce_default",
        s3_conn_id: str = "aws_default",
        rs_conn_id: str = "redshift_default",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.sf_conn_id = sf_conn_id
        self.s3_conn_id = s3_conn_id
        self.rs_conn_id = rs_conn_id
        self.sf_object = sf_object
        self.rs_schema = rs_schema
        self.rs_table = rs_table
        self.s3_bucket = s3_bucket
        self.s3_key = s3_key

    def execute(self, context: Context) -> str:
        from airflow_provider_edu.core.files import write_file
        from airflow_provider_edu.core.salesforce.fields import plain_fields
        from airflow_provider_edu.core.salesforce.redshift import copy_template, locate, reconcile
        from airflow_provider_edu.core.warehouses import open_warehouse
        from airflow_provider_edu.hooks.salesforce import SalesforceHook

        fields = plain_fields(SalesforceHook(self.sf_conn_id), self.sf_object)
        table = Table(self.rs_table, self.rs_conn_id, Metadata(self.rs_schema))
        paths = s3_file(as_path(self.s3_key, "S3"), self.s3_conn_id, self.s3_bucket)
        with open_warehouse(self.rs_conn_id) as warehouse:
            fields = reconcile(warehouse, table, fields)
            names = [field["name"] for field in fields]
            mapping = json.dumps({"jsonpaths": [f"$['{name}']" for name in names]}, indent=2)
            write_file(paths, [mapping.encode()], overwrite=True)
            copy = copy_template(warehouse, table, fields, *locate(paths))
        if self.do_xcom_push:
            context["ti"].xcom_push("copy_cmd", copy)
            context["ti"].xcom_push("sf_cols", names)
        return copy
