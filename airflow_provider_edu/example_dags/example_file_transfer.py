"""Wait for a vendor's files, and move them into the lake."""

from datetime import timedelta

from airflow.sdk import DAG

from airflow_provider_edu import File
from airflow_provider_edu.sensors.file import FileSensor
from airflow_provider_edu.transfers.file import FileTransferOperator

with DAG("example_file_transfer"):
    # [START wait]
    wait = FileSensor(
        task_id="wait",
        file=File("sftp:///outbox/*.csv", conn_id="vendor_sftp"),
        min_count=2,
        unchanged_for=timedelta(seconds=2),
        deferrable=True,
    )
    # [END wait]

    # [START transfer]
    move = FileTransferOperator(
        task_id="move",
        source=File("sftp:///outbox/*.csv", conn_id="vendor_sftp"),
        target=File("s3:///vendor/{{ dag_run.run_after | ds_nodash }}/", conn_id="data_lake"),
        move=True,
    )
    # [END transfer]

    wait >> move
