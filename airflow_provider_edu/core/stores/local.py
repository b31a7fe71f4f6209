"""This machine's disk."""

import logging
import os
import stat
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from airflow_provider_edu.core.stores.base import Entry, Listing, Store, chunks_of
from airflow_provider_edu.exceptions import ConfigurationError, NotFoundError
from airflow_provider_edu.hooks.disk import PARTIAL_SUFFIX, disk_errors, drafting

log = logging.getLogger(__name__)

_SMALL_BYTES = 32 << 20


class LocalStore(Store):
    """Files on the worker's disk. Links to files are followed, and links to folders are not."""

    workers = 64  # so that the other end of a copy sets the pace
    ignores_case = None
    takes_streams = True

    def locate(self, path: str) -> str:
        if self.host:
            raise ConfigurationError("A file:// address has three slashes: file:///folder/file")
        return os.path.join(os.path.abspath(path), "") if path.endswith("/") else os.path.abspath(path)

    def url(self, path: str) -> str:
        return path

    def identity(self, path: str) -> tuple[str | None, ...]:
        return (path,)

    def list(self, folder: str) -> Listing:
        listing = Listing()
        with disk_errors(folder), os.scandir(folder) as children:
            for child in children:
                if child.name.endswith(PARTIAL_SUFFIX):
                    continue
                if child.is_dir(follow_symlinks=False):
                    listing.folders.append(f"{child.path}/")
                elif entry := self.stat(child.path):
                    listing.files.append(entry)
                else:
                    log.warning("Left out %s, which is neither a file nor a real folder", child.path)
        return listing

    def stat(self, path: str) -> Entry | None:
        with suppress(NotFoundError), disk_errors(path):
            found = os.stat(path)
            if stat.S_ISREG(found.st_mode):
                return Entry(path, found.st_size, datetime.fromtimestamp(found.st_mtime, UTC))
        return None

    def origin_time(self, entry: Entry) -> datetime | None:
        return entry.modified

    def download(self, entry: Entry) -> Generator[bytes, None, None]:
        with disk_errors(entry.path), open(entry.path, "rb", buffering=0) as stream:
            yield from chunks_of(stream)

    def upload(self, chunks: Iterable[bytes], entry: Entry) -> None:
        with self.writing(entry.path) as draft, disk_errors(entry.path):
            with draft.open("wb") as stream:
                for chunk in chunks:
                    stream.write(chunk)
                    if stream.tell() > _SMALL_BYTES and hasattr(os, "posix_fadvise"):
                        # The file is synced at the end. This starts on that, and frees its pages for reuse.
                        os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            if entry.modified:
                with suppress(PermissionError):  # some mounts keep their own times
                    os.utime(draft, (entry.modified.timestamp(),) * 2)

    def delete(self, entry: Entry) -> None:
        with disk_errors(entry.path):
            os.unlink(entry.path)

    @contextmanager
    def writing(self, path: str) -> Iterator[Path]:
        with drafting(path) as draft:
            yield draft
