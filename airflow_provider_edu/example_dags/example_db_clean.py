"""Delete old rows from Airflow's metadata database."""

# [START clean]
from airflow_provider_edu.dags import AirflowDBCleanDAG

dag = AirflowDBCleanDAG(dag_id="example_db_clean", retention_days=90, db_conn_id="airflow_metadata_db").dag
# [END clean]
