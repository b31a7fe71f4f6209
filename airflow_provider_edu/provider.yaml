package-name: airflow-provider-edu
name: Education data
description: Moves education vendors' files into warehouses, runs SQL and dbt on them, and alerts in Slack.
state: ready
lifecycle: incubation
source-date-epoch: 1798848000
versions:
  - 0.1.0

integrations:
  - integration-name: Education data
    external-doc-url: https://airflow.apache.org/docs/apache-airflow-providers/
    tags: [software]
  - integration-name: ShareFile
    external-doc-url: https://api.sharefile.com/
    tags: [service]
  - integration-name: ADE Notify
    external-doc-url: https://docs.agiledataengine.com/
    tags: [service]
  - integration-name: Salesforce
    external-doc-url: https://developer.salesforce.com/docs
    tags: [service]
  - integration-name: Google Sheets
    external-doc-url: https://developers.google.com/sheets
    tags: [service]
  - integration-name: dbt
    external-doc-url: https://docs.getdbt.com/
    tags: [software]

hooks:
  - integration-name: Education data
    python-modules:
      - airflow_provider_edu.hooks.airflow_api
      - airflow_provider_edu.hooks.sftp
  - integration-name: ShareFile
    python-modules:
      - airflow_provider_edu.hooks.sharefile
  - integration-name: ADE Notify
    python-modules:
      - airflow_provider_edu.hooks.ade_notify
  - integration-name: Salesforce
    python-modules:
      - airflow_provider_edu.hooks.salesforce
  - integration-name: Google Sheets
    python-modules:
      - airflow_provider_edu.hooks.gsheets
  - integration-name: dbt
    python-modules:
      - airflow_provider_edu.hooks.dbt

operators:
  - integration-name: Education data
    python-modules:
      - airflow_provider_edu.operators.base
      - airflow_provider_edu.operators.checks
      - airflow_provider_edu.operators.cleanup
      - airflow_provider_edu.operators.dataframe
      - airflow_provider_edu.operators.decorated
      - airflow_provider_edu.operators.list_files
      - airflow_provider_edu.operators.s3
      - airflow_provider_edu.operators.sql
      - airflow_provider_edu.operators.tables
      - airflow_provider_edu.operators.text
  - integration-name: ADE Notify
    python-modules:
      - airflow_provider_edu.operators.ade_notify
  - integration-name: dbt
    python-modules:
      - airflow_provider_edu.operators.dbt

sensors:
  - integration-name: Education data
    python-modules:
      - airflow_provider_edu.sensors.file
  - integration-name: ADE Notify
    python-modules:
      - airflow_provider_edu.sensors.ade_notify

triggers:
  - integration-name: Education data
    python-modules:
      - airflow_provider_edu.triggers.file
  - integration-name: ADE Notify
    python-modules:
      - airflow_provider_edu.triggers.ade_notify
  - integration-name: Salesforce
    python-modules:
      - airflow_provider_edu.triggers.salesforce

transfers:
  - source-integration-name: Education data
    target-integration-name: Education data
    python-module: airflow_provider_edu.transfers.export_to_file
  - source-integration-name: Education data
    target-integration-name: Education data
    python-module: airflow_provider_edu.transfers.feed
  - source-integration-name: Education data
    target-integration-name: Education data
    python-module: airflow_provider_edu.transfers.file
  - source-integration-name: Education data
    target-integration-name: Education data
    python-module: airflow_provider_edu.transfers.load_file
  - source-integration-name: Amazon Simple Storage Service (S3)
    target-integration-name: Snowflake
    python-module: airflow_provider_edu.transfers.s3_to_snowflake
  - source-integration-name: ShareFile
    target-integration-name: Education data
    python-module: airflow_provider_edu.transfers.sharefile_to_disk
  - source-integration-name: Google Sheets
    target-integration-name: Education data
    python-module: airflow_provider_edu.transfers.gsheets
  - source-integration-name: Salesforce
    target-integration-name: Education data
    python-module: airflow_provider_edu.transfers.salesforce_base
  - source-integration-name: Salesforce
    target-integration-name: Amazon Redshift
    python-module: airflow_provider_edu.transfers.salesforce_to_redshift
  - source-integration-name: Salesforce
    target-integration-name: Amazon Simple Storage Service (S3)
    python-module: airflow_provider_edu.transfers.salesforce_to_s3
  - source-integration-name: Salesforce
    target-integration-name: Education data
    python-module: airflow_provider_edu.transfers.salesforce_to_table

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

