"""Feeds from a YAML file, and a feed among a DAG's own tasks."""

# [START yaml]
from importlib.resources import files

from airflow.sdk import DAG, task

from airflow_provider_edu import File, Table
from airflow_provider_edu.dags import Feed, dags_from_yaml

globals().update(dags_from_yaml(str(files("airflow_provider_edu.example_dags") / "example_feeds.yml")))
# [END yaml]

# [START task_group]
with DAG("example_roster"):
    roster = Feed(
        "roster",
        source=File("sftp:///roster/", "vendor_sftp"),
        target=Table("roster", conn_id="warehouse"),
        scope={"tenant_code": "0123"},
        mode="merge",
        keys=["student_id"],
    )

    @task
    def after_a_load() -> None:
        print("The roster has changed")

    roster.task_group() >> after_a_load()
# [END task_group]
