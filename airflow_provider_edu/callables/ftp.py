"""Downloads from SFTP and FTP servers."""

from __future__ import annotations

import posixpath
from collections.abc import Sequence
from typing import Any

from airflow.sdk import BaseHook
from airflow.sdk.exceptions import AirflowSkipException

from airflow_provider_edu.exceptions import ConfigurationError, EduError
from airflow_provider_edu.model import File


def download_all(
    ftp_conn_id: str,
    remote_dir: str,
    local_dir: str,
    endswith: Sequence[str] | str | None = (),
    **context: Any,
) -> str:
    """
    Download one file, or the files directly in a folder, and return ``local_dir``. None skips the task.

    Names become lower case, with ``_`` for each space.

    :param ftp_conn_id: An ``ftp`` or ``ftps`` connection for FTP, and any other for SFTP.
    :param remote_dir: The folder or the file. A relative path starts in the login's own folder.
    :param local_dir: The folder to write to.
    :param endswith: Only a folder's files whose names end in one of these, in any case.
    """
    from airflow_provider_edu.core.copying import copy_files, tidy_name
    from airflow_provider_edu.core.files import FileSet
    from airflow_provider_edu.core.stores import open_store
    from airflow_provider_edu.hooks.retrying import retry
    from airflow_provider_edu.notifications.slack import SlackDownloadFailureNotifier, alert

    if not (str(remote_dir).strip() and str(local_dir).strip()):
        raise ConfigurationError("remote_dir or local_dir is empty. For the login's own folder, give '.'")
    endings = tuple(
        ending.lower() for ending in ([endswith] if isinstance(endswith, str) else endswith or [""])
    )
    scheme = "ftp" if BaseHook.get_connection(ftp_conn_id).conn_type in ("ftp", "ftps") else "sftp"
    source = File(f"{scheme}://{posixpath.join('/~/', str(remote_dir).removeprefix('~/'))}", ftp_conn_id)
    with open_store(source) as (store, path):
        if not path.endswith("/") and (entry := retry(lambda: store.stat(path))):
            folder, entries = path[: path.rindex("/") + 1], [entry]
        else:
            folder = posixpath.join(path, "")
            listed = retry(lambda: store.list(folder)).files
            entries = [entry for entry in listed if entry.path.lower().endswith(endings)]
        files = FileSet.of(source, store, folder, entries)
        if not files.entries:
            raise AirflowSkipException(f"There is nothing to download at {files.address}")
        try:
            copy_files(files, File(posixpath.join(str(local_dir), "")), rename=tidy_name)
        except EduError as error:
            details = {"remote_path": files.address, "local_path": str(local_dir), "error": error}
            alert(context, SlackDownloadFailureNotifier, **details)
            raise
    return str(local_dir)
