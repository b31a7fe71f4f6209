"""Copy each district's Ed-Fi credentials from Parameter Store into Airflow connections."""

# [START sync]
from airflow_provider_edu.dags import AWSParamStoreToAirflowDAG

dag = AWSParamStoreToAirflowDAG(
    dag_id="example_parameter_store",
    region_name="us-east-1",
    aws_conn_id="aws_secrets",
    connection_mapping={"/api/state": "state_api"},
    prefix_year_mapping={"/api/districts-2627": 2027},
    tenant_mapping={"grandbend": "grand_bend"},
).dag
# [END sync]
