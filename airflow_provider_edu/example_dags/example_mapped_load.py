"""Loads each school's attendance file in a task of its own, and exports a summary of them all."""

from __future__ import annotations

from typing import TYPE_CHECKING

from airflow.sdk import DAG

from airflow_provider_edu import File, Table
from airflow_provider_edu import sql as aql

if TYPE_CHECKING:
    import pandas as pd


# [START union]
@aql.transform
def all_schools(tables: list[Table], codes: list[str]) -> str:
    return """
        {% for table in tables %}
        SELECT school, student_id, days_absent FROM {{ table }} WHERE code IN {{ codes }}
        {{ "" if loop.last else "UNION ALL" }}
        {% endfor %}
    """


# [END union]


# [START dataframe]
@aql.dataframe
def absences_by_school(attendance: pd.DataFrame) -> pd.DataFrame:
    return attendance.groupby("school")[["days_absent"]].sum()


# [END dataframe]


# [START mapped]
with DAG("example_mapped_load", schedule=None):
    files = aql.get_file_list("s3:///attendance/*.csv", conn_id="s3")
    loads = aql.LoadFileOperator.partial(output_table=Table(conn_id="warehouse")).expand(input_file=files)
    attendance = all_schools(loads.output, codes=["E", "U"])
    aql.check_column(
        attendance, {"student_id": {"null_check": {"equal_to": 0}}, "days_absent": {"min": {"geq_to": 0}}}
    )
    summary = absences_by_school(attendance, output_table=Table("absences"))
    aql.export_to_file(summary, File("s3:///reports/absences.csv", conn_id="s3"), if_exists="replace")
    aql.cleanup()
# [END mapped]
