"""Runs a feed's transform step."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from airflow_provider_edu.core.feeds.spec import Transform
from airflow_provider_edu.core.files import FileSet
from airflow_provider_edu.core.scripts import run_script
from airflow_provider_edu.core.stores.base import Entry, LocalFile
from airflow_provider_edu.core.stores.parallel import in_parallel
from airflow_provider_edu.exceptions import CheckError, ConfigurationError


def transformed(
    files: FileSet, fetched: Mapping[Entry, LocalFile], transform: Transform, scratch: Path
) -> Path:
    """Return a folder with the files to load. The step works on copies, so it can't harm a local source."""
    raw, processed = (Path(transform.keep_in or scratch, name) for name in ("raw", "processed"))
    names = files.names()
    outputs = (
        files.names(lambda name: _with_extension(name, transform.extension)) if transform.each_file else {}
    )
    if (
        any(file.path.resolve().is_relative_to(raw.parent.resolve()) for file in fetched.values())
        and transform.keep_in
    ):
        raise ConfigurationError(
            f"keep_in {transform.keep_in} holds the source, and is emptied. Name another"
        )
    for folder in (raw, processed):
        shutil.rmtree(folder, ignore_errors=True)  # What an earlier try left must not be loaded.
        folder.mkdir(parents=True)
    for entry, name in names.items():
        (raw / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(fetched[entry].path, raw / name)
    if not (command := transform.command):
        return raw

    def run(source: Path, target: Path, subject: str) -> None:
        if callable(command):
            command(source, target)
        else:
            run_script([*command, source, target], subject)

    def run_on(entry: Entry) -> None:
        target = processed / outputs[entry]
        target.parent.mkdir(parents=True, exist_ok=True)
        run(raw / names[entry], target, files.url(entry))
        if not target.is_file():
            raise CheckError(f"The transform script wrote nothing for {files.url(entry)}")

    if transform.each_file:
        in_parallel(run_on, files.entries, 1 if callable(command) else os.cpu_count() or 1)
    else:
        run(raw, processed, files.address)
    return processed


def _with_extension(name: str, extension: str | None) -> str:
    return str(PurePosixPath(name).with_suffix(f".{extension.lstrip('.')}")) if extension else name
