"""Downloads a ShareFile folder to the worker's disk."""

from __future__ import annotations

import hashlib
import posixpath
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from airflow.sdk.exceptions import AirflowSkipException

from airflow_provider_edu._flags import as_flag
from airflow_provider_edu.exceptions import ConfigurationError, EduError
from airflow_provider_edu.model import File
from airflow_provider_edu.operators.text import TextOperator

if TYPE_CHECKING:
    from airflow.sdk import Context

    from airflow_provider_edu.core.files import FileSet
    from airflow_provider_edu.core.stores.base import Entry


class SharefileToDiskOperator(TextOperator):
    """
    Downloads the files in a ShareFile folder and below it, and returns ``local_path``. Without any it skips.

    Subfolders are kept. File names become lower case, with ``_`` for each space.

    :param sharefile_conn_id: The ``sharefile`` connection.
    :param sharefile_path: The folder, or one file.
    :param local_path: The folder to write to.
    :param delete_remote: Whether to delete the downloaded versions from ShareFile once all have arrived.
    :param most_recent_file: Whether to take only the file that was uploaded last.
    """

    template_fields: Sequence[str] = ("sharefile_conn_id", "sharefile_path", "local_path")

    def __init__(
        self,
        *,
        sharefile_conn_id: str,
        sharefile_path: str,
        local_path: str,
        delete_remote: bool = False,
        most_recent_file: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.sharefile_conn_id = sharefile_conn_id
        self.sharefile_path = sharefile_path
        self.local_path = local_path
        self.delete_remote = delete_remote
        self.most_recent_file = most_recent_file

    def execute(self, context: Context) -> str:
        def choose(entries: list[Entry]) -> list[Entry]:
            return sorted(entries, key=lambda e: e.modified or 0)[-1:] if self.most_recent_file else entries

        source = sharefile_file(self.sharefile_conn_id, self.sharefile_path)
        download(source, self.local_path, choose, context, delete=self.delete_remote)
        return self.local_path


def sharefile_file(conn_id: str, path: str) -> File:
    """Return the reference to a ShareFile path."""
    return File("sharefile:///" + require_path(path, "ShareFile").removeprefix("/"), conn_id)


def require_path(path: Any, kind: str) -> str:
    """Return a path as text. An empty one would mean the root or the working folder."""
    if path is None or not str(path).strip():
        raise ConfigurationError(f"The {kind} path is empty. Check the template that fills it")
    return str(path)


@contextmanager
def open_sharefile(source: File, recursive: bool = True) -> Iterator[FileSet]:
    """List a file, or a folder with or without its subfolders."""
    from airflow_provider_edu.core.files import FileSet, open_files
    from airflow_provider_edu.core.stores import open_store

    if recursive:
        with open_files(source, or_folder=True) as files:
            yield files
        return
    with open_store(source) as (store, path):
        if entry := store.stat(path):
            yield FileSet(source, store, entry.path.rpartition("/")[0] + "/", [entry])
        else:
            folder = posixpath.join(path, "")
            yield FileSet(source, store, folder, []).only(store.walk(folder, lambda _: False))


def download(
    source: File,
    local_path: str,
    choose: Callable[[list[Entry]], list[Entry]],
    context: Mapping[str, Any],
    *,
    delete: bool,
    recursive: bool = True,
) -> None:
    """Download the chosen files under tidy names. Skip if there are none, and alert if it fails."""
    from airflow_provider_edu.core.copying import copy_files, tidy_name
    from airflow_provider_edu.notifications.slack import SlackDownloadFailureNotifier, alert

    def rename(path: str) -> str:
        folder, name = posixpath.split(path)
        return posixpath.join(folder, tidy_name(name))

    target = File(posixpath.join(require_path(local_path, "local"), ""))
    move = as_flag(delete, "delete_remote")
    # A try that is killed after its last delete leaves the next one nothing to list, yet it had files.
    state = context.get("task_state_store") if move else None
    key = f"edu-moved-{hashlib.sha256(source.path.encode()).hexdigest()[:16]}"
    note = (lambda _: state.set(key, True)) if state else None
    try:
        with open_sharefile(source, recursive) as files:
            if not (chosen := choose(files.entries)) and not (state and state.get(key)):
                raise AirflowSkipException(f"There is nothing to download from {source}")
            copy_files(files.only(chosen), target, move=move, rename=rename, before_delete=note)
    except EduError as error:
        alert(
            context,
            SlackDownloadFailureNotifier,
            remote_path=source.path,
            local_path=target.path,
            error=error,
        )
        raise
