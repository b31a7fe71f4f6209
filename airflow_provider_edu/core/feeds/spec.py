"""What a feed is. A DAG file imports this, so it loads nothing heavy."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from datetime import date, timedelta
from pathlib import Path
from typing import Any, Literal

from airflow_provider_edu.exceptions import ConfigurationError
from airflow_provider_edu.model import File, Table

Scope = Mapping[str, str | int | date]


@dataclass(frozen=True)
class Transform:
    """
    A step that rewrites a feed's files before they are loaded.

    :param command: A program with its first arguments, or a function. It is given an input and an output
        folder.
    :param each_file: Whether it is given an input and an output file instead, once for each file.
    :param extension: With ``each_file``, the outputs' extension, if it isn't the inputs'.
    :param keep_in: A local folder in which ``raw/`` and ``processed/`` stay after the task.
    :param file_options: Options of ``File`` with which the outputs are read.
    """

    command: Sequence[str] | Callable[[Path, Path], object] | None = None
    each_file: bool = False
    extension: str | None = None
    keep_in: str | None = None
    file_options: Mapping[str, Any] = field(default_factory=dict)


@dataclass
class FeedSpec:
    """
    A load of files into a table, run again and again.

    :param name: Its name in the ledger and in its task's id.
    :param source: The files. (templated)
    :param target: The table, which is created if it is missing. (templated)
    :param scope: Columns and values that every row gets, such as its district and year. (templated)
    :param mode: ``"replace"`` puts the files' rows in place of the scope's. ``"append"`` adds those of new
        files. ``"merge"`` matches those of new files to the scope's rows by ``keys``.
    :param keys: For a merge, the columns that identify a row within the scope.
    :param newest_by: For a merge, the column whose greatest value picks among rows with one key.
    :param shape: ``"columns"`` gives each field a column. ``"raw"`` puts each row as JSON in ``v``.
    :param types: Types by column, as for ``File``. All other columns are text.
    :param delete_source: Whether files are deleted once they are loaded.
    :param transform_script: A program that is given an input and an output folder, or a :class:`Transform`.
    :param lake: A folder that keeps a copy of the files as they are loaded. (templated)
    :param expected_columns: Columns that every file must have.
    :param check_columns: Whether columns added or gone since the last load stop the feed.
    :param min_row_ratio: The least share of the rows that it replaces that a replacement must have.
    :param max_new_files: The most files that may arrive between two runs.
    :param alert_after: How long the feed may go without a new file before it fails.
    :param max_rejected: How many bad rows go to ``reject_file`` before one fails the load.
    :param reject_file: Where they go. (templated)
    """

    name: str
    source: File
    target: Table
    _: KW_ONLY
    scope: Scope = field(default_factory=dict)
    mode: Literal["replace", "append", "merge"] = "replace"
    keys: Sequence[str] = ()
    newest_by: str | None = None
    shape: Literal["columns", "raw"] = "columns"
    types: Mapping[str, str] = field(default_factory=dict)
    delete_source: bool = False
    transform_script: str | Transform | None = None
    lake: File | None = None
    expected_columns: Sequence[str] = ()
    check_columns: bool = True
    min_row_ratio: float = 0.5
    max_new_files: int | None = None
    alert_after: timedelta | None = None
    max_rejected: int = 0
    reject_file: File | None = None

    def __post_init__(self) -> None:
        for is_wrong, problem in (
            (not self.name, "name is empty"),
            (self.mode not in ("replace", "append", "merge"), "mode must be replace, append or merge"),
            (self.shape not in ("columns", "raw"), "shape must be columns or raw"),
            (self.mode == "merge" and self.shape == "raw", "mode can't be merge when shape is raw"),
            ((self.mode == "merge") != bool(self.keys), "keys and mode='merge' go together"),
            (isinstance(self.keys, str) or isinstance(self.expected_columns, str), "columns go in a list"),
            (not (self.target.name and self.target.conn_id), "target needs a name and a conn_id"),
            (self.lake and not self.lake.path.endswith("/"), "lake must be a folder, ending in /"),
            (self.max_rejected and not self.reject_file, "max_rejected needs a reject_file"),
            (not 0 <= self.min_row_ratio <= 1, "min_row_ratio must be between 0 and 1"),
            (any(value in (None, "") for value in self.scope.values()), "scope has an empty value"),
        ):
            if is_wrong:
                raise ConfigurationError(f"Feed {self.name!r}: {problem}")

    @property
    def id(self) -> str:
        """Its name with its scope's values, which tell it from the same feed of another district."""
        values = [value for value in map(str, self.scope.values()) if "{" not in value]
        return re.sub(r"[^\w-]+", "_", "_".join([self.name, *values]))

    @property
    def transform(self) -> Transform | None:
        script = self.transform_script
        return Transform([script]) if isinstance(script, str | Path) else script
