"""The seam between the provider and each kind of place that holds files."""

from __future__ import annotations

import posixpath
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, ClassVar

from airflow_provider_edu.core.scratch import scratch_folder
from airflow_provider_edu.core.stores.parallel import in_parallel
from airflow_provider_edu.exceptions import ConfigurationError, NotFoundError
from airflow_provider_edu.hooks.disk import PARTIAL_SUFFIX
from airflow_provider_edu.hooks.retrying import retry

CHUNK_BYTES = 1 << 20


@dataclass(frozen=True)
class Entry:
    """
    A file as its store listed it.

    :param path: Its path within the store.
    :param size: Its size in bytes, where the store tells.
    :param modified: When it last changed, with a time zone.
    :param version: What else the store has that changes with the content: an ETag, an item id.
    """

    path: str
    size: int | None
    modified: datetime | None = None
    version: str | None = None


@dataclass(frozen=True)
class LocalFile:
    """
    A store's file, on this machine's disk and verified.

    :param url: Its address in its store, for messages and the ledger. It holds no secret.
    :param path: Where to read it. For local disk this is the file itself, so never write to it.
    :param entry: What the store listed.
    """

    url: str
    path: Path
    entry: Entry


@dataclass
class Listing:
    """
    What one folder holds directly. Each path is the folder's path, as it was asked for, plus a name.

    :param files: Its files.
    :param folders: Its folders' paths, each ending in ``/``.
    """

    files: list[Entry] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)


class Store(ABC):
    """
    One kind of place that holds files.

    A store does five things to one file or folder, once, from any thread, and raises only the provider's
    errors. Matching, parallelism, retries, verification and moving are written above it.

    :param scheme: The scheme that picked it.
    :param host: What the address has between ``://`` and the path, such as a bucket.
    :param conn_id: The connection that gives the server and credentials.
    """

    #: How many files it is asked to work on at once.
    workers: ClassVar[int] = 8
    #: Whether ``download`` itself fails on a file that is no longer as listed, which saves a ``stat``.
    pins_version: ClassVar[bool] = False
    #: Whether ``upload`` needs neither the size nor, after a fault, the bytes again from the start.
    takes_streams: ClassVar[bool] = False
    #: Whether it has folders and globs. If not, every path names one file.
    can_list: ClassVar[bool] = True
    #: Whether names that differ only in case are one file. None if that depends on the disk.
    ignores_case: ClassVar[bool | None] = False
    #: Whether deleting a file brings back its older version, which then looks like a new file.
    restores_old_versions: ClassVar[bool] = False

    def __init__(self, scheme: str, host: str, conn_id: str | None) -> None:
        self.scheme, self.host, self.conn_id = scheme, host, conn_id

    def open(self) -> None:  # noqa: B027
        """Read the connection. This runs in the task's own thread, before anything else."""

    def close(self) -> None:  # noqa: B027
        """Let go of the server."""

    @abstractmethod
    def list(self, folder: str) -> Listing:
        """List a folder, whose path ends in ``/``. A missing one raises ``NotFoundError``."""

    @abstractmethod
    def stat(self, path: str) -> Entry | None:
        """Describe a file as ``list`` would now, or return None if there is no such *file*."""

    @abstractmethod
    def download(self, entry: Entry) -> Generator[bytes, None, None]:
        """Yield a file's bytes, in order."""

    @abstractmethod
    def upload(self, chunks: Iterable[bytes], entry: Entry) -> None:
        """
        Write the file ``entry.path``, making its folders and replacing what is there.

        The name appears only after ``chunks`` has ended without an error. ``entry.size`` is the size to
        expect, if known. A store that can date a file gives it ``entry.modified``, if there is one.
        """

    @abstractmethod
    def delete(self, entry: Entry) -> None:
        """Delete a file."""

    def locate(self, path: str) -> str:
        """Turn the path of an address into a path within the store."""
        return path or "/"

    def url(self, path: str) -> str:
        """Return the address of a path. It holds no secret."""
        return f"{self.scheme}://{self.host}{path}"

    def identity(self, path: str) -> tuple[str | None, ...]:
        """Return what is equal for two paths, in this store or another, that are known to be one file."""
        return self.scheme, self.conn_id, path.casefold() if self.ignores_case else path

    def folds_case(self, folder: str) -> bool:
        """Tell whether names that differ only in case are one file in a folder. It may take a trial."""
        if self.ignores_case is not None:
            return self.ignores_case
        name = f".case-{uuid.uuid4().hex}"
        trial = Entry(folder + name + PARTIAL_SUFFIX, 0)
        retry(lambda: self.upload([], trial))
        try:
            return bool(retry(lambda: self.stat(folder + name.upper() + PARTIAL_SUFFIX)))
        finally:
            retry(lambda: self.delete(trial))

    def origin_time(self, entry: Entry) -> datetime | None:
        """Return the ``modified`` that a listed file was uploaded with, if the store keeps it."""
        return None

    def walk(self, folder: str, enter: Callable[[str], bool] | None = None) -> Iterator[Entry]:
        """Yield the files in a folder and below it, entering all folders or those that ``enter`` accepts."""

        def read(folder: str) -> Listing:
            try:
                return retry(lambda: self.list(folder))
            except NotFoundError:
                return Listing()

        level = [folder]
        while level:
            listings = in_parallel(read, level, self.workers)
            yield from (entry for listing in listings for entry in listing.files)
            level = [path for listing in listings for path in listing.folders if not enter or enter(path)]

    @contextmanager
    def writing(self, path: str) -> Iterator[Path]:
        """Yield a local path to write to, and publish it as ``path`` if the block ends without an error."""
        with scratch_folder() as folder:
            draft = Path(folder, posixpath.basename(path))
            yield draft

            def send() -> None:
                with draft.open("rb") as stream:
                    self.upload(chunks_of(stream), Entry(path, draft.stat().st_size))

            retry(send)

    def require_conn_id(self) -> str:
        """Return the connection's id, for a store that can't do without."""
        if not self.conn_id:
            raise ConfigurationError(f"A {self.scheme}:// file needs a conn_id")
        return self.conn_id

    def check_host(self, host: str, port: int | None) -> None:
        """Refuse an address that names another server than the connection, as ``sftp://dir/a.csv`` does."""
        if self.host.lower() not in ("", host.lower(), f"{host.lower()}:{port}"):
            raise ConfigurationError(
                f"The address names another server than connection {self.conn_id!r} does. "
                f"Start it with three slashes: {self.scheme}:///folder/file"
            )


def chunks_of(stream: IO[bytes]) -> Iterator[bytes]:
    """Read an open file to its end."""
    return iter(lambda: stream.read(CHUNK_BYTES), b"")


@contextmanager
def spooled(chunks: Iterable[bytes]) -> Iterator[IO[bytes]]:
    """Gather chunks in a nameless file, which even a killed task can't leave behind, and yield it rewound."""
    with TemporaryFile() as stream:
        stream.writelines(chunks)
        stream.seek(0)
        yield stream
