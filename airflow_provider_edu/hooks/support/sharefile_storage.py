"""Moves bytes to and from ShareFile's storage servers, whose URLs authorise themselves."""

import hashlib
import os
import re
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import IO, Any

import httpx

from airflow_provider_edu.exceptions import ConfigurationError, ServiceError, TransientError
from airflow_provider_edu.hooks.http import check_status, json_of, requesting
from airflow_provider_edu.hooks.retrying import retry
from airflow_provider_edu.hooks.support.sharefile_session import Session

#: A larger file is uploaded in chunks of this size, each retried by itself.
CHUNK_BYTES = 16 << 20
#: Without these, a delete takes every version that has the name, and may do so later.
ONE_VERSION = {"singleversion": "true", "forceSync": "true"}

_CHUNKS_AT_ONCE = 4
_BLOCK_BYTES = 1 << 20
_EXPIRED_UPLOAD = "605"


class DamagedError(TransientError):
    """What arrived is not what was sent."""


class _LapsedError(ServiceError):
    """The server has forgotten an upload: repeating a chunk is useless, but starting over may work."""


def check_name(name: str) -> None:
    """Refuse a name that ShareFile would change or reject."""
    if not 0 < len(name) <= 256 or name != name.strip(" .") or re.search(r'[\\/:*?"<>|\x00-\x1f]', name):
        raise ConfigurationError(
            f"ShareFile can't hold the name {name!r}. A name has at most 256 characters, none of "
            '\\ / : * ? " < > |, and no space or dot at either end'
        )


def download(
    session: Session, address: str, name: str, size: int | None, md5: str | None
) -> Generator[bytes, None, None]:
    """Yield the bytes of the item at an API address, resuming after a break, and check them at the end."""
    what = f"Downloading {name} from ShareFile"
    digest, received = hashlib.md5(usedforsecurity=False), 0
    blocks: Iterator[bytes] | None = None
    reply = ExitStack()

    def next_block() -> bytes:
        nonlocal blocks
        try:
            with requesting(what):
                if blocks is None and received and received == size:
                    return b""
                blocks = blocks or _open(session, address, what, received, reply)
                return next(blocks, b"")
        except TransientError:
            reply.close()
            blocks = None
            raise

    with reply:
        while block := retry(next_block):
            digest.update(block)
            received += len(block)
            yield block
    if size not in (None, received) or (md5 and md5.lower() != digest.hexdigest()):
        raise DamagedError(f"{what}: what arrived differs from the file's size or MD5")


def _open(session: Session, address: str, what: str, start: int, reply: ExitStack) -> Iterator[bytes]:
    """Ask for the bytes from ``start`` on, with a new URL, since one may be good for a single use."""
    url = session.call("GET", f"{address}/Download", what, params={"redirect": "false"})["DownloadUrl"]
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={start}-"} if start else {})
    response = reply.enter_context(session.client.stream("GET", url, headers=headers, follow_redirects=True))
    _check_storage(response, what)
    return _after(response.iter_bytes(), 0 if response.status_code == 206 else start)


def _after(blocks: Iterator[bytes], skip: int) -> Iterator[bytes]:
    for block in blocks:
        if len(block) > skip:
            yield block[skip:]
        skip = max(skip - len(block), 0)


def _check_storage(response: httpx.Response, what: str) -> None:
    if response.status_code in (401, 403, 404, 410):
        raise TransientError(f"{what}: the storage server refused the link with HTTP {response.status_code}")
    check_status(response, what)


class Upload:
    """
    One file on its way to a folder.

    :param session: The login.
    :param stream: The file, open and on disk.
    :param name: The name that it gets.
    """

    def __init__(self, session: Session, stream: IO[bytes], name: str) -> None:
        self.session, self.stream, self.name = session, stream, name
        self.what = f"Uploading {name} to ShareFile"
        self.size = os.fstat(stream.fileno()).st_size
        self.md5 = self._md5(0, self.size)

    def send(self, folder_address: str) -> str:
        """Make one attempt, by the method that the server chooses, and return the new item's id."""
        wanted = {"FileName": self.name, "FileSize": self.size, "Raw": True, "Overwrite": True}
        wanted["Method"] = "threaded" if self.size > CHUNK_BYTES else "standard"
        plan = self.session.call("POST", f"{folder_address}/Upload2", self.what, json=wanted)
        try:
            reply = json_of(self._follow(plan), self.what)
        except _LapsedError as error:
            raise TransientError(str(error)) from None
        if not (isinstance(reply, dict) and reply.get("value")):
            raise ServiceError(f"{self.what}: the server stored no file")
        stored = reply["value"][0]
        if int(stored["size"]) != self.size or (stored.get("md5") or self.md5).lower() != self.md5:
            self.session.call("DELETE", f"Items({stored['id']})", self.what, params=ONE_VERSION)
            raise DamagedError(f"{self.what}: what was stored differs from the file's size or MD5")
        return stored["id"]

    def _follow(self, plan: dict[str, Any]) -> httpx.Response:
        url, method = plan["ChunkUri"], plan["Method"].lower()
        starts = range(0, self.size or 1, CHUNK_BYTES)
        if method == "standard":
            return self._post(url, "", 0, self.size)
        if method == "streamed":
            for start in starts[:-1]:
                self._send_chunk(url, start)
            ending = f"&finish=true&filehash={self.md5}&fileSize={self.size}"
            return self._post_chunk(url, starts[-1], ending)
        threads = min(int(plan.get("MaxNumberOfThreads") or 1), _CHUNKS_AT_ONCE)
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(lambda start: self._send_chunk(url, start), starts))
        return self._request("GET", f"{plan['FinishUri']}&respformat=json&filehash={self.md5}")

    def _send_chunk(self, url: str, start: int) -> None:
        """Send a chunk that doesn't finish the file, and so is safe to repeat."""
        retry(lambda: self._post_chunk(url, start))

    def _post_chunk(self, url: str, start: int, ending: str = "") -> httpx.Response:
        end = min(start + CHUNK_BYTES, self.size)
        query = f"&index={start // CHUNK_BYTES}&byteOffset={start}&hash={self._md5(start, end)}{ending}"
        return self._post(url, query, start, end)

    def _post(self, url: str, query: str, start: int, end: int) -> httpx.Response:
        headers = {"Content-Length": str(end - start), "Content-Type": "application/octet-stream"}
        return self._request(
            "POST", f"{url}{query}&fmt=json", content=self._read(start, end), headers=headers
        )

    def _request(self, method: str, url: str, **options: Any) -> httpx.Response:
        with requesting(self.what):
            response = self.session.client.request(method, url, **options)
        _check_storage(response, self.what)
        # Failures come with HTTP 200, as text or as JSON.
        text = response.text.strip()
        reply = json_of(response, self.what) if text.startswith("{") else {}
        if str(reply.get("errorCode")) == _EXPIRED_UPLOAD:
            raise _LapsedError(f"{self.what}: the server forgot the upload")
        if reply.get("error") or text.startswith("ERROR"):
            reason = str(reply.get("errorMessage") or text.removeprefix("ERROR:"))
            raise ServiceError(f"{self.what}: {re.sub(r'https?://[^ ]+', '(URL)', reason)[:200]}")
        return response

    def _read(self, start: int, end: int) -> Iterator[bytes]:
        for position in range(start, end, _BLOCK_BYTES):
            yield os.pread(self.stream.fileno(), min(_BLOCK_BYTES, end - position), position)

    def _md5(self, start: int, end: int) -> str:
        digest = hashlib.md5(usedforsecurity=False)
        for block in self._read(start, end):
            digest.update(block)
        return digest.hexdigest()
