"""What the callables that download share."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from airflow_provider_edu.exceptions import ConfigurationError, EduError
from airflow_provider_edu.model import File

if TYPE_CHECKING:
    from airflow_provider_edu.core.files import FileSet


def download(
    files: FileSet, folder: str | os.PathLike[str], context: Mapping[str, Any], *, move: bool = False
) -> list[File]:
    """Copy files into a local folder under tidy names. A failure is raised, after an alert in Slack."""
    from airflow_provider_edu.core.copying import copy_files, tidy_name
    from airflow_provider_edu.notifications.slack import SlackDownloadFailureNotifier, alert

    if not str(folder).strip():
        raise ConfigurationError("The local folder is empty. Check the template that fills it")
    try:
        return copy_files(files, File(os.path.join(str(folder), "")), move=move, rename=tidy_name).files
    except EduError as error:
        details = {"remote_path": files.address, "local_path": str(folder), "error": error}
        alert(context, SlackDownloadFailureNotifier, **details)
        raise
