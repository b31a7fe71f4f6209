"""Copy Salesforce objects to a warehouse and to S3."""

from airflow.sdk import DAG

from airflow_provider_edu import Table
from airflow_provider_edu.transfers.salesforce_to_s3 import SalesforceToS3Operator
from airflow_provider_edu.transfers.salesforce_to_table import SalesforceToTableOperator

with DAG("example_salesforce", schedule="@daily"):
    # [START to_table]
    SalesforceToTableOperator(
        task_id="contacts",
        sf_conn_id="salesforce_default",
        object_type="Contact",
        table=Table("contacts", conn_id="warehouse"),
    )
    # [END to_table]

    # [START to_s3]
    SalesforceToS3Operator(
        task_id="ninth_graders",
        sf_conn_id="salesforce_default",
        soql="SELECT Id, Name, Account.Name FROM Contact WHERE Grade__c = '09'",
        s3_conn_id="data_lake",
        s3_key="salesforce/ninth_graders.parquet",
        fmt="parquet",
        deferrable=True,
    )
    # [END to_s3]
