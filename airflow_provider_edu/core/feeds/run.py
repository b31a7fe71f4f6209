"""One run of a feed."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any

from airflow_provider_edu.core.feeds import checks
from airflow_provider_edu.core.feeds.spec import FeedSpec
from airflow_provider_edu.core.feeds.transforming import transformed
from airflow_provider_edu.core.feeds.write import Delivery, FeedWrite
from airflow_provider_edu.core.files import FileSet, check_deletable, open_files
from airflow_provider_edu.core.reading import layout_of, open_data_files
from airflow_provider_edu.core.receipts import (
    LoadResult,
    about,
    is_as_recorded,
    standing,
    without_old_versions,
)
from airflow_provider_edu.core.records.names import column_name
from airflow_provider_edu.core.records.options import by_column
from airflow_provider_edu.core.records.rows import Rows
from airflow_provider_edu.core.scratch import scratch_folder
from airflow_provider_edu.core.stores.base import Entry, LocalFile
from airflow_provider_edu.core.warehouses import open_warehouse
from airflow_provider_edu.core.warehouses.ledger import AlreadyLoaded, Ledger, LedgerEntry
from airflow_provider_edu.exceptions import CheckError, listing
from airflow_provider_edu.model import File


@dataclass
class FeedRun:
    """
    Loads what is new of a feed's files.

    :param feed: The feed.
    :param run_id: The DAG run, which every try has in common.
    :param pulled_at: The run's time, for the raw table.
    :param waiting_since: When files were first due, for a feed that has never had one.
    :param force: Whether files are loaded even if they are unchanged.
    :param accept: Whether the checks are waived.
    """

    feed: FeedSpec
    run_id: str
    pulled_at: datetime
    waiting_since: datetime | None = None
    force: bool = False
    accept: bool = False

    def __post_init__(self) -> None:
        self._scope = {column_name(name): value for name, value in self.feed.scope.items()}

    def run(self) -> LoadResult | None:
        """Return what this run has loaded, in this try or an earlier one, or None if nothing was new."""
        if self.feed.delete_source:
            check_deletable(self.feed.source)
        while True:
            with suppress(AlreadyLoaded):  # Another run was first, so what is new has to be worked out again.
                return self._attempt()

    def _attempt(self) -> LoadResult | None:
        feed, outputs = self.feed, {"lake": self.feed.lake, "reject_file": self.feed.reject_file}
        with open_data_files(feed.source, outputs, or_folder=True) as files, scratch_folder() as scratch:
            # The warehouse is not held during the download, as DuckDB would keep other feeds waiting.
            with open_warehouse(feed.target.conn_id) as warehouse:
                ledger = warehouse.ledger(feed.target)
                self._entry = self._next_entry(ledger)
                held = (ledger.last_load if feed.mode == "replace" else ledger.history)(
                    feed.name, self._scope
                )
                held = standing(warehouse, feed.target, held)
                # In a raw table the latest pull wins, so only a plain append can take versions in any order.
                has_order = feed.mode != "append" or feed.shape == "raw"
                if feed.delete_source and files.store.restores_old_versions and has_order:
                    files = without_old_versions(files, ledger.history(feed.name, self._scope))
            own = [entry for entry in held if entry.run_id == self.run_id]
            loaded = {entry.path: entry for entry in (own if self.force else held) if entry.path}
            if records := self._new_files(files, loaded, scratch):
                new = self._load(files.only(file.entry for file in records), records, scratch)
                own = new if feed.mode == "replace" else own + new
            elif not own:
                times = [entry.loaded_at for entry in held] + [entry.modified for entry in files.entries]
                last_seen = max(filter(None, times), default=self.waiting_since)
                checks.check_not_overdue(feed, files.address, last_seen)
            if feed.delete_source:
                files.delete()
        return LoadResult.of(own) if own else None

    def _next_entry(self, ledger: Ledger) -> LedgerEntry:
        """Number a feed's loads, so that of two runs that start from the same one only one can publish."""
        last = ledger.last_load(self.feed.name, self._scope)
        whose = json.dumps(
            [self.feed.name, sorted((name, str(value)) for name, value in self._scope.items())]
        )
        numbers = count(int(last[0].load_id.partition("#")[2] or 0) + 1 if last else 1)
        ids = (f"{hashlib.sha256(whose.encode()).hexdigest()[:32]}#{number}" for number in numbers)
        load_id = next(each for each in ids if not ledger.find(each))  # Workers' clocks may differ.
        return LedgerEntry(load_id, feed=self.feed.name, scope=self._scope, run_id=self.run_id)

    def _new_files(
        self, files: FileSet, loaded: Mapping[str, LedgerEntry], scratch: Path
    ) -> dict[LocalFile, LedgerEntry]:
        """Download and return the files to load. Those that the listing shows unchanged cost no download."""

        def fetch(entries: Sequence[Entry]) -> dict[LocalFile, LedgerEntry]:
            return {file: about(self._entry, file) for file in files.only(entries).fetch(scratch / "source")}

        urls = {entry: files.url(entry) for entry in files.entries}
        records = fetch(
            [e for e, url in urls.items() if url not in loaded or not is_as_recorded(e, loaded[url])]
        )
        new = {
            file: r
            for file, r in records.items()
            if file.url not in loaded or r.hash != loaded[file.url].hash
        }
        if self.feed.max_new_files is not None and len(new) > self.feed.max_new_files and not self.accept:
            raise CheckError(
                f"{files.address} has {len(new)} new files, and may have {self.feed.max_new_files}: "
                f"{listing([file.url for file in new])}"
            )
        if self.feed.mode == "replace":
            # Files that a feed deletes go one by one, so what is left of them is no new set.
            has_lost_files = not loaded.keys() <= set(urls.values()) and (
                records or not self.feed.delete_source
            )
            if new or has_lost_files:
                new = records | fetch(list(urls.keys() - {file.entry for file in records}))
        return dict(sorted(new.items(), key=lambda item: item[0].entry.path))

    def _load(
        self, files: FileSet, records: Mapping[LocalFile, LedgerEntry], scratch: Path
    ) -> list[LedgerEntry]:
        feed, local = self.feed, list(records)
        options, names = feed.source, list(files.names().values())
        if transform := feed.transform:
            folder = transformed(files, {file.entry: file for file in records}, transform, scratch)
            if transform.command:
                with open_files(File(f"{folder}/")) as outputs:
                    names = list(outputs.names().values())
                    local = [LocalFile(name, folder / name, entry) for entry, name in outputs.names().items()]
                if not local:
                    raise CheckError(f"The transform script wrote no file for {files.address}")
                kept: dict[str, Any] = {"types": options.types, "date_format": options.date_format}
                options = File(options.path, **kept | dict(transform.file_options))
        options = replace(options, types={"*": "text", **by_column(options.types), **feed.types})
        delivery = Delivery(Rows.from_files(local, options, layout_of(options)), names, records)
        with open_warehouse(feed.target.conn_id) as warehouse:
            FeedWrite(feed, warehouse, self._entry, delivery, self.pulled_at, self.accept).run()
            return warehouse.ledger(feed.target).find(self._entry.load_id)
