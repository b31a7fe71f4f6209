"""FTP servers, plain or over TLS."""

from __future__ import annotations

import ftplib
import logging
import posixpath
import socket
import ssl
import threading
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any

from airflow.sdk import BaseHook

from airflow_provider_edu._flags import as_flag
from airflow_provider_edu.core.stores.base import CHUNK_BYTES, Entry, Listing, Store
from airflow_provider_edu.core.stores.parallel import Allowance
from airflow_provider_edu.exceptions import (
    AccessDeniedError,
    ConfigurationError,
    EduError,
    LoginError,
    NotFoundError,
    ServiceError,
    TransientError,
)
from airflow_provider_edu.hooks import retrying
from airflow_provider_edu.hooks.disk import partial_path

log = logging.getLogger(__name__)

_TIME = "%Y%m%d%H%M%S"


class FTPStore(Store):
    """
    Files on an FTP server, one connection for each file in flight. ``/~/`` is the login's own folder.

    ``ftps://`` encrypts commands and data, and verifies the server's certificate.
    """

    ignores_case = None

    def open(self) -> None:
        # The official hook sets no timeout and keeps the FTPS port in a global, so only its fields are used.
        self._fields = BaseHook.get_connection(self.require_conn_id())
        self._extra = self._fields.extra_dejson
        if not self._fields.host:
            raise ConfigurationError(f"Connection {self.conn_id!r} has no host")
        self._address = self._fields.host, self._fields.port or ftplib.FTP_PORT
        self.check_host(*self._address)
        self._connections = Allowance(self.workers)
        self._idle: deque[ftplib.FTP] = deque()
        self._first_login = threading.Lock()
        self._refusal: str | None = None
        self._home: str | None = None
        self._features = ""
        self._folders = {"/"}

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def list(self, folder: str) -> Listing:
        listing = Listing()
        with self._connection(folder) as ftp:
            try:
                children = self._children(ftp, self._remote(folder))
            except ftplib.error_perm:
                if self._exists(ftp, self._remote(folder), "dir"):
                    raise
                raise NotFoundError(f"{self.url(folder)} does not exist") from None
            for name, facts in children.items():
                path = folder + name
                if facts.get("type") not in ("file", "dir"):
                    facts = self._facts(ftp, self._remote(path))
                if facts["type"] == "dir":
                    listing.folders.append(f"{path}/")
                elif facts["type"] == "file":
                    listing.files.append(_entry(path, facts))
                else:
                    log.warning("Left out %s, which is neither a file nor a real folder", self.url(path))
        return listing

    def stat(self, path: str) -> Entry | None:
        with self._connection(path) as ftp:
            try:
                facts = self._facts(ftp, self._remote(path))
            except ftplib.error_perm:
                if self._exists(ftp, self._remote(path), "file"):
                    raise
                return None
        return _entry(path, facts) if facts["type"] == "file" else None

    def origin_time(self, entry: Entry) -> datetime | None:
        return entry.modified if "MFMT" in self._features else None

    def download(self, entry: Entry) -> Generator[bytes, None, None]:
        with self._connection(entry.path) as ftp:
            try:
                with _data(ftp, f"RETR {self._remote(entry.path)}") as data, data.makefile("rb") as stream:
                    while chunk := stream.read(CHUNK_BYTES):
                        yield chunk
            except ftplib.error_perm:
                if self._exists(ftp, self._remote(entry.path), "file"):
                    raise
                raise NotFoundError(f"{self.url(entry.path)} does not exist") from None

    def upload(self, chunks: Iterable[bytes], entry: Entry) -> None:
        try:
            with self._connection(entry.path) as ftp:
                final = self._remote(entry.path)
                draft, size = partial_path(final), 0
                self._make_folder(ftp, posixpath.dirname(final))
                with suppress(ftplib.error_perm):
                    ftp.delete(draft)  # rather than reuse it, in case its writer is still alive
                with _data(ftp, f"STOR {draft}") as data:
                    for chunk in chunks:
                        data.sendall(chunk)
                        size += len(chunk)
                if ftp.size(draft) != size:
                    raise TransientError(f"{self.url(entry.path)}: not all bytes reached the server")
                if entry.modified:
                    with suppress(ftplib.error_perm):  # many servers keep their own times
                        ftp.voidcmd(f"MFMT {entry.modified.astimezone(UTC):{_TIME}} {draft}")
                self._publish(ftp, draft, final)
        except EduError as error:
            if not isinstance(error, TransientError):  # the next attempt replaces it
                with suppress(EduError):
                    self.delete(Entry(partial_path(entry.path), None))
            raise

    def delete(self, entry: Entry) -> None:
        with self._connection(entry.path) as ftp:
            ftp.delete(self._remote(entry.path))

    def _publish(self, ftp: ftplib.FTP, draft: str, final: str) -> None:
        with suppress(ftplib.error_perm):
            ftp.rename(draft, final)
            return
        # Some servers won't rename onto a file. The old one stays until the new one has its name.
        old = partial_path(draft)
        ftp.size(final)  # refuses a folder
        with suppress(ftplib.error_perm):
            ftp.delete(old)
        ftp.rename(final, old)
        try:
            ftp.rename(draft, final)
        except ftplib.error_perm:
            ftp.rename(old, final)
            raise
        ftp.delete(old)

    def _make_folder(self, ftp: ftplib.FTP, folder: str) -> None:
        if folder not in self._folders and folder != posixpath.dirname(folder):
            self._make_folder(ftp, posixpath.dirname(folder))
            with suppress(ftplib.error_perm):  # it may exist; if not, the upload says so
                ftp.mkd(folder)
            self._folders.add(folder)

    def _children(self, ftp: ftplib.FTP, folder: str) -> dict[str, dict[str, str]]:
        ftp.cwd(folder)
        if "MLST" in self._features:
            listed = ftp.mlsd()
            return {
                name: {**facts, "type": kind}
                for name, facts in listed
                if (kind := facts.get("type", "").lower()) not in ("cdir", "pdir") and name not in (".", "..")
            }
        try:
            return {posixpath.basename(name): {} for name in ftp.nlst() if name not in (".", "..")}
        except (ftplib.error_perm, ftplib.error_temp) as error:
            if "no files" in str(error).lower():  # how some servers list an empty folder
                return {}
            raise

    def _facts(self, ftp: ftplib.FTP, path: str) -> dict[str, str]:
        if "MLST" in self._features:
            line = ftp.sendcmd(f"MLST {path}").splitlines()[1].split()[0]
            facts = dict(fact.partition("=")[::2] for fact in line.lower().split(";"))
            if facts.get("type") in ("file", "dir"):
                return facts
        ftp.voidcmd("TYPE I")
        try:
            facts = {"type": "file", "size": str(ftp.size(path))}
        except ftplib.error_perm:
            ftp.cwd(path)
            return {"type": "dir" if ftp.pwd().rstrip("/") == path.rstrip("/") else "link"}
        with suppress(ftplib.error_perm):
            facts["modify"] = ftp.sendcmd(f"MDTM {path}")[4:].strip()
        return facts

    def _exists(self, ftp: ftplib.FTP, path: str, kind: str) -> bool:
        """Tell a denied path from a missing one. FTP answers both with 550, so ask the folder above."""
        folder, name = posixpath.split(path.rstrip("/"))
        if not name:
            return True
        try:
            children = self._children(ftp, folder)
        except ftplib.error_perm:
            return self._exists(ftp, folder, "dir")
        return name in children and children[name].get("type", kind) != ("file" if kind == "dir" else "dir")

    def _remote(self, path: str) -> str:
        return posixpath.join(self._home or "/", path[3:]) if path.startswith("/~/") else path

    @contextmanager
    def _connection(self, path: str) -> Iterator[ftplib.FTP]:
        """Lend a connection. A server that limits them gets fewer from then on."""
        with self._errors(path):
            while True:
                with self._connections.take():
                    try:
                        ftp = self._idle.pop()
                    except IndexError:
                        try:
                            ftp = self._log_in()
                        except (ftplib.Error, EOFError, ConnectionError):
                            if self._home is not None and self._connections.shrink():
                                continue
                            raise
                    try:
                        yield ftp
                    except BaseException as error:
                        if not isinstance(error, NotFoundError | ftplib.error_perm):
                            ftp.close()  # a reply may be outstanding
                        raise
                    finally:
                        if ftp.sock:
                            self._idle.append(ftp)
                    return

    def _log_in(self) -> ftplib.FTP:
        # One login at a time until the password is known to be good, and a refusal stands.
        with self._first_login:
            if self._refusal:
                raise LoginError(self._refusal)
            if self._home is None:
                try:
                    ftp = self._connect()
                except ftplib.error_perm as error:
                    self._refusal = f"The server refused connection {self.conn_id!r} ({str(error)[:3]})"
                    raise LoginError(self._refusal) from None
                with suppress(ftplib.error_perm):
                    self._features = ftp.sendcmd("FEAT").upper()
                self._home = ftp.pwd()
                return ftp
        return self._connect()

    def _connect(self) -> ftplib.FTP:
        options: dict[str, Any] = {
            "timeout": retrying.TIMEOUT_SECONDS,
            "encoding": self._extra.get("encoding") or "utf-8",
        }
        secure = "ftps" in (self.scheme, self._fields.conn_type)
        ftp = _SecureFTP(context=ssl.create_default_context(), **options) if secure else ftplib.FTP(**options)
        try:
            ftp.connect(*self._address)
            ftp.login(self._fields.login or "", self._fields.password or "")
            if isinstance(ftp, _SecureFTP):
                ftp.prot_p()
        except BaseException:
            ftp.close()
            raise
        ftp.set_pasv(as_flag(self._extra.get("passive", True), "passive"))
        return ftp

    @contextmanager
    def _errors(self, path: str) -> Iterator[None]:
        url = self.url(path)
        try:
            yield
        except EduError:
            raise
        except ftplib.error_perm as error:
            kind = AccessDeniedError if str(error)[:3] in ("530", "532", "550", "553") else ServiceError
            raise kind(f"{url}: the server answered {str(error)[:200]!r}") from None
        except ssl.SSLCertVerificationError as error:
            raise LoginError(
                f"{url}: the server's certificate is not trusted ({error.verify_message})"
            ) from None
        except ftplib.Error as error:
            raise TransientError(f"{url}: the server answered {str(error)[:200]!r}") from None
        except (OSError, EOFError) as error:
            raise TransientError(f"{url}: the connection failed ({type(error).__name__})") from None
        except ValueError:
            raise ConfigurationError(
                f"{url!r}: a name has a line break, or isn't in the encoding of the connection's extra"
            ) from None


class _SecureFTP(ftplib.FTP_TLS):
    """Resumes the control connection's TLS session for data, as vsftpd and FileZilla Server demand."""

    def ntransfercmd(self, cmd: str, rest: int | str | None = None) -> tuple[socket.socket, int | None]:
        data, size = ftplib.FTP.ntransfercmd(self, cmd, rest)
        session = getattr(self.sock, "session", None)
        return self.context.wrap_socket(data, server_hostname=self.host, session=session), size


@contextmanager
def _data(ftp: ftplib.FTP, command: str) -> Iterator[socket.socket]:
    ftp.voidcmd("TYPE I")
    with ftp.transfercmd(command) as data:
        yield data
        if isinstance(data, ssl.SSLSocket):
            with suppress(ssl.SSLError, ConnectionError):  # the reply and the size tell if all arrived
                data.unwrap()
    ftp.voidresp()


def _entry(path: str, facts: Mapping[str, str]) -> Entry:
    modified = None
    with suppress(KeyError, ValueError):
        modified = datetime.strptime(facts["modify"][:14], _TIME).replace(tzinfo=UTC)
    return Entry(path, int(facts["size"]) if facts.get("size", "").isdecimal() else None, modified)
