"""Loads files into a table."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from airflow_provider_edu.exceptions import ConfigurationError
from airflow_provider_edu.model import File, Table
from airflow_provider_edu.operators.base import AqlOperator
from airflow_provider_edu.operators.results import for_xcom, small_table

if TYPE_CHECKING:
    from airflow.sdk import Context, XComArg


class LoadFileOperator(AqlOperator):
    """
    Load a file, a folder or a glob into a table, and return it. A failure leaves the old table whole.

    The counts ``rows_read``, ``rows_loaded`` and ``rows_rejected`` go to XCom under those keys.

    :param input_file: What to load, with the options for reading it.
    :param output_table: Where to. Without one, the task returns a small file as a pandas frame.
    :param if_exists: ``replace`` the table, ``append`` to it, or ``truncate`` it and so keep its columns.
    :param add_columns: Whether to add new columns to the table and leave missing ones null, rather than fail.
    :param allow_empty: Whether a source without rows may empty the table.
    :param max_rejected: How many bad rows may be left out.
    :param reject_file: Where to write those rows.
    :param delete_source: Whether to delete the files once their rows are committed.
    :param ndjson_normalize_sep: What joins the keys of nested JSON objects into a column's name.
    :param columns_names_capitalization: The case of a returned frame's column names: ``original``, ``lower``
        or ``upper``.
    :param use_native_support: Whether Snowflake may fetch Parquet files itself, from the stage that its
        connection's ``stage`` extra names, where the result is the same.
    :param enable_native_fallback: Accepted, and without effect: a failed load is never tried another way.
    :param chunk_size: Accepted, and without effect: batches are sized by bytes.
    :param assume_schema_exists: Accepted, and without effect: a schema is created only if it is missing.
    :param native_support_kwargs: Only ``encoding`` is taken, as if it were given to the ``File``.
    :param load_options: Refused, since the ``File`` has such options.
    """

    template_fields: Sequence[str] = ("input_file", "output_table", "reject_file")
    default_task_id = "load_file"
    input_fields = ("input_file",)
    output_fields = ("output_table",)

    def __init__(
        self,
        *,
        input_file: File | XComArg,
        output_table: Table | XComArg | None = None,
        if_exists: str = "replace",
        add_columns: bool = False,
        allow_empty: bool = False,
        max_rejected: int = 0,
        reject_file: File | None = None,
        delete_source: bool = False,
        ndjson_normalize_sep: str = "_",
        columns_names_capitalization: str = "original",
        use_native_support: bool = True,
        enable_native_fallback: bool | None = None,
        chunk_size: int | None = None,
        assume_schema_exists: bool = False,
        native_support_kwargs: dict[str, Any] | None = None,
        load_options: Any = None,
        **kwargs: Any,
    ) -> None:
        if load_options or set(native_support_kwargs or ()) - {"encoding"}:
            raise ConfigurationError(
                "load_options and native_support_kwargs are not applied. Give File its delimiter, encoding, "
                "header_row or types, and load_file its max_rejected"
            )
        self.input_file: Any = input_file
        self.output_table: Any = output_table
        self.if_exists, self.add_columns, self.allow_empty = if_exists, add_columns, allow_empty
        self.max_rejected, self.reject_file, self.delete_source = max_rejected, reject_file, delete_source
        self.ndjson_normalize_sep = ndjson_normalize_sep
        self.columns_names_capitalization = columns_names_capitalization
        self.use_native_support, self.native_support_kwargs = use_native_support, native_support_kwargs or {}
        super().__init__(**kwargs)

    def execute(self, context: Context) -> Any:
        if not isinstance(self.input_file, File):
            raise ConfigurationError(f"input_file must be a File, not a {type(self.input_file).__name__}")
        file = replace(self.input_file, **self.native_support_kwargs)
        if self.output_table is None:
            return self._as_frame(file)
        table, result = self.load_into(
            file,
            self.output_table,
            context,
            natively=self.use_native_support,
            if_exists=self.if_exists,
            add_columns=self.add_columns,
            allow_empty=self.allow_empty,
            max_rejected=self.max_rejected,
            reject_file=self.reject_file,
            delete_source=self.delete_source,
            normalize_sep=self.ndjson_normalize_sep,
        )
        if self.do_xcom_push:
            for count in ("rows_read", "rows_loaded", "rows_rejected"):
                context["ti"].xcom_push(count, getattr(result, count))
        return table

    def _as_frame(self, file: File) -> Any:
        from airflow_provider_edu.core.frames import open_for_frame, to_frame

        if self.delete_source or self.max_rejected or self.reject_file:
            raise ConfigurationError("delete_source, max_rejected and reject_file need an output_table")
        remedy = "Give the task an output_table"
        with open_for_frame(file, self.ndjson_normalize_sep) as rows:
            table = small_table(rows, remedy)
        return for_xcom(to_frame(table, "pandas", self.columns_names_capitalization), remedy)
