"""One write to a table: stage the rows, check them, and publish them in one transaction."""

from __future__ import annotations

import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeAlias

import pyarrow as pa

from airflow_provider_edu.core.warehouses.columns import (
    Columns,
    Stage,
    by_name,
    declarations,
    names,
    same_shape,
)
from airflow_provider_edu.core.warehouses.conversions import converted, refuse_changes
from airflow_provider_edu.core.warehouses.incoming import Incoming
from airflow_provider_edu.core.warehouses.ledger import LedgerEntry
from airflow_provider_edu.core.warehouses.merging import Merger
from airflow_provider_edu.core.warehouses.modes import (
    Append,
    Merge,
    Mode,
    Replace,
    ReplaceScope,
    is_repeatable,
)
from airflow_provider_edu.core.warehouses.presence import refuse_present
from airflow_provider_edu.exceptions import ColumnMismatchError, ConfigurationError, WarehouseError, listing
from airflow_provider_edu.model import Query, Table

if TYPE_CHECKING:
    from airflow_provider_edu.core.warehouses.base import Warehouse

STAGE_PREFIX = "_edu_stage_"


class ServerRows(ABC):
    """Rows that the warehouse fetches by itself."""

    schema: pa.Schema

    @abstractmethod
    def fill(self, warehouse: Warehouse, stage: Stage) -> int:
        """Put the rows in an empty stage that has the columns of ``schema``, and return their number."""


Source: TypeAlias = pa.RecordBatchReader | Table | Query | ServerRows


