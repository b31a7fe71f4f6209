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
