"""Writes a table, a query or a frame to a file."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from airflow_provider_edu.exceptions import ConfigurationError
from airflow_provider_edu.model import File, Query
from airflow_provider_edu.operators.base import AqlOperator, Withheld, is_frame

if TYPE_CHECKING:
    from airflow.sdk import Context, XComArg

_FOUND_FREE = "found_free"


class ExportToFileOperator(AqlOperator):
    """
    Stream rows to a file, which gets its name only when it is complete, and return the file.

    :param input_data: A frame, a ``File``, or a ``Table`` or ``Query`` on any ``DbApiHook`` connection.
    :param output_file: Where to. Its extension or ``filetype`` gives the format.
    :param if_exists: ``replace`` a file that is there, or raise an ``exception``.
    """

    template_fields: Sequence[str] = ("input_data", "output_file")
    default_task_id = "export_to_file"
    input_fields = ("input_data",)
    output_fields = ("output_file",)

    def __init__(
        self, *, input_data: Any, output_file: File | XComArg, if_exists: str = "exception", **kwargs: Any
    ) -> None:
        self.input_data = Withheld(input_data)
        self.output_file: Any = output_file
        self.if_exists: Any = if_exists
        super().__init__(**kwargs)

    def execute(self, context: Context) -> File:
        from airflow_provider_edu.core import export
        from airflow_provider_edu.core.frames import to_arrow

        source = self.input_data.value
        if is_frame(source):
            source = to_arrow(source)
        elif not isinstance(source, File | Query):
            source = self.input_table(source)
        if not isinstance(self.output_file, File):
            raise ConfigurationError(f"output_file must be a File, not a {type(self.output_file).__name__}")
        own = self.if_exists == "exception" and self._is_own_file(context)
        return export(source, self.output_file, if_exists="replace" if own else self.if_exists)

    def _is_own_file(self, context: Context) -> bool:
        """Tell whether an earlier try found the name free. It may have been killed just after writing."""
        from airflow_provider_edu.core.files import open_files

        state = context["task_state_store"]
        if state.get(_FOUND_FREE) == self.output_file.path:
            return True
        with open_files(self.output_file) as files:
            if not files.entries:
                state.set(_FOUND_FREE, self.output_file.path)
        return False
