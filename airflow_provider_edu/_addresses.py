"""Makes a ``File`` of a connection and a plain path, as the older operators and callables take them."""

import posixpath
from typing import Any

from airflow_provider_edu._flags import as_path
from airflow_provider_edu.model import File


def s3_file(key: Any, conn_id: str | None, bucket: str | None = None, filetype: str | None = None) -> File:
    """Address a key, or an ``s3://`` URL. Without a bucket, that in the connection's ``schema`` is meant."""
    key = str(key)
    return File(key if key.startswith("s3://") else f"s3://{bucket or ''}/{key}", conn_id, filetype)


def server_file(path: Any, conn_id: str, scheme: str = "sftp") -> File:
    """Address a path on an SFTP or FTP server. A relative one starts in the login's own folder."""
    return File(f"{scheme}://{posixpath.join('/~/', as_path(path, 'remote').removeprefix('~/'))}", conn_id)


def sharefile_file(path: Any, conn_id: str) -> File:
    """Address a path on ShareFile."""
    return File(f"sharefile:///{as_path(path, 'ShareFile').removeprefix('/')}", conn_id)
