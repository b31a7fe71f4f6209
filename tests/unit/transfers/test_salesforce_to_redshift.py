import json
from types import SimpleNamespace

import pytest

from airflow_provider_edu import Metadata, Table
from airflow_provider_edu.core.warehouses import open_warehouse
from airflow_provider_edu.transfers.salesforce_to_redshift import SalesforceSchemaToRedshiftOperator


@pytest.fixture
def reconcile(salesforce, s3, redshift_conn):
    """Run the operator, and return the COPY, the other XComs, the JSONPaths and the columns' types."""

    def run(table="order"):
        xcoms = {}
        operator = SalesforceSchemaToRedshiftOperator(
            task_id="t",
            sf_object="Order",
            rs_conn_id=redshift_conn,
            rs_schema="user",
            rs_table=table,
            s3_conn_id=s3.conn_id,
            s3_key="paths.json",
        )
        copy = operator.execute({"ti": SimpleNamespace(xcom_push=xcoms.__setitem__)})
        with open_warehouse(redshift_conn) as warehouse:
            columns = warehouse.columns_of(Table(table, metadata=Metadata("user")))
        types = {name: column.length or column.sql_type for name, column in columns.items()}
        return SimpleNamespace(copy=copy, xcoms=xcoms, types=types, **json.loads(s3.get("paths.json")))

    return run


def test_a_table_is_made_from_the_description(salesforce, reconcile, s3):
    kinds = {"Name": ("string", 255), "Notes": ("textarea", 131_072), "Bell": "time", "Any": "anyType"}
    kinds |= {"Group": "int", "Fee": "currency", "Day": "date", "Place": "address", "Body": "base64"}
    salesforce.add_object("Order", **kinds)
    result = reconcile()
    assert result.types == {
        "id": 18,
        "isdeleted": "boolean",
        "name": 1020,
        "notes": 65_535,
        "bell": 65_535,
        "any": 65_535,
        "group": "bigint",
        "fee": "double precision",
        "day": "date",
        "systemmodstamp": "timestamp without time zone",
    }
    assert result.xcoms["copy_cmd"] == result.copy
    assert [name.lower() for name in result.xcoms["sf_cols"]] == list(result.types)
    assert f"JSON '{s3.url('paths.json')}'\nREGION 'us-east-1'\nTIMEFORMAT 'auto'" in result.copy
    assert "TRUNCATECOLUMNS" not in result.copy
    assert s3.fields["password"] not in result.copy


def test_columns_are_added_and_widened_but_never_dropped_or_narrowed(salesforce, reconcile):
    orders = salesforce.add_object("Order", Hidden="date", Grows=("string", 10), Shrinks=("string", 10))
    reconcile()
    orders = salesforce.add_object("Order", New="boolean", Shrinks=("string", 5), Grows=("string", 20))
    del orders.fields["isdeleted"]
    result = reconcile()
    assert [result.types[name] for name in ("hidden", "grows", "shrinks", "new")] == [
        "date",
        80,
        40,
        "boolean",
    ]
    assert result.jsonpaths == ["$['Id']", "$['Grows']", "$['Shrinks']", "$['SystemModstamp']", "$['New']"]
    assert result.copy.startswith('COPY "user"."order" ("id", "grows", "shrinks", "systemmodstamp", "new")')


def test_a_tables_name_stays_a_name(salesforce, reconcile):
    salesforce.add_object("Order")
    copy = reconcile('a"{creds}').copy.format(bucket="b", key="k", creds="c")
    assert copy.startswith('COPY "user"."a""{creds}" (')
    assert "FROM 's3://b/k'\nCREDENTIALS 'c'" in copy
