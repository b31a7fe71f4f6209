"""Loads a vendor's file from SFTP into a table, checks it, and tells Slack if either fails."""

# [START load_file]
from airflow.sdk import DAG

from airflow_provider_edu import File, Table
from airflow_provider_edu import sql as aql
from airflow_provider_edu.notifications.slack import SlackFailureNotifier

with DAG(
    "example_load_file",
    schedule="0 5 * * *",
    default_args={"on_failure_callback": SlackFailureNotifier(slack_conn_id="slack")},
):
    scores = aql.load_file(File("sftp:///exports/scores.csv", conn_id="sftp"), Table("scores", "warehouse"))
    aql.check_table(scores, {"has_rows": {"check_statement": "COUNT(*) > 0"}})
# [END load_file]
