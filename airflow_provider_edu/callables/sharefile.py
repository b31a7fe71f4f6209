"""ShareFile tasks for ``PythonOperator``. Each accepts Airflow's context as extra keywords."""

from __future__ import annotations

import os
import posixpath
import re
from contextlib import closing
from datetime import datetime
from typing import TYPE_CHECKING, Any, cast

from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException
from airflow.sdk.timezone import convert_to_utc

from airflow_provider_edu._flags import as_flag
from airflow_provider_edu.exceptions import ConfigurationError, NotFoundError
from airflow_provider_edu.model import File
from airflow_provider_edu.transfers.sharefile_to_disk import (
    download,
    open_sharefile,
    require_path,
    sharefile_file,
)

if TYPE_CHECKING:
    from airflow_provider_edu.core.stores.base import Entry
    from airflow_provider_edu.core.stores.sharefile import SharefileStore
    from airflow_provider_edu.hooks.sharefile import SharefileHook


def list_sharefile_objects(sharefile_conn_id: str, remote_dir: str, **context: Any) -> list[str]:
    """Return the names of the files and folders in a folder, sorted. Skip if it is empty."""
    from airflow_provider_edu.core.stores import open_store

    with open_store(sharefile_file(sharefile_conn_id, remote_dir)) as (store, path):
        found = store.list(folder := posixpath.join(path, ""))
    paths = [*(entry.path for entry in found.files), *found.folders]
    if not paths:
        raise AirflowSkipException(f"{remote_dir} is empty")
    return sorted(path.removeprefix(folder).rstrip("/") for path in paths)


def sharefile_to_disk(
    sharefile_conn_id: str,
    sharefile_path: str,
    local_path: str,
    ds_nodash: str | None = None,
    ts_nodash: str | None = None,
    delete_remote: bool = False,
    recursive: bool = True,
    file_pattern: str | None = None,
    **context: Any,
) -> str:
    """
    Download a folder and return the local one. File names become lower case, with ``_`` for each space.

    :param sharefile_conn_id: The ``sharefile`` connection.
    :param sharefile_path: The folder, or one file. Without any file the task skips.
    :param local_path: The folder to write to.
    :param ds_nodash: With ``ts_nodash``, puts the files under ``<ds_nodash>/<ts_nodash>/``.
    :param ts_nodash: See ``ds_nodash``. ``PythonOperator`` passes both when the run has a logical date.
    :param delete_remote: Whether to delete the downloaded versions from ShareFile once all have arrived.
    :param recursive: Whether to take subfolders too.
    :param file_pattern: A regular expression to find in a file's name.
    """
    folder = require_path(local_path, "local")
    if ds_nodash and ts_nodash:
        folder = os.path.join(folder, str(ds_nodash), str(ts_nodash))
    try:
        pattern = re.compile(str(file_pattern or ""))
    except re.error as error:
        raise ConfigurationError(f"file_pattern must be a regular expression, not a glob: {error}") from None

    def choose(entries: list[Entry]) -> list[Entry]:
        return [entry for entry in entries if pattern.search(posixpath.basename(entry.path))]

    source = sharefile_file(sharefile_conn_id, sharefile_path)
    download(source, folder, choose, context, delete=delete_remote, recursive=as_flag(recursive, "recursive"))
    return folder


def disk_to_sharefile(sf_conn_id: str, sf_folder_path: str, local_path: str, **context: Any) -> None:
    """Upload a file, or a folder's contents, to an existing ShareFile folder. Skip if there are no files."""
    path = require_path(local_path, "local")
    _upload(File(os.path.join(path, "") if os.path.isdir(path) else path), sf_conn_id, sf_folder_path)


def s3_to_sharefile(
    s3_conn_id: str,
    s3_key: str,
    sf_conn_id: str,
    sf_folder_path: str,
    dest_filename: str | None = None,
    **context: Any,
) -> None:
    """Copy one file, from the bucket in the S3 connection's ``schema``, to an existing ShareFile folder."""
    key = require_path(s3_key, "S3")
    source = File(key if key.startswith("s3://") else f"s3:///{key}", s3_conn_id)
    _upload(source, sf_conn_id, sf_folder_path, str(dest_filename or ""))


def sharefile_copy_file(
    sharefile_conn_id: str,
    sharefile_path: str,
    sharefile_dest_dir: str,
    delete_source: bool = False,
    **context: Any,
) -> None:
    """Copy a file, or the files directly in a folder, on the server. Skip if the folder has none."""
    from airflow_provider_edu.core.files import check_deletable

    source = sharefile_file(sharefile_conn_id, sharefile_path)
    if move := as_flag(delete_source, "delete_source"):
        check_deletable(source)
    with open_sharefile(source, recursive=False) as files:
        hook = cast("SharefileStore", files.store).hook
        folder_id = _existing_folder(hook, sharefile_dest_dir)
        if not files.entries:
            _existing_folder(hook, sharefile_path)
            raise AirflowSkipException(f"{sharefile_path} has no files")
        files.each(lambda entry: hook.copy_file(str(entry.version), folder_id))
        if move:
            files.delete()


def check_for_new_files(
    sharefile_conn_id: str,
    sharefile_path: str,
    num_expected_files: int | None = None,
    updated_after: datetime | str | None = None,
    **context: Any,
) -> None:
    """
    Skip unless a folder or its subfolders have a new file.

    :param sharefile_conn_id: The ``sharefile`` connection.
    :param sharefile_path: The folder.
    :param num_expected_files: If there are files but not this many, the task fails without a retry.
    :param updated_after: A file uploaded at or after this time is new. Airflow's time zone is the default.
    """
    since = _moment(updated_after)
    with open_sharefile(sharefile_file(sharefile_conn_id, sharefile_path)) as files:
        count = len(files.entries)
        if count and num_expected_files is not None and count != int(num_expected_files):
            raise AirflowFailException(f"{sharefile_path} has {count} files instead of {num_expected_files}")
        if not any(since is None or (entry.modified or since) >= since for entry in files.entries):
            raise AirflowSkipException(f"{sharefile_path} has no new files")


def _upload(source: File, conn_id: str, folder: str, name: str = "") -> None:
    from airflow_provider_edu.core.copying import copy
    from airflow_provider_edu.hooks.sharefile import SharefileHook

    with closing(SharefileHook(conn_id)) as hook:
        _existing_folder(hook, folder)
    if not copy(source, sharefile_file(conn_id, f"{str(folder).rstrip('/')}/{name}")):
        raise AirflowSkipException(f"{source} has no files")


def _existing_folder(hook: SharefileHook, path: str) -> str:
    if not (folder_id := hook.folder_id_from_path(require_path(path, "ShareFile"))):
        raise NotFoundError(f"ShareFile has no folder {path}")
    return folder_id


def _moment(value: datetime | str | None) -> datetime | None:
    # A template gives the text "None" when there was no earlier run.
    if str(value).strip() in ("", "None"):
        return None
    try:
        moment = datetime.fromisoformat(str(value))
    except ValueError:
        raise ConfigurationError(f"updated_after must be a time in ISO 8601, not {value!r}") from None
    return convert_to_utc(moment)
