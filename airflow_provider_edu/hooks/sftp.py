"""The official SFTP hook, with ways to read whole folders and large files."""

import io
import os
import posixpath
import stat
from datetime import UTC, datetime
from typing import Any

from airflow.providers.sftp.hooks import sftp

from airflow_provider_edu.exceptions import FileChangedError
from airflow_provider_edu.hooks import retrying
from airflow_provider_edu.hooks.disk import drafting


class SFTPHook(sftp.SFTPHook):
    """
    Talks to an SFTP server. It verifies the host key by default, and never repeats a refused login.

    :param ftp_conn_id: The SFTP connection. Other keywords go to the official hook.
    """

    def __init__(self, ftp_conn_id: str = "sftp_default", **kwargs: Any) -> None:
        super().__init__(**{"ssh_conn_id": ftp_conn_id, "conn_retry_attempts": 1, **kwargs})
        self.conn_timeout = self.conn_timeout or int(retrying.TIMEOUT_SECONDS)

    def walk_files(self, path: str) -> dict[str, list[str]]:
        """Return the names of all files in a folder and below it, by the path of their folder."""
        names: dict[str, list[str]] = {}
        for file in self.describe_directory_walk(path):
            folder, name = posixpath.split(file)
            names.setdefault(path if folder == path.rstrip("/") else folder, []).append(name)
        return names

    def describe_directory_walk(self, path: str) -> dict[str, dict[str, Any]]:
        """Return the ``size``, ``type`` and ``modify`` (in UTC) of all files below a folder, by path."""
        files = {}
        folders = [path]
        with self.get_managed_conn() as client:
            _limit_silence(client)
            while folders:
                folder = folders.pop()
                for found in client.listdir_attr(folder):
                    child = posixpath.join(folder, found.filename)
                    if stat.S_ISDIR(found.st_mode or 0):
                        folders.append(child)
                        continue
                    modified = datetime.fromtimestamp(found.st_mtime or 0, UTC)
                    files[child] = {
                        "size": found.st_size,
                        "type": "file",
                        "modify": f"{modified:%Y%m%d%H%M%S}",
                    }
        return dict(sorted(files.items()))

    def file_to_local_memory(self, path: str) -> io.BytesIO:
        """Return a file's content, rewound."""
        content = io.BytesIO()
        self._read_into(path, content)
        content.seek(0)
        return content

    def retrieve_large_file(self, remote_full_path: str, local_full_path: str | os.PathLike[str]) -> None:
        """Download a file in flat memory. It gets its local name only once it is whole."""
        with drafting(local_full_path) as draft, draft.open("wb") as stream:
            self._read_into(remote_full_path, stream)

    def _read_into(self, path: str, stream: io.BufferedIOBase) -> None:
        with self.get_managed_conn() as client:
            _limit_silence(client)
            before = client.stat(path)
            size = client.getfo(path, stream, max_concurrent_prefetch_requests=256)
            after = client.stat(path)
        if (before.st_size, before.st_mtime, size) != (after.st_size, after.st_mtime, after.st_size):
            raise FileChangedError(f"{path} changed while it was read, and may still be uploading")


def _limit_silence(client: Any) -> None:
    client.get_channel().settimeout(retrying.TIMEOUT_SECONDS)
