"""Loads the CSV files of a ShareFile folder into a table, then copies them to another folder."""

from airflow.providers.standard.operators.python import PythonOperator
from airflow.sdk import DAG

from airflow_provider_edu import File, Table
from airflow_provider_edu import sql as aql
from airflow_provider_edu.callables.sharefile import sharefile_copy_file

with DAG("example_sharefile"):
    # [START load]
    load = aql.load_file(
        File("sharefile:///District/Scores/*.csv", "sharefile_default"),
        Table("scores", "duckdb"),
    )
    # [END load]

    # [START copy]
    share = PythonOperator(
        task_id="share",
        python_callable=sharefile_copy_file,
        op_kwargs={
            "sharefile_conn_id": "sharefile_default",
            "sharefile_path": "/District/Scores",
            "sharefile_dest_dir": "/District/Research",
        },
    )
    # [END copy]

    load >> share
