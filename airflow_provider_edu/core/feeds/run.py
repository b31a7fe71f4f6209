"""One run of a feed."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from airflow_provider_edu.core.feeds import checks
from airflow_provider_edu.core.feeds.spec import FeedSpec
from airflow_provider_edu.core.feeds.transforming import transformed
from airflow_provider_edu.core.feeds.write import Delivery, FeedWrite
from airflow_provider_edu.core.files import FileSet, check_deletable, open_files
from airflow_provider_edu.core.publishing import (
    LoadResult,
    Publication,
    about,
    is_as_recorded,
)
from airflow_provider_edu.core.reading import layout_of
from airflow_provider_edu.core.records.names import column_name
from airflow_provider_edu.core.records.rows import Rows
from airflow_provider_edu.core.scratch import scratch_folder
from airflow_provider_edu.core.stores.base import Entry, LocalFile
from airflow_provider_edu.core.warehouses import open_warehouse
from airflow_provider_edu.core.warehouses.base import Warehouse
from airflow_provider_edu.core.warehouses.ledger import AlreadyLoaded, LedgerEntry
from airflow_provider_edu.core.warehouses.modes import Append
from airflow_provider_edu.exceptions import CheckError, listing
from airflow_provider_edu.model import File

log = logging.getLogger(__name__)


@dataclass
class FeedRun:
    """
    Loads what is new of a feed's files.

    :param feed: The feed.
    :param load_id: What every try of this run has in common.
    :param pulled_at: The run's time, for the raw table.
    :param run_id: The DAG run, for the ledger.
    :param waiting_since: When files were first due, for a feed that has never had one.
    :param force: Whether files are loaded even if they are unchanged.
    :param accept: Whether the checks are waived.
    """

    feed: FeedSpec
    load_id: str
    pulled_at: datetime
    run_id: str | None = None
    waiting_since: datetime | None = None
    force: bool = False
    accept: bool = False

    def __post_init__(self) -> None:
        self._scope = {column_name(name): value for name, value in self.feed.scope.items()}
        self._entry = LedgerEntry(self.load_id, feed=self.feed.name, scope=self._scope, run_id=self.run_id)

    def run(self) -> LoadResult | None:
        """Return what this run has loaded, in this try or an earlier one, or None if nothing was new."""
        feed = self.feed
        if feed.delete_source:
            check_deletable(feed.source)
        with open_files(feed.source, or_folder=True) as files, scratch_folder() as scratch:
            # The warehouse is not held during the download, as DuckDB would keep other feeds waiting.
            with open_warehouse(feed.target.conn_id) as warehouse:
                publication = Publication(warehouse, feed.target, Append(), entry=self._entry)
                earlier = publication.earlier_tries()
                history = publication.standing(self._history(warehouse))
                files = self._without_old_versions(files, warehouse)
            self._entry = publication.entry or self._entry
            loaded = {entry.path: entry for entry in (earlier if self.force else history) if entry.path}
            new, records = self._new_files(files, loaded, scratch)
            if new.entries:
                earlier += self._load(new, records, scratch)
            elif not earlier:
                times = [
                    *(entry.loaded_at for entry in history),
                    *(entry.modified for entry in files.entries),
                ]
                checks.check_not_overdue(
                    feed, files.address, max(filter(None, times), default=self.waiting_since)
                )
            if feed.delete_source:
                files.delete()
        return LoadResult.of(earlier) if earlier else None

    def _history(self, warehouse: Warehouse) -> list[LedgerEntry]:
        """Return the entries whose rows the table holds."""
        ledger = warehouse.ledger(self.feed.target)
        return (ledger.last_load if self.feed.mode == "replace" else ledger.history)(
            self.feed.name, self._scope
        )

    def _without_old_versions(self, files: FileSet, warehouse: Warehouse) -> FileSet:
        """Once a file is deleted, ShareFile shows its older version, which must not undo the newer one."""
        if files.store.scheme != "sharefile" or not self.feed.delete_source or self.feed.mode == "append":
            return files
        history = warehouse.ledger(self.feed.target).history(self.feed.name, self._scope)
        loaded = {entry.path: entry.modified for entry in history if entry.modified}
        old = {e for e in files.entries if e.modified and e.modified < loaded.get(files.url(e), e.modified)}
        for entry in old:
            log.warning("Leaving %s, which is older than the version that was loaded", files.url(entry))
        return files.only(set(files.entries) - old)

    def _new_files(
        self, files: FileSet, loaded: Mapping[str, LedgerEntry], scratch: Path
    ) -> tuple[FileSet, dict[LocalFile, LedgerEntry]]:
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
        return files.only(file.entry for file in new), dict(
            sorted(new.items(), key=lambda item: item[0].entry.path)
        )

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
                options = File(options.path, types=options.types, date_format=options.date_format)
        asked_for = options.types if isinstance(options.types, Mapping) else {}
        options = replace(options, types={"*": "text", **asked_for, **feed.types})
        delivery = Delivery(Rows.from_files(local, options, layout_of(options)), names, records)
        with open_warehouse(feed.target.conn_id) as warehouse:
            with suppress(AlreadyLoaded):  # A try that was taken for dead has got there first.
                FeedWrite(feed, warehouse, self._entry, delivery, self.pulled_at, self.accept).run()
            return warehouse.ledger(feed.target).find(self._entry.load_id)
