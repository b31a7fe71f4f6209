"""Loads any source of rows into a table, once however often it is tried."""

from __future__ import annotations

import logging
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from airflow_provider_edu.core.files import FileSet, check_deletable
from airflow_provider_edu.core.publishing import Publication, Rules
from airflow_provider_edu.core.reading import Source, fetched_rows, open_data_files, open_rows, required
from airflow_provider_edu.core.receipts import (
    LoadResult,
    digest,
    earlier_elsewhere,
    is_as_recorded,
    is_cleared_since,
    without_old_versions,
)
from airflow_provider_edu.core.records.rows import Rows
from airflow_provider_edu.core.task import load_id_in_task, run_id
from airflow_provider_edu.core.warehouses import open_warehouse
from airflow_provider_edu.core.warehouses.ledger import AlreadyLoaded, LedgerEntry
from airflow_provider_edu.core.warehouses.modes import Append, Mode, Replace, ReplaceScope
from airflow_provider_edu.exceptions import CheckError, ConfigurationError, NotFoundError, listing
from airflow_provider_edu.model import File, Query, Table

log = logging.getLogger(__name__)

_MODES: dict[str, Mode] = {"replace": Replace(), "append": Append(), "truncate": ReplaceScope()}


def load(
    source: Source,
    target: Table,
    *,
    if_exists: str | Mode = "replace",
    add_columns: bool = False,
    allow_empty: bool = False,
    max_rejected: int = 0,
    reject_file: File | None = None,
    normalize_sep: str | None = "_",
    delete_source: bool = False,
    load_id: str | None = None,
    cursor: str | None = None,
) -> LoadResult:
    """
    Load rows into a table. If anything fails, the table is left as it was.

    :param source: Files in any store, a table, a query or Arrow data.
    :param target: The table, which is created if it is missing.
    :param if_exists: ``"replace"`` gives the table the source's rows and shape. ``"truncate"`` replaces the
        rows and keeps the columns. ``"append"`` adds the rows. A ``ReplaceScope`` or a ``Merge`` works too.
    :param add_columns: Whether new columns are added and missing ones left null, rather than refused.
    :param allow_empty: Whether a file without rows may empty the table.
    :param max_rejected: How many bad rows go to ``reject_file`` before one fails the load.
    :param reject_file: Where they go, each with its file, line and problem.
    :param normalize_sep: What joins the keys of nested JSON objects. With ``None`` they stay JSON.
    :param delete_source: Whether the files are deleted after the commit, if they haven't changed.
    :param load_id: What every try of this load has in common, so that a second one repeats nothing. Inside an
        Airflow task, an append or a load that deletes its source gets one by itself.
    :param cursor: How far an incremental source has been read, to be kept in the ledger with the rows.
    """
    mode = mode_of(if_exists)
    rules = Rules(add_columns, allow_empty, max_rejected, reject_file, normalize_sep, delete_source)
    if delete_source:
        if not isinstance(source, File):
            raise ConfigurationError("delete_source is for files")
        check_deletable(source)
    if isinstance(source, Table | Query):
        target = replace(target, conn_id=target.conn_id or source.conn_id)
        source = replace(source, conn_id=source.conn_id or target.conn_id)
    follows_own_code = False
    if not load_id and (isinstance(mode, Append) or delete_source or cursor is not None):
        load_id = load_id_in_task(source, target) or (uuid.uuid4().hex if cursor is not None else None)
        follows_own_code = isinstance(mode, Append)  # A retry runs that again too, and it may delete rows.
    entry = LedgerEntry(load_id, cursor=cursor, run_id=run_id()) if load_id else None

    if not isinstance(source, File):
        with open_warehouse(target.conn_id) as warehouse:
            return _load_rows(source, Publication(warehouse, target, mode, rules, entry), follows_own_code)
    with open_data_files(source, apart_from={"reject_file": reject_file}) as files:
        if delete_source and files.store.restores_old_versions and not isinstance(mode, Append):
            with open_warehouse(target.conn_id) as warehouse:
                files = without_old_versions(files, warehouse.ledger(target).history())
        # A retry may find that an earlier try has deleted every file.
        with (
            fetched_rows(files if entry and delete_source else required(files)) as rows,
            open_warehouse(target.conn_id) as warehouse,
        ):
            publication = Publication(warehouse, target, mode, rules, entry)
            if entry and isinstance(mode, Append):
                result = _append_files(files, rows, publication, follows_own_code)
            else:
                result = _load_files(files, rows, publication, publication.tries().earlier)
        if delete_source:
            files.delete()
        return result


