"""
Manage the connections in Airflow's database from a task, through the REST API.

Each function takes ``airflow_conn_id``: an ``http`` connection with the API server's URL and a login.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from airflow.sdk import Context, get_current_context

from airflow_provider_edu.exceptions import ConfigurationError, listing

if TYPE_CHECKING:
    from airflow_provider_edu.hooks.airflow_api import AirflowApiHook

_FIELDS = ("conn_type", "description", "host", "login", "password", "schema", "port", "extra")


def create_conn(
    conn_id: str,
    login: str | None,
    password: str | None,
    conn_type: str = "http",
    host: str | None = None,
    *,
    airflow_conn_id: str = "airflow_api",
    **fields: Any,
) -> None:
    """
    Add a connection. A different one with the same id is an error.

    :param conn_id: The new connection's id.
    :param login: Its login.
    :param password: Its password.
    :param conn_type: Its type.
    :param host: Its host.
    :param fields: Any of ``description``, ``schema``, ``port`` and ``extra``.
    """
    fields |= {"login": login, "password": password, "conn_type": conn_type, "host": host}
    with _api(airflow_conn_id) as api:
        api.create_connection(str(conn_id), _given(fields))


def update_conn(conn_id: str, *, airflow_conn_id: str = "airflow_api", **fields: Any) -> None:
    """
    Change some fields of a connection. A missing connection is an error.

    :param conn_id: The connection's id.
    :param fields: Any of ``conn_type``, ``description``, ``host``, ``login``, ``password``, ``schema``,
        ``port`` and ``extra``. One that is None or empty keeps its value.
    """
    if not (changes := _given(fields)):
        raise ConfigurationError(f"Nothing to change in connection {conn_id!r}. Give {listing(_FIELDS)}.")
    with _api(airflow_conn_id) as api:
        api.update_connection(str(conn_id), changes)


def delete_conn(conn_id: str, *, airflow_conn_id: str = "airflow_api", **context: Any) -> None:
    """
    Delete a connection, if it exists.

    :param conn_id: The connection's id.
    """
    with _api(airflow_conn_id) as api:
        api.delete_connection(str(conn_id))


def list_conn(pattern: str = "%", *, airflow_conn_id: str = "airflow_api", **context: Any) -> list[str]:
    """
    Return the sorted ids of the connections that match.

    :param pattern: Text that the id contains. ``%`` stands for any text.
    """
    with _api(airflow_conn_id) as api:
        ids = api.connection_ids()
    parts = str(pattern).split("%")
    # An atomic group takes each part's first place and never looks back.
    matcher = re.compile("".join(f"(?>.*?{re.escape(part)})" for part in parts))
    return [conn_id for conn_id in ids if matcher.match(conn_id)]


def _api(airflow_conn_id: str) -> "AirflowApiHook":
    from airflow_provider_edu.hooks.airflow_api import AirflowApiHook

    return AirflowApiHook(airflow_conn_id)


def _given(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Pick the fields from keywords that may also hold Airflow's context, and refuse a misspelt one."""
    known = {*_FIELDS, *Context.__annotations__}
    with suppress(RuntimeError):  # Outside a task there is none.
        known |= get_current_context().keys()
    if unknown := sorted(keywords.keys() - known):
        raise ConfigurationError(f"A connection has no {listing(unknown)}. It has {listing(_FIELDS)}.")
    return {name: keywords[name] for name in _FIELDS if keywords.get(name) not in (None, "")}
