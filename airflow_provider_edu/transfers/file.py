"""Copies or moves files from any store to any other."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from airflow.sdk.exceptions import AirflowSkipException

from airflow_provider_edu._flags import as_flag
from airflow_provider_edu.model import File
from airflow_provider_edu.operators.base import AqlOperator
from airflow_provider_edu.transfers._moving import Arrived

if TYPE_CHECKING:
    from airflow.sdk import Context


class FileTransferOperator(AqlOperator):
    """
    Copy or move files, in parallel, and return them at their new addresses.

    What the target has already is left out. An empty folder or glob skips the task. The XCom ``summary``
    counts the files ``copied`` and ``skipped``, and the ``bytes``.

    :param source: A file, a folder or a glob. (templated)
    :param target: A folder, which ends in ``/``, or the new name of a single file. (templated)
    :param move: Whether to delete the sources once all have arrived. (templated)
    :param overwrite: Whether a target with other content is replaced. If not, nothing is copied. (templated)
    """

    template_fields: Sequence[str] = ("source", "target", "move", "overwrite")
    default_task_id = "transfer_files"
    input_fields = ("source",)
    output_fields = ("target",)

    def __init__(
        self,
        *,
        source: File | str,
        target: File | str,
        move: bool | str = False,
        overwrite: bool | str = True,
        **kwargs: Any,
    ) -> None:
        self.source, self.target, self.move, self.overwrite = source, target, move, overwrite
        super().__init__(**kwargs)

    def execute(self, context: Context) -> list[File]:
        from airflow_provider_edu.core.copying import transfer

        source, target = (end if isinstance(end, File) else File(end) for end in (self.source, self.target))
        move, overwrite = as_flag(self.move, "move"), as_flag(self.overwrite, "overwrite")
        arrived = Arrived(context, source, move)
        how = {"move": move, "overwrite": overwrite, "before_delete": arrived.note}
        result = transfer(source, target, missing_ok=bool(arrived.earlier), **how)
        if not (paths := arrived.paths(result.files)):
            raise AirflowSkipException(f"There are no files at {source}")
        if self.do_xcom_push and "ti" in context:
            summary = {"copied": result.copied, "skipped": result.skipped, "bytes": result.bytes}
            context["ti"].xcom_push("summary", summary)
        return [replace(target, path=path) for path in paths]
