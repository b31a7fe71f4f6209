"""Files on web servers, read-only."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import NoReturn
from urllib.parse import unquote

import httpx
from airflow.sdk import BaseHook

from airflow_provider_edu.core.stores.base import CHUNK_BYTES, Entry, Store
from airflow_provider_edu.exceptions import ConfigurationError, FileChangedError, NotFoundError, ServiceError
from airflow_provider_edu.hooks import retrying
from airflow_provider_edu.hooks.http import check_status, new_client, requesting

_MOST_REDIRECTS = 10
# The extras of an "http" connection are headers, but for these.
_NOT_HEADERS = {"cert", "check_response", "max_redirects", "proxies", "proxy", "stream", "timeout"}
_NOT_HEADERS |= {"allow_redirects", "trust_env", "verify", "verify_ssl"}


class HTTPStore(Store):
    """
    One URL. Its query is sent but never shown, since it may hold a token.

    An ``http`` connection may give the host, a login and headers. They go to that host only.
    """

    can_list = False
    pins_version = True

    def open(self) -> None:
        self._headers: dict[str, str] = {}
        self._auth: tuple[str, str] | None = None
        if self.conn_id:
            fields = BaseHook.get_connection(self.conn_id)
            scheme, _, host = (fields.host or "").rpartition("://")
            host = host.split("/")[0] + (f":{fields.port}" if fields.port else "")
            self.host = self.host or host
            downgraded = "https" in (scheme, fields.schema) and self.scheme != "https"
            if downgraded or (host and self._url("/").netloc != self._url("/", host).netloc):
                raise ConfigurationError(f"The address names another server than connection {self.conn_id!r}")
            extra = fields.extra_dejson
            self._headers = {name: str(value) for name, value in extra.items() if name not in _NOT_HEADERS}
            self._auth = (fields.login, fields.password or "") if fields.login else None
        self._client = new_client(timeout=retrying.TIMEOUT_SECONDS, headers={"Accept-Encoding": "identity"})

    def close(self) -> None:
        self._client.close()

    def locate(self, path: str) -> str:
        self._target = path or "/"
        name = unquote(self._target.partition("#")[0].partition("?")[0])
        return f"{name}index" if name.endswith("/") else name

    def stat(self, path: str) -> Entry | None:
        # Not HEAD, which signed URLs and many scripts refuse.
        with suppress(NotFoundError), self._get(path) as response:
            return _entry(path, response.headers)
        return None

    def download(self, entry: Entry) -> Generator[bytes, None, None]:
        with self._get(entry.path) as response:
            if entry.version and _entry(entry.path, response.headers).version != entry.version:
                raise FileChangedError(f"{self.url(entry.path)} changed after it was listed")
            # Servers label a .gz file as if they had compressed it on the way.
            read = response.iter_raw if entry.path.lower().endswith(".gz") else response.iter_bytes
            yield from read(CHUNK_BYTES)

    def list(self, folder: str) -> NoReturn:
        raise ConfigurationError("A web server has no folders to list. Name one file")

    def upload(self, chunks: Iterable[bytes], entry: Entry) -> NoReturn:
        raise ConfigurationError(f"{self.url(entry.path)} can only be read")

    def delete(self, entry: Entry) -> NoReturn:
        raise ConfigurationError(f"{self.url(entry.path)} can only be read")

    def _url(self, target: str, host: str = "") -> httpx.URL:
        with requesting("Reading a file"):
            return httpx.URL(f"{self.scheme}://{host or self.host}{target}")

    @contextmanager
    def _get(self, path: str) -> Iterator[httpx.Response]:
        what = f"Reading {self.url(path)}"
        url = first = self._url(self._target)
        for _ in range(_MOST_REDIRECTS):
            ours = (url.scheme, url.netloc) == (first.scheme, first.netloc)
            with requesting(what):
                request = self._client.build_request("GET", url, headers=self._headers if ours else None)
                response = self._client.send(request, auth=self._auth if ours else None, stream=True)
                with closing(response):
                    if not response.next_request:
                        check_status(response, what)
                        yield response
                        return
            url = response.next_request.url
            if first.scheme == "https" != url.scheme:
                raise ServiceError(f"{what}: the server redirects to an address that isn't encrypted")
        raise ServiceError(f"{what}: too many redirects")


def _entry(path: str, headers: httpx.Headers) -> Entry:
    modified = size = None
    with suppress(KeyError, ValueError):
        modified = parsedate_to_datetime(headers["Last-Modified"]).replace(tzinfo=UTC)
    # A page that is made for each request has no lasting size. Its own length header still guards it.
    version = None if headers.get("ETag", "").startswith("W/") else headers.get("ETag")
    if (modified or version) and "Content-Encoding" not in headers and "Content-Length" in headers:
        size = int(headers["Content-Length"])
    return Entry(path, size, modified, version)
