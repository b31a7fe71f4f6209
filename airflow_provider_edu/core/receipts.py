"""What the ledger is told of a load, and what a later try or run concludes from it."""

from __future__ import annotations

import hashlib
import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from airflow_provider_edu.core.files import FileSet
from airflow_provider_edu.core.records.passes import Tally
from airflow_provider_edu.core.stores.base import Entry, LocalFile
from airflow_provider_edu.core.task import are_of_one_task, last_clearing, redone_since, run_id
from airflow_provider_edu.core.warehouses.base import Warehouse
from airflow_provider_edu.core.warehouses.ledger import Ledger, LedgerEntry
from airflow_provider_edu.model import Table

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LoadResult:
    """What a load did. Rows read equal rows loaded plus rows rejected."""

    rows_read: int = 0
    rows_loaded: int = 0
    rows_rejected: int = 0

    @classmethod
    def of(cls, entries: Sequence[LedgerEntry]) -> LoadResult:
        """Add up a load's entries in the ledger."""
        return cls(*(sum(getattr(entry, name) for entry in entries) for name in vars(cls())))


def about(entry: LedgerEntry, file: LocalFile) -> LedgerEntry:
    """Return an entry that is about a file."""
    listed = file.entry
    marks = {"size": listed.size, "modified": listed.modified, "version": listed.version}
    return replace(entry, path=file.url, hash=digest(file), **marks)  # type: ignore[arg-type]


def counted(entry: LedgerEntry, tallies: Iterable[Tally], as_written: bool = False) -> LedgerEntry:
    """Return an entry with the rows and columns that were read."""
    tallies = list(tallies)
    read, rejected = sum(each.rows_read for each in tallies), sum(each.rows_rejected for each in tallies)
    columns = list(dict.fromkeys(chain.from_iterable(each.labels(as_written) for each in tallies)))
    return replace(
        entry, rows_read=read, rows_loaded=read - rejected, rows_rejected=rejected, columns=columns
    )


def digest(file: LocalFile) -> str:
    """Return the hash that the ledger keeps of a file."""
    with file.path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def is_as_recorded(entry: Entry, record: LedgerEntry) -> bool:
    """Tell from a listing alone that a file is the one that the ledger has."""
    listed = (entry.size, entry.modified, entry.version)
    return bool(entry.modified or entry.version) and listed == (record.size, record.modified, record.version)


@dataclass(frozen=True)
class Tries:
    """
    What the ledger has of a load.

    :param earlier: What earlier tries have committed.
    :param entry: The load's entry, with an id that is still free.
    """

    earlier: Sequence[LedgerEntry] = ()
    entry: LedgerEntry | None = None

    @property
    def is_cleared(self) -> bool:
        """Whether its task has been cleared since, so that the tasks before it may have deleted its rows."""
        return is_cleared_since(self.earlier)

    @classmethod
    def of(cls, warehouse: Warehouse, table: Table, entry: LedgerEntry | None) -> Tries:
        """Look a load up, if it has an entry."""
        if not entry:
            return cls()
        found, first_id = warehouse.ledger(table).tries(entry.load_id), entry.load_id.partition("#")[0]
        # Numbering past the tries before a clearing tells a retry that this try came after it.
        number = max(_last_number(found), last_clearing()[0]) + 1
        free = replace(entry, load_id=f"{first_id}#{number}" if number > 1 else first_id)
        return cls(standing(warehouse, table, found), free)


def _last_number(entries: Sequence[LedgerEntry]) -> int:
    return max((int(entry.load_id.partition("#")[2] or 1) for entry in entries), default=0)


def is_cleared_since(entries: Sequence[LedgerEntry]) -> bool:
    """Tell whether the running task has been cleared since its run made these entries."""
    cleared_at_try, started = last_clearing()
    if not entries or any(entry.run_id != run_id() for entry in entries):
        return False
    # A run that is deleted and made again has its old id, and counts its tries from the start.
    is_remade = started and all(entry.loaded_at and entry.loaded_at < started for entry in entries)
    return bool(is_remade or _last_number(entries) <= cleared_at_try)


def earlier_elsewhere(
    ledger: Ledger, tries: Tries, files: Sequence[LocalFile], follows_own_code: bool
) -> dict[LocalFile, LedgerEntry]:
    """Return the files that the task has loaded under another name or load id, with their entries."""
    if not (tries.entry and (since := redone_since()) and (run := run_id())):
        return {}
    urls, own = {file.url for file in files}, {entry.path for entry in tries.earlier}

    def stands_for(entry: LedgerEntry, file: LocalFile) -> bool:
        if entry.path in own:  # A fresh download may have another name.
            return entry.path not in urls
        if follows_own_code:  # Its temporary folder is new on each try.
            return "://" not in str(entry.path) and not Path(str(entry.path)).exists()
        return entry.path == file.url  # It has moved to another mapped instance.

    by_hash = defaultdict(list)
    for entry in ledger.of_run(run):
        if (
            are_of_one_task(entry.load_id, tries.entry.load_id)
            and entry.loaded_at
            and entry.loaded_at < since
        ):
            by_hash[entry.hash].append(entry)
    unknown = [file for file in files if by_hash and file.url not in own]
    return {file: entry for file in unknown for entry in by_hash[digest(file)] if stands_for(entry, file)}


def standing(warehouse: Warehouse, table: Table, entries: list[LedgerEntry]) -> list[LedgerEntry]:
    """Return one scope's entries, unless it has been emptied since, as a cleared run's first task may do."""
    is_void = LoadResult.of(entries).rows_loaded and not warehouse.has_rows(table, entries[0].scope)
    return [] if is_void else entries


def without_old_versions(files: FileSet, history: Sequence[LedgerEntry]) -> FileSet:
    """Leave out older versions of loaded files, which must not undo the newer."""
    loaded = {entry.path: entry.modified for entry in history if entry.modified}
    old = {e for e in files.entries if e.modified and e.modified < loaded.get(files.url(e), e.modified)}
    for entry in old:
        log.warning("Leaving %s, which is older than the version that was loaded", files.url(entry))
    return files.only(set(files.entries) - old)
