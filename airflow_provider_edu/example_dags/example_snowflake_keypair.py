"""Rotate the key pairs of two Snowflake service users."""

# [START rotate]
from airflow_provider_edu.dags import SnowflakeKeypairRotationDag

dag = SnowflakeKeypairRotationDag(
    dag_id="example_snowflake_keypair",
    key_rotator_conn_id="snowflake_key_rotator",
    snowflake_users=["loader", "transformer"],
    key_dir="{{ var.value.snowflake_key_dir }}",
).dag
# [END rotate]
