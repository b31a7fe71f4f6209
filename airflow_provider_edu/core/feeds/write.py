"""Checks a feed's new files and writes them to its table and its lake."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import chain

import pyarrow as pa

from airflow_provider_edu.core.copying import copy_files
from airflow_provider_edu.core.feeds import checks
from airflow_provider_edu.core.feeds.shaping import RawTable, Scoped, typed_scope
from airflow_provider_edu.core.feeds.spec import FeedSpec
from airflow_provider_edu.core.files import open_files
from airflow_provider_edu.core.publishing import Publication, Rules, blank_parts
from airflow_provider_edu.core.receipts import counted
from airflow_provider_edu.core.records.chunk import Origin
from airflow_provider_edu.core.records.names import column_name
from airflow_provider_edu.core.records.options import by_column
from airflow_provider_edu.core.records.passes import Tally
from airflow_provider_edu.core.records.rows import Rows
from airflow_provider_edu.core.records.shapes import Shape
from airflow_provider_edu.core.records.types import parse_type
from airflow_provider_edu.core.stores import split_address
from airflow_provider_edu.core.stores.base import LocalFile
from airflow_provider_edu.core.warehouses.base import Warehouse
from airflow_provider_edu.core.warehouses.ledger import LedgerEntry
from airflow_provider_edu.core.warehouses.modes import Append, Merge, Mode, ReplaceScope
from airflow_provider_edu.exceptions import ConfigurationError, ServiceError
from airflow_provider_edu.model import File

# Whichever district is loaded first, its code must not make the column a number.
_SCOPE_TYPES = {"tenant_code": pa.string()}
_RAW_SCOPE_TYPES = {"api_year": pa.int64(), "name": pa.string()}


class LakeError(ServiceError):
    """Files could not be copied to a feed's lake."""


@dataclass(frozen=True)
class Delivery:
    """
    What a run has to load.

    :param rows: The rows, after any transform.
    :param names: The path below the lake's folder of each file of ``rows``.
    :param records: The source's files, with their entries for the ledger.
    """

    rows: Rows
    names: Sequence[str]
    records: Mapping[LocalFile, LedgerEntry]


