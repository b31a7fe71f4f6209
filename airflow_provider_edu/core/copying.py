"""Copies and moves files from any store to any other."""

import logging
import posixpath
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from itertools import compress
from typing import Any

from airflow_provider_edu.core.files import FileSet, check_deletable
from airflow_provider_edu.core.progress import Progress
from airflow_provider_edu.core.stores import open_store, split_address
from airflow_provider_edu.core.stores.base import Entry, Store, chunks_of, spooled
from airflow_provider_edu.core.stores.matching import find, is_folder
from airflow_provider_edu.core.stores.parallel import in_parallel
from airflow_provider_edu.core.versions import delete_moved, without_superseded
from airflow_provider_edu.exceptions import (
    AccessDeniedError,
    AlreadyExistsError,
    ConfigurationError,
    listing,
)
from airflow_provider_edu.hooks.retrying import retry
from airflow_provider_edu.model import File

log = logging.getLogger(__name__)

# Many stores tell time in whole seconds, so a file this fresh can change again and keep its time.
_FRESH = timedelta(seconds=2)
# For more files than this, listing the target is quicker than asking about each.
_FEW_FILES = 32


@dataclass
class CopyResult:
    """
    What a copy did.

    :param files: Every file at the target, whether copied now or found there, in the order of the sources.
    :param copied: How many were copied.
    :param skipped: How many were there already.
    :param bytes: The size of those copied.
    """

    files: list[File]
    copied: int = 0
    skipped: int = 0
    bytes: int = 0


def tidy_name(path: str) -> str:
    """Spell a path in lower case, with ``_`` for each space."""
    return path.lower().replace(" ", "_")


def copy(
    source: File,
    target: File,
    *,
    move: bool = False,
    overwrite: bool = True,
    rename: Callable[[str], str] | None = None,
) -> list[File]:
    """
    Copy files, leaving out those that the target has already, and return them all at their new addresses.

    :param source: A file, a folder or a glob. A missing file is an error; an empty folder or glob is not.
    :param target: A folder, which ends in ``/``, or the new name of a single file.
    :param move: Whether to delete the sources once all have arrived.
    :param overwrite: Whether a target with other content is replaced. If not, nothing is copied.
    :param rename: Gives a file's path below the target folder from its path below the source folder.
    """
    return transfer(source, target, move=move, overwrite=overwrite, rename=rename).files


def transfer(source: File, target: File, *, missing_ok: bool = False, **how: Any) -> CopyResult:
    """List and copy. ``missing_ok`` lets a named file be missing; the rest is as for :func:`copy_files`."""
    if how.get("move"):
        check_deletable(source)
    # The target is opened before the listing, while the source's server is still shaking hands.
    with open_store(source) as (store, path), _open_target(source, store, target) as place:
        files = FileSet.of(source, store, *find(store, path))
        if not missing_ok:
            files.check_found()
        return _copy(files, target, *place, **how)


def copy_files(
    files: FileSet,
    target: File,
    *,
    move: bool = False,
    overwrite: bool = True,
    rename: Callable[[str], str] | None = None,
    before_delete: Callable[[list[File]], None] | None = None,
    **options: Any,
) -> CopyResult:
    """
    Copy files that are listed already, as :func:`copy` does.

    :param before_delete: Is told of the files that have arrived, before a move deletes their sources.
    :param options: What the class of the target's store takes besides the address.
    """
    if move:
        check_deletable(files.file)
    with _open_target(files.file, files.store, target, **options) as (store, path):
        return _copy(files, target, store, path, move, overwrite, rename, before_delete)


def _open_target(
    source: File, store: Store, target: File, **options: Any
) -> AbstractContextManager[tuple[Store, str]]:
    scheme, host, path = split_address(target)
    if (scheme, host) == split_address(source)[:2] and target.conn_id == source.conn_id and not options:
        return nullcontext((store, store.locate(path)))
    return open_store(target, **options)


def _copy(
    files: FileSet,
    target: File,
    store: Store,
    path: str,
    move: bool = False,
    overwrite: bool = True,
    rename: Callable[[str], str] | None = None,
    before_delete: Callable[[list[File]], None] | None = None,
) -> CopyResult:
    if not store.can_list:
        raise ConfigurationError(f"{store.url(path)} can only be read")
    if is_folder(path):
        files = _outside(files, store, path)
    elif move and not files.names_one_file:  # Tomorrow's file would take the place of today's.
        raise ConfigurationError(f"A move from {files.address} needs a folder. End {store.url(path)} with /")
    if not files.entries:
        return CopyResult([])
    job = _Copy(files, target, store, path, rename)
    result = job.run(move, overwrite)
    if move and result.files:
        if before_delete:
            before_delete(result.files)
        delete_moved(job.files)
    return result


def _outside(files: FileSet, store: Store, folder: str) -> FileSet:
    """Leave out the files in a target that lies below the source, such as its archive."""
    if len(folder) <= len(files.root):
        return files
    target = store.identity(folder)
    return files.only(e for e in files.entries if files.store.identity(e.path[: len(folder)]) != target)


