"""The files that a :class:`File` means, and what can be done to them in any store."""

from __future__ import annotations

import hashlib
import logging
import posixpath
import unicodedata
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import gettempdir
from typing import Any, TypeVar

from airflow_provider_edu.core.progress import Progress
from airflow_provider_edu.core.stores import open_store, split_address
from airflow_provider_edu.core.stores.base import Entry, LocalFile, Store
from airflow_provider_edu.core.stores.local import LocalStore
from airflow_provider_edu.core.stores.matching import find, is_clutter, is_folder, is_glob
from airflow_provider_edu.core.stores.parallel import Allowance, in_parallel
from airflow_provider_edu.exceptions import (
    AccessDeniedError,
    AlreadyExistsError,
    ConfigurationError,
    FileChangedError,
    NotFoundError,
    ServiceError,
    TransientError,
    listing,
)
from airflow_provider_edu.hooks.disk import PARTIAL_SUFFIX, disk_errors
from airflow_provider_edu.hooks.retrying import retry
from airflow_provider_edu.model import File

log = logging.getLogger(__name__)

T = TypeVar("T")

# A file in flight is charged its size, up to what a store reads ahead. So many small files travel at
# once, or a few large ones.
_BYTES_IN_FLIGHT = 64 << 20
_BYTES_PER_FILE = 32 << 20


