"""Shapes a Redshift table after a Salesforce object, and writes the COPY that fills it."""

import logging
from collections.abc import Sequence

from airflow.providers.amazon.aws.hooks.s3 import S3Hook
from botocore.exceptions import ClientError

from airflow_provider_edu.core.salesforce.fields import Field
from airflow_provider_edu.core.warehouses.base import Warehouse
from airflow_provider_edu.core.warehouses.columns import StoredColumn, by_name, names
from airflow_provider_edu.hooks.support.quiet import quietly
from airflow_provider_edu.model import File, Table

log = logging.getLogger(__name__)

_MAX_TEXT_BYTES = 65_535
_BYTES_PER_CHARACTER = 4
_TYPES = {
    "boolean": "BOOLEAN",
    "date": "DATE",
    "datetime": "TIMESTAMP",
    **dict.fromkeys(["int", "long"], "BIGINT"),
    **dict.fromkeys(["double", "currency", "percent"], "DOUBLE PRECISION"),
    **dict.fromkeys(["id", "reference"], "VARCHAR(18)"),
}


def column_type(field: Field) -> str:
    """Return a field's Redshift type. Salesforce measures text in characters, and Redshift in bytes."""
    size = min(field["length"] * _BYTES_PER_CHARACTER, _MAX_TEXT_BYTES) or _MAX_TEXT_BYTES
    return _TYPES.get(field["type"], f"VARCHAR({size})")


def reconcile(warehouse: Warehouse, table: Table, fields: Sequence[Field]) -> list[Field]:
    """Create the table, or add and widen columns. Return the fields in the order of their columns."""
    wanted = by_name(
        StoredColumn.parse(
            warehouse.stored_name(field["name"].lower()), column_type(field), warehouse.arrow_types
        )
        for field in fields
    )
    warehouse.create_schema(table.metadata)
    if not warehouse.columns_of(table):
        warehouse.create(table, wanted)
    existing = warehouse.columns_of(table)
    for name, column in wanted.items():
        if name not in existing:
            log.info("Adding %s.%s", table, name)
            warehouse.add_column(table, column)
        elif column.length and (existing[name].length or _MAX_TEXT_BYTES) < column.length:
            log.info("Widening %s.%s to %d bytes", table, name, column.length)
            change = f"ALTER COLUMN {existing[name].sql} TYPE {column.sql_type}"
            warehouse.run(f"ALTER TABLE {warehouse.identifier(table)} {change}")
    described = {field["name"].lower(): field for field in fields}
    return [described[name] for name in warehouse.columns_of(table) if name in described]


def locate(file: File) -> tuple[str, str | None]:
    """Return a file's whole S3 address, and its bucket's region if S3 tells it."""
    hook = S3Hook(file.conn_id)
    bucket, _, key = file.path.removeprefix("s3://").partition("/")
    bucket = bucket or hook.conn_config.schema or ""
    try:
        with quietly():
            reply = hook.get_conn().head_bucket(Bucket=bucket)
    except ClientError as refusal:  # A refusal names the region too.
        reply = refusal.response
    return f"s3://{bucket}/{key}", reply["ResponseMetadata"]["HTTPHeaders"].get("x-amz-bucket-region")


def copy_template(
    warehouse: Warehouse, table: Table, fields: Sequence[Field], paths_url: str, region: str | None
) -> str:
    """Return a COPY with ``{bucket}``, ``{key}`` and ``{creds}`` left for ``str.format``."""

    def kept(sql: str) -> str:
        return sql.replace("{", "{{").replace("}", "}}")

    columns, literal = warehouse.columns_of(table), warehouse.syntax.literal
    return "\n".join(
        [
            kept(f"COPY {warehouse.identifier(table)} ({names(columns[f['name'].lower()] for f in fields)})"),
            "FROM 's3://{bucket}/{key}'",
            "CREDENTIALS '{creds}'",
            kept(f"JSON {literal(paths_url)}"),
            *([f"REGION {literal(region)}"] if region else []),
            "TIMEFORMAT 'auto'",
            "COMPUPDATE OFF",
            "STATUPDATE OFF;",
        ]
    )
