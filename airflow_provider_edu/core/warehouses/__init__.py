"""Tables: one small interface to DuckDB, PostgreSQL, Snowflake and Redshift."""

from airflow_provider_edu.core.warehouses.connecting import open_source, open_warehouse

__all__ = ["open_source", "open_warehouse"]