@dataclass
class FileSet:
    """
    Files as they were listed. It works while the ``open_files`` block that made it lasts.

    :param file: What was asked for.
    :param store: Where they are.
    :param root: The folder, or the glob's fixed part, that they are below.
    :param entries: The files, sorted by path.
    """

    file: File
    store: Store
    root: str
    entries: list[Entry]

    @classmethod
    def of(cls, file: File, store: Store, root: str, entries: Iterable[Entry]) -> FileSet:
        """Make a set of what a store listed, without the drafts of unfinished uploads."""
        whole = (entry for entry in entries if f"{PARTIAL_SUFFIX}/" not in f"{entry.path}/")
        return cls(file, store, root, sorted(whole, key=lambda entry: entry.path))

    @property
    def address(self) -> str:
        """What was asked for, without any secret."""
        return self.store.url(self._path)

    @property
    def names_one_file(self) -> bool:
        """Whether a single file was asked for, rather than a folder or a glob."""
        return not self.store.can_list or not (is_folder(self._path) or is_glob(self._path))

    @property
    def _path(self) -> str:
        return self.store.locate(split_address(self.file)[2])

    @property
    def size(self) -> int:
        """The bytes of all files, as far as the store tells."""
        return sum(entry.size or 0 for entry in self.entries)

    def url(self, entry: Entry) -> str:
        """Return a file's address."""
        return self.store.url(entry.path)

    def relative(self, entry: Entry) -> str:
        """Return a file's path below the root."""
        return entry.path[len(self.root) :]

    def only(self, entries: Iterable[Entry]) -> FileSet:
        """Return a set of fewer files."""
        return replace(self, entries=sorted(entries, key=lambda entry: entry.path))

    def without_clutter(self) -> FileSet:
        """Leave out what desktops leave in folders, unless it is the one file that was asked for."""
        if self.names_one_file and len(self.entries) == 1:
            return self
        return self.only(entry for entry in self.entries if not is_clutter(self.relative(entry)))

    def check_found(self) -> None:
        """Raise if a file that was named outright is missing. A folder or a glob may be empty."""
        if not self.entries and self.names_one_file:
            raise NotFoundError(f"There is no file {self.address}. If it is a folder, end its path with /")

    def names(
        self, rename: Callable[[str], str] | None = None, place: tuple[Store, str] | None = None
    ) -> dict[Entry, str]:
        """
        Return the path that each file gets below a folder: that of ``place``, or a scratch folder.

        A path that would leave the folder is refused, and so are two files that would become one there.
        """
        names: dict[Entry, str] = {}
        for entry in self.entries:
            wanted = rename(self.relative(entry)) if rename else self.relative(entry)
            name = names[entry] = "/".join(part for part in wanted.split("/") if part not in ("", "."))
            if not name or "\0" in name or ".." in name.replace("\\", "/").split("/"):
                raise ServiceError(f"The name of {self.url(entry)!r} would leave the target folder")
        store, folder = place or (LocalStore("file", "", None), f"{gettempdir()}/")
        clash = _clash(names, str)
        if not clash and (alike := _clash(names, _folded)) and store.folds_case(folder):
            clash = alike
        if clash:
            raise AlreadyExistsError(
                f"{' and '.join(map(self.url, clash))} would both become {names[clash[0]]}. "
                "Rename one of them"
            )
        return names

    def stream(self, entry: Entry, progress: Progress | None = None) -> Generator[bytes, None, None]:
        """Yield a file's bytes. The last ones come only once it is known to be whole and as listed."""
        held, size = b"", 0
        try:
            with closing(self.store.download(entry)) as chunks:
                for chunk in filter(None, chunks):
                    if held:
                        yield held
                    held, size = chunk, size + len(chunk)
                    if progress:
                        progress.add(bytes=len(chunk))
                    if entry.size is not None and size > entry.size:
                        break
        except NotFoundError:
            raise FileChangedError(f"{self.url(entry)} was removed after it was listed") from None
        whole = entry.size in (None, size)
        if not (whole and self.store.pins_version):
            self.check_unchanged(entry)
        if not whole:
            raise TransientError(f"{self.url(entry)}: {size:,} bytes arrived instead of {entry.size:,}")
        yield held

    def has_content_of(self, entry: Entry, others: FileSet, other: Entry) -> bool:
        """Tell whether a file and one of another set hold the same bytes. An unreadable one differs."""
        if entry.size in (None, other.size):
            with suppress(AccessDeniedError):
                return others._digest(other) == self._digest(entry)
        return False

    def _digest(self, entry: Entry) -> bytes:
        digest = hashlib.sha256()
        for chunk in self.stream(entry):
            digest.update(chunk)
        return digest.digest()

    def check_unchanged(self, entry: Entry) -> None:
        """Raise :class:`FileChangedError` unless a file is still as it was listed."""
        if self.store.stat(entry.path) != entry:
            raise FileChangedError(
                f"{self.url(entry)} changed after it was listed, and may still be uploading. "
                "Run the task again, or wait for the file with a sensor's unchanged_for"
            )

    def each(self, work: Callable[[Entry], T], workers: int | None = None) -> list[T]:
        """
        Return ``work(entry)`` for each file, in parallel and with retries.

        One file's own fault doesn't hold up the others. It is raised at the end, naming all that failed.
        """
        memory = Allowance(_BYTES_IN_FLIGHT)
        faults: dict[str, ServiceError] = {}

        def attempt(entry: Entry) -> list[T]:
            charge = _BYTES_PER_FILE if entry.size is None else min(entry.size, _BYTES_PER_FILE)
            try:
                with memory.take(charge):
                    return [retry(lambda: work(entry))]
            except (AccessDeniedError, FileChangedError) as fault:
                faults[self.url(entry)] = fault
                return []

        results = in_parallel(attempt, self.entries, workers or self.store.workers)
        if faults:
            first, *others = sorted(faults)
            if others:
                raise type(faults[first])(f"{faults[first]}. These failed too: {listing(others)}")
            raise faults[first]
        return [result for [result] in results]

    def fetch(self, folder: Path | str) -> list[LocalFile]:
        """Download the files into a scratch folder. Those on local disk stay where they are."""
        if isinstance(self.store, LocalStore):
            for entry in self.entries:
                self.check_unchanged(entry)
            return [LocalFile(self.url(entry), Path(entry.path), entry) for entry in self.entries]
        names = self.names()
        progress = Progress("Downloading", self.size)

        def download(entry: Entry) -> LocalFile:
            path = Path(folder, names[entry])
            with disk_errors(path), closing(self.stream(entry, progress)) as chunks:
                path.parent.mkdir(parents=True, exist_ok=True)
                try:
                    with path.open("wb") as stream:
                        stream.writelines(chunks)
                except BaseException:
                    path.unlink(missing_ok=True)
                    raise
            progress.add(files=1)
            return LocalFile(self.url(entry), path, entry)

        fetched = self.each(download)
        if fetched:
            log.info("Downloaded %s", progress)
        return fetched

    def delete(self) -> list[Entry]:
        """Delete the files that are still as they were listed, and return those that are gone."""
        check_deletable(self.file)

        def delete(entry: Entry) -> bool:
            try:
                with suppress(NotFoundError):
                    if now := self.store.stat(entry.path):
                        if now != entry:
                            raise FileChangedError
                        self.store.delete(entry)
            except FileChangedError:
                log.warning("Kept %s, which changed after it was listed", self.url(entry))
                return False
            return True

        return [entry for entry, gone in zip(self.entries, self.each(delete), strict=True) if gone]


