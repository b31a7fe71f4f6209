"""The kinds of places that hold files. An address's scheme picks one."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib import import_module
from typing import Any

from airflow_provider_edu.core.stores.base import Store
from airflow_provider_edu.exceptions import ConfigurationError
from airflow_provider_edu.model import File

# By name, so that a task imports only the libraries of the stores that it uses.
_STORES = {
    "file": "local.LocalStore",
    "ftp": "ftp.FTPStore",
    "ftps": "ftp.FTPStore",
    "http": "http.HTTPStore",
    "https": "http.HTTPStore",
    "s3": "s3.S3Store",
    "s3a": "s3.S3Store",
    "sftp": "sftp.SFTPStore",
    "sharefile": "sharefile.SharefileStore",
}
_ANY_OTHER = "object_storage.ObjectStorageStore"

# Not urlsplit: "?" and "#" are ordinary characters in a file's name.
_ADDRESS = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)://([^/?]*)(.*)", re.DOTALL)


def split_address(file: File) -> tuple[str, str, str]:
    """Return a file's scheme, host and path."""
    if not isinstance(file.path, str) or not file.path.strip():
        raise ConfigurationError("A file's path is empty or isn't text. Check the template that fills it")
    if not (match := _ADDRESS.fullmatch(file.path)):
        if file.conn_id:
            raise ConfigurationError(
                f"{file.path} is on the worker's disk, but has the conn_id {file.conn_id!r}. "
                "Begin the path with its scheme, as in sftp:///outbox/ or s3://bucket/, or drop the conn_id"
            )
        return "file", "", file.path
    if ":" in match[2].rpartition("@")[0]:
        raise ConfigurationError("A file's address may not hold a password. Put it in a connection")
    return match[1].lower(), match[2], match[3]


@contextmanager
def open_store(file: File, **options: Any) -> Iterator[tuple[Store, str]]:
    """Yield the store that holds a file, and the file's path within it. Options go to the store."""
    scheme, host, path = split_address(file)
    module, name = _STORES.get(scheme, _ANY_OTHER).split(".")
    store_class = getattr(import_module(f"{__name__}.{module}"), name)
    store: Store = store_class(scheme, host, file.conn_id or None, **options)
    store.open()
    with closing(store):
        yield store, store.locate(path)
