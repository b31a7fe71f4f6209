"""Hear in Slack when a task fails, when a run is late and when the last task is done."""

# [START factory]
from datetime import timedelta

from airflow.sdk import task

from airflow_provider_edu.dags import EACustomDAG
from airflow_provider_edu.notifications.slack import SlackSuccessNotifier

with EACustomDAG(
    "example_slack",
    schedule_interval="0 2 * * *",
    default_args={"start_date": "2027-01-01", "sla": timedelta(hours=2)},
    slack_conn_id="slack",
):

    @task(on_success_callback=SlackSuccessNotifier("slack"))
    def publish() -> None:
        """Stands for the night's last task."""

    publish()
# [END factory]
