"""Lists files, to map a task over."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from airflow_provider_edu.model import File
from airflow_provider_edu.operators.base import AqlOperator

if TYPE_CHECKING:
    from airflow.sdk import Context


class ListFileOperator(AqlOperator):
    """
    Return a ``File`` for each file of a folder or a glob, sorted by path.

    :param path: The folder or the glob. If it is a ``File``, each result has its options.
    :param conn_id: The store's connection.
    """

    template_fields: Sequence[str] = ("path", "conn_id")
    default_task_id = "get_file_list"
    input_fields = ("path",)

    def __init__(self, *, path: str | File, conn_id: str | None = None, **kwargs: Any) -> None:
        self.path, self.conn_id = path, conn_id
        super().__init__(**kwargs)

    def execute(self, context: Context) -> list[File]:
        from airflow_provider_edu.core.files import open_files

        file = self.path if isinstance(self.path, File) else File(self.path)
        file = replace(file, conn_id=file.conn_id or self.conn_id or None)
        with open_files(file, or_folder=True) as files:
            return [replace(file, path=files.url(entry)) for entry in files.entries]
