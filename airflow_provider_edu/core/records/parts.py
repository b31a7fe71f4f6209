"""Opens a file's tables of rows: the file itself, or what gzip or a zip archive holds."""

from __future__ import annotations

import gzip
import io
import lzma
import shutil
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, TYPE_CHECKING, Any

from airflow_provider_edu.core.records import limits
from airflow_provider_edu.core.records.chunk import Origin
from airflow_provider_edu.core.scratch import scratch_folder
from airflow_provider_edu.core.stores.matching import is_clutter
from airflow_provider_edu.exceptions import ConfigurationError, ReadError, listing
from airflow_provider_edu.hooks.disk import disk_errors
from airflow_provider_edu.model import File, FileType

if TYPE_CHECKING:
    from airflow_provider_edu.core.stores.base import LocalFile

_SUFFIXES = {f".{filetype}": filetype for filetype in FileType} | {
    ".jsonl": FileType.NDJSON,
    ".xlsm": FileType.XLSX,
}
_DAMAGED = "the archive is damaged or cut short"


def is_gzipped(name: str) -> bool:
    return name.lower().endswith(".gz")


def filetype_of(name: str, given: FileType | str | None) -> FileType:
    """Return the format of a file: as given, or by its extension. Any unknown one is delimited text."""
    suffix = PurePosixPath(name.lower().removesuffix(".gz")).suffix
    return FileType(given) if given else _SUFFIXES.get(suffix, FileType.CSV)


@dataclass(frozen=True)
class Part:
    """
    The bytes of one table.

    :param origin: Where they are from.
    :param filename: The name whose extension tells the format.
    :param open: Gives the bytes, unpacked.
    :param path: Where they are on disk, unless they are packed.
    """

    origin: Origin
    filename: str
    open: Callable[[], IO[bytes]]
    path: Path | None = None

    def error(self, problem: str, line: int | None = None, column: str | None = None) -> ReadError:
        return ReadError(problem, self.origin.name, line, column)

    @contextmanager
    def on_disk(self) -> Iterator[Path]:
        """Give a path, for formats that are not read from start to end."""
        if self.path:
            yield self.path
            return
        with scratch_folder() as folder:
            with disk_errors(folder), self.open() as stream, (folder / "unpacked").open("wb") as unpacked:
                shutil.copyfileobj(stream, unpacked)
            yield folder / "unpacked"


def check_growth(unpacked: int, packed: int, name: str) -> None:
    """Refuse data that unpacks to more than any real file does."""
    if unpacked > min(limits.MAX_UNPACKED_BYTES, limits.UNPACKED_FREELY + packed * limits.MAX_UNPACKED_RATIO):
        raise ReadError(
            f"it unpacks to over {limits.MAX_UNPACKED_BYTES >> 30} GB or {limits.MAX_UNPACKED_RATIO} times "
            "its size, which is the limit",
            name,
        )


class _Unpacking(io.RawIOBase):
    """Gives a decompressor's errors the file's name, and stops it when it gives too much."""

    def __init__(self, unpacked: Any, name: str, packed: IO[bytes] | None = None) -> None:
        self._unpacked, self._name, self._packed, self._given = unpacked, name, packed, 0

    def tell(self) -> int:
        return self._given

    def read(self, size: int = -1) -> bytes:
        from pyzipper import BadZipFile

        try:
            data: bytes = self._unpacked.read(size)
        except (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile, BadZipFile):
            raise ReadError(_DAMAGED, self._name) from None
        self._given += len(data)
        if self._packed:
            check_growth(self._given, self._packed.tell(), self._name)
        return data

    def close(self) -> None:
        self._unpacked.close()
        if self._packed:
            self._packed.close()