secrets-backends:
  - airflow_provider_edu.secrets.parameter_store.ParameterStoreBackend

# Airflow masks an extra field by its name: a secret's must hold `secret`, `token`, `private_key` or the like.
# Keys are `multiline` because a password input turns line ends into spaces.
connection-types:
  - connection-type: sharefile
    hook-class-name: airflow_provider_edu.hooks.sharefile.SharefileHook
    hook-name: ShareFile
    ui-field-behaviour:
      hidden-fields: [port]
      relabeling:
        host: Subdomain or API URL
        login: Email
        password: Password or app password
        schema: Token URL
      placeholders:
        host: acme, for acme.sharefile.com
        login: data@district.example
        password: An app password, if the user has two-step verification or single sign-on
        schema: Optional, such as https://acme.sharefile.com/oauth/token
    conn-fields:
      client_id:
        label: Client ID
        description: From the account's API key.
        schema: &text {type: [string, "null"]}
      client_secret:
        label: Client secret
        description: From the same API key.
        schema: &secret {type: [string, "null"], format: password}
      root_folder:
        label: Root folder
        description: >-
          Optional. Where paths start: a folder's id, allshared for Shared Folders, or home for Personal Folders.
        schema: *text

  - connection-type: ade_notify
    hook-class-name: airflow_provider_edu.hooks.ade_notify.AdeNotifyHook
    hook-name: ADE Notify
    ui-field-behaviour:
      hidden-fields: [port, schema]
      relabeling:
        host: Base URL
        login: API key
        password: API key secret
      placeholders:
        host: https://external-api.dev.datahub.TENANT.saas.agiledataengine.com
        login: The Notify API key of this runtime environment
        password: That key's secret
    conn-fields:
      test_source:
        label: Source to test with
        description: Optional, as system/entity. Testing the connection lists its open manifests.
        schema: *text

  - connection-type: salesforce
    hook-class-name: airflow_provider_edu.hooks.salesforce.SalesforceHook
    hook-name: Salesforce
    ui-field-behaviour:
      hidden-fields: [host, port, schema]
      relabeling:
        login: Username
      placeholders:
        login: Not needed for client credentials
        password: Only for password login
    conn-fields:
      domain:
        label: Domain
        description: >-
          Your My Domain, such as acme.my, which client credentials need. Otherwise login, the default, or test
          for a sandbox.
        schema: *text
      consumer_key:
        label: Consumer key
        description: The connected app's key. Needed for client credentials and for JWT.
        schema: *text
      consumer_secret:
        label: Consumer secret
        description: For client credentials.
        schema: *secret
      private_key:
        label: Private key
        description: For JWT, with Username. The key as PEM or base64 PEM.
        schema: &key {type: [string, "null"], format: multiline}
      private_key_file_path:
        label: Private key file
        description: For JWT. The path of a PEM file on the worker, in place of Private key.
        schema: *text
      security_token:
        label: Security token
        description: For password login, which Salesforce is retiring.
        schema: *secret
      version:
        label: API version
        description: 62.0 if blank.
        schema: *text

  - connection-type: gsheets
    hook-class-name: airflow_provider_edu.hooks.gsheets.GSheetsHook
    hook-name: Google Sheets
    ui-field-behaviour:
      hidden-fields: [host, login, password, port, schema]
    conn-fields:
      keyfile_dict:
        label: Key JSON
        description: >-
          A service account's or an authorised user's JSON key, pasted whole. Share each spreadsheet with its
          account.
        schema: *key
      key_path:
        label: Key file
        description: The path of that JSON file on the worker, in place of Key JSON.
        schema: *text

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
      max_xcom_kb:
        description: >-
          The largest result, in kB, that an aql task may pass through XCom. Raise it only with an XCom backend
          on object storage.
        version_added: 0.1.0
        type: integer
        example: "5000"
        default: "1000"
