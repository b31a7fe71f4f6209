"""Any other scheme, such as ``gs://`` or ``abfs://``, through Airflow's object storage."""

import posixpath
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any

from airflow.sdk.io import get_fs, has_fs

from airflow_provider_edu.core.stores.base import Entry, Listing, Store, chunks_of
from airflow_provider_edu.exceptions import (
    AccessDeniedError,
    ConfigurationError,
    EduError,
    NotFoundError,
    ServiceError,
    TransientError,
)
from airflow_provider_edu.hooks.disk import partial_path
from airflow_provider_edu.hooks.retrying import TRANSIENT_STATUSES

# Each file system has its own words for these.
_TIME_KEYS = ("mtime", "updated", "last_modified", "LastModified", "created")
_VERSION_KEYS = ("generation", "etag", "ETag")


class ObjectStorageStore(Store):
    """
    A file system that an installed provider registers.

    It avoids fsspec's ``exists``, ``find`` and ``glob``, which report denied access as absence.
    """

    def open(self) -> None:
        if not has_fs(self.scheme):
            raise ConfigurationError(
                f"No installed provider has a file system for {self.scheme}://. For gs:// install "
                "apache-airflow-providers-google, and for abfs:// apache-airflow-providers-microsoft-azure"
            )
        self._files = get_fs(self.scheme, self.conn_id)

    def list(self, folder: str) -> Listing:
        listing = Listing()
        with self._errors(folder):
            self._files.invalidate_cache()
            own = self._files._strip_protocol(self.url(folder)).strip("/")
            for info in self._files.ls(self.url(folder), detail=True):
                if info["name"].strip("/") == own:  # a folder's marker, or a file of that name
                    continue
                path = folder + posixpath.basename(info["name"].rstrip("/"))
                if info["type"] == "directory":
                    listing.folders.append(f"{path}/")
                else:
                    listing.files.append(_entry(path, info))
        return listing

    def stat(self, path: str) -> Entry | None:
        with suppress(NotFoundError), self._errors(path):
            self._files.invalidate_cache()
            info = self._files.info(self.url(path))
            return None if info["type"] == "directory" else _entry(path, info)
        return None

    def download(self, entry: Entry) -> Generator[bytes, None, None]:
        with self._errors(entry.path), self._files.open(self.url(entry.path), "rb") as stream:
            yield from chunks_of(stream)

    def upload(self, chunks: Iterable[bytes], entry: Entry) -> None:
        # Closing a file publishes it, even after an error. Hence the draft.
        draft = self.url(partial_path(entry.path))
        with self._errors(entry.path):
            try:
                with self._files.open(draft, "wb") as stream:
                    for chunk in chunks:
                        stream.write(chunk)
                self._files.cp_file(draft, self.url(entry.path))  # mv would read the name as a glob
            finally:
                with suppress(FileNotFoundError):
                    self._files.rm_file(draft)

    def delete(self, entry: Entry) -> None:
        with self._errors(entry.path):
            self._files.rm_file(self.url(entry.path))

    @contextmanager
    def _errors(self, path: str) -> Iterator[None]:
        try:
            yield
        except EduError:
            raise
        except FileNotFoundError:
            raise NotFoundError(f"{self.url(path)} does not exist") from None
        except Exception as error:  # each library has its own classes, and their text may hold a token
            status = getattr(error, "status_code", None) or getattr(error, "code", None)
            kind: type[EduError] = ServiceError
            if isinstance(error, PermissionError) or status in (401, 403):
                kind = AccessDeniedError
            elif isinstance(error, ConnectionError | TimeoutError) or status in TRANSIENT_STATUSES:
                kind = TransientError
            raise kind(f"{self.url(path)}: {type(error).__name__} {status or ''}".strip()) from None


def _entry(path: str, info: Mapping[str, Any]) -> Entry:
    modified = next((info[key] for key in _TIME_KEYS if info.get(key)), None)
    if isinstance(modified, str):
        modified = datetime.fromisoformat(modified)
    elif isinstance(modified, int | float):
        modified = datetime.fromtimestamp(modified, UTC)
    if modified and not modified.tzinfo:
        modified = modified.replace(tzinfo=UTC)
    version = next((str(info[key]).strip('"') for key in _VERSION_KEYS if info.get(key)), None)
    return Entry(path, info.get("size"), modified, version)