@dataclass
class Write:
    """The steps of :meth:`Warehouse.write`, which describes the arguments."""

    warehouse: Warehouse
    table: Table
    mode: Mode
    add_columns: bool = False
    before_publish: Callable[[int, int], None] | None = None
    record: Callable[[], Sequence[LedgerEntry]] | None = None
    redoes: Sequence[LedgerEntry] = ()
    _stages: list[str] = field(default_factory=list, init=False)
    _has_entries: bool = field(default=False, init=False)
    _reads_itself: bool = field(default=False, init=False)

    def __post_init__(self) -> None:
        self.target = self.warehouse.identifier(self.table)
        self.ledger = self.warehouse.ledger(self.table)

    def run(self, source: Source) -> int:
        """Write the source's rows, and return their number."""
        warehouse = self.warehouse
        with self._session() as existing:
            if isinstance(source, Table | Query):
                query = self._select(source)
                self._reads_itself = self._has_entries and warehouse.reads(
                    getattr(source, "sql", query), self.table
                )
                stage = self.stage_query(query)
                self._check_names(stage.columns, existing)
            elif isinstance(source, ServerRows):
                stage = self._empty_stage(self._columns_for(source.schema, existing))
                stage.count = source.fill(warehouse, stage)
            else:
                rows = Incoming(source, warehouse.max_precision, warehouse.stores_nul)
                columns = self._columns_for(rows.schema, existing)
                if self._can_skip_stage(columns, existing):
                    return self._write_directly(rows, columns, existing)
                stage = self._empty_stage(columns)
                warehouse.load(stage.table, list(columns.values()), rows)
                stage.count = rows.count
            self._publish(stage, existing)
            return stage.count

    @contextmanager
    def _session(self) -> Iterator[Columns]:
        """Get ready to write, yield the table's columns, and leave no stage behind."""
        warehouse = self.warehouse
        if warehouse.in_transaction:
            raise ConfigurationError("A write is a transaction of its own, and can't be part of another")
        if not (self.record and self.ledger.exists()):
            warehouse.create_schema(self.table.metadata)
            if self.record:
                self.ledger.create()
        with ExitStack() as stack:
            if warehouse.writes_in_one_transaction:
                stack.enter_context(warehouse.transaction())
                warehouse.lock(self.table, None)
            try:
                if not (existing := warehouse.columns_of(self.table)):
                    self.ledger.forget()
                self._has_entries = bool(existing) and self.ledger.has_entries()
                yield existing
            except BaseException:
                if not warehouse.in_transaction:
                    with suppress(WarehouseError):
                        self._drop_stages()
                raise
            self._drop_stages()

    def _drop_stages(self) -> None:
        for stage in self._stages:
            self.warehouse.run(f"DROP TABLE IF EXISTS {stage}")

    def _select(self, source: Table | Query) -> str:
        if isinstance(source, Table):
            return f"SELECT * FROM {self.warehouse.identifier(source)}"
        *setup, query = self.warehouse.syntax.split(source.sql) or [""]
        if not query:
            raise ConfigurationError(f"The query for {self.table} is empty")
        for statement in setup:
            self.warehouse.execute(statement, source.parameters)
        return self.warehouse.syntax.bind(query, source.parameters)

    def _columns_for(self, schema: pa.Schema, existing: Columns) -> Columns:
        columns = by_name(map(self.warehouse.column_for, schema))
        self._check_names(columns, existing)
        return columns

    def _check_names(self, columns: Columns, existing: Columns) -> None:
        warehouse, mode = self.warehouse, self.mode
        width = len(columns if isinstance(mode, Replace) else existing | columns)
        if not columns:
            raise ConfigurationError(f"The rows for {self.table} have no columns")
        if warehouse.max_columns and width > warehouse.max_columns:
            raise ConfigurationError(
                f"{self.table} would have {width:,} columns, over the limit of {warehouse.max_columns:,}"
            )
        if isinstance(mode, Merge):
            Merger.check_names(mode, columns)
        if isinstance(mode, ReplaceScope) and (
            unknown := [name for name in mode.scope if name.lower() not in existing | columns]
        ):
            raise ConfigurationError(f"The scope names columns that {self.table} lacks: {listing(unknown)}")
        if existing and not self.add_columns and not isinstance(mode, Replace):
            expected = [key for key in existing if key in columns or not isinstance(mode, Merge)]
            if set(expected) != set(columns):
                advice = "Set add_columns=True to add the new ones and leave the missing ones null."
                raise ColumnMismatchError(f"The rows for {self.table}", expected, list(columns), advice)

    def _can_skip_stage(self, columns: Columns, existing: Columns) -> bool:
        """Tell whether the transaction can be the stage, so that rows are written once."""
        if not self.warehouse.writes_in_one_transaction or isinstance(self.mode, Merge) or self.redoes:
            return False
        return not existing or (
            not isinstance(self.mode, Replace)
            and all(key in existing and column.has_type_of(existing[key]) for key, column in columns.items())
        )

    def _write_directly(self, rows: Incoming, columns: Columns, existing: Columns) -> int:
        replaced, was_emptied = self._count_replaced(existing), self._was_emptied()
        if existing:
            self._delete_replaced(existing)
        else:
            self.warehouse.create(self.table, columns)
        self.warehouse.load(self.table, [(existing or columns)[key] for key in columns], rows)
        self._note(self._approve(rows.count, replaced), was_emptied)
        return rows.count

    def _create_stage(self, definition: str) -> Table:
        name = STAGE_PREFIX + uuid.uuid4().hex
        table, kind = self.warehouse.stage_for(self.table, name, may_replace=isinstance(self.mode, Replace))
        self.warehouse.run(f"CREATE {kind} {self.warehouse.identifier(table)} {definition}")
        self._stages.append(self.warehouse.identifier(table))
        return table

    def _empty_stage(self, columns: Columns) -> Stage:
        table = self._create_stage(f"({declarations(columns.values())})")
        return Stage(table, self.warehouse.identifier(table), columns, 0)

    def stage_query(self, query: str) -> Stage:
        """Stage the rows of a query."""
        table = self._create_stage(f"AS\n{query}")
        sql = self.warehouse.identifier(table)
        return Stage(table, sql, self.warehouse.columns_of(table), self.warehouse.count(sql))

    def _publish(self, stage: Stage, existing: Columns) -> None:
        """Check the staged rows, shape the table, and then change its rows in one transaction."""
        warehouse, mode = self.warehouse, self.mode
        if self.redoes and not is_repeatable(mode):
            rows = f"({converted(warehouse, stage, stage.columns | existing)}) AS s"
            refuse_present(warehouse, self.table, rows, stage.columns, self.redoes)
        entries = self._approve(stage.count, self._count_replaced(existing))
        if isinstance(mode, Replace):
            self._replace(stage, existing, entries)
            return
        if self.add_columns:
            existing = warehouse.widen(self.table, existing, stage)
        columns = stage.columns | existing
        refuse_changes(warehouse, stage, columns, str(self.table))
        merger = Merger(self, mode, stage, columns) if isinstance(mode, Merge) else None
        if columns.keys() != existing.keys():
            columns = self._extend(stage, existing)
        with self._publishing(entries):
            if merger:
                merger.merge()
            else:
                self._delete_replaced(columns)
                self._insert(stage, columns)

    def _replace(self, stage: Stage, existing: Columns, entries: Sequence[LedgerEntry]) -> None:
        warehouse = self.warehouse
        if warehouse.writes_in_one_transaction:
            with self._publishing(entries):
                warehouse.replace(self.table, existing, stage)
            return
        if not existing:
            self.warehouse.create(self.table, stage.columns)
        with self._publishing(entries):
            existing = warehouse.columns_of(self.table)  # Another replace may have come first.
            if same_shape(stage.columns, existing):
                self._delete_replaced(existing)
                self._insert(stage, existing)
            else:
                warehouse.replace(self.table, existing, stage)

    def _extend(self, stage: Stage, existing: Columns) -> Columns:
        """Create the table or its new columns, and return what it has then."""
        known = set(existing)
        if not existing:
            self.warehouse.create(self.table, stage.columns)
            existing = self.warehouse.columns_of(self.table)  # Another load may have been first.
            self._check_names(stage.columns, existing)
        for key, column in stage.columns.items():
            if key not in existing:
                self.warehouse.add_column(self.table, column)
        columns = self.warehouse.columns_of(self.table)
        raced = {key: column for key, column in columns.items() if key not in known}
        refuse_changes(self.warehouse, stage, raced, str(self.table))
        return columns

    def _approve(self, staged: int, replaced: int) -> Sequence[LedgerEntry]:
        if self.before_publish:
            self.before_publish(staged, replaced)
        entries = self.record() if self.record else []
        self.ledger.refuse_repeat(entries)
        return entries

    @contextmanager
    def _publishing(self, entries: Sequence[LedgerEntry]) -> Iterator[None]:
        with self.warehouse.transaction():
            if not self.warehouse.writes_in_one_transaction:
                self.warehouse.lock(self.table, self.ledger.table if entries or self._has_entries else None)
                self.ledger.refuse_repeat(entries)
            was_emptied = self._was_emptied()
            yield
            self._note(entries, was_emptied)

    def _was_emptied(self) -> bool:
        return self._has_entries and not self.warehouse.any_in(self.target)

    def _note(self, entries: Sequence[LedgerEntry], was_emptied: bool) -> None:
        """Add the entries, and void those whose rows are gone, so that a cleared task loads again."""
        # A table that is rebuilt from itself, as to remove repeats, still has the rows of its loads.
        replaces_all = self.mode in (Replace(), ReplaceScope()) and not self._reads_itself
        if self._has_entries and replaces_all and not entries:
            self.ledger.void()
        elif was_emptied:
            self.ledger.void_emptied()
        self.ledger.remove(self.redoes)
        self.ledger.add(entries)

    def _insert(self, stage: Stage, columns: Columns) -> None:
        into = names(columns[key] for key in stage.columns)
        self.warehouse.run(f"INSERT INTO {self.target} ({into}) {converted(self.warehouse, stage, columns)}")

    def _replaced(self, columns: Columns) -> str | None:
        """Spell the rows that make way, as a FROM clause."""
        if not columns or isinstance(self.mode, Append | Merge):
            return None
        mode = self.mode if isinstance(self.mode, ReplaceScope) else ReplaceScope()
        if any(name.lower() not in columns for name in mode.scope):
            return None
        return self.warehouse.rows_in(self.table, columns, mode)

    def _count_replaced(self, columns: Columns) -> int:
        rows = self._replaced(columns)
        return self.warehouse.count(rows) if rows and self.before_publish else 0

    def _delete_replaced(self, columns: Columns) -> None:
        if rows := self._replaced(columns):
            self.warehouse.run(f"DELETE FROM {rows}")