def _clash(names: dict[Entry, str], spell: Callable[[str], str]) -> tuple[Entry, Entry] | None:
    owners: dict[str, Entry] = {}
    for entry, name in names.items():
        if (other := owners.setdefault(spell(name), entry)) is not entry:
            return other, entry
    return None


def _folded(name: str) -> str:
    # A Mac also takes the two ways to spell an accent for one.
    return unicodedata.normalize("NFD", name).casefold()


def check_deletable(file: File) -> None:
    """Refuse to delete from a path that looks as if a template had left part of it empty."""
    scheme, _, path = split_address(file)
    if scheme in ("http", "https"):
        raise ConfigurationError("A file on a web server can only be read, not moved or deleted")
    if not path.strip("/ ") or ("//" in path and (is_folder(path) or is_glob(path))):
        raise ConfigurationError(
            f"Nothing is deleted from {file}: a template may have left its folder's name empty. "
            "If everything there is meant, end the path with /**"
        )


@contextmanager
def open_files(file: File, *, or_folder: bool = False, **options: Any) -> Iterator[FileSet]:
    """
    List a file, a folder or a glob. What is missing gives no entries, and what is denied raises.

    :param file: What to list.
    :param or_folder: Whether a path without a closing ``/`` may name a folder, if it names no file.
    :param options: What the store's class takes besides the address.
    """
    with open_store(file, **options) as (store, path):
        yield FileSet.of(file, store, *find(store, path, or_folder))


@contextmanager
def open_top_level(file: File, *, missing_ok: bool = False) -> Iterator[FileSet]:
    """List one file, or the files directly in a folder. The path is never a glob."""
    with open_store(file) as (store, path):
        if not is_folder(path) and (entry := retry(lambda: store.stat(path))):
            folder, entries = path.removesuffix(posixpath.basename(path)), [entry]
        else:
            folder, entries = posixpath.join(path, ""), []
            try:
                entries = retry(lambda: store.list(folder)).files
            except NotFoundError:
                if not missing_ok:
                    raise
        yield FileSet.of(file, store, folder, entries)


def write_file(
    target: File,
    pieces: Iterable[bytes | memoryview],
    overwrite: bool = False,
    on_start: Callable[[], object] | None = None,
) -> None:
    """
    Write a file as its bytes are made. It gets its name only if they end without an error.

    :param on_start: Is called once the name is known to be free.
    """
    with open_store(target) as (store, path):
        if is_folder(path) or "*" in posixpath.basename(path):
            raise ConfigurationError(f"{store.url(path)} must name one file, not a folder or a glob")

        def check_free() -> None:
            if not overwrite and retry(lambda: store.stat(path)):
                raise AlreadyExistsError(f"{store.url(path)} exists, and the task isn't set to replace it")

        def whole() -> Iterator[Any]:
            yield from pieces
            check_free()

        check_free()
        if on_start:
            on_start()
        if store.takes_streams:
            store.upload(whole(), Entry(path, None))
            return
        with store.writing(path) as draft, disk_errors(draft), draft.open("wb") as stream:
            stream.writelines(whole())
