"""Downloads from SFTP and FTP servers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseHook

from airflow_provider_edu._addresses import server_file
from airflow_provider_edu._flags import as_texts
from airflow_provider_edu.transfers._moving import download

if TYPE_CHECKING:
    from airflow_provider_edu.core.stores.base import Entry


def download_all(
    ftp_conn_id: str,
    remote_dir: str,
    local_dir: str,
    endswith: Sequence[str] | str | None = (),
    **context: Any,
) -> str:
    """
    Download one file, or the files directly in a folder, and return ``local_dir``. None skips the task.

    Names become lower case, with ``_`` for each space.

    :param ftp_conn_id: An ``ftp`` or ``ftps`` connection for FTP, and any other for SFTP.
    :param remote_dir: The folder or the file. A relative path starts in the login's own folder.
    :param local_dir: The folder to write to.
    :param endswith: Only a folder's files whose names end in one of these, in any case.
    """
    from airflow_provider_edu.core.files import open_top_level

    endings = tuple(ending.lower() for ending in as_texts(endswith, "endswith") or [""])
    scheme = "ftp" if BaseHook.get_connection(ftp_conn_id).conn_type in ("ftp", "ftps") else "sftp"
    source = server_file(remote_dir, ftp_conn_id, scheme)

    def choose(entries: list[Entry]) -> list[Entry]:
        return [
            e for e in entries if source.path == f"{scheme}://{e.path}" or e.path.lower().endswith(endings)
        ]

    download(source, local_dir, context, list_files=open_top_level, choose=choose)
    return str(local_dir)
