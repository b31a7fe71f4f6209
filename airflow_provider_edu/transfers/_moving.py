"""What the tasks that download or move files share."""

from __future__ import annotations

import hashlib
import posixpath
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from airflow.sdk.exceptions import AirflowSkipException

from airflow_provider_edu._flags import as_path
from airflow_provider_edu.exceptions import EduError
from airflow_provider_edu.model import File

if TYPE_CHECKING:
    from airflow_provider_edu.core.files import FileSet
    from airflow_provider_edu.core.stores.base import Entry


class Arrived:
    """
    The files that a task has delivered, over all its tries.

    A move that is killed while it deletes can't list those files again, so it notes them first.

    :param context: Airflow's context, or an empty mapping outside a task.
    :param source: Tells this move from the task's others.
    :param move: Whether sources are deleted. If not, there is nothing to remember.
    """

    def __init__(self, context: Mapping[str, Any], source: File, move: bool) -> None:
        self._state = context.get("task_state_store") if move else None
        self._key = f"edu-moved-{hashlib.sha256(ascii(str(source)).encode()).hexdigest()[:16]}"
        self.earlier: list[str] = self._state.get(self._key, []) if self._state else []

    def paths(self, files: Iterable[File]) -> list[str]:
        """Return the addresses of these files and of those that earlier tries moved."""
        return sorted({*self.earlier, *(file.path for file in files)})

    def note(self, files: Iterable[File]) -> None:
        """Remember files whose sources are about to be deleted."""
        if self._state:
            self._state.set(self._key, self.paths(files))


def download(
    source: File,
    local_path: str,
    context: Mapping[str, Any],
    *,
    list_files: Callable[[File], AbstractContextManager[FileSet]],
    choose: Callable[[list[Entry]], Iterable[Entry]],
    move: bool = False,
) -> None:
    """Download the chosen files under tidy names. Skip if there are none, and alert if it fails."""
    from airflow_provider_edu.core.copying import copy_files, tidy_name
    from airflow_provider_edu.notifications.slack import SlackDownloadFailureNotifier, alert

    def rename(path: str) -> str:
        folder, name = posixpath.split(path)
        return posixpath.join(folder, tidy_name(name))

    target = File(posixpath.join(as_path(local_path, "local"), ""))
    arrived = Arrived(context, source, move)
    try:
        with list_files(source) as files:
            chosen = files.only(choose(files.entries))
            result = copy_files(chosen, target, move=move, rename=rename, before_delete=arrived.note)
    except EduError as error:
        alert(context, SlackDownloadFailureNotifier, remote_path=source, local_path=target, error=error)
        raise
    if not arrived.paths(result.files):
        raise AirflowSkipException(f"There is nothing to download from {source}")
