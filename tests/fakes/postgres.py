"""A real, throwaway PostgreSQL server."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.offline import free_port


def postgres_programs():
    """The folder that holds ``initdb``, or None."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return found and Path(found).resolve().parent


@contextmanager
def postgres_server():
    """Yield the port of a server on which ``postgres`` logs in with any password."""
    programs, port = postgres_programs(), free_port()
    with tempfile.TemporaryDirectory(prefix="edu-postgres-") as folder:
        user = "postgres" if os.geteuid() == 0 else None  # initdb refuses root
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [programs / program, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        run("pg_ctl", "-w", "-l", f"{folder}/log", "-o", f"-h 127.0.0.1 -p {port} -k '' -F", "start")
        try:
            yield port
        finally:
            run("pg_ctl", "-m", "immediate", "stop")
