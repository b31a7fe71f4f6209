"""Makes tasks of plain functions."""

# [START flow]
from pathlib import Path

from airflow.sdk import DAG, Context

from airflow_provider_edu.flow import PythonItem, in_tempdir


def schools(district: str) -> list[str]:
    return [f"{district}001", f"{district}002"]


@in_tempdir
def write_roster(codes: list[str], context: Context) -> int:
    return Path("roster.txt").write_text("\n".join([context["dag"].dag_id, *codes]))


with DAG("example_flow", schedule=None):
    codes = PythonItem(schools, district="0255")(retries=2)
    PythonItem(write_roster, codes=codes)
# [END flow]
