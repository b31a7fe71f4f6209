"""Writes a table, a query or a frame to a file."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from airflow_provider_edu.exceptions import ConfigurationError
from airflow_provider_edu.model import File, Query
from airflow_provider_edu.operators.base import AqlOperator, Withheld, is_frame

if TYPE_CHECKING:
    from airflow.sdk import Context, XComArg

_CLAIMED = "claimed_file"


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
        if self.if_exists != "exception":
            return export(source, self.output_file, if_exists=self.if_exists)
        # An earlier try may have been killed just after writing the file, so each notes that it is its own.
        state, path = context["task_state_store"], self.output_file.path
        if state.get(_CLAIMED) == path:
            return export(source, self.output_file, if_exists="replace")
        try:
            return export(source, self.output_file, on_start=lambda: state.set(_CLAIMED, path))
        except Exception:
            state.delete(_CLAIMED)
            raise
