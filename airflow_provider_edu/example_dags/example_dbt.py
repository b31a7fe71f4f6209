"""Run a dbt project. The Airflow variables ``dbt_project`` and ``dbt_bin`` say where it and dbt are."""

from airflow.sdk import DAG

from airflow_provider_edu.dags import DbtSnapshotDag, RunDbtDag, UpdateDbtDocsDag
from airflow_provider_edu.operators.dbt import DbtBuildOperator

# [START run]
project: dict = {
    "dbt_repo_path": "{{ var.value.dbt_project }}",
    "dbt_bin_path": "{{ var.value.dbt_bin }}",
}

nightly = RunDbtDag(
    dag_id="example_dbt_run",
    environment="prod",
    dbt_target_name="prod",
    schedule="0 5 * * *",
    full_refresh_schedule=6,  # Sundays
    slack_conn_id="slack",
    **project,
)
nightly.build_dbt_run()
# [END run]

# [START swap]
staged = RunDbtDag(
    dag_id="example_dbt_swap",
    environment="rc",
    dbt_target_name="rc",
    opt_swap=True,
    opt_dest_schema="prod",
    **project,
)
staged.build_dbt_run()
# [END swap]

# [START docs]
docs = UpdateDbtDocsDag(
    dag_id="example_dbt_docs", dbt_target_name="prod", dbt_docs_s3_conn_id="dbt_docs_s3", **project
)
docs.update_dbt_docs()

snapshots = DbtSnapshotDag(dag_id="example_dbt_snapshot", dbt_target_name="prod", **project)
snapshots.dbt_snapshot_run()
# [END docs]

# [START operator]
with DAG("example_dbt_build"):
    DbtBuildOperator(
        task_id="build_enrollment",
        dir="{{ var.value.dbt_project }}",
        dbt_bin="{{ var.value.dbt_bin }}",
        select="+enrollment",
        vars={"school_year": 2027},
        retries=1,
    )
# [END operator]
