"""A real SFTP server, in this process, whose accounts can misbehave."""

import asyncio
import os
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import asyncssh

from tests.fakes.loop import background_loop


@dataclass
class Account:
    root: Path
    password: str = "sftp-secret"
    public_key: object = None
    denied: tuple = ()  # beginnings of paths
    max_open_files: float = float("inf")
    posix_rename: bool = True
    ignores_case: bool = False  # as on Windows
    extra_names: dict = field(default_factory=dict)  # listed name -> the file that it describes
    on_read: object = None  # called with a file's local path before each read
    counts: Counter = field(default_factory=Counter)


class _Login(asyncssh.SSHServer):
    def __init__(self, accounts):
        self.accounts = accounts

    def password_auth_supported(self):
        return True

    def kbdint_auth_supported(self):
        return False

    def public_key_auth_supported(self):
        return True

    def validate_password(self, username, password):
        self.accounts[username].counts["logins"] += 1
        return password == self.accounts[username].password

    def validate_public_key(self, username, key):
        return key == self.accounts[username].public_key


class _Files(asyncssh.SFTPServer):
    def __init__(self, channel, accounts):
        self.account = accounts[channel.get_extra_info("username")]
        self.open_files = 0
        super().__init__(channel, chroot=os.fsencode(self.account.root))

    def map_path(self, path):
        if os.fsdecode(path).startswith(self.account.denied):
            raise asyncssh.SFTPPermissionDenied("Permission denied")
        return super().map_path(path.lower() if self.account.ignores_case else path)

    async def scandir(self, path):
        async for name in super().scandir(path):
            yield name
        for name, real in self.account.extra_names.items():
            yield asyncssh.SFTPName(name.encode(), attrs=asyncssh.SFTPAttrs.from_local(os.stat(real)))

    def open(self, path, pflags, attrs):
        if self.open_files >= self.account.max_open_files:
            self.account.counts["refused"] += 1
            raise asyncssh.SFTPFailure("Too many open files")
        file = super().open(path, pflags, attrs)
        self.open_files += 1
        self.account.counts["opened"] += 1
        return file

    def close(self, file):
        self.open_files -= 1
        return super().close(file)

    def read(self, file, offset, size):
        if self.account.on_read:
            self.account.on_read(Path(os.fsdecode(file.name)))
        return super().read(file, offset, size)

    def posix_rename(self, old, new):
        if not self.account.posix_rename:
            raise asyncssh.SFTPOpUnsupported("No such extension")
        return super().posix_rename(old, new)


@dataclass
class Server:
    port: int
    host_key: str
    accounts: dict


@contextmanager
def sftp_server():
    """Yield a ``Server``. Add an ``Account`` to its ``accounts``, by login."""
    key, accounts = asyncssh.generate_private_key("ssh-ed25519"), {}

    async def listen():
        return await asyncssh.listen(
            "127.0.0.1",
            0,
            server_host_keys=[key],
            server_factory=lambda: _Login(accounts),
            sftp_factory=lambda channel: _Files(channel, accounts),
            gss_host=None,
        )

    async def close():
        server.close()
        await asyncio.sleep(0)

    with background_loop() as run:
        server = run(listen())
        yield Server(server.get_port(), key.export_public_key().decode().strip(), accounts)
        run(close())
