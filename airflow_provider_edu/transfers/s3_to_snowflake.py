"""Copies JSON lines from the lake into a raw table in Snowflake."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from airflow_provider_edu._flags import as_flag
from airflow_provider_edu.exceptions import ConfigurationError
from airflow_provider_edu.model import Metadata, Table
from airflow_provider_edu.operators.text import TextOperator

if TYPE_CHECKING:
    from airflow.sdk import Context

_SCOPE_COLUMNS = ("tenant_code", "api_year", "name")


class S3ToSnowflakeOperator(TextOperator):
    """
    Loads JSON lines from the stage ``<database>.util.airflow_stage``, one line to a row of column ``v``.

    Snowflake reads the files itself, with the file format ``<database>.public.json_default``. The delete, the
    new rows and the ledger's entries commit together, so a retry doubles nothing.

    :param snowflake_conn_id: The ``snowflake`` connection.
    :param database: The table's database.
    :param schema: Its schema.
    :param table_name: The raw table. It is created if it is missing.
    :param custom_metadata_columns: More columns, each with its SQL: ``{"tenant_code": "'0123'"}``.
    :param s3_destination_key: A file or a folder in the stage. A name without an extension is a folder.
    :param s3_destination_dir: Instead of the key, its folder.
    :param s3_destination_filename: With that, the name in the folder.
    :param full_refresh: Whether the new rows replace old ones.
    :param delete_where: The SQL condition for the rows that a full refresh replaces. By default, those with
        the same ``tenant_code``, ``api_year`` and ``name``, as far as the custom columns give these, or all
        rows if there are no custom columns.
    :param xcom_return: What the task returns.
    """

    template_fields: Sequence[str] = (
        *("snowflake_conn_id", "database", "schema", "table_name", "custom_metadata_columns"),
        *("s3_destination_key", "s3_destination_dir", "s3_destination_filename"),
        *("full_refresh", "delete_where", "xcom_return"),
    )
    ui_color = "#c9ecfb"

    def __init__(
        self,
        *,
        snowflake_conn_id: str,
        database: str,
        schema: str,
        table_name: str,
        custom_metadata_columns: Mapping[str, str] | None = None,
        s3_destination_key: str | None = None,
        s3_destination_dir: str | None = None,
        s3_destination_filename: str | None = None,
        full_refresh: bool | str = False,
        delete_where: str | None = None,
        xcom_return: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.snowflake_conn_id = snowflake_conn_id
        self.database = database
        self.schema = schema
        self.table_name = table_name
        self.custom_metadata_columns = custom_metadata_columns
        self.s3_destination_key = s3_destination_key
        self.s3_destination_dir = s3_destination_dir
        self.s3_destination_filename = s3_destination_filename
        self.full_refresh = full_refresh
        self.delete_where = delete_where
        self.xcom_return = xcom_return

    def execute(self, context: Context) -> Any:
        from airflow_provider_edu.core.lake_copy import copy_from_lake
        from airflow_provider_edu.core.task import load_id, run_time
        from airflow_provider_edu.core.warehouses.modes import Append, ReplaceScope

        # These names have always gone into SQL unquoted, where case doesn't count.
        name, schema, database = (str(part).lower() for part in (self.table_name, self.schema, self.database))
        replaces = as_flag(self.full_refresh, "full_refresh")
        copy_from_lake(
            self._key(),
            Table(name, self.snowflake_conn_id, Metadata(schema, database)),
            self.custom_metadata_columns or {},
            ReplaceScope(condition=self._replaced()) if replaces else Append(),
            load_id=load_id(context),
            pulled_at=run_time(context),
        )
        return self.xcom_return

    def _key(self) -> str:
        if self.s3_destination_key:
            return str(self.s3_destination_key)
        if not (self.s3_destination_dir and self.s3_destination_filename):
            raise ConfigurationError(
                "Give s3_destination_key, or s3_destination_dir and s3_destination_filename"
            )
        return f"{str(self.s3_destination_dir).rstrip('/')}/{self.s3_destination_filename}"

    def _replaced(self) -> str | None:
        if self.delete_where is not None:
            condition = re.sub(r"(?i)^\s*WHERE\b", "", self.delete_where).strip().removesuffix(";")
            if not condition:
                raise ConfigurationError("delete_where is empty. To replace every row, make it TRUE")
            return condition
        columns = {name.lower(): sql for name, sql in (self.custom_metadata_columns or {}).items()}
        scope = [f"{name} = CAST({columns[name]} AS VARCHAR)" for name in _SCOPE_COLUMNS if name in columns]
        if columns and not scope:
            raise ConfigurationError("A full refresh needs delete_where to tell which rows it replaces")
        return " AND ".join(scope) or None
