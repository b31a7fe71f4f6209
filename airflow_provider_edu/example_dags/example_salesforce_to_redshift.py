"""Load a Salesforce object into Redshift with a COPY of your own."""

from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.sdk import DAG

from airflow_provider_edu.transfers.salesforce_to_redshift import SalesforceSchemaToRedshiftOperator
from airflow_provider_edu.transfers.salesforce_to_s3 import SalesforceToS3Operator

with DAG("example_salesforce_to_redshift", schedule=None):
    # [START copy]
    rows = SalesforceToS3Operator(
        task_id="rows", object_type="Contact", s3_conn_id="data_lake", s3_key="salesforce/contacts.jsonl"
    )
    table = SalesforceSchemaToRedshiftOperator(
        task_id="table",
        sf_object="Contact",
        rs_conn_id="redshift",
        rs_schema="salesforce",
        rs_table="contacts",
        s3_conn_id="data_lake",
        s3_key="jsonpaths/contacts.json",
    )
    copy = SQLExecuteQueryOperator(
        task_id="copy",
        conn_id="redshift",
        sql="""
            DELETE FROM salesforce.contacts;
            {{ ti.xcom_pull('table').format(
                bucket=conn.data_lake.schema,
                key='salesforce/contacts.jsonl',
                creds='aws_iam_role=arn:aws:iam::123456789012:role/redshift-copy',
            ) }}
        """,
        split_statements=True,
    )
    rows >> table >> copy
    # [END copy]