class Archive:
    """
    A zip archive.

    :param path: Where it is on disk.
    :param name: Its address, for messages.
    :param password: The password of its encrypted members.
    """

    def __init__(self, path: Path, name: str, password: str | None = None) -> None:
        import pyzipper

        self._name = name
        try:
            self._zip = pyzipper.AESZipFile(path)
        except (pyzipper.BadZipFile, NotImplementedError, ValueError):
            raise ReadError(f"{_DAMAGED}, or is not a zip archive", name) from None
        self._zip.setpassword(password.encode() if password else None)
        self._packed_bytes = path.stat().st_size

    def close(self) -> None:
        self._zip.close()

    def members(self, pattern: str | None = None) -> dict[str, Any]:
        """Return the files whose path or name matches the glob, in any letter case, by their paths."""
        if len(self._zip.infolist()) > limits.MAX_ARCHIVE_MEMBERS:
            raise ReadError(
                f"it has over {limits.MAX_ARCHIVE_MEMBERS:,} members, which is the limit", self._name
            )
        found: dict[str, Any] = {}
        for info in sorted(self._zip.infolist(), key=lambda info: info.filename):
            path = info.filename.replace("\\", "/")
            if path.endswith("/") or is_clutter(path):
                continue
            if path.startswith("/") or ".." in path.split("/"):
                raise ReadError(f"the member {path!r} points outside the archive's folder", self._name)
            if found.setdefault(str(PurePosixPath(path)), info) is not info:
                raise ReadError(f"it has two members named {path!r}", self._name)
        if both := found.keys() & {str(parent) for path in found for parent in PurePosixPath(path).parents}:
            raise ReadError(f"{min(both)!r} is both a file and a folder in it", self._name)
        chosen = {path: info for path, info in found.items() if pattern is None or _is_match(path, pattern)}
        if pattern and not chosen:
            raise ReadError(f"member={pattern!r} matches none of: {listing(list(found))}", self._name)
        check_growth(sum(info.file_size for info in chosen.values()), self._packed_bytes, self._name)
        return chosen

    def open(self, member: Any) -> IO[bytes]:
        import pyzipper

        name = f"{self._name}!{member.filename}"
        try:
            return _Unpacking(self._zip.open(member), name)  # type: ignore[return-value]
        except NotImplementedError:
            raise ReadError("its compression method is not supported; use Deflate", name) from None
        except RuntimeError:
            problem = "the password is wrong" if self._zip.pwd else "it is encrypted"
            raise ReadError(f"{problem}; password_conn_id names the connection that holds it", name) from None
        except (pyzipper.BadZipFile, OSError, ValueError):
            raise ReadError(_DAMAGED, name) from None


def _is_match(path: str, pattern: str) -> bool:
    names = (path.lower(), PurePosixPath(path).name.lower())
    return any(name == pattern.lower() or fnmatchcase(name, pattern.lower()) for name in names)


def archive_password(conn_id: str | None) -> str | None:
    """Return the password that a connection holds."""
    if not conn_id:
        return None
    from airflow.sdk import BaseHook

    if not (password := BaseHook.get_connection(conn_id).password):
        raise ConfigurationError(f"The connection {conn_id!r} has no password")
    return str(password)


def parts_of(file: LocalFile, options: File, password: str | None) -> Iterator[Part]:
    """Yield the file, or each chosen member if it is a zip archive."""
    filename = file.entry.path
    if not (filename.lower().endswith(".zip") or (options.member and _starts_as_zip(file.path))):
        yield _part(Origin(file.url, file.url), filename, partial(open, file.path, "rb"), file.path)
        return
    archive = Archive(file.path, file.url, password)
    try:
        for path, member in archive.members(options.member).items():
            yield _part(Origin(file.url, f"{file.url}!{path}"), path, partial(archive.open, member))
    finally:
        archive.close()


def _starts_as_zip(path: Path) -> bool:
    with path.open("rb") as stream:
        return stream.read(2) == b"PK" and path.suffix.lower() not in _SUFFIXES


def _part(origin: Origin, filename: str, opener: Callable[[], Any], path: Path | None = None) -> Part:
    if not is_gzipped(filename):
        return Part(origin, filename, opener, path)

    def unpack() -> Any:
        packed = opener()
        return _Unpacking(gzip.GzipFile(fileobj=packed, mode="rb"), origin.name, packed)

    return Part(origin, filename, unpack)
