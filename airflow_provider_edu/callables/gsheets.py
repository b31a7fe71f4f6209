"""Reads Google Sheets from plain Python."""

from __future__ import annotations

import logging
import os
from typing import TYPE_CHECKING, Any

from airflow_provider_edu.callables.jsonl import serialize_json_records_to_disk

if TYPE_CHECKING:
    import gspread

log = logging.getLogger(__name__)


def get_google_client_from_airflow(gcp_conn_id: str, key_field: str | None = None) -> gspread.Client:
    """
    Return a gspread client.

    :param gcp_conn_id: A ``gsheets`` connection, or a Google Cloud one that holds a key.
    :param key_field: ``key_path`` or ``keyfile_dict``. By default the first that is filled in.
    """
    from airflow_provider_edu.hooks.gsheets import GSheetsHook

    return GSheetsHook(gcp_conn_id, key_field).get_conn()


def get_google_spreadsheet_by_url(
    google_cloud_client: gspread.Client, google_sheets_url: str, maximum_backoff_sec: float = 600
) -> gspread.Spreadsheet:
    """
    Open a spreadsheet.

    :param google_cloud_client: What :func:`get_google_client_from_airflow` returned.
    :param google_sheets_url: The spreadsheet's address or id.
    :param maximum_backoff_sec: How long this and each later request for the spreadsheet may wait in all
        on a rate limit, before it fails.
    """
    import gspread

    from airflow_provider_edu.hooks.gsheets import SheetsHttpClient, spreadsheet_id

    given = google_cloud_client.http_client
    http = SheetsHttpClient(None, given.session)
    http.timeout, http.max_backoff_seconds = given.timeout, maximum_backoff_sec
    return gspread.Spreadsheet(http, {"id": spreadsheet_id(google_sheets_url)})


def get_worksheet_from_google_spreadsheet(
    spreadsheet: gspread.Spreadsheet, sheet_index: int | None = None, sheet_name: str | None = None
) -> gspread.Worksheet:
    """
    Return one worksheet, by default the first.

    :param spreadsheet: The spreadsheet.
    :param sheet_index: The worksheet's position, from 0.
    :param sheet_name: Its title.
    :raises KeyError: If both are given, or there is no such worksheet.
    """
    from airflow_provider_edu.hooks.gsheets import find_worksheet

    if sheet_index is not None and sheet_name is not None:
        raise KeyError("Give sheet_index or sheet_name, not both")
    return find_worksheet(spreadsheet, int(sheet_index or 0) if sheet_name is None else str(sheet_name))


def parse_google_worksheet(worksheet: gspread.Worksheet, iter_records: bool = True) -> dict[str, Any]:
    """
    Describe a worksheet, with its rows under ``worksheet_records``.

    The first row gives the keys, and cells are text exactly as it is shown. Repeated and blank headers get
    distinct keys, and empty rows are left out.

    :param worksheet: The worksheet.
    :param iter_records: Whether the records are an iterator rather than a list.
    """
    from airflow_provider_edu.core.gsheets.reading import worksheet_rows
    from airflow_provider_edu.core.reading import read

    batches = read(worksheet_rows(worksheet, header_row=1, skip_footer=None), raw=True)
    records = (record for batch in batches for record in batch.to_pylist())
    return {
        "spreadsheet_id": worksheet.spreadsheet.id,
        "spreadsheet_title": worksheet.spreadsheet.title,
        "spreadsheet_url": worksheet.spreadsheet.url,
        "worksheet_id": worksheet.id,
        "worksheet_index": worksheet.index,
        "worksheet_title": worksheet.title,
        "worksheet_url": worksheet.url,
        "worksheet_row_count": worksheet.row_count,
        "worksheet_col_count": worksheet.col_count,
        "worksheet_records": records if iter_records else list(records),
    }


def get_and_serialize_google_survey_url_to_jsonl(
    gcp_conn_id: str, survey_url: str, output_dir: str, **kwargs: Any
) -> str:
    """
    Write a spreadsheet's first worksheet to ``surveys_sheet0.jsonl``, and return the folder.

    :param gcp_conn_id: The connection.
    :param survey_url: The spreadsheet's address.
    :param output_dir: The folder.
    :param kwargs: Options for :func:`~airflow_provider_edu.callables.jsonl.serialize_json_records_to_disk`.
    """
    spreadsheet = get_google_spreadsheet_by_url(get_google_client_from_airflow(gcp_conn_id), survey_url)
    first, *others = spreadsheet.worksheets()
    if others:
        log.warning("Only the first of the %d worksheets of %r is read", len(others) + 1, spreadsheet.title)
    records = parse_google_worksheet(first)["worksheet_records"]
    serialize_json_records_to_disk(records, os.path.join(str(output_dir), "surveys_sheet0.jsonl"), **kwargs)
    return str(output_dir)
