"""Picks the backend for a connection."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from airflow.sdk import BaseHook

from airflow_provider_edu.exceptions import ConfigurationError, listing, needs_extra

if TYPE_CHECKING:
    from airflow.sdk import Connection

    from airflow_provider_edu.core.warehouses.base import Warehouse
    from airflow_provider_edu.core.warehouses.database import Database

WAREHOUSES = {
    "duckdb": "duckdb:DuckDB",
    "postgres": "postgres:Postgres",
    "redshift": "redshift:Redshift",
    "snowflake": "snowflake:Snowflake",
}
_BACKENDS = {**WAREHOUSES, "mysql": "mysql:MySQL"}


@contextmanager
def open_warehouse(conn_id: str) -> Iterator[Warehouse]:
    """Connect to a warehouse for the length of a ``with`` block."""
    connection = connection_for(conn_id)
    if connection.conn_type not in WAREHOUSES:
        raise ConfigurationError(
            f"Connection {conn_id!r} has type {connection.conn_type!r}. "
            f"Tables are written to one of: {listing(list(WAREHOUSES))}"
        )
    with _backend(connection)(connection) as warehouse:
        yield warehouse


@contextmanager
def open_source(conn_id: str) -> Iterator[Database]:
    """Connect to a warehouse, or to any database whose hook is a ``DbApiHook``, to read from it."""
    connection = connection_for(conn_id)
    with _backend(connection)(connection) as database:
        yield database


def connection_for(conn_id: str) -> Connection:
    """Look up the connection of a table or a query."""
    if not conn_id:
        raise ConfigurationError("A table or a query needs a conn_id")
    return BaseHook.get_connection(conn_id)


def _backend(connection: Connection) -> type:
    conn_type = str(connection.conn_type)
    with needs_extra(conn_type):
        return resolve_name(f"{__package__}.{_BACKENDS.get(conn_type, 'dbapi:DbApiSource')}")
