"""Puts rows into a table of an open warehouse, with their rejects and their entries in the ledger."""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import pyarrow as pa

from airflow_provider_edu.core.progress import Progress
from airflow_provider_edu.core.reading import log_doubts
from airflow_provider_edu.core.receipts import LoadResult, Tries, about, counted
from airflow_provider_edu.core.records.chunk import Origin
from airflow_provider_edu.core.records.options import by_column
from airflow_provider_edu.core.records.passes import Passes, Tally
from airflow_provider_edu.core.records.rows import Rows
from airflow_provider_edu.core.records.shapes import Columns, Shape
from airflow_provider_edu.core.rejects import write_rejects
from airflow_provider_edu.core.warehouses.base import Warehouse
from airflow_provider_edu.core.warehouses.ledger import LedgerEntry
from airflow_provider_edu.core.warehouses.modes import Mode, Replace, ReplaceScope
from airflow_provider_edu.exceptions import CheckError, ConfigurationError, listing
from airflow_provider_edu.model import File, Query, Table

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Rules:
    """What a load puts up with. :func:`~airflow_provider_edu.core.load` describes each."""

    add_columns: bool = False
    allow_empty: bool = False
    max_rejected: int = 0
    reject_file: File | None = None
    normalize_sep: str | None = "_"
    delete_source: bool = False

    def __post_init__(self) -> None:
        if self.max_rejected > 0 and not self.reject_file:
            raise ConfigurationError("max_rejected needs a reject_file, so that no row is lost")


@dataclass
class Publication:
    """
    One write of rows to a table.

    :param warehouse: The open warehouse.
    :param table: The target.
    :param mode: How the rows are published.
    :param rules: What the load puts up with.
    :param entry: What the load's entries in the ledger have in common, if it is to have any.
    :param describe: Gives a file's entry its details. By default they are those of the file that is read.
    :param check: Is given each file's tally, and the rows staged and to be replaced. It may raise.
    :param redoes: The entries of an earlier load that this one takes the place of.
    """

    warehouse: Warehouse
    table: Table
    mode: Mode
    rules: Rules = field(default_factory=Rules)
    entry: LedgerEntry | None = None
    describe: Callable[[Mapping[Origin, Tally]], list[LedgerEntry]] | None = None
    check: Callable[[Mapping[Origin, Tally], int, int], None] | None = None
    redoes: Sequence[LedgerEntry] = ()

    @cached_property
    def existing(self) -> pa.Schema | None:
        """The table's columns, if it has some and keeps them."""
        schema = None if isinstance(self.mode, Replace) else self.warehouse.schema_of(self.table)
        if schema and self.rules.add_columns and self.warehouse.sizes_text_in_bytes:
            return pa.schema(column.remove_metadata() for column in schema)  # They are widened.
        return schema

    def tries(self) -> Tries:
        """Look up what earlier tries have committed, and give this one an id that is still free."""
        tries = Tries.of(self.warehouse, self.table, self.entry)
        self.entry = tries.entry
        return tries

    def columns(self, options: File) -> Columns:
        """Return the shape that has a column for each field."""
        declared = {column.name: column.type for column in self.table.columns}
        return Columns(
            replace(options, types=declared | by_column(options.types)),
            normalize_sep=self.rules.normalize_sep,
            may_differ=self.rules.add_columns,
            table=self.existing,
            max_name_bytes=self.warehouse.max_name_bytes,
        )

    def run(self, rows: Rows, shape: Shape | None = None) -> LoadResult:
        """Read the rows and publish them."""
        shape = shape or self.columns(rows.options)
        progress = Progress(f"Loading {self.table}", rows.size)
        passes = Passes(
            rows,
            shape,
            progress,
            max_rejected=self.rules.max_rejected,
            normalize_sep=self.rules.normalize_sep,
        )
        loaded = passes.feed(lambda reader: self._write(reader, rows, passes))
        log_doubts(shape)
        rejected = (
            f", {len(passes.rejected):,} rejected to {self.rules.reject_file}" if passes.rejected else ""
        )
        log.info("Loaded %s: %s%s", self.table, progress, rejected)
        return LoadResult(loaded + len(passes.rejected), loaded, len(passes.rejected))

    def run_in_place(self, source: Table | Query) -> LoadResult:
        """Publish rows that are in the same warehouse, without fetching them."""
        counts = Tally()

        def note(staged: int, replaced: int) -> None:
            counts.rows_read = staged

        entry = self.entry
        loaded = self.warehouse.write(
            self.table,
            source,
            self.mode,
            add_columns=self.rules.add_columns,
            before_publish=note,
            record=(lambda: [counted(entry, [counts])]) if entry else None,
            redoes=self.redoes,
        )
        log.info("Loaded %s: %s rows", self.table, f"{loaded:,}")
        return LoadResult(loaded, loaded)

    def _write(self, reader: pa.RecordBatchReader, rows: Rows, passes: Passes) -> int:
        mode, limit = self.mode, self.warehouse.max_columns
        if limit and len(reader.schema) > limit:
            raise CheckError(
                f"{rows.options} has {len(reader.schema):,} columns, and {self.table} can have {limit:,}. "
                "Load it as raw JSON in one column: a Feed with shape='raw', or translate_csv_file_to_jsonl"
            )
        if not reader.schema:
            for _ in reader:  # Columns may yet come.
                pass
            schema = self.warehouse.schema_of(self.table)
            if schema is None:
                self._approve(rows, passes, 0, 0)
                return 0
            reader = pa.RecordBatchReader.from_batches(schema, [])
            mode = ReplaceScope() if isinstance(mode, Replace) else mode

        return self.warehouse.write(
            self.table,
            reader,
            mode,
            add_columns=self.rules.add_columns,
            before_publish=lambda staged, replaced: self._approve(rows, passes, staged, replaced),
            record=(lambda: self._entries(rows, passes.tallies)) if self.entry else None,
            redoes=self.redoes,
        )

    def _approve(self, rows: Rows, passes: Passes, staged: int, replaced: int) -> None:
        read = sum(tally.rows_read for tally in passes.tallies.values())
        if read != staged + len(passes.rejected):
            raise CheckError(
                f"{read:,} rows were read from {rows.options}, but {staged:,} reached {self.table}"
            )
        if self.check:
            self.check(passes.tallies, staged, replaced)
        if isinstance(self.mode, Replace | ReplaceScope) and not self.rules.allow_empty and not rows.is_typed:
            blank = blank_parts(passes.tallies)
            if blank or (replaced and not staged):
                raise CheckError(
                    f"{listing(blank or [rows.options])} has no rows, so {self.table} is left as it was. "
                    "Set allow_empty=True to accept that"
                )
        if self.rules.reject_file:
            write_rejects(passes.rejected, self.rules.reject_file, keep_earlier=self.rules.delete_source)

    def _entries(self, rows: Rows, tallies: Mapping[Origin, Tally]) -> list[LedgerEntry]:
        assert self.entry
        if self.describe:
            return self.describe(tallies)
        if not rows.files:
            return [counted(self.entry, list(tallies.values()))]
        by_file = defaultdict(list)
        for origin, tally in tallies.items():
            by_file[origin.file].append(tally)
        return [counted(about(self.entry, file), by_file[file.url]) for file in rows.files]


def blank_parts(tallies: Mapping[Origin, Tally]) -> list[str]:
    """Name the files and archive members that have not even a header, as a failed export leaves them."""
    return [origin.name for origin, tally in tallies.items() if not tally.headers]
