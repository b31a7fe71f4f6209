"""Scratch folders that don't outlive their task, even a killed one."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_PREFIX = "edu-scratch-"


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Yield a private, empty folder, and remove any that a killed task left, as they hold students' data."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError), ExitStack() as lock:
            _lock(folder, lock, fcntl.LOCK_NB)
            shutil.rmtree(folder)
    with ExitStack() as lock:
        while True:
            folder = Path(tempfile.mkdtemp(prefix=_PREFIX))
            with suppress(FileNotFoundError):
                _lock(folder, lock)
            if folder.exists():  # Another task's sweep may have come before the lock.
                break
        lock.callback(shutil.rmtree, folder, ignore_errors=True)
        yield folder


def _lock(folder: Path, until: ExitStack, flags: int = 0) -> None:
    descriptor = os.open(folder, os.O_RDONLY | os.O_NOFOLLOW)
    until.callback(os.close, descriptor)
    fcntl.flock(descriptor, fcntl.LOCK_EX | flags)
