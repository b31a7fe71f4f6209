"""Snowflake's ``COPY INTO``, as a source for a write."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

import pyarrow as pa

from airflow_provider_edu.core.warehouses.columns import JSON, Stage, StoredColumn, names, quoted
from airflow_provider_edu.core.warehouses.writing import ServerRows
from airflow_provider_edu.exceptions import WarehouseError, listing

if TYPE_CHECKING:
    from airflow_provider_edu.core.warehouses.base import Warehouse

# Without these, timestamps arrive as integers, bytes as text and the text \N as null.
PARQUET = (
    "FILE_FORMAT = (TYPE = PARQUET USE_LOGICAL_TYPE = TRUE USE_VECTORIZED_SCANNER = TRUE "
    "BINARY_AS_TEXT = FALSE NULL_IF = ())"
)
_MOST_FILES = 1000


@dataclass
class CopyInto(ServerRows):
    """
    Files in a Snowflake stage. ``write`` copies them to a table of its own, and publishes from there.

    Every file must load whole, and at least one must be found.

    :param schema: The columns that the copy gives, in order.
    :param source: The SQL after ``FROM``: ``@stage/folder/``, or a ``(SELECT ... FROM @stage/folder/)``.
    :param options: More SQL, such as the ``FILE_FORMAT``.
    :param files: The files' paths below that folder. By default, all that are there.
    """

    schema: pa.Schema
    source: str
    options: str = ""
    files: Sequence[str] | None = None
    #: How many rows each file gave, by Snowflake's name for it. Ready by the time of ``record``.
    loaded: dict[str, int] = field(default_factory=dict, init=False)

    @classmethod
    def parquet(
        cls,
        warehouse: Warehouse,
        folder: str,
        schema: pa.Schema,
        files: Sequence[str] | None = None,
        renamed: Sequence[str] | None = None,
    ) -> Self:
        """Copy Parquet files that all have ``schema``, whose columns may be ``renamed`` for the table."""
        values = ", ".join(parquet_value(field.name, warehouse.column_for(field)) for field in schema)
        columns = pa.schema(zip(renamed or schema.names, schema.types, strict=True))
        return cls(columns, f"(SELECT {values} FROM {folder})", PARQUET, files)

    def fill(self, warehouse: Warehouse, stage: Stage) -> int:
        into = f"{stage.sql} ({names(stage.columns.values())})"
        self.loaded = copy_into(warehouse, into, f"{self.source} {self.options}", self.files)
        return sum(self.loaded.values())


def stage_folder(warehouse: Warehouse, stage: str) -> str:
    """Return the address of the folder that a stage stands for. Its name is as SQL spells it."""
    [(url,)] = warehouse.rows(f"SELECT GET_STAGE_LOCATION({warehouse.syntax.literal(f'@{stage}')})")
    return str(url).rstrip("/") + "/"


def parquet_value(name: str, column: StoredColumn) -> str:
    """Spell a Parquet file's column with the type of a table's."""
    value = f"$1:{quoted(name)}"
    return f"PARSE_JSON({value}::VARCHAR)" if column.type == JSON else f"{value}::{column.sql_type}"


def copy_into(warehouse: Warehouse, into: str, source: str, files: Sequence[str] | None) -> dict[str, int]:
    """Run COPY and return each file's rows. Snowflake reports skipped files and rows without an error."""
    statement = f"COPY INTO {into} FROM {source} ON_ERROR = ABORT_STATEMENT FORCE = TRUE"
    if files is None:
        results = warehouse.rows(statement)
    else:
        groups = (list(files[start : start + _MOST_FILES]) for start in range(0, len(files), _MOST_FILES))
        results = [
            row
            for g in groups
            for row in warehouse.rows(f"{statement} FILES = {warehouse.syntax.literal(g)}")
        ]
    outcomes = [row[:4] for row in results if len(row) > 1]  # With no file there is only a status.
    if failed := [
        name for name, status, parsed, loaded in outcomes if status != "LOADED" or parsed != loaded
    ]:
        raise WarehouseError(f"COPY didn't load every row of {listing(failed)}")
    if not outcomes or (files is not None and len(outcomes) != len(files)):
        raise WarehouseError(
            f"COPY found {len(outcomes):,} files, not {len(files) if files else 'one or more'}. "
            "Check that the stage points where the files are"
        )
    return {name: loaded for name, _, _, loaded in outcomes}
