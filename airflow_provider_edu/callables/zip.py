"""Unpacks zip archives on local disk."""

from __future__ import annotations

import logging
import shutil
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

from airflow_provider_edu.exceptions import NotFoundError
from airflow_provider_edu.model import File

log = logging.getLogger(__name__)


def extract_zips(
    local_dir: str,
    extract_dir: str | None = None,
    filter_lambda: Callable[[str], bool] | None = None,
    remove_zips: bool = False,
    password_conn_id: str | None = None,
    **context: Any,
) -> None:
    """
    Unpack each archive in a folder into a folder of the archive's name.

    :param local_dir: The folder that holds the archives.
    :param extract_dir: Where their folders go, if not in ``local_dir``.
    :param filter_lambda: Picks archives by file name.
    :param remove_zips: Whether the archives are deleted, once all are unpacked.
    :param password_conn_id: The connection whose password opens encrypted archives.
    """
    from airflow_provider_edu.core.files import open_files
    from airflow_provider_edu.core.records.parts import archive_password

    if not str(local_dir) or not Path(local_dir).is_dir():
        raise NotFoundError(f"There is no folder {str(local_dir)!r}")
    password = archive_password(password_conn_id)
    with open_files(File(f"{Path(local_dir)}/")) as found:
        names = {found.relative(entry): entry for entry in found.without_clutter().entries}
        chosen = filter(
            filter_lambda, (name for name in names if "/" not in name and name.lower().endswith(".zip"))
        )
        archives = found.only(names[name] for name in chosen)
        for entry, folder in archives.names(lambda name: name[: -len(".zip")]).items():
            _extract(Path(entry.path), Path(extract_dir or local_dir, folder), password)
        if remove_zips:
            archives.delete()


def _extract(path: Path, folder: Path, password: str | None) -> None:
    """Unpack beside the folder first, so that a damaged archive leaves nothing under a final name."""
    from airflow_provider_edu.core.records.parts import Archive

    draft = folder.with_name(f".{folder.name}.partial")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    try:
        with closing(Archive(path, str(path), password)) as archive:
            members = archive.members()
            for number, member in enumerate(members.values()):
                with archive.open(member) as packed, (draft / str(number)).open("wb") as unpacked:
                    shutil.copyfileobj(packed, unpacked, 1 << 20)
        for number, name in enumerate(members):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / str(number)).replace(folder / name)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    log.info("Unpacked %d files from %s", len(members), path)