def mode_of(if_exists: str | Mode) -> Mode:
    """Return the mode that a word stands for."""
    mode = _MODES.get(if_exists, if_exists) if isinstance(if_exists, str) else if_exists
    if not isinstance(mode, Mode):
        raise ConfigurationError(f"if_exists must be one of {listing(list(_MODES))}, not {if_exists!r}")
    return mode


def _redoing(publication: Publication, entries: Sequence[LedgerEntry]) -> Publication:
    """Return a publication that adds its rows only if they are gone, and the task was cleared to that end."""

    def refuse_to_guess(*_: object) -> None:
        raise CheckError(
            f"An earlier try of this task has added rows to {publication.table}, which has none of those "
            "of this try. If the task has deleted them, clear it. If they only differ, mark it as a success"
        )

    return replace(publication, redoes=entries, check=None if is_cleared_since(entries) else refuse_to_guess)


def _load_rows(source: Source, publication: Publication, follows_own_code: bool) -> LoadResult:
    if (tries := publication.tries()).earlier:
        if not (tries.is_cleared or follows_own_code):
            return _already_done(publication, tries.earlier)
        publication = _redoing(publication, tries.earlier)
    warehouse = publication.warehouse
    with suppress(AlreadyLoaded):
        if isinstance(source, Table | Query) and source.conn_id == warehouse.conn_id:
            return publication.run_in_place(source)
        with open_rows(source) as rows:
            return publication.run(rows)
    return _already_done(publication, publication.tries().earlier)


def _append_files(files: FileSet, rows: Rows, publication: Publication, follows_own_code: bool) -> LoadResult:
    """Append files. Those that the run has appended before go in again only if their rows are gone."""
    tries = publication.tries()
    own = {entry.path: entry for entry in tries.earlier}
    ledger = publication.warehouse.ledger(publication.table)
    known = earlier_elsewhere(ledger, tries, rows.files, follows_own_code)
    if tries.is_cleared or follows_own_code:
        known |= {file: own[file.url] for file in rows.files if file.url in own}
    if tries.is_cleared and not rows.files:
        raise NotFoundError(
            f"This task has loaded and deleted {listing(list(own))}, so it can't load them again. "
            f"Put them back, or mark it as a success if {publication.table} still has their rows"
        )
    if not known:
        return _load_files(files, rows, publication, tries.earlier)
    redoing = _redoing(publication, list(known.values()))
    try:
        result = redoing.run(rows.only(file for file in rows.files if file in known))
    except AlreadyLoaded:
        result = _already_done(publication, redoing.redoes)
    rest = rows.only(file for file in rows.files if file not in known)
    return _load_files(files, rest, publication, publication.tries().earlier) if rest.files else result


def _load_files(
    files: FileSet, rows: Rows, publication: Publication, earlier: Sequence[LedgerEntry]
) -> LoadResult:
    """Load what earlier tries haven't. Files can come and go between tries, so each is looked up."""
    recorded = {entry.path: entry for entry in earlier}
    new = [
        file
        for file in rows.files
        if not (record := recorded.get(file.url))
        or not (is_as_recorded(file.entry, record) or digest(file) == record.hash)
    ]
    # Any load but an append is safe to repeat, for as long as it has all its files.
    has_lost_files = publication.rules.delete_source and not recorded.keys() <= {
        file.url for file in rows.files
    }
    if earlier and (isinstance(publication.mode, Append) or has_lost_files):
        if not new:
            return _already_done(publication, earlier)
        if isinstance(publication.mode, Append):
            if changed := [file.url for file in new if file.url in recorded]:
                raise CheckError(
                    f"This run has already appended {listing(changed)} to {publication.table}, with other "
                    "contents. To append the new contents as well, start a new run"
                )
            rows = rows.only(new)
    required(files)
    try:
        return publication.run(rows)
    except AlreadyLoaded:
        return _load_files(files, rows, publication, publication.tries().earlier)


def _already_done(publication: Publication, earlier: Sequence[LedgerEntry]) -> LoadResult:
    log.warning(
        "An earlier try of this task has loaded %s. To load again, start a new run", publication.table
    )
    return LoadResult.of(earlier)