@dataclass
class FeedWrite:
    """One write of a feed. :class:`~airflow_provider_edu.core.feeds.run.FeedRun` describes the arguments."""

    feed: FeedSpec
    warehouse: Warehouse
    entry: LedgerEntry
    delivery: Delivery
    pulled_at: datetime
    accept: bool

    def run(self) -> None:
        feed = self.feed
        # The table serves other feeds too, so its columns are never the measure: the last load's are.
        rules = Rules(
            add_columns=True,
            allow_empty=True,
            max_rejected=feed.max_rejected,
            reject_file=feed.reject_file,
            normalize_sep=None if self._is_raw else "_",
            delete_source=feed.delete_source,
        )
        publication = Publication(
            self.warehouse, feed.target, Append(), rules, self.entry, self._entries, self._approve
        )
        existing = publication.existing
        scope = typed_scope(self.entry.scope, self._scope_types(existing))
        publication.mode = self._mode({name: value.as_py() for name, value in scope.items()})
        self._check_order(existing)
        self._known = self._last_columns()
        shape: Shape
        if self._is_raw:
            shape = RawTable(scope, feed.name, self.pulled_at, self._filenames(), existing and existing.names)
        else:
            shape = Scoped(publication.columns(self.delivery.rows.options), scope)
        publication.run(self.delivery.rows, shape)

    def _scope_types(self, existing: pa.Schema | None) -> dict[str, pa.DataType]:
        usual = _SCOPE_TYPES | (_RAW_SCOPE_TYPES if self._is_raw else {})
        asked_for = {column_name(name): parse_type(each) for name, each in self.feed.types.items()}
        return usual | asked_for | {column.name.lower(): column.type for column in existing or ()}

    def _mode(self, scope: Mapping[str, object]) -> Mode:
        feed = self.feed
        if feed.mode == "merge":
            keys = dict.fromkeys([*scope, *map(column_name, feed.keys)])
            return Merge(list(keys), newest_by=feed.newest_by and column_name(feed.newest_by))
        return ReplaceScope(scope) if feed.mode == "replace" else Append()

    def _check_order(self, existing: pa.Schema | None) -> None:
        """Refuse to find the newest row by text that nobody asked for: "9/30" sorts after "10/15"."""
        if not self.feed.newest_by:
            return
        name = column_name(self.feed.newest_by)
        asked_for = {
            column_name(key): each for key, each in by_column(self.delivery.rows.options.types).items()
        }
        stored = existing.field(name).type if existing and name in existing.names else None
        wanted = parse_type(asked_for[name]) if name in asked_for else None
        if (stored or wanted or pa.string()) == pa.string() != wanted:
            raise ConfigurationError(
                f"newest_by would compare {name} as text. Give it a type in types, "
                f"and in {self.feed.target} if that exists"
            )

    def _filenames(self) -> dict[str, str]:
        """Return each file's path in the lake, as a warehouse's stage on the lake would give it."""
        if not self.feed.lake:
            return {}
        scheme, _, folder = split_address(self.feed.lake)
        folder = folder.lstrip("/") if scheme == "s3" else self.feed.lake.path
        return {
            file.url: folder + name
            for file, name in zip(self.delivery.rows.files, self.delivery.names, strict=True)
        }

    def _last_columns(self) -> list[Sequence[str]]:
        """Return the columns of each file loaded last for this scope or, for a new scope, for any."""
        ledger = self.warehouse.ledger(self.feed.target)
        for scope in (self.entry.scope, None):
            if found := [entry.columns for entry in ledger.last_load(self.feed.name, scope) if entry.columns]:
                return found
        return []

    def _approve(self, tallies: Mapping[Origin, Tally], staged: int, replaced: int) -> None:
        feed = self.feed
        if not self.accept:
            filled = {origin.name: tally for origin, tally in tallies.items() if tally.headers}
            checks.check_expected_columns(feed, {name: tally.columns() for name, tally in filled.items()})
            if feed.check_columns:
                self._check_drift(filled)
            if feed.mode == "replace":
                if replaced:
                    checks.check_own_rows(
                        feed, self.warehouse.ledger(feed.target).last_feeds(self.entry.scope)
                    )
                checks.check_row_count(feed, str(feed.source), blank_parts(tallies), staged, replaced)
        if feed.lake:
            self._keep_in_lake(feed.lake)

    def _check_drift(self, tallies: Mapping[str, Tally]) -> None:
        columns, known = {name: tally.labels(self._is_raw) for name, tally in tallies.items()}, self._known
        if any(tally.is_keyed for tally in tallies.values()):
            # A record may leave a key out, so only all of a load's keys together tell anything.
            columns, known = (
                {str(self.feed.source): _union(columns.values())},
                [_union(known)] if known else [],
            )
        checks.check_drift(columns, known)

    @property
    def _is_raw(self) -> bool:
        return self.feed.shape == "raw"

    def _keep_in_lake(self, lake: File) -> None:
        """Copy before the commit, so that the lake has whatever the table has."""
        first, name = self.delivery.rows.files[0], self.delivery.names[0]
        wanted = {str(file.path) for file in self.delivery.rows.files}
        try:
            with open_files(File(str(first.path).removesuffix(name))) as files:
                copy_files(files.only(entry for entry in files.entries if entry.path in wanted), lake)
        except ServiceError as error:
            raise LakeError(str(error)) from error

    def _entries(self, tallies: Mapping[Origin, Tally]) -> list[LedgerEntry]:
        records = {file.url: record for file, record in self.delivery.records.items()}
        if records.keys() == {origin.name for origin in tallies}:
            return [counted(records[origin.name], [tally], self._is_raw) for origin, tally in tallies.items()]
        # A transform's outputs and an archive's members are not the files, so they get entries of their own.
        return [
            *records.values(),
            *(counted(self.entry, [tally], self._is_raw) for tally in tallies.values()),
        ]


def _union(lists: Iterable[Sequence[str]]) -> list[str]:
    return list(dict.fromkeys(chain.from_iterable(lists)))
