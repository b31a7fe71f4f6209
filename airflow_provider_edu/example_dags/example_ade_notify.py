"""Moves files to the lake, tells Agile Data Engine about them, and waits for their load."""

from airflow.sdk import DAG

from airflow_provider_edu import File
from airflow_provider_edu.operators.ade_notify import AdeAddFilesOperator, AdeNotifyOperator
from airflow_provider_edu.sensors.ade_notify import AdeManifestSensor
from airflow_provider_edu.transfers.file import FileTransferOperator

# [START source]
SCORES = {
    "id": "sis/scores",
    "attributes": {
        "ade_source_system": "sis",
        "ade_source_entity": "scores",
        "batch_from_file_path_regex": r"(\d{4})-(\d{2})-(\d{2})\.csv$",
        "max_files_in_manifest": 1000,
    },
    "manifest_parameters": {"format": "CSV", "delim": "COMMA", "skiph": 1},
}
# [END source]

with DAG("example_ade_notify"):
    # [START announce]
    transfer = FileTransferOperator(
        source=File("sharefile:///District/Scores/", "sharefile_default"),
        target=File("s3:///scores/", "s3"),
        move=True,
    )
    add = AdeAddFilesOperator(task_id="add", source=SCORES, files=transfer.output)
    notify = AdeNotifyOperator(task_id="notify", source=SCORES, manifest_ids=add.output)
    AdeManifestSensor(
        task_id="loaded", source=SCORES, manifest_ids=notify.output, deferrable=True, poke_interval=30
    )
    # [END announce]
