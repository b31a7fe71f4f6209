"""
Loads orders from S3, joins the large ones to their customers, and merges them into a reporting table.

The connection ``s3`` has the bucket in its ``schema``, and ``warehouse`` is to any of the four warehouses.
"""

# [START orders]
from __future__ import annotations

from typing import TYPE_CHECKING

from airflow.sdk import DAG

from airflow_provider_edu import File, Table
from airflow_provider_edu import sql as aql

if TYPE_CHECKING:
    from pandas import DataFrame, Series


@aql.transform
def large_orders(orders: Table, least: int) -> str:
    return "SELECT * FROM {{ orders }} WHERE amount > {{ least }}"


@aql.transform
def with_customers(orders: Table, customers: Table) -> str:
    return """
        SELECT o.order_id, o.purchase_date, o.amount, c.customer_id, c.customer_name, c.type
        FROM {{ orders }} o JOIN {{ customers }} c ON o.customer_id = c.customer_id
    """


@aql.dataframe
def purchase_dates(report: DataFrame) -> Series:
    return report.loc[:, "purchase_date"]


with DAG("example_orders", schedule=None):
    orders = aql.load_file(File("s3:///orders.csv", conn_id="s3"), Table(conn_id="warehouse"))
    joined = with_customers(large_orders(orders, least=150), Table("customers_table", "warehouse"))
    report = aql.merge(
        source_table=joined,
        target_table=Table("reporting_table", "warehouse"),
        target_conflict_columns=["order_id"],
        columns=["customer_id", "customer_name"],
        if_conflicts="update",
    )
    purchase_dates(report)
    aql.cleanup()
# [END orders]
