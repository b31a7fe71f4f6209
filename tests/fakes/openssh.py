"""A real, throwaway OpenSSH server."""

import getpass
import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from tests.offline import free_port


def sshd_program():
    return shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")


@contextmanager
def running(command, port, **options):
    """Run a server for the length of the block, which starts once its port is open."""
    with subprocess.Popen(command, **options) as process:
        try:
            while process.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.05)
            assert process.poll() is None, f"{command[0]} ended with exit code {process.returncode}"
            yield process
        finally:
            process.kill()


@contextmanager
def openssh_server():
    """Yield the fields of an SFTP connection on which this user sees this machine's files."""
    port = free_port()
    with tempfile.TemporaryDirectory(prefix="edu-sshd-") as name:
        folder = Path(name)
        for key in ("host", "user"):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
        settings = {
            "ListenAddress": f"127.0.0.1:{port}",
            "HostKey": folder / "host",
            "AuthorizedKeysFile": folder / "user.pub",
            "AuthenticationMethods": "publickey",
            "PidFile": "none",
            "StrictModes": "no",
            "MaxStartups": 200,
            "DisableForwarding": "yes",
            "Subsystem": "sftp internal-sftp",
            "ForceCommand": "internal-sftp",
        }
        (folder / "config").write_text("".join(f"{name} {value}\n" for name, value in settings.items()))
        if os.geteuid() == 0:
            os.makedirs("/run/sshd", exist_ok=True)  # its service would have made this
        with running([sshd_program(), "-D", "-f", folder / "config", "-E", folder / "log"], port):
            yield {
                "conn_type": "sftp",
                "host": "127.0.0.1",
                "port": port,
                "login": getpass.getuser(),
                "extra": {"key_file": str(folder / "user"), "host_key": (folder / "host.pub").read_text()},
            }
