"""Downloads a ShareFile folder to the worker's disk."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from airflow_provider_edu._addresses import sharefile_file
from airflow_provider_edu._flags import as_flag
from airflow_provider_edu.operators.text import TextOperator
from airflow_provider_edu.transfers._moving import download

if TYPE_CHECKING:
    from airflow.sdk import Context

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
        from airflow_provider_edu.core.files import open_files

        only_last = as_flag(self.most_recent_file, "most_recent_file")

        def choose(entries: list[Entry]) -> list[Entry]:
            return sorted(entries, key=lambda e: e.modified or 0)[-1:] if only_last else entries

        source = sharefile_file(self.sharefile_path, self.sharefile_conn_id)
        list_files, move = partial(open_files, or_folder=True), as_flag(self.delete_remote, "delete_remote")
        download(source, self.local_path, context, list_files=list_files, choose=choose, move=move)
        return self.local_path
