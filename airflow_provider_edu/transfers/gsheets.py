"""Moves rows between Google Sheets and files or tables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from airflow_provider_edu.exceptions import ConfigurationError, ReadError
from airflow_provider_edu.model import File, Query, Table
from airflow_provider_edu.operators.text import TextOperator

if TYPE_CHECKING:
    from airflow.sdk import Context

    from airflow_provider_edu.core.records.rows import Rows
    from airflow_provider_edu.hooks.gsheets import GSheetsHook


class BaseGSheetsOperator(TextOperator):
    """
    Base of the tasks that work on one spreadsheet.

    :param spreadsheet: Its address or id.
    :param worksheet: A worksheet's title, or its position from 0. By default the one that the address
        points at, or else the first.
    :param gsheets_conn_id: A ``gsheets`` connection, or a Google Cloud one that holds a key.
    """

    template_fields: Sequence[str] = ("spreadsheet", "worksheet", "gsheets_conn_id")
    ui_color = "#d3f0df"

    def __init__(
        self,
        *,
        spreadsheet: str,
        worksheet: str | int | None = None,
        gsheets_conn_id: str = "gsheets_default",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.spreadsheet = spreadsheet
        self.worksheet = worksheet
        self.gsheets_conn_id = gsheets_conn_id

    @cached_property
    def hook(self) -> GSheetsHook:
        """The hook for this task's connection."""
        from airflow_provider_edu.hooks.gsheets import GSheetsHook

        return GSheetsHook(self.gsheets_conn_id)


class BaseGSheetsReadOperator(BaseGSheetsOperator):
    """
    Base of the tasks that read cells as text, and then by the rules for delimited files.

    ``header_row``, ``skip_rows``, ``skip_footer``, ``types``, ``date_format``, ``decimal`` and ``trim`` are
    as for :class:`~airflow_provider_edu.model.File`.

    :param all_worksheets: Whether to read every worksheet. Columns are matched by name, and a first column,
        ``worksheet``, tells where each row is from.
    """

    def __init__(
        self,
        *,
        all_worksheets: bool = False,
        header_row: int | None = None,
        skip_rows: int = 0,
        skip_footer: int = 0,
        types: str | Mapping[str, str] | None = None,
        date_format: str | Mapping[str, str] | None = None,
        decimal: str | None = None,
        trim: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.all_worksheets = all_worksheets
        self.header_row = header_row
        self.skip_rows = skip_rows
        self.skip_footer = skip_footer
        self.types = types
        self.date_format = date_format
        self.decimal = decimal
        self.trim = trim

    def rows(self) -> Rows:
        """Fetch the cells."""
        from airflow_provider_edu.core.gsheets.reading import spreadsheet_rows, worksheet_rows
        from airflow_provider_edu.hooks.gsheets import find_worksheet

        if self.all_worksheets and self.worksheet is not None:
            raise ConfigurationError("Give worksheet or all_worksheets, not both")
        names = ("header_row", "skip_rows", "skip_footer", "types", "date_format", "decimal", "trim")
        options = {name: getattr(self, name) for name in names}
        spreadsheet = self.hook.open(self.spreadsheet)
        if self.all_worksheets:
            return spreadsheet_rows(spreadsheet, **options)
        return worksheet_rows(find_worksheet(spreadsheet, self.worksheet, self.spreadsheet), **options)


class GSheetsToFileOperator(BaseGSheetsReadOperator):
    """
    Writes a worksheet, or all of them, to one file, replacing it, and returns the ``File``.

    :param file: The file, in any store. Its ``filetype`` or extension picks the format.
    """

    template_fields: Sequence[str] = (*BaseGSheetsOperator.template_fields, "file")

    def __init__(self, *, file: File, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.file = file

    def execute(self, context: Context) -> File:
        from airflow_provider_edu.core.exporting import export
        from airflow_provider_edu.core.records.request import Request

        rows = self.rows()
        if next(rows.chunks(Request(rows.options)), None) is None:
            raise ReadError(f"it has no cells, so {self.file} is left as it is", rows.options.path)
        return export(rows, self.file, if_exists="replace")


class GSheetsToTableOperator(BaseGSheetsReadOperator):
    """
    Loads a worksheet, or all of them, into a table, and returns the ``Table``.

    :param table: The table.
    :param if_exists: ``"replace"``, ``"append"`` or ``"truncate"``.
    :param add_columns: Whether a table that keeps its columns gains new ones.
    :param allow_empty: Whether a worksheet without rows may empty the table.
    """

    template_fields: Sequence[str] = (*BaseGSheetsOperator.template_fields, "table")

    def __init__(
        self,
        *,
        table: Table,
        if_exists: str = "replace",
        add_columns: bool = False,
        allow_empty: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.table = table
        self.if_exists = if_exists
        self.add_columns = add_columns
        self.allow_empty = allow_empty

    def execute(self, context: Context) -> Table:
        from airflow_provider_edu.core.loading import load

        load(
            self.rows(),
            self.table,
            if_exists=self.if_exists,
            add_columns=self.add_columns,
            allow_empty=self.allow_empty,
        )
        return self.table


class TableToGSheetsOperator(BaseGSheetsOperator):
    """
    Replaces a worksheet's cells with a table's or a query's rows, as text, and returns their number.

    Until every row has arrived the worksheet keeps its old cells.

    :param source: The table or the query.
    :param worksheet: The worksheet's title. It is added if it is missing.
    """

    template_fields: Sequence[str] = (*BaseGSheetsOperator.template_fields, "source")

    def __init__(self, *, source: Table | Query, worksheet: str, **kwargs: Any) -> None:
        super().__init__(worksheet=worksheet, **kwargs)
        self.source = source

    def execute(self, context: Context) -> int:
        from airflow_provider_edu.core.gsheets.writing import write_worksheet
        from airflow_provider_edu.core.reading import open_batches, read

        if not (self.worksheet and isinstance(self.worksheet, str)):
            raise ConfigurationError("worksheet must be the title of the worksheet to write")
        spreadsheet = self.hook.open(self.spreadsheet)
        with open_batches(self.source) as batches:
            rows = read(self.source, raw=True) if batches is None else batches
            return write_worksheet(spreadsheet, self.worksheet, rows)
