"""Run whenever a vendor drops a file."""

# [START watch]
from typing import Any

from airflow.sdk import DAG, Asset, AssetWatcher, task

from airflow_provider_edu import File
from airflow_provider_edu.core import copy
from airflow_provider_edu.triggers.file import NewFileTrigger

trigger = NewFileTrigger(
    File("sftp:///outbox/*.csv", conn_id="vendor_sftp"), unchanged_for=2, poke_interval=5
)
outbox = Asset("vendor_outbox", watchers=[AssetWatcher(name="new_files", trigger=trigger)])

with DAG("example_new_file", schedule=outbox):

    @task
    def archive(**context: Any) -> None:
        for event in context["triggering_asset_events"][outbox]:
            new = event.extra["payload"]
            copy(File(new["path"], new["conn_id"]), File("sftp:///archive/", conn_id="vendor_sftp"))

    archive()
# [END watch]
