"""A real, throwaway MariaDB server."""

import getpass
import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.offline import free_port


def mariadb_program():
    """The path of ``mariadbd``, or None."""
    return shutil.which("mariadbd", path=f"{os.environ['PATH']}:/usr/sbin")


@contextmanager
def mariadb_server():
    """Yield the port of a server on which ``root`` logs in without a password."""
    port = free_port()
    with tempfile.TemporaryDirectory(prefix="edu-mariadb-") as folder:
        options = ["--no-defaults", f"--datadir={folder}/data", f"--user={getpass.getuser()}"]
        options += ["--skip-name-resolve", "--innodb-log-file-size=8M"]
        install = [
            "mariadb-install-db",
            *options,
            "--auth-root-authentication-method=normal",
            "--skip-test-db",
        ]
        subprocess.run(install, check=True, stdout=subprocess.DEVNULL)
        log = Path(folder, "log")
        options += ["--bind-address=127.0.0.1", f"--port={port}", f"--socket={folder}/socket"]
        options += [f"--log-error={log}", "--character-set-server=utf8mb4", "--max-connections=50"]
        with subprocess.Popen([mariadb_program(), *options]) as server:
            try:
                while not _answers(port):
                    assert server.poll() is None, log.read_text()
                    time.sleep(0.05)
                yield port
            finally:
                server.kill()


def _answers(port):
    with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)) as probe:
        return probe.recv(1)
