"""SFTP servers."""

from __future__ import annotations

import asyncio
import logging
import posixpath
import stat
from collections import deque
from collections.abc import Awaitable, Callable, Generator, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import TypeVar

import asyncssh
from asyncssh import SFTPAttrs, SFTPClient, SFTPClientFile

from airflow_provider_edu.core.stores.base import CHUNK_BYTES, Entry, Listing, Store
from airflow_provider_edu.core.stores.parallel import Allowance
from airflow_provider_edu.core.stores.ssh import SFTPSession
from airflow_provider_edu.exceptions import (
    AccessDeniedError,
    ConfigurationError,
    NotFoundError,
    ServiceError,
    TransientError,
)
from airflow_provider_edu.hooks.disk import partial_path
from airflow_provider_edu.hooks.sftp import SFTPHook

log = logging.getLogger(__name__)

T = TypeVar("T")

_CHUNKS_AHEAD = 16


class SFTPStore(Store):
    """
    Files on an SFTP server, many at once over one connection. ``/~/`` is the login's own folder.

    Links to files are followed, and links to folders are not.
    """

    workers = 64
    ignores_case = None

    def open(self) -> None:
        try:
            hook = SFTPHook(self.require_conn_id())
        except ValueError as error:
            raise ConfigurationError(f"Connection {self.conn_id!r}: {error}") from None
        self.check_host(hook.remote_host, hook.port)
        self._session = SFTPSession(hook)
        self._handles = Allowance(self.workers)
        self._folders: set[str] = set()

    def close(self) -> None:
        self._session.close()

    def list(self, folder: str) -> Listing:
        listing = Listing()
        for name, attributes in self._read_folder(folder):
            path = folder + name
            if name in (".", ".."):
                continue
            if stat.S_ISDIR(attributes.permissions or 0):
                listing.folders.append(f"{path}/")
            elif entry := _entry(path, attributes) or self.stat(path):
                listing.files.append(entry)
            else:
                log.warning("Left out %s, which is neither a file nor a real folder", self.url(path))
        return listing

    def stat(self, path: str) -> Entry | None:
        try:
            return _entry(path, self._ask(path, lambda sftp: sftp.stat(_remote(path))))
        except NotFoundError:
            return None

    def origin_time(self, entry: Entry) -> datetime | None:
        return entry.modified

    def download(self, entry: Entry) -> Generator[bytes, None, None]:
        with self._open(entry.path, "rb") as file, self._errors(entry.path):

            def read(start: int) -> Future[bytes]:
                size = CHUNK_BYTES if entry.size is None else min(CHUNK_BYTES, entry.size - start)
                return self._session.start(lambda _: file.read(size, start))

            ahead: deque[Future[bytes]] = deque()
            start = 0
            while True:
                while len(ahead) < _CHUNKS_AHEAD and (entry.size is None or start < entry.size):
                    ahead.append(read(start))
                    start += CHUNK_BYTES
                if not ahead or not (chunk := ahead.popleft().result()):
                    return
                yield chunk

    def upload(self, chunks: Iterable[bytes], entry: Entry) -> None:
        draft = partial_path(entry.path)
        self._make_folder(posixpath.dirname(entry.path))
        try:
            size = self._write(chunks, draft, entry.path)
            self._ask(entry.path, lambda sftp: self._publish(sftp, draft, size, entry))
        except Exception as error:
            if not isinstance(error, TransientError):  # the next attempt replaces it
                with suppress(ServiceError):
                    self.delete(Entry(draft, None))
            raise

    def delete(self, entry: Entry) -> None:
        self._ask(entry.path, lambda sftp: sftp.remove(_remote(entry.path)))

    def _write(self, chunks: Iterable[bytes], draft: str, path: str) -> int:
        size = 0
        with self._open(draft, "wb", path) as file, self._errors(path):

            def write(chunk: bytes, start: int) -> Future[int]:
                return self._session.start(lambda _: file.write(chunk, start))

            ahead: deque[Future[int]] = deque()
            for chunk in chunks:
                if len(ahead) >= _CHUNKS_AHEAD:
                    ahead.popleft().result()
                ahead.append(write(chunk, size))
                size += len(chunk)
            for written in ahead:
                written.result()
            self._session.start(lambda _: file.close()).result()
        return size

    async def _publish(self, sftp: SFTPClient, draft: str, size: int, entry: Entry) -> None:
        draft, final = _remote(draft), _remote(entry.path)

        async def date() -> None:
            if entry.modified:
                with suppress(asyncssh.SFTPError):  # many servers keep their own times
                    await sftp.utime(draft, (int(entry.modified.timestamp()),) * 2)

        found, _ = await asyncio.gather(sftp.stat(draft), date())
        if found.size not in (None, size):
            raise TransientError(f"{self.url(entry.path)}: the server holds {found.size:,} of {size:,} bytes")
        with suppress(asyncssh.SFTPOpUnsupported):
            return await sftp.posix_rename(draft, final)
        # A plain rename won't replace a file. The old one stays until the new one has its name.
        if not await sftp.isfile(final):
            return await sftp.rename(draft, final)
        old = partial_path(draft)
        with suppress(asyncssh.SFTPNoSuchFile):
            await sftp.remove(old)
        await sftp.rename(final, old)
        try:
            await sftp.rename(draft, final)
        except asyncssh.SFTPError:
            await sftp.rename(old, final)
            raise
        return await sftp.remove(old)

    def _make_folder(self, folder: str) -> None:
        async def make(sftp: SFTPClient, folder: str) -> None:
            if folder in ("/", "") or await sftp.isdir(folder):
                return
            await make(sftp, posixpath.dirname(folder))
            try:
                await sftp.mkdir(folder)
            except asyncssh.SFTPError:
                if not await sftp.isdir(folder):  # another upload may just have made it
                    raise

        if folder not in self._folders:
            self._ask(folder, lambda sftp: make(sftp, _remote(f"{folder}/").rstrip("/")))
            self._folders.add(folder)

    def _read_folder(self, folder: str) -> Iterator[tuple[str, SFTPAttrs]]:
        async def read(sftp: SFTPClient) -> Iterator[tuple[str, SFTPAttrs]]:
            names = []
            async for found in sftp.scandir(_remote(folder)):
                self._session.note_answer()
                names.append((str(found.filename), found.attrs))
            return iter(names)

        with self._with_handle(folder, read) as names:
            return names

    @contextmanager
    def _open(self, path: str, mode: str, shown: str | None = None) -> Iterator[SFTPClientFile]:
        async def open_file(sftp: SFTPClient) -> SFTPClientFile:
            if mode == "wb":
                # A draft that is there is removed rather than reused, in case its writer is still alive.
                with suppress(asyncssh.SFTPError):
                    return await sftp.open(_remote(path), "xb")
                with suppress(asyncssh.SFTPError):
                    await sftp.remove(_remote(path))
            return await sftp.open(_remote(path), mode)

        with self._with_handle(shown or path, open_file) as file:
            try:
                yield file
            finally:
                # Not awaited: the server takes requests in order.
                with suppress(ServiceError):
                    self._session.start(lambda _: file.close())

    @contextmanager
    def _with_handle(self, path: str, request: Callable[[SFTPClient], Awaitable[T]]) -> Iterator[T]:
        """Make a request that opens something. A server that limits open files gets fewer from then on."""
        while True:
            with self._handles.take():
                with self._errors(path):
                    try:
                        opened = self._session.start(request).result()
                    except asyncssh.SFTPFailure:
                        if self._handles.shrink():
                            continue
                        raise
                yield opened
                return

    def _ask(self, path: str, request: Callable[[SFTPClient], Awaitable[T]]) -> T:
        with self._errors(path):
            return self._session.start(request).result()

    @contextmanager
    def _errors(self, path: str) -> Iterator[None]:
        try:
            yield
        except (asyncssh.SFTPNoSuchFile, asyncssh.SFTPNoSuchPath, asyncssh.SFTPNotADirectory):
            raise NotFoundError(f"{self.url(path)} does not exist") from None
        except asyncssh.SFTPPermissionDenied:
            raise AccessDeniedError(f"{self.url(path)}: permission denied") from None
        except asyncssh.SFTPError as error:
            raise ServiceError(f"{self.url(path)}: the server answered {error.reason!r}") from None


def _remote(path: str) -> str:
    return f".{path[2:]}" if path.startswith("/~/") else path


def _entry(path: str, attributes: SFTPAttrs) -> Entry | None:
    if stat.S_IFMT(attributes.permissions or 0) not in (stat.S_IFREG, 0):
        return None
    modified = None if attributes.mtime is None else datetime.fromtimestamp(attributes.mtime, UTC)
    return Entry(path, attributes.size, modified)
