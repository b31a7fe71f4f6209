"""Load a survey from Google Sheets, and write a summary back."""

from airflow.sdk import DAG

from airflow_provider_edu import File, Query, Table
from airflow_provider_edu.transfers.gsheets import (
    GSheetsToFileOperator,
    GSheetsToTableOperator,
    TableToGSheetsOperator,
)

SURVEY = "https://docs.google.com/spreadsheets/d/family-survey/edit"

with DAG("example_gsheets", schedule="@daily"):
    # [START to_table]
    responses = GSheetsToTableOperator(
        task_id="responses",
        spreadsheet=SURVEY,
        worksheet="Form Responses 1",
        table=Table("responses", conn_id="warehouse"),
    )
    # [END to_table]

    # [START to_file]
    archive = GSheetsToFileOperator(
        task_id="archive",
        spreadsheet=SURVEY,
        all_worksheets=True,
        file=File("s3:///surveys/family.parquet", conn_id="data_lake"),
    )
    # [END to_file]

    # [START to_worksheet]
    summary = TableToGSheetsOperator(
        task_id="summary",
        source=Query(
            "SELECT school, COUNT(*) AS responses FROM responses GROUP BY 1 ORDER BY 1", "warehouse"
        ),
        spreadsheet=SURVEY,
        worksheet="Summary",
    )
    # [END to_worksheet]

    responses >> archive >> summary
