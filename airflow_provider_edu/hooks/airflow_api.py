"""Airflow's own REST API, which is the only way for a task to change connections."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

import httpx
from airflow.sdk import BaseHook
from airflow.sdk.exceptions import AirflowNotFoundException
from airflow.sdk.log import mask_secret

from airflow_provider_edu.exceptions import AlreadyExistsError, ConfigurationError, NotFoundError
from airflow_provider_edu.hooks.http import check_status, json_of, new_client, requesting
from airflow_provider_edu.hooks.retrying import retry

_PAGE = 100


class AirflowApiHook(BaseHook):
    """
    Manages the connections in Airflow's database. Use it as a context manager.

    Each connection is written by a request of its own, because Airflow 3.3 doesn't mask the secrets of
    a bulk request in its audit log.

    :param airflow_conn_id: An ``http`` connection with the API server's URL as its host, and the login
        and password of a user who may edit connections.
    """

    def __init__(self, airflow_conn_id: str = "airflow_api") -> None:
        super().__init__()
        self.airflow_conn_id = airflow_conn_id

    def __enter__(self) -> "AirflowApiHook":
        return self

    def __exit__(self, *error: object) -> None:
        if client := self.__dict__.pop("_client", None):
            client.close()

    def get_conn(self) -> httpx.Client:
        """Return a client that is logged in, and whose paths begin at the API server's root."""
        return self._client

    @cached_property
    def _client(self) -> httpx.Client:
        url, login = self._settings()
        what = f"Logging in to Airflow through connection {self.airflow_conn_id!r}"
        with requesting(what):
            client = new_client(base_url=url)
        token = _send(client, what, "POST", "auth/token", json=login)["access_token"]
        mask_secret(token)
        client.headers["Authorization"] = f"Bearer {token}"
        return client

    def _settings(self) -> tuple[str, dict[str, str]]:
        with suppress(AirflowNotFoundException):
            conn = self.get_connection(self.airflow_conn_id)
            if conn.host and conn.login and conn.password:
                url = conn.host if "://" in conn.host else f"{conn.schema or 'https'}://{conn.host}"
                with requesting(f"Connection {self.airflow_conn_id!r}"):
                    url = str(httpx.URL(url, port=conn.port)) if conn.port else url
                login = {"username": conn.login, "password": conn.password}
                return url.rstrip("/").removesuffix("/api/v2"), login
        raise ConfigurationError(
            f"Tasks reach Airflow's connections through its API. Set up an http connection "
            f"{self.airflow_conn_id!r} with the API server's URL as its host, and the login and password "
            "of a user who may edit connections."
        )

    def connection_ids(self) -> list[str]:
        """Return the id of every connection, sorted."""
        ids: list[str] = []
        while True:
            query = {"limit": _PAGE, "offset": len(ids), "order_by": "id"}
            page = self._call("Listing connections", "GET", "connections", params=query)
            ids += [connection["connection_id"] for connection in page["connections"]]
            if not page["connections"] or len(ids) >= page["total_entries"]:
                return sorted(ids)

    def create_connection(self, conn_id: str, fields: Mapping[str, Any]) -> None:
        """Add a connection. One that exists is an error, unless it is the same, as after a retry."""
        body = _body(conn_id, fields)
        try:
            self._call(f"Creating connection {conn_id!r}", "POST", "connections", json=body)
        except AlreadyExistsError:
            with suppress(AirflowNotFoundException):
                stored = self.get_connection(conn_id)
                if all(str(getattr(stored, name)) == body[name] for name in fields):
                    return
            raise AlreadyExistsError(f"Connection {conn_id!r} exists already. Update or delete it.") from None

    def update_connection(self, conn_id: str, fields: Mapping[str, Any]) -> None:
        """Change these fields of a connection in one step, and keep its others."""
        what, path, body = f"Updating connection {conn_id!r}", _path(conn_id), _body(conn_id, fields)
        if "conn_type" not in body:  # The API wants it even where it doesn't change.
            body["conn_type"] = self._call(what, "GET", path)["conn_type"]
        self._call(what, "PATCH", path, json=body, params={"update_mask": list(fields)})

    def delete_connection(self, conn_id: str) -> None:
        """Delete a connection, if it exists."""
        path, client = _path(conn_id), self._client
        with suppress(NotFoundError):
            _send(client, f"Deleting connection {conn_id!r}", "DELETE", f"api/v2/{path}")

    def _call(self, what: str, method: str, path: str, **options: Any) -> Any:
        return _send(self._client, what, method, f"api/v2/{path}", **options)


def _send(client: httpx.Client, what: str, method: str, path: str, **options: Any) -> Any:
    def attempt() -> Any:
        with requesting(what):
            response = client.request(method, path, **options)
        check_status(response, what, _objections(response))
        return json_of(response, what) if response.content else None

    return retry(attempt)


def _objections(response: httpx.Response) -> str:
    """Name the fields that the API refused. The rest of its reply repeats their values."""
    if response.status_code == httpx.codes.UNPROCESSABLE_ENTITY:
        with suppress(ValueError, LookupError, TypeError):
            return "Check " + ", ".join(str(problem["loc"][-1]) for problem in response.json()["detail"])
    return ""


def _path(conn_id: str) -> str:
    if not re.fullmatch(r"[\w.-]{1,200}", conn_id) or not conn_id.strip("."):
        raise ConfigurationError(
            f"{conn_id!r} is not a connection id. Use up to 200 letters, digits and the signs . - _"
        )
    return f"connections/{conn_id}"


def _body(conn_id: str, fields: Mapping[str, Any]) -> dict[str, str]:
    _path(conn_id)
    body = {"connection_id": conn_id}
    for name, value in fields.items():
        # Native templates turn text that looks like a number or like JSON into one.
        body[name] = json.dumps(value) if isinstance(value, Mapping) else str(value)
    if body.get("password"):
        mask_secret(body["password"])
    return body
