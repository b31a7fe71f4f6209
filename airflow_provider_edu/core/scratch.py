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
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/files"):
        with suppress(OSError), _locked(folder.parent):
            shutil.rmtree(folder.parent)
    with ExitStack() as stack:
        folder = Path(
            stack.enter_context(tempfile.TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True))
        )
        stack.enter_context(_locked(folder))
        # Made only under the lock, so that the sweep above never meets a folder that is being set up.
        (folder / "files").mkdir()
        yield folder / "files"


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
