package-name: airflow-provider-edu
name: Education data
description: Moves education vendors' files into warehouses, runs SQL and dbt on them, and alerts in Slack.
state: ready
lifecycle: incubation
source-date-epoch: 1798848000
versions:
  - 0.1.0

cli:
  - airflow_provider_edu.cli.definition.get_cli_commands

notifications:
  - airflow_provider_edu.notifications.slack.SlackFailureNotifier
  - airflow_provider_edu.notifications.slack.SlackSuccessNotifier
  - airflow_provider_edu.notifications.slack.SlackSlaMissNotifier
  - airflow_provider_edu.notifications.slack.SlackDownloadFailureNotifier
  - airflow_provider_edu.notifications.slack.SlackS3UploadFailureNotifier
  - airflow_provider_edu.notifications.slack.SlackInsertFailureNotifier
  - airflow_provider_edu.notifications.slack.SlackFileFormatFailureNotifier
  - airflow_provider_edu.notifications.slack.SlackMatchSpecFailureNotifier

config:
  edu:
    description: Settings of the education data provider. Each is read when a task runs.
    options:
      scratch_schema:
        description: Schema for temporary tables that name none. Empty means the connection's default schema.
        version_added: 0.1.0
        type: string
        example: tmp_airflow
        default: ""
