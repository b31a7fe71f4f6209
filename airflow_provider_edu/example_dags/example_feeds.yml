default_task_args: &defaults
  start_date: "2026-08-01"
  retries: 1
  retry_delay: !timedelta 300

dags:
  example_assessments:
    schedule: "@daily"
    slack_conn_id: slack
    default_args: *defaults
    feeds:
      map_growth:
        for_each:
          tenant_code: [0123, 255901001]
          api_year: [2027]
        source:
          path: sftp:///districts/{tenant_code}/{api_year}/*.csv
          conn_id: vendor_sftp
        target: {name: nwea__map_growth, conn_id: warehouse}
        expected_columns: [student_id, score]
        types: {score: integer}
        delete_source: true