class _Copy:
    def __init__(
        self, files: FileSet, target: File, store: Store, path: str, rename: Callable[[str], str] | None
    ) -> None:
        self.files, self.target, self.store = files, target, store
        self.folder = path[: len(path) - len(posixpath.basename(path))]
        if "*" in path:
            raise ConfigurationError(f"The target {store.url(path)} must be a folder or a file, not a glob")
        if is_folder(path):
            self.paths = {entry: path + name for entry, name in files.names(rename, (store, path)).items()}
        elif len(files.entries) == 1:
            self.paths = {files.entries[0]: path}
        else:
            raise ConfigurationError(
                f"{files.address} has {len(files.entries):,} files, so the target must be a folder. "
                f"End {store.url(path)} with /"
            )
        self.targets = FileSet(target, store, self.folder, [])
        self.progress = Progress("Copying", files.size)
        self.started = datetime.now(UTC)

    def run(self, move: bool, overwrite: bool) -> CopyResult:
        self.check_names()
        there = self.find_existing(must_know=not overwrite)
        twins = {entry: there[path] for entry, path in self.paths.items() if path in there}
        if move:
            self.files = without_superseded(self.files, self.targets, twins)
            self.paths = {entry: self.paths[entry] for entry in self.files.entries}
            twins = {entry: twin for entry, twin in twins.items() if entry in self.paths}
        same: set[Entry] = set()
        if not (move and overwrite):
            doubtful = self.files.only(twins)
            verdicts = doubtful.each(lambda entry: self.is_same(entry, twins[entry], trust_time=not move))
            same = set(compress(doubtful.entries, verdicts))
        if not overwrite and (others := [self.store.url(twins[e].path) for e in twins if e not in same]):
            raise AlreadyExistsError(f"Other content is in {listing(others)}, and overwrite is off")

        # A move skips nothing, because its source and target may be one file, as through a link or a second
        # connection. Written anew and with another time, that file has changed, and so it isn't deleted.
        wanted = self.files.only(entry for entry in self.paths if move or entry not in same)
        sizes = wanted.each(
            lambda entry: self.send(entry, self.time_for(entry, move, entry in twins)),
            min(self.files.store.workers, self.store.workers),
        )
        skipped = len(self.paths) - len(sizes)
        log.info("Copied %s to %s. Already there: %d", self.progress, self.store.url(self.folder), skipped)
        arrived = [replace(self.target, path=self.store.url(path)) for path in self.paths.values()]
        return CopyResult(arrived, len(sizes), skipped, sum(sizes))

    def check_names(self) -> None:
        """Refuse targets that are sources too."""
        sources = {self.files.store.identity(entry.path) for entry in self.paths}
        for path in self.paths.values():
            if self.store.identity(path) in sources:
                raise ConfigurationError(
                    f"{self.store.url(path)} is both source and target. Choose a target outside the source"
                )

    def find_existing(self, must_know: bool) -> dict[str, Entry]:
        store, paths = self.store, list(self.paths.values())
        try:
            if len(paths) <= _FEW_FILES:
                found = in_parallel(lambda path: retry(lambda: store.stat(path)), paths, store.workers)
            else:
                needed = {store.identity(p[: end + 1]) for p in paths for end, c in enumerate(p) if c == "/"}
                found = list(store.walk(self.folder, lambda folder: store.identity(folder) in needed))
        except AccessDeniedError:
            if must_know:
                raise
            return {}  # a drop box may be written but not read
        known = {store.identity(entry.path): entry for entry in found if entry}
        return {path: known[store.identity(path)] for path in paths if store.identity(path) in known}

    def is_same(self, entry: Entry, twin: Entry, trust_time: bool) -> bool:
        if entry.size is not None and entry.size != twin.size:
            return False
        if trust_time and entry.modified and entry.size is not None:
            origin = self.store.origin_time(twin)
            if origin and origin in (entry.modified, entry.modified.replace(microsecond=0)):
                return True
        return self.files.has_content_of(entry, self.targets, twin)

    def time_for(self, entry: Entry, move: bool, replaces: bool) -> datetime | None:
        """Return the time that a file's copy gets."""
        if not entry.modified or (move and self.files.store.restores_old_versions):
            return entry.modified  # the next move tells older versions by it
        if (move and replaces) or entry.modified > self.started - _FRESH:
            return entry.modified - _FRESH  # so that the next copy compares content, not times
        return entry.modified

    def send(self, entry: Entry, modified: datetime | None) -> int:
        new = Entry(self.paths[entry], entry.size, modified)
        size = 0

        def counted(chunks: Iterator[bytes]) -> Iterator[bytes]:
            nonlocal size
            for chunk in chunks:
                size += len(chunk)
                yield chunk

        with closing(self.files.stream(entry, self.progress)) as chunks:
            if entry.size is None or (self.store is self.files.store and self.store.scheme != "file"):
                # A store may need the size first, and one server may not allow two transfers at once.
                with spooled(counted(chunks)) as stream:
                    self.store.upload(chunks_of(stream), replace(new, size=size))
            else:
                self.store.upload(counted(chunks), new)
        self.progress.add(files=1)
        return size
