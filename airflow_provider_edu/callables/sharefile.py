"""ShareFile tasks for ``PythonOperator``. Each accepts Airflow's context as extra keywords."""

from __future__ import annotations

import os
import posixpath
import re
from contextlib import closing
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from airflow_provider_edu._addresses import s3_file, sharefile_file
from airflow_provider_edu._flags import as_flag, as_path, as_time
from airflow_provider_edu.exceptions import CheckError, ConfigurationError, NotFoundError
from airflow_provider_edu.model import File
from airflow_provider_edu.transfers._moving import download

if TYPE_CHECKING:
    from airflow_provider_edu.core.stores.base import Entry
    from airflow_provider_edu.core.stores.sharefile import SharefileStore
    from airflow_provider_edu.hooks.sharefile import SharefileHook


class FileCountError(CheckError, AirflowFailException):
    """Fails the task without a retry, and is safe to show in Slack."""


def list_sharefile_objects(sharefile_conn_id: str, remote_dir: str, **context: Any) -> list[str]:
    """Return the names of the files and folders in a folder, sorted. Skip if it is empty."""
    from airflow_provider_edu.core.stores import open_store

    with open_store(sharefile_file(remote_dir, sharefile_conn_id)) as (store, path):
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
    from airflow_provider_edu.core.files import open_files, open_top_level

    folder = as_path(local_path, "local")
    if ds_nodash and ts_nodash:
        folder = os.path.join(folder, str(ds_nodash), str(ts_nodash))
    try:
        pattern = re.compile(str(file_pattern or ""))
    except re.error as error:
        raise ConfigurationError(f"file_pattern must be a regular expression, not a glob: {error}") from None

    def choose(entries: list[Entry]) -> list[Entry]:
        return [entry for entry in entries if pattern.search(posixpath.basename(entry.path))]

    source = sharefile_file(sharefile_path, sharefile_conn_id)
    deep, move = as_flag(recursive, "recursive"), as_flag(delete_remote, "delete_remote")
    list_files = partial(open_files, or_folder=True) if deep else partial(open_top_level, missing_ok=True)
    download(source, folder, context, list_files=list_files, choose=choose, move=move)
    return folder


def disk_to_sharefile(sf_conn_id: str, sf_folder_path: str, local_path: str, **context: Any) -> None:
    """Upload a file, or a folder's contents, to an existing ShareFile folder. Skip if there are no files."""
    path = as_path(local_path, "local")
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
    source = s3_file(as_path(s3_key, "S3"), s3_conn_id)
    _upload(source, sf_conn_id, sf_folder_path, str(dest_filename or ""))


def sharefile_copy_file(
    sharefile_conn_id: str,
    sharefile_path: str,
    sharefile_dest_dir: str,
    delete_source: bool = False,
    **context: Any,
) -> None:
    """Copy a file, or the files directly in a folder, on the server. Skip if the folder has none."""
    from airflow_provider_edu.core.files import check_deletable, open_top_level
    from airflow_provider_edu.core.versions import delete_moved, without_superseded

    source = sharefile_file(sharefile_path, sharefile_conn_id)
    if move := as_flag(delete_source, "delete_source"):
        check_deletable(source)
    with open_top_level(source) as files:
        store = cast("SharefileStore", files.store)
        folder_id = _existing_folder(store.hook, sharefile_dest_dir)
        if move:
            folder = posixpath.join("/", str(sharefile_dest_dir), "")
            found = files.each(lambda entry: store.stat(folder + files.relative(entry)))
            twins = {entry: twin for entry, twin in zip(files.entries, found, strict=True) if twin}
            files = without_superseded(files, files, twins)
        if not files.entries:
            raise AirflowSkipException(f"{sharefile_path} has no files to copy")
        files.each(lambda entry: store.hook.copy_file(str(entry.version), folder_id))
        if move:
            delete_moved(files)


def check_for_new_files(
    sharefile_conn_id: str,
    sharefile_path: str,
    num_expected_files: int | None = None,
    updated_after: datetime | str | None = None,
    **context: Any,
) -> None:
    """
    Skip unless a folder or its subfolders have a new file.

    Older versions that a task right after this one has left behind don't count.

    :param sharefile_conn_id: The ``sharefile`` connection.
    :param sharefile_path: The folder.
    :param num_expected_files: If there are files but not this many, the task fails without a retry.
    :param updated_after: A file uploaded at or after this time is new. Airflow's time zone is the default.
    """
    from airflow_provider_edu.core.files import open_files
    from airflow_provider_edu.core.versions import without_leftovers

    since = as_time(updated_after, "updated_after")
    if not (num_expected_files is None or str(num_expected_files).isdecimal()):
        raise ConfigurationError(f"num_expected_files must be a whole number, not {num_expected_files!r}")
    with open_files(sharefile_file(sharefile_path, sharefile_conn_id), or_folder=True) as found:
        movers = context["task"].downstream_task_ids if "task" in context else ()
        files = without_leftovers(found.without_clutter(), movers)
        count = len(files.entries)
        if count and num_expected_files is not None and count != int(num_expected_files):
            raise FileCountError(f"{sharefile_path} has {count} files instead of {num_expected_files}")
        if not any(since is None or (entry.modified or since) >= since for entry in files.entries):
            raise AirflowSkipException(f"{sharefile_path} has no new files")


def _upload(source: File, conn_id: str, folder: str, name: str = "") -> None:
    from airflow_provider_edu.core.copying import copy
    from airflow_provider_edu.hooks.sharefile import SharefileHook

    with closing(SharefileHook(conn_id)) as hook:
        _existing_folder(hook, folder)
    if not copy(source, sharefile_file(f"{str(folder).rstrip('/')}/{name}", conn_id)):
        raise AirflowSkipException(f"{source} has no files")


def _existing_folder(hook: SharefileHook, path: str) -> str:
    if not (folder_id := hook.folder_id_from_path(as_path(path, "ShareFile"))):
        raise NotFoundError(f"ShareFile has no folder {path}")
    return folder_id
