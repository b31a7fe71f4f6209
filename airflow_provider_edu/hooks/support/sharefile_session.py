"""Logs in to ShareFile, stays logged in, and makes single API calls."""

import re
import threading
from collections.abc import Generator
from contextlib import suppress
from typing import Any

import httpx
from airflow.sdk import Connection
from airflow.sdk.log import mask_secret

from airflow_provider_edu.exceptions import ConfigurationError, LoginError, ServiceError
from airflow_provider_edu.hooks.http import check_status, json_of, new_client, requesting


def addresses(host: str, token_url: str | None) -> tuple[str, str | None]:
    """Return the token URL and the API root for a connection. A subdomain's root is known only at login."""
    host = host.strip().rstrip("/")
    if re.fullmatch(r"[\w-]+", host):
        return token_url or f"https://{host}.sharefile.com/oauth/token", None
    url = httpx.URL(host if "://" in host else f"https://{host}")
    login = url.copy_with(host=url.host.replace(".sf-api.", ".sharefile."))
    root = url.join("/sf/v3") if url.path == "/" else url
    return token_url or str(login.join("/oauth/token")), str(root)


def kind_of(item: dict[str, Any]) -> str:
    """Return what the API sent: a ``File``, a ``Folder``, a ``Note``, an ``AsyncOperation``, ..."""
    return item.get("odata.type", "").rpartition(".")[2]


class Session(httpx.Auth):
    """
    One login, shared by any number of threads. As httpx auth it signs requests to the API's host only.

    :param connection: A ``sharefile`` connection.
    """

    def __init__(self, connection: Connection) -> None:
        extra = connection.extra_dejson
        self._client_key = {name: extra.get(name) for name in ("client_id", "client_secret")}
        self._password_grant = {"username": connection.login, "password": connection.password}
        needed = {"host": connection.host, "login": connection.login, "password": connection.password}
        self._what = f"Logging in to ShareFile with connection {connection.conn_id!r}"
        if missing := [name for name, value in (needed | self._client_key).items() if not value]:
            raise ConfigurationError(f"{self._what}: it has no {', '.join(missing)}")
        with requesting(self._what):
            self._token_url, self._root = addresses(str(connection.host), connection.schema)
        self.root_folder: str | None = extra.get("root_folder") or None
        self._token: str | None = None
        self._refresh_token: str | None = None
        self._refusal: str | None = None
        self._logging_in = threading.Lock()
        self._tls = httpx.create_ssl_context()
        self._clients: dict[int, httpx.Client] = {}

    @property
    def client(self) -> httpx.Client:
        """This thread's client, which sends no token. A shared pool's cost grows with each connection."""
        thread = threading.get_ident()
        if thread not in self._clients:
            self._clients[thread] = new_client(verify=self._tls)
        return self._clients[thread]

    @property
    def root(self) -> str:
        """The API's root URL."""
        if self._root is None:
            self.token()
        return str(self._root)

    def close(self) -> None:
        """Close every connection."""
        while self._clients:
            self._clients.popitem()[1].close()

    def call(self, method: str, path: str, what: str, **options: Any) -> Any:
        """Make one attempt at an API call, and return the reply's JSON."""
        with requesting(what):
            response = self.client.request(method, f"{self.root}/{path}", auth=self, **options)
        if not response.is_redirect:
            check_status(response, what, _explanation(response))
            reply = json_of(response, what) if response.content else {}
            if kind_of(reply) != "Redirection":
                return reply
        raise ServiceError(f"{what}: ShareFile points to another server. Connector folders aren't supported")

    def auth_flow(self, request: httpx.Request) -> Generator[httpx.Request, httpx.Response, None]:
        if request.url.join("/") != httpx.URL(self.root).join("/"):
            yield request
            return
        token = self.token()
        request.headers["Authorization"] = f"Bearer {token}"
        if (yield request).status_code == 401:
            request.headers["Authorization"] = f"Bearer {self.token(expired=token)}"
            yield request

    def token(self, expired: str | None = None) -> str:
        """Return the access token, after getting a new one if there is none but the ``expired`` one."""
        with self._logging_in:
            # The threads that waited for a refused login must not each try it again.
            if self._refusal:
                raise LoginError(self._refusal)
            if self._token == expired and self._refresh_token:
                with suppress(LoginError):
                    self._ask_for_token(grant_type="refresh_token", refresh_token=self._refresh_token)
            if self._token == expired:
                try:
                    self._ask_for_token(grant_type="password", **self._password_grant)
                except LoginError as error:
                    self._refusal = str(error)
                    raise
            return str(self._token)

    def _ask_for_token(self, **grant: str | None) -> None:
        with requesting(self._what):
            response = self.client.post(self._token_url, data=grant | self._client_key)
        if response.status_code in (400, 401, 403):
            raise LoginError(
                f"{self._what}: refused with HTTP {response.status_code}. Check the email, password, client "
                "ID and client secret. Two-step verification and single sign-on need an app password"
            )
        if response.status_code == 404:  # As NotFoundError it would pass for an empty folder.
            raise ConfigurationError(f"{self._what}: HTTP 404. Check the subdomain and the token URL")
        check_status(response, self._what)
        reply = json_of(response, self._what)
        if not reply.get("access_token"):
            raise LoginError(f"{self._what}: the reply has no token. Check the token URL")
        self._token = reply["access_token"]
        self._refresh_token = reply.get("refresh_token") or self._refresh_token
        mask_secret([token for token in (self._token, self._refresh_token) if token])
        self._root = self._root or f"https://{reply['subdomain']}.{reply['apicp']}/sf/v3"


def _explanation(response: httpx.Response) -> str:
    with suppress(ValueError, KeyError, TypeError):
        if response.is_error:
            return str(response.json()["message"]["value"])[:200]
    return ""
